// Package reduce lowers the ops that fold a tensor along axes.
package reduce

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(sum, "Sum")
	register(mean, "Mean")
	register(func(x *hlo.Value, axes []int) *hlo.Value { return x.Reduce(axes, x.Like(1), (*hlo.Value).Mul) }, "Prod")
	register(func(x *hlo.Value, axes []int) *hlo.Value { return x.Reduce(axes, x.Lowest(), by(x, "maximum", "or")) }, "Max", "Any")
	register(func(x *hlo.Value, axes []int) *hlo.Value { return x.Reduce(axes, x.Highest(), by(x, "minimum", "and")) }, "Min", "All")
	register(euclideanNorm, "EuclideanNorm")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return locate(c, hlo.GT, (*hlo.Value).Lowest) }, "ArgMax")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return locate(c, hlo.LT, (*hlo.Value).Highest) }, "ArgMin")
}

// register gives ops a fold, which takes 16-bit floats as float32.
func register(fold func(x *hlo.Value, axes []int) *hlo.Value, names ...string) {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		x := c.In[0]
		return fold(x.Widened(), axesOf(c, x.Rank())).Convert(x.DType).Reshape(c.Out(0).Shape...)
	}, names...)
}

// axesOf returns the axes in input 1, counted from the start.
func axesOf(c *hlo.Call, rank int) []int {
	return lists.Map(c.Ints(1), func(axis int) int { return (axis + rank) % rank })
}

// by returns one of two ops, the second if x holds bools.
func by(x *hlo.Value, op, logical string) func(a, b *hlo.Value) *hlo.Value {
	if x.DType == tensor.Bool {
		op = logical
	}
	return func(a, b *hlo.Value) *hlo.Value { return a.Binary(op, b) }
}

func count(x *hlo.Value, axes []int) int {
	return tensor.Shape(lists.Map(axes, func(axis int) int { return x.Shape[axis] })).Size()
}

func sum(x *hlo.Value, axes []int) *hlo.Value {
	total := x.Sum(axes...)
	if count(x, axes) == 1 { // the compiler then skips the zero that it starts from, and would keep a negative one
		return x.Builder().Apply("AddV2", nil, total, x.Like(0))
	}
	return total
}

func mean(x *hlo.Value, axes []int) *hlo.Value {
	n := count(x, axes)
	if tensor.Integers.Has(x.DType) {
		if n = max(n, 1); x.DType != tensor.Uint64 {
			x = x.Convert(tensor.Int64)
		}
	}
	total, divisor := sum(x, axes), hlo.Scalar(x.Builder(), x.DType.Real(), n)
	if tensor.Complexes.Has(x.DType) {
		re, im := total.Parts()
		return hlo.Complex(re.Over(divisor), im.Over(divisor))
	}
	return total.Over(divisor)
}

// euclideanNorm sums the squares at three scales in one pass, and takes the sum that neither overflowed nor underflowed.
func euclideanNorm(x *hlo.Value, axes []int) *hlo.Value {
	small, scale := 0x1p-40, 0x1p90
	if x.DType == tensor.Float64 {
		small, scale = 0x1p-450, 0x1p600
	}
	at := func(factor float64) *hlo.Value {
		scaled := x.Times(x.Like(factor))
		return scaled.Times(scaled).Sum(axes...).Unary("sqrt").Times(x.Like(1 / factor))
	}
	plain := at(1)
	return plain.Is(hlo.LT, x.Like(small)).Pick(at(scale), plain.Is(hlo.EQ, x.Highest()).Pick(at(1/scale), plain))
}

// locate finds the first NaN, or else the first element that no other beats.
func locate(c *hlo.Call, beats hlo.Direction, worst func(*hlo.Value) *hlo.Value) *hlo.Value {
	x := c.In[0].Widened()
	if x.DType == tensor.Bool {
		x = x.Convert(tensor.Uint8)
	}
	if c.Attrs.Bool("_flat") {
		x = x.Reshape(x.Shape.Size())
	}
	axes, index := axesOf(c, x.Rank()), tensor.Int32
	if count(x, axes) >= 1<<31 {
		index = tensor.Int64
	}
	positions := c.Iota(hlo.Type{DType: index, Shape: x.Shape}, axes[0])
	found := hlo.ReduceTogether([]*hlo.Value{x, positions}, axes, []*hlo.Value{worst(x), positions.Highest()}, func(a, b []*hlo.Value) []*hlo.Value {
		earlier := a[1].Is(hlo.LT, b[1])
		wins := a[0].Is(beats, b[0]).Or(a[0].Is(hlo.EQ, b[0]).And(earlier))
		if tensor.Floats.Has(x.DType) {
			wins = wins.Or(a[0].IsNaN().And(earlier.Or(b[0].IsNaN().Not())))
		}
		return []*hlo.Value{wins.Pick(a[0], b[0]), wins.Pick(a[1], b[1])}
	})
	return found[1].Convert(c.DType(0))
}
