package shard

import (
	"cmp"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for ops whose results follow from the positions of elements.
func init() {
	register(counting, "Range")
	register(where, "Where")
	register(repeatIndices, "TwRepeatIndices")
	register(fillLike, "TwFillLike")
}

func counting(c *Call) []*Array {
	start, hasStart := c.Known(c.In[0])
	c.Known(c.In[1])
	delta, hasDelta := c.Known(c.In[2])
	out := c.Out[0]
	if !c.WorthSplitting(out) || !hasStart || !hasDelta {
		return nil
	}
	return c.Created(out, func(at Place, lo, hi int) *Array {
		first, limit := start[0], start[0]
		if lo < hi { // a whole step past the last might overflow
			first, limit = first+lo*delta[0], first+(hi-1)*delta[0]+cmp.Compare(delta[0], 0)
		}
		return at.Op("Range", c.integer(out.DType, first), c.integer(out.DType, limit), c.integer(out.DType, delta[0]))
	})
}

// integer gives an int32 or int64 scalar.
func (pl *planner) integer(dtype tensor.DType, n int) *Array {
	if dtype == tensor.Int32 {
		return pl.Bytes(dtype, nil, tensor.BytesOf([]int32{int32(n)}))
	}
	return pl.Int(n)
}

func where(c *Call) []*Array { return c.listing(c.In[0].Rank()) }

func repeatIndices(c *Call) []*Array { return c.listing(1) }

// listing plans an op that lists coordinates of its input, of that rank, in row-major order.
func (c *Call) listing(rank int) []*Array {
	if !c.isSpread(c.In[0]) && !c.WorthSplitting(c.Out[0]) {
		return nil
	}
	x := c.inRowOrder(c.In[0], rank)
	if x == nil {
		return nil
	}
	edges, bounds, unit := c.Edges(x), x.Bounds(), make([]int, rank)
	return []*Array{c.Map(0, func(at Place, i int) *Array {
		found := at.Apply(c.Of, x.Pieces[i])[0]
		switch {
		case i == 0:
			return found
		case bounds != nil:
			return at.Op("AddV2", found, c.Ints(resized(unit, x.Axis, bounds[i])...))
		}
		start := at.Op("Slice", edges.Piece(i), c.Ints(i), c.Ints(1))
		return at.Op("AddV2", found, at.Op("Mul", start, c.Ints(resized(unit, x.Axis, 1)...)))
	})}
}

// fillLike needs only the sizes of the pieces, and so seldom waits for them.
func fillLike(c *Call) []*Array {
	x := c.In[0]
	if x.Outside() {
		return []*Array{c.Op("Fill", c.Sizes(x, 0, x.Rank()), c.In[1])}
	}
	return []*Array{c.mapLeaves(x, func(at Place, piece *Array) *Array {
		return at.Op("Fill", at.Sizes(piece, 0, piece.Rank()), c.In[1]).knowing(piece.Shape)
	}).CutLike(x)}
}
