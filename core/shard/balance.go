package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// lopsided reports whether a piece has over one and a half times its share.
func lopsided(bounds []int) bool {
	n := len(bounds) - 1
	share := (bounds[n] + n - 1) / n
	for i := range n {
		if 2*(bounds[i+1]-bounds[i]) > 3*share {
			return true
		}
	}
	return false
}

// tooSmall reports whether a result is better kept whole at each position than split.
func (p Place) tooSmall(spec ops.Spec) bool {
	return !p.inner && spec.Shape.Known() && !p.WorthSplitting(spec)
}

// Balanced returns x whole if it is small, and evenly split if its pieces are lopsided.
func (p Place) Balanced(x *Array) *Array {
	switch bounds := x.boundsIfSplit(); {
	case bounds == nil:
	case p.tooSmall(x.Spec):
		return p.Replicate(x)
	case lopsided(bounds):
		return p.SplitEvenly(x, x.Axis)
	}
	return x
}

// roomyAxis returns the first axis that has an element for each position, or else the longest.
func (p Place) roomyAxis(shape tensor.Shape) int {
	if axis := slices.IndexFunc(shape, func(n int) bool { return n >= p.Len() }); axis >= 0 {
		return axis
	}
	return slices.Index(shape, slices.Max(shape))
}

// spread returns x here if it is outside and large, so that no position needs all of it.
func (p Place) spread(x *Array) *Array {
	if x.Outside() && p.WorthSplitting(x.Spec) {
		return p.Distribute(x)
	}
	return x
}

// Sized returns x with pieces of known sizes if its own is known, which may take moving them.
func (p Place) Sized(x *Array) *Array {
	switch {
	case x.Pieces == nil || !x.Shape.Known() || x.sized():
		return x
	case x.IsSplit() && x.Bounds() == nil:
		x = p.SplitEvenly(x, x.Axis)
	}
	return p.Map(x.Axis, func(at Place, i int) *Array {
		shape := x.Shape
		if x.IsSplit() {
			shape = resized(shape, x.Axis, x.Pieces[i].Shape[x.Axis])
		}
		return at.Sized(at.ensure(x.Pieces[i], shape))
	})
}

// eachPiece plans a call on the pieces of x, which stands for its first large
// input, where the axis that is split becomes that axis of the outputs.
func (c *Call) eachPiece(x *Array, axis int) []*Array {
	in, own := slices.Clone(c.In), max(slices.Index(c.In, x), 0)
	for i, other := range in {
		if i != own && other.IsSplit() {
			in[i] = c.Replicate(other)
		}
	}
	in[own] = x
	return lists.Map(c.Piecewise(c.Of, in...), func(pieces []*Array) *Array { return c.Join(axis, pieces).CutLike(x) })
}
