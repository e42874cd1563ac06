package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

// The rules for masks. Each piece keeps the rows that the mask picks from it.
func init() {
	register(readMasked, "TwMask")
	register(writeMasked, "TwMaskUpdate")
}

// masked splits the array and the mask alike, in the order of the mask's elements if that
// matters. It gives nil if they are better left as they are, or divided along the axes of the rows.
func (c *Call) masked(ordered bool) (x, mask *Array) {
	x, mask = c.In[0], c.In[1]
	lead := mask
	switch {
	case x.Axis >= mask.Rank() || slices.Contains(mask.Shape, 0) || c.InPlace && !x.IsSplit():
		return nil, nil
	case c.isSpread(x) && (x.IsSplit() || !mask.IsSplit()):
		lead = x
	case !c.isSpread(mask):
		return nil, nil
	}
	if ordered || !lead.IsSplit() {
		if lead = c.inRowOrder(lead, mask.Rank()); lead == nil {
			return nil, nil
		}
	}
	return c.LinedUp(x, lead.Axis, lead), c.LinedUp(mask, lead.Axis, lead)
}

func readMasked(c *Call) []*Array {
	x, mask := c.masked(true)
	if x == nil {
		return nil
	}
	return []*Array{c.Join(0, c.Piecewise(c.Of, x, mask)[0])}
}

func writeMasked(c *Call) []*Array {
	updates := c.In[2]
	single := updates.Shape[0] == 1
	x, mask := c.masked(!single)
	switch {
	case x == nil && !c.In[0].IsSplit() && updates.Axis == 0: // they are no larger than what each position has
		return c.Everywhere()
	case x == nil:
		return nil
	case single:
		updates = c.Replicate(updates)
	default:
		counts := c.Each(func(at Place, i int) *Array {
			return at.Op("ExpandDims", at.Op("TwCountNonzero", mask.Pieces[i], c.Ints(ops.Labels(mask.Rank())...)), c.Int(0))
		})
		updates = c.SplitAt(updates, 0, c.edgesOf(counts), true)
	}
	return []*Array{c.Join(x.Axis, c.Piecewise(c.Of, x, mask, updates)[0]).CutLike(x)}
}
