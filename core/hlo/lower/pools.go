package lower

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return pool(c, c.Out(0).Shape, c.In[:1], []*hlo.Value{c.In[0].Lowest()}, func(a, b []*hlo.Value) []*hlo.Value {
			return []*hlo.Value{a[0].Binary("maximum", b[0])}
		})[0]
	}, "TwMaxPool")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return poolWinners(c, c.Out(0).Shape).Convert(tensor.Int64) }, "TwMaxPoolIndices")
	hlo.RegisterOne(poolGradient, "TwMaxPoolGrad")
}

// pool combines the elements in each place of the op's window. The starts are also the padding.
func pool(c *hlo.Call, shape tensor.Shape, values, starts []*hlo.Value, combine func(a, b []*hlo.Value) []*hlo.Value) []*hlo.Value {
	if values[0].Bytes() == 0 {
		return lists.Map(starts, func(start *hlo.Value) *hlo.Value { return start.Broadcast(shape) })
	}
	s := slidingOf(c)
	whole := func(leading int, space []int) []int { return slices.Concat([]int{leading, leading}, space) }
	s.before, s.after = whole(0, s.before), whole(0, s.after)
	attrs := fmt.Sprintf("window_dimensions = %s, window_strides = %s, window_dilations = %s, %s",
		hlo.Array(whole(1, ops.ShapeOfInts(c.Attrs.Ints("window")))...), hlo.Array(whole(1, s.strides)...), hlo.Array(whole(1, s.dilations)...), s.padding())
	body := c.Region(slices.Repeat(hlo.Types(starts), 2), func(args []*hlo.Value) []*hlo.Value { return combine(args[:len(starts)], args[len(starts):]) })
	results := lists.Map(values, func(v *hlo.Value) hlo.Type { return hlo.Type{DType: v.DType, Shape: shape} })
	return c.EmitAll("reduce_window", results, attrs, slices.Concat(values, starts), body)
}

// poolWinners gives where in its channel each window's last NaN is, or else its first greatest element, or else -1.
func poolWinners(c *hlo.Call, shape tensor.Shape) *hlo.Value {
	x := c.In[0]
	volume := x.Shape[2:].Size()
	places := counting(c, volume).Reshape(x.Shape[2:]...).Broadcast(x.Shape)
	padding := hlo.Scalar(c.Builder, places.DType, volume)
	winners := pool(c, shape, []*hlo.Value{x, places}, []*hlo.Value{x.Lowest(), padding}, func(a, b []*hlo.Value) []*hlo.Value {
		earlier := a[1].Is(hlo.LT, b[1])
		byNaN := a[0].IsNaN().And(b[0].IsNaN().And(earlier).Not())
		wins := a[0].Is(hlo.GT, b[0]).Or(a[0].Is(hlo.EQ, b[0]).And(earlier)).Or(byNaN)
		return []*hlo.Value{wins.Pick(a[0], b[0]), wins.Pick(a[1], b[1])}
	})[1]
	return winners.Is(hlo.EQ, padding).Pick(winners.Like(-1), winners)
}

func poolGradient(c *hlo.Call) *hlo.Value {
	x, gradient := c.In[0], c.In[1]
	planes := x.Shape[:2].Size()
	winners := poolWinners(c, gradient.Shape).Reshape(planes, gradient.Shape[2:].Size()).Convert(positionType(max(planes, x.Shape.Size())))
	sums := c.Zeros(hlo.Type{DType: x.DType, Shape: tensor.Shape{planes, x.Shape[2:].Size()}})
	return accumulateRows(sums, stacked(2, c.Iota(winners.Type, 0), winners), gradient, "add").Reshape(x.Shape...)
}
