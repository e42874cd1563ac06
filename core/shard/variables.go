package shard

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
)

// A variable on a mesh is a variable on each device, and keeps the layout that it was made with.
func init() {
	register(variableLike, ops.VariableLikeOp)
	register(func(c *Call) []*Array { return []*Array{c.read(c.In[0])} }, "ReadVariableOp")
	register(Decomposed, variable.ReadPartOp, variable.SequenceOp)
	register(assign, "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
	register(updateVariable, variable.UpdateOp)
	register(mark, variable.MarkOp)
}

// done is what a rule gives for an op that has no outputs.
var done = []*Array{}

// mapLeaves gives the array that is laid out like x, and has what leaf makes of each of its pieces.
func (p Place) mapLeaves(x *Array, leaf func(at Place, piece *Array) *Array) *Array {
	if p.isDevice() {
		return leaf(p, x)
	}
	return p.Map(x.Axis, func(at Place, i int) *Array { return at.mapLeaves(x.Piece(i), leaf) })
}

func variableLike(c *Call) []*Array {
	return []*Array{c.mapLeaves(c.settle(c.In[0]), func(at Place, piece *Array) *Array {
		return at.With("VarHandleOp", ops.Attrs{"dtype": piece.DType, "shape": piece.Shape, "shared_name": c.Of.Attrs.Str("shared_name")})
	})}
}

func (p Place) read(v *Array) *Array {
	read := p.Bind("ReadVariableOp", ops.Attrs{"dtype": v.Holds.DType})
	return p.mapLeaves(v, func(at Place, piece *Array) *Array { return at.Apply(read, piece)[0] })
}

func assign(c *Call) []*Array {
	v, variables := c.In[0], c.In[0].leaves()
	writes := make([]write, len(variables))
	for i, piece := range c.Like(c.In[1], v).leaves() {
		writes[i] = write{variables[i].at, c.Of, []*Array{piece}}
	}
	if v.splitAnywhere() {
		c.together(writes, nil)
	}
	for i, w := range writes {
		w.at.Apply(w.op, variables[i], w.args[0])
	}
	return done
}

// updateVariable is one step among this client's accesses, which the caller sees to.
func updateVariable(c *Call) []*Array {
	v, args := c.In[0], slices.Clone(c.In[1:])
	value := c.read(v)
	if last := len(args) - 1; c.Of.Nested["combine"] != nil {
		part := c.Apply(c.Of.Nested["read"], append([]*Array{value}, args[:last]...)...)[0]
		args[last] = c.Cast(c.Apply(c.Of.Nested["combine"], c.Cast(part, args[last].DType), args[last])[0], value.DType)
	}
	variables := v.leaves()
	for i, w := range c.writes(c.Of.Nested["write"], value, args) {
		if w.op != nil {
			attrs := ops.Attrs{"dtype": value.DType, "write": w.op.Name}
			maps.Copy(attrs, w.op.Given())
			w.at.All(variable.UpdateOp, attrs, append([]*Array{variables[i]}, w.args...)...)
		}
	}
	return done
}

func mark(c *Call) []*Array {
	for _, piece := range c.In[0].leaves() {
		piece.at.Apply(c.Of, append([]*Array{piece}, c.In[1:]...)...)
	}
	return done
}
