package lower

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// sparseness is how many elements an update may pass over for each that it writes, before it scatters instead.
const sparseness = 16

func init() {
	hlo.RegisterOne(stridedSlice, "StridedSlice")
	hlo.RegisterOne(sliceUpdate, "TensorStridedSliceUpdate")
	hlo.RegisterOne(sliceGradient, "StridedSliceGrad")
	hlo.RegisterOne(sliceBlock, "Slice")
	hlo.Register(recut, "TwRecut")
}

func stridedSlice(c *hlo.Call) *hlo.Value {
	x := c.In[0]
	s := newSelection(c, x.Shape)
	if len(s.unsettled()) > 0 && hlo.HostKnows(c.In[1:]...) {
		s.settleAs(c.Out(0).Shape)
	}
	for _, p := range s.unsettled() {
		count, byDistance := s.most(p, true)
		if !byDistance {
			hlo.Decline("the length of a slice depends on a value that the program computes")
		}
		c.Assume(s.count(p).Is(hlo.EQ, c.Int(count)))
		p.settle(count)
	}
	counts := s.counts()
	if counts.Size() == 0 {
		return c.Zeros(hlo.Type{DType: x.DType, Shape: s.shape()})
	}
	window, corner, starts, steps := slices.Clone(x.Shape), make([]*hlo.Value, x.Rank()), make([]int, x.Rank()), make([]int, x.Rank())
	for axis, p := range s.spans {
		if steps[axis] = p.gap() + 1; p.start == nil {
			corner[axis], starts[axis] = c.Int(0), p.Start+p.lowest(p.Count)
		} else {
			corner[axis], window[axis] = p.start.Add(c.Int(p.lowest(p.Count))), p.reach(p.Count)
		}
	}
	if !window.Equal(x.Shape) {
		x = x.DynamicSlice(window, corner...)
	}
	return x.Stride(counts, starts, steps).Reverse(s.backwards()...).Reshape(s.shape()...)
}

func sliceUpdate(c *hlo.Call) *hlo.Value {
	s := newSelection(c, c.In[0].Shape)
	if s.vetted && len(s.unsettled()) > 0 {
		s.settleAs(c.Foresee("StridedSlice", sliceMasks(c), c.In[:4]...).Shape)
	}
	value, given := withRank(c.In[4], s.rank), c.In[4].Shape[max(c.In[4].Rank()-s.rank, 0):]
	s.requireCounts(value.Shape, true, func(picked tensor.Shape) error {
		return status.Invalidf("cannot broadcast shape %v to %v", given, picked)
	})
	return s.write(c.In[0], value)
}

func sliceGradient(c *hlo.Call) *hlo.Value {
	shape, given := shapedBy(c, 0), c.In[4].Shape
	s := newSelection(c, shape)
	if s.vetted {
		s.settleAs(given)
	}
	s.requireCounts(given, false, func(picked tensor.Shape) error {
		return status.Invalidf("the slice has shape %v but dy has shape %v", picked, given)
	})
	if given.Size() == 0 || slices.ContainsFunc(s.spans, func(p *span) bool { return p.start != nil }) {
		return s.write(c.Zeros(c.Out(0)), c.In[4])
	}
	margins := lists.Map(s.spans, func(p *span) hlo.Margin {
		before := p.Start + p.lowest(p.Count)
		return hlo.Margin{Before: before, After: p.size - before - p.reach(p.Count), Between: p.gap()}
	})
	return c.In[4].Reshape(s.counts()...).Reverse(s.backwards()...).Pad(c.In[4].Like(0), margins...)
}

// requireCounts settles the counts as those of a value, except where that broadcasts.
func (s *selection) requireCounts(value tensor.Shape, broadcasts bool, mismatch func(picked tensor.Shape) error) {
	picked := s.shape()
	for axis, n := range value {
		if picked[axis] == tensor.Unknown && (n != 1 || !broadcasts) {
			picked[axis] = n
		} else if picked[axis] != n && (n != 1 || !broadcasts) {
			hlo.Decline("%v", mismatch(picked))
		}
	}
	for _, p := range s.unsettled() {
		if axis := p.Out; picked[axis] != tensor.Unknown {
			count := s.count(p)
			s.c.Require(count.Is(hlo.EQ, s.c.Int(picked[axis])), count, func(n int64) error { return mismatch(resized(picked, axis, int(n))) })
			p.settle(picked[axis])
		}
	}
}

// write stores a value of the selection's rank. It replaces a window of x, in which it keeps what the selection
// does not pick. So a count that is not settled needs only a bound, since the value broadcasts along that axis.
func (s *selection) write(x, value *hlo.Value) *hlo.Value {
	c, counts, window := s.c, s.counts(), make(tensor.Shape, x.Rank())
	sizes, corner, margins := slices.Repeat([]int{1}, x.Rank()), make([]*hlo.Value, x.Rank()), make([]hlo.Margin, x.Rank())
	for axis, p := range s.spans {
		if p.Count == tensor.Unknown {
			counts[axis], _ = s.most(p, false)
		}
		if p.Out != ops.Whole {
			sizes[axis] = value.Shape[p.Out]
		}
		window[axis], margins[axis].Between = p.reach(counts[axis]), p.gap()
		corner[axis] = s.first(p).Add(c.Int(p.lowest(counts[axis])))
	}
	if counts.Size() == 0 {
		return x
	}
	if value = value.Reshape(sizes...); len(s.unsettled()) == 0 && window.Size() > sparseness*counts.Size() {
		return s.scatter(x, value)
	}
	value = value.Reverse(s.backwards()...).Pad(value.Like(0), margins...).Broadcast(window)
	var picked *hlo.Value
	for axis, p := range s.spans {
		if p.Count == window[axis] {
			continue
		}
		corner[axis] = clamped(corner[axis], 0, p.size-window[axis])
		distance := numbered(c, window, axis).Add(corner[axis].Sub(s.first(p)))
		steps := distance.Div(c.Int(p.Step))
		along := steps.Mul(c.Int(p.Step)).Is(hlo.EQ, distance)
		if p.Count == tensor.Unknown {
			along = along.And(steps.Is(hlo.GE, c.Int(0))).And(steps.Is(hlo.LT, s.count(p)))
		}
		if picked != nil {
			along = along.And(picked)
		}
		picked = along
	}
	if picked != nil {
		value = picked.Pick(value, x.DynamicSlice(window, corner...))
	}
	return x.UpdateSlice(value, corner...)
}

// scatter is write for a value with an axis for each of x.
func (s *selection) scatter(x, value *hlo.Value) *hlo.Value {
	c := s.c
	offset, strides := c.Int(0), make([]int, x.Rank())
	for axis, p := range s.spans {
		stride := x.Shape[axis+1:].Size()
		offset, strides[axis] = offset.Add(s.first(p).Mul(c.Int(stride))), p.Step*stride
	}
	return writeElements(x, windowPositions(c, offset, s.counts(), strides), value)
}

func sliceBlock(c *hlo.Call) *hlo.Value {
	x, sizes := c.In[0], c.Ints(2)
	if c.Constant(1) != nil {
		return x.Stride(c.Out(0).Shape, c.Ints(1), slices.Repeat([]int{1}, x.Rank()))
	}
	vetted, whole, shape, starts := c.Vetted(1), x.Shape, slices.Clone(sizes), make([]*hlo.Value, x.Rank())
	for axis, size := range sizes {
		starts[axis] = c.In[1].Element(axis).Convert(tensor.Int64)
		begin, fixed := c.In[1].Fixed(axis)
		if size < 0 && fixed {
			shape[axis] = max(x.Shape[axis]-begin, 0)
		} else if size < 0 {
			shape[axis] = c.Out(0).Shape[axis]
		}
		room := x.Shape[axis] - shape[axis]
		if room < 0 {
			hlo.Decline("a block of size %v does not fit shape %v", sizes, x.Shape)
		}
		if !vetted && (!fixed || begin < 0 || begin > room) {
			c.Require(starts[axis].Is(hlo.GE, c.Int(0)).And(starts[axis].Is(hlo.LE, c.Int(room))), starts[axis], func(at int64) error {
				return status.Errorf(status.OutOfRange, "a block of size %v at %d along axis %d is out of range for shape %v", tensor.Tuple(sizes), at, axis, whole)
			})
		}
	}
	if x.Shape.Equal(shape) {
		return x
	}
	return x.DynamicSlice(shape, starts...)
}

func recut(c *hlo.Call) []*hlo.Value {
	piece, have, want := c.In[0], c.Ints(1), c.Ints(2)
	axis := axisAttr(c, piece.Rank())
	within := func(at int) int { return min(max(at-have[c.Attrs.Int("position")], 0), piece.Shape[axis]) }
	return lists.Map(hlo.Axes(0, c.Outputs()), func(i int) *hlo.Value {
		lo, hi := within(want[i]), within(want[i+1])
		if have[len(have)-1] != want[c.Outputs()] || hi-lo == piece.Shape[axis] {
			return piece
		}
		return piece.Slice(axis, lo, hi)
	})
}
