package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// This file has sizes and bounds as values of a plan, for when they depend on data.

// Sizes gives those of the axes of x from lo up to hi, as an int64 vector.
func (p Place) Sizes(x *Array, lo, hi int) *Array {
	if x.Shape[lo:hi].Known() {
		return p.Ints(x.Shape[lo:hi]...)
	}
	return p.Op("Slice", p.With("Shape", ops.Attrs{"out_type": tensor.Int64}, x), p.Ints(lo), p.Ints(hi-lo))
}

// Edges gives the Bounds of a split array as an int64 vector, which each position has.
func (p Place) Edges(x *Array) *Array {
	if bounds := x.Bounds(); bounds != nil {
		return p.Ints(bounds...)
	}
	return p.edgesOf(p.Each(func(at Place, i int) *Array { return at.Sizes(x.Pieces[i], x.Axis, x.Axis+1) }))
}

// edgesOf is Edges for pieces whose lengths are given as vectors of one element.
func (p Place) edgesOf(lengths []*Array) *Array {
	defer p.Naming(AllGather)()
	first := p.At(0)
	return p.Replicate(first.Op("Cumsum", first.Concat(0, append([]*Array{p.Ints(0)}, lengths...)...), p.Int(0)))
}

// evenEdges gives Edges that share out a length, which is a vector of one element.
func (p Place) evenEdges(length *Array) *Array {
	positions := p.Replicate(p.Ints(ops.Labels(p.Len() + 1)...))
	return p.Replicate(p.Op("FloorDiv", p.Op("Mul", p.Replicate(length), positions), p.Int(p.Len())))
}

// SplitAt is Split for bounds that are an int64 vector. It fails when it runs unless they span the
// axis; but with broadcasts, an axis of size 1 goes whole to each position.
func (p Place) SplitAt(x *Array, axis int, edges *Array, broadcasts bool) *Array {
	defer p.Naming(Shift)()
	cutting := func(position int) *ops.Op {
		return p.Bind("TwRecut", ops.Attrs{"N": int64(p.Len()), "axis": int64(axis), "position": int64(position), "broadcasts": broadcasts})
	}
	piece := func(i int) *Array {
		if x.Piece(i).Axis == axis {
			return p.At(i).Replicate(x.Piece(i))
		}
		return x.Piece(i)
	}
	parts := make([][]*Array, p.Len())
	if x.Axis == axis {
		have := p.Edges(x)
		for i := range parts {
			parts[i] = p.At(i).Apply(cutting(i), piece(i), have.Piece(i), edges.Piece(i))
		}
	} else {
		for i := range parts {
			at := p.At(i)
			parts[i] = at.Apply(cutting(0), piece(i), at.Concat(0, p.Ints(0), at.Sizes(x.Piece(i), axis, axis+1)), edges.Piece(i))
		}
	}
	return p.Map(axis, func(at Place, i int) *Array {
		if !x.IsSplit() {
			return parts[i][i]
		}
		return at.Concat(x.Axis, lists.Map(parts, func(cut []*Array) *Array { return cut[i] })...).knowing(resized(x.Shape, axis, tensor.Unknown))
	})
}

// LinedUp splits an axis of x, which is as long as the split axis of like, at the same points.
func (p Place) LinedUp(x *Array, axis int, like *Array) *Array {
	switch bounds := like.Bounds(); {
	case x.Axis == axis && x.SplitLike(like):
		return x
	case bounds != nil && x.Shape[axis] != tensor.Unknown:
		return p.Split(x, axis, bounds)
	}
	lined := p.SplitAt(x, axis, p.Edges(like), false)
	return p.Map(axis, func(_ Place, i int) *Array {
		return lined.Pieces[i].knowing(resized(x.Shape, axis, like.Pieces[i].Shape[like.Axis]))
	}).CutLike(like)
}

// majorAxis is the first of some axes whose size is not 1, if there is one, and otherwise 0.
// Pieces along it, or along an earlier one, follow each other in row-major order.
func majorAxis(shape tensor.Shape) int {
	return max(slices.IndexFunc(shape, func(n int) bool { return n != 1 }), 0)
}

// inRowOrder splits one of the first axes of x, so that the pieces follow each other
// in the row-major order of those. It gives nil if that takes a size that is unknown.
func (p Place) inRowOrder(x *Array, axes int) *Array {
	switch axis := majorAxis(x.Shape[:axes]); {
	case x.IsSplit() && x.Axis <= axis && x.Axis < axes:
		return x
	case axes == 0 || x.Shape[axis] == tensor.Unknown:
		return nil
	default:
		return p.SplitEvenly(x, axis)
	}
}

// isSpread reports whether x is split, or is a plain tensor that is large enough to be.
func (p Place) isSpread(x *Array) bool {
	return x.IsSplit() || x.Outside() && x.Value == nil && p.WorthSplitting(x.Spec)
}

// unsplit gives each device here all of x.
func (p Place) unsplit(x *Array) *Array {
	if x.Outside() {
		return x
	}
	return p.arrange(x, slices.Repeat([]int{Whole}, len(p.shape)), false)
}
