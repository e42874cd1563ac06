package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(stridedSlice, "StridedSlice")
	register(sliceUpdate, "TensorStridedSliceUpdate")
}

// selection is a basic index into an array.
type selection struct {
	spans []index.Span
	// box is nil unless each span is known or picks all.
	box box
	// shape is the result's, with the new axes and without those that integers drop.
	shape tensor.Shape
}

// selection reads the slices in inputs 1 to 3.
func (c *Call) selection(shape tensor.Shape) *selection {
	for _, bound := range c.In[1:4] {
		c.Known(bound)
	}
	spans, rank, known := index.Spans(&ops.Call{Op: c.Of, In: specs(c.In)}, shape)
	if !known {
		return nil
	}
	s := &selection{spans: spans, shape: slices.Repeat([]int{1}, rank)}
	for _, each := range spans {
		if each.Out != Whole {
			s.shape[each.Out] = each.Count
		}
		if each.All {
			s.box = append(s.box, span{0, each.Count, 1})
		} else if each.Count != tensor.Unknown {
			s.box = append(s.box, span{each.Start, each.Count, each.Step})
		}
	}
	if len(s.box) < len(spans) {
		s.box = nil
	}
	return s
}

func stridedSlice(c *Call) []*Array {
	x := c.spread(c.In[0])
	s := c.selection(x.Shape)
	switch {
	case s == nil || !x.IsSplit():
		return nil
	case s.spans[x.Axis].All && (s.box == nil || !x.Shape.Known()):
		return []*Array{c.eachPiece(x, s.spans[x.Axis].Out)}
	case s.box == nil || !x.Shape.Known():
		return nil
	}
	picked := c.Pick(x, s.box)
	return []*Array{c.Reshape(picked, s.shape...)}
}

// Pick returns a box of x, which is split here and has a known shape.
func (p Place) Pick(x *Array, b box) *Array {
	axis, along := x.Axis, b[x.Axis]
	if along == (span{0, x.Shape[axis], 1}) {
		return p.Map(axis, func(at Place, i int) *Array {
			return at.pick(x.Pieces[i], b.with(axis, span{0, x.Pieces[i].Shape[axis], 1}))
		}).CutLike(x).knowing(b.shape())
	}
	if x.Bounds() == nil {
		x = p.SplitEvenly(x, axis)
	}
	bounds := x.Bounds()
	pieces := p.Each(func(at Place, i int) *Array {
		first, end := along.within(bounds[i], bounds[i+1])
		return at.pick(x.Pieces[i], b.with(axis, along.part(first, end, bounds[i])))
	})
	if along.step < 0 {
		slices.Reverse(pieces)
	}
	picked := p.Join(axis, pieces)
	if roomy := p.roomyAxis(picked.Shape); along.count < p.Len() && roomy != axis && p.WorthSplitting(picked.Spec) {
		return p.SplitEvenly(picked, roomy)
	}
	return p.Balanced(picked)
}

func sliceUpdate(c *Call) []*Array {
	x, value := c.spread(c.In[0]), c.In[4]
	s := c.selection(x.Shape)
	switch {
	case !x.IsSplit() && c.InPlace:
		return c.Everywhere()
	case !x.IsSplit() && c.tooSmall(x.Spec):
		return c.Everywhere()
	case s == nil || s.box == nil || !x.Shape.Known() || !value.Shape.Known():
		return nil
	case !x.IsSplit() && !value.IsSplit():
		return nil
	case !x.IsSplit():
		return c.Everywhere()
	}
	return []*Array{c.Store(x, s.box, c.Reshape(value, s.stored(value.Shape)...))}
}

// stored gives a value that broadcasts to the selection an axis for each of the box's.
func (s *selection) stored(value tensor.Shape) tensor.Shape {
	shape := make(tensor.Shape, len(s.spans))
	for i, each := range s.spans {
		if shape[i] = 1; each.Out != Whole && each.Out+len(value) >= len(s.shape) {
			shape[i] = value[each.Out+len(value)-len(s.shape)]
		}
	}
	return shape
}

// Store returns x, which is split here, with a value of its rank broadcast to a box.
// Each piece that changes is the first input of one op.
func (p Place) Store(x *Array, b box, value *Array) *Array {
	if x.Bounds() == nil {
		x = p.SplitEvenly(x, x.Axis)
	}
	axis, bounds := x.Axis, x.Bounds()
	return p.Map(axis, func(at Place, i int) *Array {
		first, end := b[axis].within(bounds[i], bounds[i+1])
		own := b.with(axis, b[axis].part(first, end, bounds[i]))
		switch {
		case own.shape().Size() == 0:
			return x.Pieces[i]
		case value.Shape[axis] == 1:
			return at.store(x.Pieces[i], own, value)
		}
		return at.store(x.Pieces[i], own, at.Take(value, axis, first, end))
	})
}
