package lower

import (
	"math/bits"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// mostPairs bounds the complex numbers that are compared each with each.
const mostPairs = 1 << 26

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return countBefore(c, c.In[0], c.In[1], hlo.LT).Convert(c.DType(0)) }, "LowerBound")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return countBefore(c, c.In[0], c.In[1], hlo.LE).Convert(c.DType(0)) }, "UpperBound")
	hlo.RegisterOne(isIn, "TwIsIn")
	hlo.RegisterOne(interpolatePart, "TwInterpPart")
}

// keysAt gives the keys at some places in each row of a table.
func keysAt(table, places *hlo.Value) *hlo.Value {
	return orderKey(table.Gather(asCoordinates(places), 1, 1), ascending)
}

// countBefore finds, by bisection, how many elements of each sorted row compare so with each of that row's values.
func countBefore(c *hlo.Call, table, values *hlo.Value, before hlo.Direction) *hlo.Value {
	n, wanted := table.Shape[1], orderKey(values, ascending)
	lo := c.Zeros(hlo.Type{DType: positionType(2 * n), Shape: values.Shape})
	if n == 0 || values.Bytes() == 0 {
		return lo
	}
	hi := hlo.Scalar(c.Builder, lo.DType, n).Broadcast(lo.Shape)
	return c.Repeat(c.Int(bits.Len(uint(n))), []*hlo.Value{lo, hi}, func(_ *hlo.Value, bounds []*hlo.Value) []*hlo.Value {
		lo, hi := bounds[0], bounds[1]
		middle := lo.Add(hi).Div(lo.Like(2))
		passed := keysAt(table, middle).Is(before, wanted).And(lo.Is(hlo.LT, hi))
		return []*hlo.Value{passed.Pick(middle.Add(lo.Like(1)), lo), passed.Pick(hi, middle)}
	})[0]
}

func isIn(c *hlo.Call) *hlo.Value {
	count, n := c.In[0].Shape.Size(), c.In[1].Shape.Size()
	elements, members := c.In[0].Reshape(1, count), c.In[1].Reshape(1, n)
	switch {
	case n == 0:
		return c.Zeros(c.Out(0))
	case tensor.Complexes.Has(elements.DType) && count > mostPairs/n:
		hlo.Decline("there are too many complex numbers to compare")
	case tensor.Complexes.Has(elements.DType):
		equal := elements.Reshape(count, 1).Is(hlo.EQ, members)
		return equal.Reduce([]int{1}, equal.Like(0), (*hlo.Value).Or).Reshape(c.In[0].Shape...)
	}
	members = sortedValues(members, 1, ascending)
	found := keysAt(members, countBefore(c, members, elements, hlo.LT)).Is(hlo.EQ, orderKey(elements, ascending))
	return found.And(elements.Is(hlo.EQ, elements)).Reshape(c.In[0].Shape...)
}

func interpolatePart(c *hlo.Call) *hlo.Value {
	x, knots := c.In[1], c.In[2]
	kept, key := x.IsNaN(), orderKey(x, ascending)
	if !c.Attrs.Bool("first") {
		kept = kept.Or(key.Is(hlo.LT, orderKey(knots.Element(0), ascending)))
	}
	if !c.Attrs.Bool("last") {
		kept = kept.Or(key.Is(hlo.GE, orderKey(knots.Element(knots.Shape[0]-1), ascending)))
	}
	return kept.Pick(c.In[0], c.Apply("TwInterp", nil, c.In[1:]...))
}
