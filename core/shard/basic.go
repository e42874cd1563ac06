package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The rules for ops that pass a value on, describe it, or fill one.
func init() {
	register(func(c *Call) []*Array { return slices.Clone(c.In) }, "Identity", "IdentityN", "StopGradient")
	register(reshard, ops.ShardOp)
	register(after, ops.AfterOp)
	register(ensureShape, "EnsureShape")
	register(describe, "Shape", "Size", "Rank")
	register(fill, "Fill")
}

func reshard(c *Call) []*Array {
	x, axes := c.In[0], ops.ShapeOfInts(c.Of.Attrs.Ints("axes"))
	if len(axes) != len(c.shape) || slices.ContainsFunc(axes, func(axis int) bool { return axis < Whole || axis >= x.Rank() }) {
		c.Must(status.Invalidf("cannot split the axes %v of shape %v over a mesh of shape %v", tensor.Tuple(axes), x.Shape, tensor.Shape(c.shape)))
	}
	return []*Array{c.arrange(x, axes, true)}
}

// after makes each piece wait for the others' pieces at the same position.
func after(c *Call) []*Array {
	return []*Array{c.Join(c.In[0].Axis, c.Piecewise(c.Of, c.In...)[0]).CutLike(c.In[0])}
}

func ensureShape(c *Call) []*Array {
	x, shape := c.In[0], c.Out[0].Shape
	if !x.IsSplit() || x.Shape[x.Axis] == tensor.Unknown && shape[x.Axis] != tensor.Unknown {
		return nil
	}
	return []*Array{c.Map(x.Axis, func(at Place, i int) *Array {
		return at.With("EnsureShape", ops.Attrs{"shape": resized(shape, x.Axis, x.Pieces[i].Shape[x.Axis])}, x.Pieces[i])
	}).CutLike(x)}
}

func describe(c *Call) []*Array {
	x, dtype := c.In[0], c.Out[0].DType
	if !x.IsSplit() {
		return []*Array{c.Join(Whole, c.Piecewise(c.Of, x)[0])}
	}
	var answer *Array
	switch {
	case c.Of.Name == "Rank":
		answer = c.Int(x.Rank())
	case c.Of.Name == "Size" && x.Shape.Known():
		answer = c.Int(x.Shape.Size())
	case x.Shape.Known():
		answer = c.Ints(x.Shape...)
	default:
		parts := c.Piecewise(c.Bind(c.Of.Name, ops.Attrs{"out_type": tensor.Int64}), x)[0]
		if c.Of.Name == "Shape" { // the other sizes count once
			only := c.Ints(resized(make([]int, x.Rank()), x.Axis, 1)...)
			for i := 1; i < len(parts); i++ {
				parts[i] = c.At(i).Op("Mul", parts[i], only)
			}
		}
		answer = c.Combine("AddV2", parts)
	}
	return []*Array{c.Map(Whole, func(at Place, i int) *Array { return at.Cast(answer.Piece(i), dtype) })}
}

// Created makes a new array of known shape, of which piece makes the rows from lo up to hi.
// It gives nil if the array is too small to split.
func (p Place) Created(spec ops.Spec, piece func(at Place, lo, hi int) *Array) []*Array {
	if !p.WorthSplitting(spec) {
		return nil
	}
	bounds := Even(spec.Shape[0], p.Len())
	return []*Array{p.Map(0, func(at Place, i int) *Array { return piece(at, bounds[i], bounds[i+1]) })}
}

// Everywhere plans a call at every position, each of which gets all of the inputs.
func (c *Call) Everywhere() []*Array {
	return lists.Map(c.Piecewise(c.Of, lists.Map(c.In, c.Replicate)...), func(pieces []*Array) *Array { return c.Join(Whole, pieces) })
}

func fill(c *Call) []*Array {
	c.Known(c.In[0])
	if !c.WorthSplitting(c.Out[0]) {
		return c.Everywhere()
	}
	return c.Created(c.Out[0], func(at Place, lo, hi int) *Array {
		return at.Op("Fill", c.Ints(resized(c.Out[0].Shape, 0, hi-lo)...), c.In[1])
	})
}
