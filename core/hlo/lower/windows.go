package lower

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		offset, shape, strides := readWindow(c)
		flat := c.In[0].Reshape(c.In[0].Shape.Size())
		return flat.Gather(asCoordinates(windowPositions(c, offset, shape, strides).Convert(positionType(flat.Shape[0]))), 0, 0)
	}, "TwWindowGather")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		offset, shape, strides := readWindow(c)
		return writeElements(c.In[0], windowPositions(c, offset, shape, strides), withRank(c.In[4], len(shape)))
	}, "TwWindowScatter")
	hlo.RegisterOne(windowCoordinates, "TwWindowCoordinates")
}

// readWindow reads inputs 1 to 3. The host always knows the offset of a view, so the shape rule can check it.
func readWindow(c *hlo.Call) (offset *hlo.Value, shape tensor.Shape, strides []int) {
	if shape, strides = c.Ints(2), c.Ints(3); !c.Vetted(1) {
		c.Elements(1)
	}
	return c.In[1].Reshape(), shape, strides
}

// windowPositions gives where each element of a window lies, as an int64.
func windowPositions(c *hlo.Call, offset *hlo.Value, shape tensor.Shape, strides []int) *hlo.Value {
	positions := offset.Broadcast(shape)
	for axis, stride := range strides {
		positions = positions.Add(numbered(c, shape, axis).Mul(c.Int(stride)))
	}
	return positions
}

// writeElements stores a value, which broadcasts, at distinct row-major positions.
func writeElements(x, positions, value *hlo.Value) *hlo.Value {
	size, count := x.Shape.Size(), positions.Shape.Size()
	coordinates := positions.Reshape(count, 1).Convert(positionType(size))
	return scatterRows(x.Reshape(size), coordinates, value.Broadcast(positions.Shape), true, replacing).Reshape(x.Shape...)
}

func windowCoordinates(c *hlo.Call) *hlo.Value {
	sizes := tensor.Shape(c.Ints(4))
	offset, shape, strides := readWindow(c)
	picks := resolvedInput(c, 0, shape)
	if out := c.Out(0); out.Bytes() == 0 {
		return c.Zeros(out)
	}
	depth := picks.Shape[picks.Rank()-1]
	starts, rest := dotted(c, picks, tensor.Int64, strides[:depth]), windowPositions(c, offset, shape[depth:], strides[depth:])
	positions := starts.BroadcastAlong(slices.Concat(starts.Shape, rest.Shape), hlo.Axes(0, starts.Rank())...).Add(rest)
	perAxis := func(values []int) *hlo.Value { return integers(c, tensor.Int64, tensor.Shape{len(values)}, values...) }
	return asCoordinates(positions).Div(perAxis(denseStrides(sizes))).Binary("remainder", perAxis(sizes))
}
