package lower

import (
	"context"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[1].Reshape().Broadcast(shapedBy(c, 0)) }, "Fill")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[1].Reshape().Broadcast(c.In[0].Shape) }, "TwFillLike")
	hlo.RegisterOne(countUp, "Range")
	hlo.RegisterOne(oneHot, "OneHot")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		return lists.Map(c.In, func(x *hlo.Value) *hlo.Value { return integers(c, c.DType(0), tensor.Shape{x.Rank()}, x.Shape...) })
	}, "Shape", "ShapeN")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return integers(c, c.DType(0), nil, c.In[0].Shape.Size()) }, "Size")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return integers(c, c.DType(0), nil, c.In[0].Rank()) }, "Rank")
	hlo.Register(computedByHost, "BroadcastArgs", "BroadcastGradientArgs", "ConcatOffset")
}

// shapedBy returns the shape of the first result, which the elements of the listed inputs decide.
func shapedBy(c *hlo.Call, inputs ...int) tensor.Shape {
	for _, i := range inputs {
		c.Elements(i)
	}
	return c.Out(0).Shape
}

// integers returns an int32 or int64 constant.
func integers(c *hlo.Call, dtype tensor.DType, shape tensor.Shape, values ...int) *hlo.Value {
	if dtype == tensor.Int32 {
		return hlo.Table(c.Builder, shape, lists.Map(values, func(n int) int32 { return int32(n) })...)
	}
	return hlo.Table(c.Builder, shape, lists.Map(values, func(n int) int64 { return int64(n) })...)
}

// computedByHost is for ops whose inputs are all sizes and axes.
func computedByHost(c *hlo.Call) []*hlo.Value {
	args := lists.Map(hlo.Axes(0, len(c.In)), c.Elements)
	results := status.Must(c.Op.Apply(context.Background(), lists.Map(args, (*tensor.Tensor).Retain)...))
	defer tensor.ReleaseAll(results)
	return lists.Map(results, c.Literal)
}

func countUp(c *hlo.Call) *hlo.Value {
	start, delta := c.In[0].Reshape(), c.In[2].Reshape()
	steps := numbered(c, c.Out(0).Shape, 0)
	return start.Add(steps.Convert(start.DType).Mul(delta))
}

func oneHot(c *hlo.Call) *hlo.Value {
	shape := shapedBy(c, 1)
	axis := status.Must(ops.Axis(c.Attrs.Int("axis"), len(shape)))
	hot := c.In[0].Convert(tensor.Int64).Reshape(resized(shape, axis, 1)...)
	return hot.Is(hlo.EQ, numbered(c, shape, axis)).Pick(c.In[2].Reshape(), c.In[3].Reshape())
}
