package shard

import (
	"cmp"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for ops whose results follow from the positions of elements.
func init() {
	register(counting, "Range")
	register(where, "Where")
	register(repeatIndices, "TwRepeatIndices")
	register(band, "MatrixBandPart")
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

// band compares each element's row and column, where a matrix is in several pieces.
func band(c *Call) []*Array {
	x := c.In[0]
	rank := x.Rank()
	if !x.IsSplit() || x.Axis < rank-2 {
		return nil
	}
	edges := c.Edges(x)
	lower, upper := c.Replicate(c.Cast(c.In[1], tensor.Int64)), c.Replicate(c.Cast(c.In[2], tensor.Int64))
	return []*Array{c.Map(x.Axis, func(at Place, i int) *Array {
		numbers := func(axis int) *Array {
			all := at.Op("Range", c.Int(0), at.Op("Reshape", at.Sizes(x.Pieces[i], axis, axis+1), c.Ints()), c.Int(1))
			if axis == x.Axis {
				return at.Op("AddV2", all, at.Op("Slice", edges.Piece(i), c.Ints(i), c.Ints(1)))
			}
			return all
		}
		reach := func(limit *Array) *Array { // a negative one is none
			far := c.Int(1 << 62)
			return at.Op("SelectV2", at.Op("Less", limit, c.Int(0)), far, at.Op("Minimum", limit, far))
		}
		rows, columns := at.Op("ExpandDims", numbers(rank-2), c.Int(1)), numbers(rank-1)
		kept := at.Op("LogicalAnd", at.Op("GreaterEqual", columns, at.Op("Sub", rows, reach(lower.Piece(i)))),
			at.Op("LessEqual", columns, at.Op("AddV2", rows, reach(upper.Piece(i)))))
		kept = at.With("EnsureShape", ops.Attrs{"shape": x.Pieces[i].Shape[rank-2:]}, kept)
		return at.Op("SelectV2", kept, x.Pieces[i], c.Zero(x.DType))
	}).CutLike(x)}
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
