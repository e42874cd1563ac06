package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// This file has the basic indices that pick one row, or every nth, of an array with a size that depends on data.

// entries is a constant basic index, which a rule changes along the split axis.
type entries struct {
	begin, end, steps []int
	attrs             ops.Attrs
}

func (e *entries) applyTo(p Place, x *Array) *Array {
	return p.With("StridedSlice", e.attrs, x, p.Ints(e.begin...), p.Ints(e.end...), p.Ints(e.steps...))
}

// rowOrStride plans a StridedSlice that has an integer, or a step other than 1, for the split axis. It gives nil unless the index is constant.
func (c *Call) rowOrStride(x *Array, along index.Span) []*Array {
	e := entries{attrs: c.Of.Given()}
	for i, vector := range []*[]int{&e.begin, &e.end, &e.steps} {
		given, known := c.In[1+i].Ints()
		if *vector = slices.Clone(given); !known {
			return nil
		}
	}
	i := along.Entry
	if along.Out == Whole {
		x = c.row(x, e.begin[i])
		e.begin[i], e.end[i] = 0, 1
		return []*Array{e.applyTo(c.Place, x)}
	}
	step := e.steps[i]
	if e.steps[i] = 1; step < 0 {
		x, step = c.Op("ReverseV2", x, c.Ints(x.Axis)), -max(step, -1<<62)
		e.begin[i], e.end[i] = -1-e.begin[i], -1-e.end[i]
	}
	x = e.applyTo(c.Place, x)
	return []*Array{c.everyNth(x, along.Out, step)}
}

// row gives each position one index of the split axis of x, and fails when it runs if there is none.
func (p Place) row(x *Array, k int) *Array {
	axis := x.Axis
	if n := x.Shape[axis]; n != tensor.Unknown {
		k = (k + n) % n // the shape rule has checked it
		return p.Replicate(p.Narrow(x, axis, k, k+1))
	}
	edges, ones := p.Edges(x), slices.Repeat([]int{1}, axis+1)
	return p.Replicate(p.Map(axis, func(at Place, i int) *Array {
		edge := func(j int) *Array { return at.pick(edges.Piece(i), box{{j, 1, 1}}) }
		empty := at.Op("Fill", at.Concat(0, p.Ints(ones[1:]...), edge(p.Len()), p.Ints(0)), p.Zero(tensor.Bool))
		check := entries{resized(make([]int, axis+1), axis, k), ones, ones, ops.Attrs{"shrink_axis_mask": int64(1) << axis}}
		own := at.Op("Sub", at.Op("FloorMod", at.after(p.Ints(k), check.applyTo(at, empty)), at.Op("Maximum", edge(p.Len()), p.Int(1))), edge(i))
		return at.between(x.Pieces[i], axis, at.Op("Maximum", own, p.Int(0)), at.Op("Maximum", at.Op("AddV2", own, p.Int(1)), p.Int(0)))
	}))
}

// everyNth picks the first index of an axis of x and those at multiples of a step, each where it is.
func (p Place) everyNth(x *Array, axis, step int) *Array {
	if step == 1 {
		return x
	}
	open, zeros := int64(1)<<(axis+1)-1, make([]int, axis+1)
	e := entries{zeros, zeros, resized(slices.Repeat([]int{1}, axis+1), axis, step), ops.Attrs{"begin_mask": open >> 1, "end_mask": open}}
	if x.Axis != axis || x.sized() {
		return e.applyTo(p, x)
	}
	edges := p.Edges(x)
	return p.Map(axis, func(at Place, i int) *Array {
		first := at.Op("FloorMod", at.Op("Neg", at.pick(edges.Piece(i), box{{i, 1, 1}})), p.Int(step))
		return at.With("StridedSlice", e.attrs, x.Pieces[i], at.Op("Tile", first, p.Ints(axis+1)), p.Ints(e.end...), p.Ints(e.steps...))
	})
}
