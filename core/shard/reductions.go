package shard

import (
	"maps"
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The reductions for which the Axes are not enough.
func init() {
	register(mean, "Mean")
	register(extreme, "Max", "Min")
	register(extremePosition, "ArgMax", "ArgMin")
	register(euclideanNorm, "EuclideanNorm")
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
	shape := p.With("Shape", ops.Attrs{"out_type": tensor.Int64}, x)
	return p.Op("Prod", p.Op("GatherV2", shape, p.Ints(axes...), p.Int(0)), p.Int(0))
}

// extreme lets pieces be empty, unless the whole is.
func extreme(c *Call) []*Array {
	if !foldsSplitAxis(c) || !c.Of.Attrs.Bool("_refuse_empty") {
		return nil
	}
	attrs := maps.Clone(c.Of.Given())
	delete(attrs, "_refuse_empty")
	return []*Array{c.unlessEmpty(c.With(c.Of.Name, attrs, c.In...))}
}

// unlessEmpty gives a result that fails as the call would if its input turns out to be
// empty. The op runs on a stand-in, which has the input's shape only if that has no elements.
func (c *Call) unlessEmpty(result *Array) *Array {
	x := c.In[0]
	if x.Shape.Known() {
		return result
	}
	shape := c.Replicate(c.With("Shape", ops.Attrs{"out_type": tensor.Int64}, x))
	return c.Map(result.Axis, func(at Place, i int) *Array {
		empty := at.Op("Equal", at.Op("Min", shape.Piece(i), c.Int(0)), c.Int(0))
		standIn := at.Op("Fill", at.Op("SelectV2", empty, shape.Piece(i), c.Int(1)), c.Zero(x.DType))
		return at.Op(ops.AfterOp, result.Piece(i), at.Apply(c.Of, standIn, c.In[1])[0])
	}).CutLike(result)
}

// extremePosition finds each piece's extreme, and takes the first position among the pieces that have the best.
func extremePosition(c *Call) []*Array {
	if !foldsSplitAxis(c) || c.Of.Attrs.Bool("_flat") {
		return nil
	}
	x, fold, combine := c.In[0], "Max", "Maximum"
	if c.Of.Name == "ArgMin" {
		fold, combine = "Min", "Minimum"
	}
	axis := c.Int(x.Axis)
	values := c.Piecewise(c.Bind(fold, nil), x, axis)[0]
	best, start, never := c.Combine(combine, values), c.Int(0), c.Int(math.MaxInt64)
	positions := c.Each(func(at Place, i int) *Array {
		piece := x.Pieces[i]
		if piece.Shape[x.Axis] <= 0 {
			// An empty piece ties only if all elements do, and then the first position wins anyway.
			piece = at.Concat(x.Axis, piece, at.Op("ExpandDims", values[i], axis))
		}
		position := at.Op("AddV2", at.Op(c.Of.Name, piece, axis), start)
		start = at.Op("AddV2", start, at.Count(x.Pieces[i], x.Axis))
		if bounds := x.Bounds(); bounds != nil {
			start = c.Int(bounds[i+1])
		}
		wins := at.Op("LogicalOr", at.Op("Equal", values[i], best), at.Op("NotEqual", values[i], values[i]))
		return at.Op("SelectV2", wins, position, never)
	})
	return []*Array{c.unlessEmpty(c.Cast(c.Combine("Minimum", positions), c.Out[0].DType))}
}

// euclideanNorm takes the norm of the pieces' norms, which overflows no sooner than the result does.
func euclideanNorm(c *Call) []*Array {
	if !foldsSplitAxis(c) {
		return nil
	}
	x := c.In[0]
	given, _ := c.Known(c.In[1])
	axes := c.Ints(given...)
	norms := c.Join(x.Axis, c.Piecewise(c.Bind(c.Of.Name, ops.Attrs{"keep_dims": true}), x, axes)[0])
	last := &Call{Place: c.Place, Of: c.Of, In: []*Array{norms, axes}, Out: c.Out}
	if c.WorthSplitting(c.Out[0]) {
		if out := last.ByAxes(); out != nil {
			return out
		}
	}
	defer c.Naming(AllReduce)()
	return last.Everywhere()
}
