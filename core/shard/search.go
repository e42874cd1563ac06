package shard

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A search goes by its Axes, which copy the smaller side to every position, unless both are large.
// Then the table's pieces visit each position in turn. To send each value to its piece would
// move less, but nothing keeps most values from belonging to the same one.
func init() {
	register(searchSorted, "LowerBound", "UpperBound")
	register(isIn, "TwIsIn")
}

// bothLarge reports whether a copy of either would be more than a share of the other.
func (p Place) bothLarge(x, y *Array) bool {
	if !x.Shape.Known() || !y.Shape.Known() {
		return x.IsSplit() && y.IsSplit()
	}
	small, large := min(x.Bytes(), y.Bytes()), max(x.Bytes(), y.Bytes())
	return (x.IsSplit() || y.IsSplit()) && small*p.Len() > large && small > p.minSplitBytes*p.Len()
}

// splitIfLarge splits an array that is outside, along its longest axis from the given one on.
func (p Place) splitIfLarge(x *Array, from int) *Array {
	if !x.Outside() || !p.WorthSplitting(x.Spec) {
		return x
	}
	axis := from
	for i := from; i < x.Rank(); i++ {
		if x.Shape[i] > x.Shape[axis] {
			axis = i
		}
	}
	return p.SplitEvenly(x, axis)
}

// visit combines for each piece of values what search finds in every piece of the table. Long pieces
// travel by halves, and each sets out only when its host is done with the one before.
func (p Place) visit(values, table *Array, combine string, search func(at Place, values, table *Array) *Array) *Array {
	defer p.Naming(Shift)()
	n, parts := p.Len(), 1
	if table.Bounds() != nil && table.Bytes() > 4*n*max(p.minSplitBytes, 8) {
		parts = 2
	}
	found := make([]*Array, n)
	for turn := range n * parts {
		guests := p.Each(func(at Place, i int) *Array {
			home := (i + turn/parts) % n
			guest := table.Pieces[home]
			if turn > 0 {
				guest = p.At(home).Op(ops.AfterOp, guest, at.Op(ops.AfterOp, p.Ints(), found[i]))
			}
			if parts == 1 {
				return at.Bring(guest)
			}
			bounds := Even(guest.Shape[table.Axis], parts)[turn%parts:]
			return at.Take(guest, table.Axis, bounds[0], bounds[1])
		})
		for i, guest := range guests {
			at := p.At(i)
			if more := search(at, values.Pieces[i], guest); turn == 0 {
				found[i] = more
			} else {
				found[i] = at.Op(combine, found[i], more)
			}
		}
	}
	return p.Join(values.Axis, found).CutLike(values)
}

func searchSorted(c *Call) []*Array {
	table, values := c.In[0], c.In[1]
	if !c.bothLarge(table, values) || table.Shape[0] >= enoughLines*c.Len() {
		return nil
	}
	if table, values = c.splitIfLarge(table, 1), c.splitIfLarge(values, 1); table.Axis != 1 || values.Axis != 1 {
		return nil
	}
	return []*Array{c.visit(values, table, "AddV2", func(at Place, values, table *Array) *Array {
		return at.Apply(c.Of, table, values)[0]
	})}
}

// isIn sorts the members first, so that an element is within the range of few pieces.
func isIn(c *Call) []*Array {
	elements, members := c.In[0], c.In[1]
	if !c.bothLarge(elements, members) {
		return nil
	}
	if elements, members = c.splitIfLarge(elements, 0), c.splitIfLarge(members, 0); !elements.IsSplit() || !members.IsSplit() {
		return nil
	}
	pieces := c.wholePieces(members)
	table := c.Map(0, func(at Place, i int) *Array { return at.Op("Reshape", pieces[i], c.Ints(-1)) })
	if !tensor.Complexes.Has(table.DType) {
		table = c.Op("TwSort", table)
	}
	return []*Array{c.visit(elements, table, "LogicalOr", func(at Place, elements, table *Array) *Array {
		return at.Apply(c.Of, elements, table)[0]
	})}
}
