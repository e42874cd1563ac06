package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

// An interpolation goes by its Axes, which copy the table to every position, unless that is
// large. Then it is done a stretch of the table at a time, and the smaller side travels.
func init() { register(interpolate, "TwInterp") }

// stretchesInPiece is how many a long piece of the table is taken in.
const stretchesInPiece = 4

func interpolate(c *Call) []*Array {
	x, knots, values := c.splitIfLarge(c.In[0], 0), c.In[1], c.In[2]
	n, tableBytes := c.Len(), knots.Bytes()+values.Bytes()
	if !knots.IsSplit() && !values.IsSplit() {
		return nil
	}
	if !knots.sized() || !values.sized() || knots.Shape[0] <= n || tableBytes <= c.minSplitBytes*n || 2*tableBytes*n <= x.Bytes() {
		return c.Apply(c.Of, x, c.Replicate(knots), c.Replicate(values))
	}
	each := 1
	if tableBytes > n*stretchesInPiece*minBlockBytes {
		each = stretchesInPiece
	}
	defer c.Naming(Shift)()
	bounds := Even(knots.Shape[0]-1, n*each)
	// step adds what a stretch tells. That sets out only when the one before is done with.
	step := func(at Place, stretch int, found, x *Array) *Array {
		lo, hi, done := bounds[stretch], bounds[stretch+1]+1, at.after(c.Ints(), found)
		return at.With("TwInterpPart", ops.Attrs{"first": stretch == 0, "last": stretch == n*each-1},
			found, x, at.unsplit(at.takeAfter(knots, lo, hi, done)), at.unsplit(at.takeAfter(values, lo, hi, done)))
	}
	if !x.IsSplit() || x.Shape.Known() && stretchesInPiece*n*x.Bytes() <= tableBytes {
		x = c.Replicate(x)
		found := x.Pieces[0]
		for stretch := range n * each {
			found = step(c.At(stretch/each), stretch, found, x.Pieces[stretch/each])
		}
		return []*Array{c.Distribute(found)}
	}
	found := slices.Clone(x.Pieces)
	for turn := range n * each {
		for i := range found {
			found[i] = step(c.At(i), (i*each+turn)%(n*each), found[i], x.Pieces[i])
		}
	}
	return []*Array{c.Join(x.Axis, found).CutLike(x)}
}

// takeAfter is Take for a sized vector, none of which leaves its piece before the signal exists.
func (p Place) takeAfter(x *Array, lo, hi int, signal *Array) *Array {
	if x.IsSplit() {
		bounds, pieces := x.Bounds(), slices.Clone(x.Pieces)
		for i, piece := range pieces {
			if bounds[i] < hi && lo < bounds[i+1] {
				pieces[i] = x.at.At(i).after(piece, signal)
			}
		}
		x = x.at.Join(0, pieces)
	}
	return p.Take(x, 0, lo, hi)
}
