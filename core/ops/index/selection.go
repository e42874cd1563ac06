package index

import (
	"math/bits"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// selection is what a list of slices picks from a shape. Its offset and strides
// mean something only if all sizes and bounds were known.
type selection struct {
	shape   tensor.Shape
	offset  int
	strides []int
}

func (s *selection) of(t *tensor.Tensor) strided.Window {
	return strided.Window{Tensor: t, Offset: s.offset, Strides: s.strides}
}

func (s *selection) add(size, stride int) {
	s.shape, s.strides = append(s.shape, size), append(s.strides, stride)
}

// sliceList is TensorFlow's encoding of a basic index. Entry i is a slice
// unless bit i of a mask makes it an ellipsis, a new axis or an integer.
type sliceList struct {
	Length                    int
	Begin, End, Step          []int // nil if unknown
	NoBegin, NoEnd            uint64
	Ellipsis, NewAxis, Shrink uint64
}

// readSlices reads inputs 1 to 3 and the masks.
func readSlices(c *ops.Call) (sliceList, error) {
	list := sliceList{Length: tensor.Unknown}
	for _, bound := range c.In[1:4] {
		if len(bound.Shape) != 1 || !bound.Shape.Compatible(tensor.Shape{list.Length}) || bound.Shape[0] > 64 {
			return list, status.Invalidf("begin, end and strides must be vectors of one length up to 64, but have shapes %v, %v and %v",
				c.In[1].Shape, c.In[2].Shape, c.In[3].Shape)
		}
		list.Length = max(list.Length, bound.Shape[0])
	}
	list.Begin, list.End, list.Step = bounds(c.In[1]), bounds(c.In[2]), bounds(c.In[3])
	mask := func(name string) uint64 { return uint64(c.Attrs.Int(name)) & (1<<max(list.Length, 0) - 1) }
	list.NoBegin, list.NoEnd, list.Ellipsis = mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask")
	list.NewAxis = mask("new_axis_mask") &^ list.Ellipsis
	list.Shrink = mask("shrink_axis_mask")
	return list, nil
}

// bounds returns an index vector for reading only, or nil if it is unknown.
func bounds(s ops.Spec) []int {
	if s.Value != nil && s.DType == tensor.Int64 {
		return tensor.Data[int](s.Value)
	}
	values, _ := s.Ints()
	return values
}

// selectSlices applies the call's slices to shape.
func selectSlices(c *ops.Call, shape tensor.Shape) (selection, error) {
	list, err := readSlices(c)
	if err != nil || list.Length == tensor.Unknown {
		return selection{shape: tensor.UnknownRank}, err
	}
	return list.pick(shape)
}

func (l *sliceList) pick(shape tensor.Shape) (selection, error) {
	if bits.OnesCount64(l.Ellipsis) > 1 {
		return selection{}, status.Errorf(status.OutOfRange, "an index can have only one ellipsis")
	}
	indexed := l.Length - bits.OnesCount64(l.Ellipsis|l.NewAxis)
	if indexed > len(shape) {
		return selection{}, status.Errorf(status.OutOfRange, "too many indices: %d for shape %v", indexed, shape)
	}
	most := len(shape) + bits.OnesCount64(l.NewAxis) - bits.OnesCount64(l.Shrink&^(l.Ellipsis|l.NewAxis))
	room := make([]int, 2*most)
	picked := selection{shape: room[:0:most], strides: room[most:most]}
	axis := 0
	stride := func() int { return shape[axis+1:].Size() }
	keep := func(count int) {
		for end := axis + count; axis < end; axis++ {
			picked.add(shape[axis], stride())
		}
	}
	for i := range l.Length {
		switch {
		case l.Ellipsis>>i&1 != 0:
			keep(len(shape) - indexed)
		case l.NewAxis>>i&1 != 0:
			picked.add(1, 0)
		case l.Shrink>>i&1 != 0:
			if n := shape[axis]; l.Begin != nil && n != tensor.Unknown {
				at := l.Begin[i]
				if at < -n || at >= n {
					return selection{}, OutOfRange(at, axis, n)
				}
				picked.offset += (at + at>>63&n) * stride()
			}
			axis++
		default:
			start, count, step, err := l.span(i, shape[axis])
			if err != nil {
				return selection{}, err
			}
			picked.offset += start * stride()
			picked.add(count, step*stride())
			axis++
		}
	}
	keep(len(shape) - axis)
	return picked, nil
}

// span applies slice i to an axis of size n, as Python does.
func (l *sliceList) span(i, n int) (start, count, step int, err error) {
	if l.Step == nil {
		return 0, tensor.Unknown, 0, nil
	}
	if step = l.Step[i]; step == 0 {
		return 0, 0, 0, status.Invalidf("a slice's step cannot be zero")
	}
	hasBegin, hasEnd := l.NoBegin>>i&1 == 0, l.NoEnd>>i&1 == 0
	if n == tensor.Unknown || (hasBegin && l.Begin == nil) || (hasEnd && l.End == nil) {
		return 0, tensor.Unknown, 0, nil
	}
	start, stop := 0, n
	if step < 0 {
		start, stop = n-1, -1
	}
	lowest, highest := min(start, stop), max(start, stop)
	clamp := func(at int) int { return min(max(at+at>>63&n, lowest), highest) }
	if hasBegin {
		start = clamp(l.Begin[i])
	}
	if hasEnd {
		stop = clamp(l.End[i])
	}
	// Any longer step picks one element too, and its stride could overflow.
	step = min(max(step, -n-1), n+1)
	if step > 0 {
		return start, max((stop-start+step-1)/step, 0), step, nil
	}
	return start, max((stop-start+step+1)/step, 0), step, nil
}

// OutOfRange is the error for an index that an axis of that size lacks.
func OutOfRange(index, axis, size int) error {
	return status.Errorf(status.OutOfRange, "index %d is out of range for axis %d of size %d", index, axis, size)
}
