package shard

import (
	"slices"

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

// eachPiece plans a call of one output on the pieces of x, its first
// input, where the axis that is split becomes that axis of the output.
func (c *Call) eachPiece(x *Array, axis int) *Array {
	in := []*Array{x}
	for _, other := range c.In[1:] {
		if other.IsSplit() {
			other = c.Replicate(other)
		}
		in = append(in, other)
	}
	return c.Join(axis, c.Piecewise(c.Of, in...)[0]).CutLike(x)
}
