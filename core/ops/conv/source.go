package conv

import (
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// frame says where a channel of one image lies in its padding.
type frame struct{ size, before, padded triple }

// source holds some images of an array, padded. Its axes are the images, the blocks of groups,
// a group's channels, space, and last the groups of a block, of which there are lanes.
type source[T float] struct {
	frame
	groups, channels, lanes int
	// padding is the value around the images.
	padding T

	// plane, block and image are distances in data.
	plane, block, image int
	data                []T
	buffer              *tensor.Tensor
	// blank says that the padding has yet to be written.
	blank bool
}

// cacheWay is a distance at which elements compete for few places in a cache.
const cacheWay = 256

// layOut sets the distances, or fails if no memory could hold an image.
func (s *source[T]) layOut() error {
	shape := tensor.Shape{s.blocks(), s.channels, s.padded[0], s.padded[1], s.padded[2], s.lanes}
	if err := shape.Check(tensor.DTypeOf[T]()); err != nil {
		return err
	}
	if s.plane = s.padded.volume() * s.lanes; s.plane%cacheWay == 0 && s.channels > lanes {
		s.plane += lanes
	}
	s.block = s.channels * s.plane
	s.image = s.blocks() * s.block
	return nil
}

func (s *source[T]) blocks() int { return ceilDiv(s.groups, s.lanes) }

// steps returns the distances along the axes of space.
func (s *source[T]) steps() triple { return s.padded.steps(s.lanes) }

// reserve makes room for so many images, until release. It needs none if they can be read where they lie.
func (s *source[T]) reserve(images int) (err error) {
	if s.lanes == 1 && s.plane == s.size.volume() && s.padded == s.size {
		return nil
	}
	if s.buffer, err = tensor.New(tensor.DTypeOf[T](), tensor.Shape{images, s.image}); err == nil {
		s.data, s.blank = tensor.Data[T](s.buffer), true
	}
	return err
}

func (s *source[T]) release() { s.buffer.Release() }

// load takes the first images of x. The first call must take the most.
func (s *source[T]) load(x []T, images int) {
	if s.buffer == nil {
		s.data = x
		return
	}
	volume, blocks := s.size.volume(), s.blocks()
	parallel.For(images*blocks*s.channels, copyGrain/s.plane, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			image, group, channel := i/s.channels/blocks, i/s.channels%blocks*s.lanes, i%s.channels
			from := x[((image*s.groups+group)*s.channels+channel)*volume:]
			s.loadPlane(s.data[i*s.plane:][:s.plane], from, min(s.lanes, s.groups-group))
		}
	})
	s.blank = false
}

// loadPlane pads the same channel of so many groups.
func (s *source[T]) loadPlane(plane, from []T, groups int) {
	if s.blank && (s.padded != s.size || groups < s.lanes) {
		fill(plane, s.padding)
	}
	size, steps, volume := s.size, s.steps(), s.size.volume()
	if s.padded == size {
		size = triple{1, 1, volume}
	}
	if volume == 0 {
		return
	}
	plane, width := plane[s.before.dot(steps):], size[2]
	for z := range size[0] {
		for y := range size[1] {
			if to := plane[z*steps[0]+y*steps[1]:]; s.lanes == 1 {
				copy(to[:width], from)
			} else {
				transpose(to, s.lanes, from, s.channels*volume, groups, width)
			}
			from = from[width:]
		}
	}
}

// copyGrain is the elements that are worth a thread to move.
const copyGrain = 1 << 16

func fill[T float](s []T, value T) {
	if value == 0 || len(s) == 0 {
		clear(s)
		return
	}
	s[0] = value
	for done := 1; done < len(s); {
		done += copy(s[done:], s[:min(done, 1024)])
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

// evenly returns the length of the fewest equal parts of n that are at most most long.
func evenly(n, most int) int { return max(ceilDiv(n, max(ceilDiv(n, most), 1)), 1) }
