package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// span picks count elements of an axis, step apart.
type span struct{ start, count, step int }

// within returns the range of the picked elements that lie from lo up to hi.
func (s span) within(lo, hi int) (first, end int) {
	if s.step < 0 {
		return span{-s.start, s.count, -s.step}.within(1-hi, 1-lo)
	}
	before := func(n int) int { return min((max(n-s.start, 0)+s.step-1)/s.step, s.count) }
	return before(lo), before(hi)
}

// staying returns the bounds of the picked elements if each stays in its piece. The step must be positive.
func (s span) staying(bounds []int) []int {
	return lists.Map(bounds, func(n int) int {
		before, _ := s.within(n, n)
		return before
	})
}

// part returns a range of the picked elements, counted from origin.
func (s span) part(first, end, origin int) span {
	if first == end {
		return span{0, 0, 1}
	}
	return span{s.start + first*s.step - origin, end - first, s.step}
}

// box has a span for each axis of an array.
type box []span

func wholeBox(shape tensor.Shape) box {
	return lists.Map(shape, func(n int) span { return span{0, n, 1} })
}

func (b box) with(axis int, s span) box {
	b = slices.Clone(b)
	b[axis] = s
	return b
}

func (b box) shape() tensor.Shape { return lists.Map(b, func(s span) int { return s.count }) }

// sliceArgs encodes a box as the attributes, and the begin, end and strides, of StridedSlice.
func (pl *planner) sliceArgs(b box) (ops.Attrs, []*Array) {
	begin, end, steps := make([]int, len(b)), make([]int, len(b)), make([]int, len(b))
	var open int64
	for i, s := range b {
		begin[i], end[i], steps[i] = s.start, s.start+s.count*s.step, s.step
		if s.count == 0 {
			begin[i], end[i] = 0, 0
		} else if end[i] < 0 {
			open |= 1 << i
		}
	}
	return ops.Attrs{"end_mask": open}, []*Array{pl.Ints(begin...), pl.Ints(end...), pl.Ints(steps...)}
}

// pick returns a box of x, here.
func (p Place) pick(x *Array, b box) *Array {
	if slices.Equal(b, wholeBox(x.Shape)) {
		return p.Bring(x)
	}
	attrs, args := p.sliceArgs(b)
	return p.With("StridedSlice", attrs, append([]*Array{x}, args...)...)
}

// pickBeside is pick where x is, which may be outside. x has no pieces.
func (pl *planner) pickBeside(x *Array, b box) *Array {
	if slices.Equal(b, wholeBox(x.Shape)) {
		return x
	}
	attrs, args := pl.sliceArgs(b)
	op, in := x.at.Bind("StridedSlice", attrs), append([]*Array{x}, args...)
	return pl.emit(op, in, pl.infer(op, in), x.at)[0]
}

// store returns x with a value in a box.
func (p Place) store(x *Array, b box, value *Array) *Array {
	attrs, args := p.sliceArgs(b)
	return p.Update(p.Bind("TensorStridedSliceUpdate", attrs), slices.Concat([]*Array{x}, args, []*Array{value})...)
}

// Reshape gives x another shape, of which one size may be unknown.
func (p Place) Reshape(x *Array, shape ...int) *Array {
	if slices.Equal(x.Shape, shape) {
		return p.Bring(x)
	}
	return p.Op("Reshape", x, p.Ints(shape...))
}
