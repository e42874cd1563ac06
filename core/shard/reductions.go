package shard

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The reductions for which the Axes are not enough.
func init() {
	register(mean, "Mean")
	register(extreme, "Max", "Min")
}

// foldsSplitAxis reports whether a reduction runs along the axis that is split.
func foldsSplitAxis(c *Call) bool {
	x := c.In[0]
	axes, _ := c.Known(c.In[1])
	return x.IsSplit() && (slices.Contains(axes, x.Axis) || slices.Contains(axes, x.Axis-x.Rank()))
}

func mean(c *Call) []*Array {
	x, dtype := c.In[0], c.Out[0].DType
	if !foldsSplitAxis(c) || !tensor.Inexact.Has(dtype) {
		return nil
	}
	if tensor.Halves.Has(dtype) {
		x = c.Cast(x, tensor.Float32)
	}
	total := c.With("Sum", c.Of.Given(), x, c.In[1])
	given, _ := c.Known(c.In[1])
	count := c.Count(x, given...)
	return []*Array{c.Cast(c.Op("RealDiv", total, c.Cast(count, total.DType)), dtype)}
}

// Count gives the product of the sizes of some axes of x, as an int64 scalar.
func (p Place) Count(x *Array, axes ...int) *Array {
	axes = lists.Map(axes, func(axis int) int { return (axis + x.Rank()) % x.Rank() })
	if sizes := tensor.Shape(lists.Map(axes, func(axis int) int { return x.Shape[axis] })); sizes.Known() {
		return p.Int(sizes.Size())
	}
	shape := p.Replicate(p.With("Shape", ops.Attrs{"out_type": tensor.Int64}, x))
	return p.Map(Whole, func(at Place, i int) *Array {
		return at.Op("Prod", at.Op("GatherV2", shape.Piece(i), p.Ints(axes...), p.Int(0)), p.Int(0))
	})
}

// extreme lets pieces be empty, which the whole is known not to be.
func extreme(c *Call) []*Array {
	if !foldsSplitAxis(c) || !c.Of.Attrs.Bool("_refuse_empty") {
		return nil
	}
	if !c.In[0].Shape.Known() {
		return c.Gathered()
	}
	attrs := maps.Clone(c.Of.Given())
	delete(attrs, "_refuse_empty")
	return c.All(c.Of.Name, attrs, c.In...)
}
