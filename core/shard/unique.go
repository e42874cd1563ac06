package shard

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Each position finds its piece's distinct elements. Those are shared out by value, so that
// equal ones meet, and what is learnt there goes back by the same way.
func init() {
	register(uniqueValues, "TwUniqueValues")
	register(uniqueCounts, "TwUniqueCounts")
	register(uniqueAll, "TwUniqueAll")
	register(uniqueAsSeen, "Unique", "UniqueWithCounts")
}

// distinct is what TwUniqueAll gives at each position.
type distinct struct{ values, first, inverse, counts []*Array }

func (p Place) distinctIn(arrays []*Array) (d distinct) {
	for i, x := range arrays {
		out := p.At(i).All("TwUniqueAll", nil, x)
		d = distinct{append(d.values, out[0]), append(d.first, out[1]), append(d.inverse, out[2]), append(d.counts, out[3])}
	}
	return d
}

// meeting brings together the equal elements of runs. A member is an element
// of a run, and a group is the members of one value, which is at one position.
type meeting struct {
	sortedRuns
	// groups describes the members that came to each position, in the order of their runs.
	groups distinct
}

// byValue cuts an ascending vector of distinct elements at each position, each of which is of a piece.
func (p Place) byValue(runs, pieces []*Array, equalNaN bool) sortedRuns {
	r := sortedRuns{Place: p, runs: runs, order: ops.Attrs{"axis": int64(0), "equal_nan": equalNaN}}
	first, n := p.At(0), p.Len()
	sizes, _ := p.lengths(runs, 0)
	total := first.Op("Sum", sizes, p.Int(0))
	r.cutAt(first.Op("FloorDiv", first.Op("Mul", total, p.Ints(ops.Labels(n+1)...)), p.Int(n)), longestOf(pieces, Whole), true)
	return r
}

// partSizes gives the length of each part that position i gets, of runs that are vectors.
func (r *sortedRuns) partSizes(i int) *Array {
	at := r.At(i)
	cut := func(j int) *Array { return at.Op("GatherV2", r.cuts, r.Int(j), r.Int(2)) }
	return at.Op("Reshape", at.Op("Sub", cut(i+1), cut(i)), r.Ints(r.Len()))
}

func (p Place) meet(runs, pieces []*Array) *meeting {
	m := &meeting{sortedRuns: p.byValue(runs, pieces, false)}
	m.groups = p.distinctIn(m.bring(runs))
	return m
}

// bring takes something about each member to its group's position.
func (m *meeting) bring(members []*Array) []*Array {
	parts := m.send(members)
	return m.Each(func(at Place, i int) *Array { return at.Concat(0, parts[i]...) })
}

// firstOf gives each group the value of its first member.
func (m *meeting) firstOf(members []*Array) []*Array {
	return m.eachAt(m.bring(members), m.groups.first)
}

// sumOf gives each group the sum over its members.
func (m *meeting) sumOf(members []*Array) []*Array {
	brought := m.bring(members)
	return m.Each(func(at Place, i int) *Array {
		return at.Op("UnsortedSegmentSum", brought[i], m.groups.inverse[i], at.Op("Size", m.groups.first[i]))
	})
}

// tell gives each member the value of its group.
func (m *meeting) tell(groups []*Array) []*Array {
	n, answers := m.Len(), m.eachAt(groups, m.groups.inverse)
	parts := make([][]*Array, n)
	for i := range parts {
		parts[i] = m.At(i).All("SplitV", ops.Attrs{"num_split": int64(n)}, answers[i], m.partSizes(i), m.Zero(tensor.Int32))
	}
	parts = m.deliver(parts)
	return m.Each(func(at Place, i int) *Array { return at.Concat(0, parts[i]...) })
}

func (p Place) eachAt(vectors, indices []*Array) []*Array {
	return p.Each(func(at Place, i int) *Array { return at.elementsAt(vectors[i], indices[i]) })
}

// numbered counts through the elements of a vector at each position.
func (p Place) numbered(vectors []*Array) []*Array {
	_, bounds := p.lengths(vectors, 0)
	return p.Each(func(at Place, i int) *Array {
		return at.Op("Range", at.elementsAt(bounds, p.Int(i)), at.elementsAt(bounds, p.Int(i+1)), p.Int(1))
	})
}

// inFlatOrder returns the split input with pieces that follow one another in its flat order, or nil.
func inFlatOrder(c *Call) *Array {
	switch x := c.In[0]; {
	case !x.IsSplit():
		return nil
	case x.Shape[:x.Axis].Known() && x.Shape[:x.Axis].Size() == 1:
		return x
	case x.Shape.Known() && x.Shape[0] < enoughLines*c.Len():
		return c.SplitEvenly(c.Op("Reshape", x, c.Ints(-1)), 0)
	case x.Shape[0] != tensor.Unknown:
		return c.SplitEvenly(x, 0)
	}
	return nil
}

// alike joins the pieces of vectors that have the same lengths.
func (p Place) alike(first, second []*Array) (x, y *Array) {
	x = p.Join(0, first)
	return x, p.Join(0, second).CutLike(x)
}

// piecesToList returns the pieces of a split input, or nil.
func piecesToList(c *Call) []*Array {
	x := c.In[0]
	if tensor.Inexact.Has(x.DType) { // the order tells which zero is kept, and how the NaNs follow each other
		x = inFlatOrder(c)
	}
	if x == nil || !x.IsSplit() {
		return nil
	}
	return c.wholePieces(x)
}

func uniqueValues(c *Call) []*Array {
	pieces, equalNaN := piecesToList(c), c.Of.Attrs.Bool("equal_nan")
	if pieces == nil {
		return nil
	}
	r := c.byValue(c.Each(func(at Place, i int) *Array { return at.Apply(c.Of, pieces[i])[0] }), pieces, equalNaN)
	shapes := c.Each(func(at Place, i int) *Array {
		return at.With("Sum", ops.Attrs{"keep_dims": true}, r.partSizes(i), c.Int(0))
	})
	merged := r.merge("TwMerge", r.send(r.runs), shapes, false)
	return []*Array{c.Map(0, func(at Place, i int) *Array {
		return at.With(c.Of.Name, ops.Attrs{"sorted": true, "equal_nan": equalNaN}, merged[i])
	})}
}

func uniqueCounts(c *Call) []*Array {
	pieces := piecesToList(c)
	if pieces == nil {
		return nil
	}
	var runs, counts []*Array
	for i, piece := range pieces {
		out := c.At(i).Apply(c.Of, piece)
		runs, counts = append(runs, out[0]), append(counts, out[1])
	}
	m := c.meet(runs, pieces)
	values, totals := c.alike(m.groups.values, m.sumOf(counts))
	return []*Array{values, totals}
}

// meetWithPlaces also returns what each piece has, and where in the whole each member first is.
func meetWithPlaces(c *Call, x *Array) (m *meeting, own distinct, places []*Array) {
	pieces := c.wholePieces(x)
	_, bounds := c.lengths(c.Each(func(at Place, i int) *Array { return at.Op("Reshape", pieces[i], c.Ints(-1)) }), 0)
	own = c.distinctIn(pieces)
	return c.meet(own.values, pieces), own, c.counted(own.first, bounds)
}

func uniqueAll(c *Call) []*Array {
	x := inFlatOrder(c)
	if x == nil {
		return nil
	}
	m, own, places := meetWithPlaces(c, x)
	values, first := c.alike(m.groups.values, m.firstOf(places))
	inverse := c.Join(x.Axis, c.eachAt(m.tell(c.numbered(m.groups.first)), own.inverse)).CutLike(x)
	if x.Rank() != c.In[0].Rank() {
		inverse = c.Op("Reshape", inverse, c.Ints(c.In[0].Shape...))
	}
	return []*Array{values, first, inverse, c.Join(0, m.sumOf(own.counts)).CutLike(values)}
}

// uniqueAsSeen lists each value at the position where it first occurs.
func uniqueAsSeen(c *Call) []*Array {
	x, dtype := c.In[0], c.Out[1].DType
	if !x.IsSplit() {
		return nil
	}
	m, own, places := meetWithPlaces(c, x)
	earliest := m.tell(m.firstOf(places))
	listed := c.Each(func(at Place, i int) *Array {
		members := at.Op("Reshape", at.Op("Where", at.Op("Equal", earliest[i], places[i])), c.Ints(-1))
		return at.elementsAt(members, at.Op("TwArgSort", at.elementsAt(places[i], members)))
	})
	numbers := c.numbered(listed)
	numbers = m.tell(m.firstOf(c.Each(func(at Place, i int) *Array {
		return at.Op("UnsortedSegmentSum", numbers[i], listed[i], at.Op("Size", places[i]))
	})))
	values, counts := c.alike(c.eachAt(own.values, listed), c.eachAt(m.tell(m.sumOf(own.counts)), listed))
	inverse := c.Join(0, c.eachAt(numbers, own.inverse)).CutLike(x)
	return []*Array{values, c.Cast(inverse, dtype), c.Cast(counts, dtype)}[:len(c.Out)]
}
