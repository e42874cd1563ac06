package lower

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Reshape(shapedBy(c, 1)...) }, "Reshape", "ExpandDims")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Reshape(shapedBy(c)...) }, "Squeeze", "EnsureShape", "Snapshot")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Broadcast(shapedBy(c, 1)) }, "BroadcastTo")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Transpose(axesIn(c, 1, c.In[0])...) }, "Transpose")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return conjugated(c.In[0]).Transpose(axesIn(c, 1, c.In[0])...) }, "ConjugateTranspose")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Reverse(axesIn(c, 1, c.In[0])...) }, "ReverseV2")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		last := len(c.In) - 1
		return joined(axesIn(c, last, c.In[0])[0], c.In[:last])
	}, "ConcatV2")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return stacked(axisAttr(c, c.In[0].Rank()+1), c.In...) }, "Pack")
	hlo.Register(unpack, "Unpack")
	hlo.Register(func(c *hlo.Call) []*hlo.Value { return splitAlong(c, c.In[1], 0) }, "Split")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		c.Elements(1)
		return splitAlong(c, c.In[0], 2)
	}, "SplitV")
	hlo.RegisterOne(tile, "Tile")
	hlo.RegisterOne(pad, "Pad", "PadV2")
	hlo.RegisterOne(roll, "Roll")
	hlo.RegisterOne(bandPart, "MatrixBandPart")
}

// resized returns shape with another size along axis.
func resized(shape tensor.Shape, axis, size int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// paddedShape adds leading sizes of 1 to a shape, or takes them off.
func paddedShape(shape tensor.Shape, rank int) tensor.Shape {
	extra := len(shape) - rank
	return slices.Concat(slices.Repeat(tensor.Shape{1}, max(-extra, 0)), shape[max(extra, 0):])
}

func withRank(x *hlo.Value, rank int) *hlo.Value { return x.Reshape(paddedShape(x.Shape, rank)...) }

// axesIn returns the axes of x that input i lists, counted from the front.
func axesIn(c *hlo.Call, i int, x *hlo.Value) []int {
	return lists.Map(c.Ints(i), func(axis int) int { return (axis + x.Rank()) % x.Rank() })
}

func axisAttr(c *hlo.Call, rank int) int { return status.Must(ops.Axis(c.Attrs.Int("axis"), rank)) }

// numbered counts along one axis of shape, in int64.
func numbered(c *hlo.Call, shape tensor.Shape, axis int) *hlo.Value {
	return c.Iota(hlo.Type{DType: tensor.Int64, Shape: shape}, axis)
}

// stacked joins values along a new axis.
func stacked(axis int, parts ...*hlo.Value) *hlo.Value {
	shape := slices.Insert(slices.Clone(parts[0].Shape), axis, 1)
	return joined(axis, lists.Map(parts, func(part *hlo.Value) *hlo.Value { return part.Reshape(shape...) }))
}

// mostParts bounds those of one concatenation. One of thousands takes too long to compile.
const mostParts = 512

func joined(axis int, parts []*hlo.Value) *hlo.Value {
	if len(parts) > mostParts {
		hlo.Decline("joining %d tensors would take too long to compile", len(parts))
	}
	return hlo.Concatenate(axis, parts...)
}

func unpack(c *hlo.Call) []*hlo.Value {
	axis := axisAttr(c, c.In[0].Rank())
	return lists.Map(hlo.Axes(0, c.Outputs()), func(i int) *hlo.Value { return c.In[0].Slice(axis, i, i+1).Reshape(c.Out(i).Shape...) })
}

func splitAlong(c *hlo.Call, x *hlo.Value, axisInput int) []*hlo.Value {
	axis, end := axesIn(c, axisInput, x)[0], 0
	return lists.Map(hlo.Axes(0, c.Outputs()), func(i int) *hlo.Value {
		start := end
		end += c.Out(i).Shape[axis]
		return x.Slice(axis, start, end)
	})
}

func tile(c *hlo.Call) *hlo.Value {
	var shape, kept []int
	for axis, times := range c.Ints(1) {
		if times != 1 {
			shape = append(shape, times)
		}
		shape, kept = append(shape, c.In[0].Shape[axis]), append(kept, len(shape))
	}
	return c.In[0].BroadcastAlong(shape, kept...).Reshape(c.Out(0).Shape...)
}

func pad(c *hlo.Call) *hlo.Value {
	fill := c.In[0].Like(0)
	if len(c.In) > 2 {
		fill = c.In[2].Reshape()
	}
	var margins []hlo.Margin
	for pair := range slices.Chunk(c.Ints(1), 2) {
		margins = append(margins, hlo.Margin{Before: pair[0], After: pair[1]})
	}
	return c.In[0].Pad(fill, margins...)
}

func roll(c *hlo.Call) *hlo.Value {
	x := c.In[0]
	for i, axis := range axesIn(c, 2, x) {
		n := x.Shape[axis]
		if n == 0 {
			break
		}
		if shift, fixed := c.In[1].Fixed(i); fixed {
			cut := n - (shift%n+n)%n
			x = hlo.Concatenate(axis, x.Slice(axis, cut, n), x.Slice(axis, 0, cut))
			continue
		}
		size := c.Int(n)
		cut := size.Sub(c.In[1].Element(i).Convert(tensor.Int64).Binary("remainder", size)).Binary("remainder", size)
		x = hlo.Concatenate(axis, x, x).DynamicSlice(x.Shape, x.Starts(cut, axis)...)
	}
	return x
}

// diagonals gives each element of x's matrices its column less its row.
func diagonals(c *hlo.Call, x *hlo.Value) *hlo.Value {
	matrix := x.Shape[x.Rank()-2:]
	return numbered(c, matrix, 1).Sub(numbered(c, matrix, 0))
}

func bandPart(c *hlo.Call) *hlo.Value {
	x, above := c.In[0], diagonals(c, c.In[0])
	within := func(distance, limit *hlo.Value) *hlo.Value {
		limit = limit.Reshape().Convert(tensor.Int64)
		return limit.Is(hlo.LT, c.Int(0)).Or(distance.Is(hlo.LE, limit))
	}
	return within(above.Unary("negate"), c.In[1]).And(within(above, c.In[2])).Pick(x, x.Like(0))
}

func conjugated(x *hlo.Value) *hlo.Value {
	if !tensor.Complexes.Has(x.DType) {
		return x
	}
	re, im := x.Parts()
	return hlo.Complex(re, im.Unary("negate"))
}
