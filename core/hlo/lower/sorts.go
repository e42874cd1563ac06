package lower

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Elements are ordered by unsigned keys, as on the CPU. That keeps subnormal
// numbers apart on any device, and lets a GPU use its radix sort.

type sortOrder uint8

const (
	ascending     sortOrder = iota // NaNs last
	descending                     // NaNs last
	greatestFirst                  // descending, with NaNs first
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return sortedValues(c.In[0], axisAttr(c, c.In[0].Rank()), orderOf(c)) }, "TwSort")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return sortingPlaces(c, axisAttr(c, c.In[0].Rank()), orderOf(c)).Convert(tensor.Int64)
	}, "TwArgSort")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return firstPlaces(c, ascending).Convert(tensor.Int64) }, "TwArgLeast")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		places, last := firstPlaces(c, greatestFirst), c.In[0].Rank()-1
		return []*hlo.Value{c.In[0].Gather(asCoordinates(places), last, last), places.Convert(c.DType(1))}
	}, "TopKV2")
}

func orderOf(c *hlo.Call) sortOrder {
	if c.Attrs.Bool("descending") {
		return descending
	}
	return ascending
}

var unsignedBySize = map[int]tensor.DType{1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64}

// recast gives the bits of x to a dtype of the same size.
func recast(x *hlo.Value, dtype tensor.DType) *hlo.Value {
	if x.DType == tensor.Bool || dtype == tensor.Bool {
		return x.Convert(dtype)
	}
	return x.Bitcast(dtype)
}

// orderKey is for real numbers and bools. Both zeros have one key, as have all NaNs.
func orderKey(x *hlo.Value, order sortOrder) *hlo.Value {
	word, sign := recast(x, unsignedBySize[x.DType.Size()]), uint64(1)<<(8*x.DType.Size()-1)
	number := func(n uint64) *hlo.Value { return hlo.Scalar(x.Builder(), word.DType, n) }
	if !tensor.Floats.Has(x.DType) {
		if tensor.Signed.Has(x.DType) {
			word = word.Binary("xor", number(sign))
		}
		if order != ascending {
			return word.Not()
		}
		return word
	}
	magnitude, below, nan := word.And(number(sign-1)), word.Is(hlo.GE, number(sign)), sign<<1-1
	if order != ascending {
		below = below.Not()
	}
	if order == greatestFirst {
		nan = 0
	}
	key := below.Pick(number(sign).Sub(magnitude), number(sign).Add(magnitude))
	return magnitude.Is(hlo.GT, number(x.DType.Infinity())).Pick(number(nan), key)
}

// orderKeys orders complex numbers by which of their parts are NaN, and then by the parts.
func orderKeys(x *hlo.Value, order sortOrder) []*hlo.Value {
	if !tensor.Complexes.Has(x.DType) {
		return []*hlo.Value{orderKey(x, order)}
	}
	re, im := x.Parts()
	first, second := re.IsNaN().Convert(tensor.Uint8), im.IsNaN().Convert(tensor.Uint8)
	return []*hlo.Value{first.Add(first).Add(second), orderKey(re, order), orderKey(im, order)}
}

func sortedValues(x *hlo.Value, axis int, order sortOrder) *hlo.Value {
	keys := orderKeys(x, order)
	switch {
	case tensor.Complexes.Has(x.DType):
		return hlo.Sort(axis, keys, x)[len(keys)]
	case tensor.Floats.Has(x.DType):
		return recast(hlo.Sort(axis, keys, recast(x, keys[0].DType))[1], x.DType)
	case x.DType == tensor.Bool && order != ascending:
		return hlo.Sort(axis, keys)[0].Not().Convert(tensor.Bool)
	}
	// An integer's key flips some of its bits, and so its key's key is itself.
	return recast(orderKey(recast(hlo.Sort(axis, keys)[0], x.DType), order), x.DType)
}

// sortingPlaces gives the positions that would sort the first input.
func sortingPlaces(c *hlo.Call, axis int, order sortOrder) *hlo.Value {
	x := c.In[0]
	keys := orderKeys(x, order)
	return hlo.Sort(axis, keys, c.Iota(hlo.Type{DType: positionType(x.Shape[axis]), Shape: x.Shape}, axis))[len(keys)]
}

// firstPlaces sorts, since the compilers' own top-k promises neither our order of NaNs and zeros nor of ties.
func firstPlaces(c *hlo.Call, order sortOrder) *hlo.Value {
	last := c.In[0].Rank() - 1
	return sortingPlaces(c, last, order).Slice(last, 0, c.Ints(1)[0])
}
