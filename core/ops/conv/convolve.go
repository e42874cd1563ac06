package conv

import (
	"errors"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// chunkBytes is about how much of a source each thread has padded at a time.
var chunkBytes = 1400 << 10

// layer is the sizes of a convolution. inputs and outputs count the channels of one group.
type layer struct {
	window
	images, groups, inputs, outputs int
}

func layerOf(attrs ops.Attrs, image, weight, result tensor.Shape) layer {
	groups := attrs.Int("groups")
	return layer{windowOf(attrs, image[2:], weight[2:], result[2:]), image[0], groups, weight[1], weight[0] / groups}
}

// chunkOf returns how many images of that size to take at a time.
func chunkOf[T float](images, size int) int {
	return evenly(images, max(chunkBytes*parallel.Threads()/int(unsafe.Sizeof(T(0)))/max(size, 1), 1))
}

// inChunks loads x into s a few images at a time, and calls body for each such chunk.
func inChunks[T float](s *source[T], x []T, images int, body func(first, count int) error) error {
	if err := s.layOut(); err != nil {
		return err
	}
	chunk := chunkOf[T](images, s.image)
	if err := s.reserve(chunk); err != nil {
		return err
	}
	defer s.release()
	for first := 0; first < images; first += chunk {
		count := min(chunk, images-first)
		s.load(x[first*(len(x)/images):], count)
		if err := body(first, count); err != nil {
			return err
		}
	}
	return nil
}

// imageSource returns the source for the layer's input.
func imageSource[T float](l *layer) *source[T] {
	return &source[T]{frame: l.frame(), groups: l.groups, channels: l.inputs, lanes: lanesFor(l.groups, l.outputs)}
}

// patches returns the walks over the places in so many images, and over the elements of a window.
func patches[T float](l *layer, s *source[T], images int) (places, elements walk) {
	return walkOf(loop{images, s.image}, l.places, s.steps().times(l.stride)),
		walkOf(loop{l.inputs, s.plane}, l.taps, s.steps().times(l.dilation))
}

// weights views a weight as a matrix for each group, with a column for each output.
func weights[T float](l *layer, t *tensor.Tensor) matrices[T] {
	n := l.inputs * l.taps.volume()
	return matrices[T]{data: tensor.Data[T](t), down: dense(once, n), across: n, apart: l.outputs * n}
}

// results does so for some images of a result.
func results[T float](l *layer, t *tensor.Tensor, first, count int) matrices[T] {
	n := l.places.volume()
	image := l.groups * l.outputs * n
	return matrices[T]{data: tensor.Data[T](t), origin: first * image, down: dense(loop{count, image}, n), across: n, apart: l.outputs * n}
}

// settled reports whether an outcome of Winograd's method stands. If not, the direct sum is due, which also needs less memory.
func settled(err error) bool { return !errors.Is(err, errNotFinite) && !tensor.IsShortage(err) }

func convolve[T float](c *ops.Call) error {
	if c.Out[0].Shape.Size() == 0 {
		_, err := c.Alloc(0)
		return err
	}
	l := layerOf(c.Attrs, c.In[0].Shape, c.In[1].Shape, c.Out[0].Shape)
	fast, reusable := winogradFor[T](&l, l.images), addendOf(c)
	if fast != nil {
		reusable = nil // since it may have to start again
	}
	out, err := c.Reuse(0, reusable...)
	if err != nil {
		return err
	}
	p := product[T]{source: imageSource[T](&l), columns: l.outputs, factor: weights[T](&l, c.Args[1]), epilogue: epilogueOf[T](c.Op, c.Args[2:])}
	if fast != nil {
		result := func(first, count int) matrices[T] { return results[T](&l, out, first, count) }
		if err := fast.convolve(c.Context, p, tensor.Data[T](c.Args[0]), false, result); settled(err) {
			return err
		}
	}
	return inChunks(p.source, tensor.Data[T](c.Args[0]), l.images, func(first, count int) error {
		p.rows, p.terms = patches(&l, p.source, count)
		p.result = results[T](&l, out, first, count)
		return p.run(c.Context)
	})
}

func weightGradient[T float](c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 || c.Args[1].Size() == 0 {
		return cleared(out, err)
	}
	l := layerOf(c.Attrs, c.In[0].Shape, out.Shape(), c.In[1].Shape)
	p := product[T]{source: imageSource[T](&l), columns: l.outputs, result: weights[T](&l, out), epilogue: noEpilogue[T]()}
	if fast := winogradFor[T](&l, chunkOf[T](l.images, l.inputs*l.size.volume())); fast != nil {
		gradient := func(first, count int) matrices[T] { return results[T](&l, c.Args[1], first, count) }
		if err := fast.weightGradient(c.Context, p, tensor.Data[T](c.Args[0]), gradient); settled(err) {
			return err
		}
	}
	return inChunks(p.source, tensor.Data[T](c.Args[0]), l.images, func(first, count int) error {
		p.terms, p.rows = patches(&l, p.source, count)
		if p.factor = results[T](&l, c.Args[1], first, count); first > 0 {
			p.epilogue.addend = p.result.data
		}
		return p.run(c.Context)
	})
}

// cleared zeroes a result that has no terms, unless it could not be made.
func cleared(out *tensor.Tensor, err error) error {
	if err == nil {
		clear(out.Bytes())
	}
	return err
}

// phase is the elements of an axis whose index leaves one remainder when divided by the stride. The
// same taps reach all of them, so their part of a transposed convolution is a plain one, of stride 1.
type phase struct {
	// first and count say which elements.
	first, count int
	// Of so many taps, the first is tap, which takes the first element from place.
	taps, tap, place int
}

// phases lists those of one axis that any tap reaches, and says whether that is all of them.
// A phase's taps are tapStep apart, and each takes a place that is placeStep less.
func (w *window) phases(axis int) (phases []phase, tapStep, placeStep int, all bool) {
	stride, dilation, size := w.stride[axis], w.dilation[axis], w.size[axis]
	common, rest := stride, dilation
	for rest != 0 {
		common, rest = rest, common%rest
	}
	tapStep, placeStep = stride/common, dilation/common
	for tap := range min(w.taps[axis], tapStep) {
		reached := tap*dilation - w.before[axis]
		if first := (reached%stride + stride) % stride; first < size {
			phases = append(phases, phase{first, ceilDiv(size-first, stride), ceilDiv(w.taps[axis]-tap, tapStep), tap, (first - reached) / stride})
		}
	}
	return phases, tapStep, placeStep, len(phases) == min(stride, size)
}

func convolveTransposed[T float](c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 || c.Args[0].Size() == 0 {
		return cleared(out, err)
	}
	l := layerOf(c.Attrs, out.Shape(), c.In[1].Shape, c.In[0].Shape)
	s := &source[T]{frame: frame{size: l.places}, groups: l.groups, channels: l.outputs, lanes: lanesFor(l.groups, l.inputs)}
	var (
		phases               [3][]phase
		tapSteps, placeSteps triple
		covered              = true
	)
	for i := range phases {
		var all bool
		phases[i], tapSteps[i], placeSteps[i], all = l.phases(i)
		low, high := 0, l.places[i]
		for _, p := range phases[i] {
			low, high = min(low, p.place-(p.taps-1)*placeSteps[i]), max(high, p.place+p.count)
		}
		s.before[i], s.padded[i], covered = -low, high-low, covered && all
	}
	taps, volume := l.taps.volume(), l.size.volume()
	image := l.groups * l.inputs * volume
	p := product[T]{
		source: s, columns: l.inputs, epilogue: noEpilogue[T](),
		factor: matrices[T]{data: tensor.Data[T](c.Args[1]), across: taps, apart: l.outputs * l.inputs * taps},
		result: matrices[T]{data: tensor.Data[T](out), across: volume, apart: l.inputs * volume},
	}
	// With a stride of 1 it is this convolution, by the taps in reverse.
	back := l
	back.size, back.places, back.inputs, back.outputs = l.places, l.size, l.outputs, l.inputs
	for i := range back.before {
		back.before[i] = (l.taps[i]-1)*l.dilation[i] - l.before[i]
	}
	if fast := winogradFor[T](&back, l.images); fast != nil {
		p.factor.down = dense(loop{l.outputs, l.inputs * taps}, taps)
		result := func(first, count int) matrices[T] { return results[T](&back, out, first, count) }
		if err := fast.convolve(c.Context, p, tensor.Data[T](c.Args[0]), true, result); settled(err) {
			return err
		}
	}
	return inChunks(s, tensor.Data[T](c.Args[0]), l.images, func(first, count int) error {
		if !covered {
			clear(p.result.data[first*image:][:count*image])
		}
		inSource, inWeight, inResult := s.steps(), l.taps.steps(1), l.size.steps(1)
		for i := range len(phases[0]) * len(phases[1]) * len(phases[2]) {
			var counts, reaching triple
			p.origin, p.factor.origin, p.result.origin = s.before.dot(inSource), 0, first*image
			for axis := 2; axis >= 0; axis-- {
				one := phases[axis][i%len(phases[axis])]
				i, counts[axis], reaching[axis] = i/len(phases[axis]), one.count, one.taps
				p.origin += one.place * inSource[axis]
				p.factor.origin += one.tap * inWeight[axis]
				p.result.origin += one.first * inResult[axis]
			}
			p.rows = walkOf(loop{count, s.image}, counts, inSource)
			p.terms = walkOf(loop{l.outputs, s.plane}, reaching, inSource.times(placeSteps).times(triple{-1, -1, -1}))
			p.factor.down = walkOf(loop{l.outputs, l.inputs * taps}, reaching, inWeight.times(tapSteps))
			p.result.down = walkOf(loop{count, image}, counts, inResult.times(l.stride))
			if err := p.run(c.Context); err != nil {
				return err
			}
		}
		return nil
	})
}
