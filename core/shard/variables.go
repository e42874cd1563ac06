package shard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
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
	register(sequence, variable.SequenceOp)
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
	if v.layout().SplitAnywhere() {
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

// sequence lets only its last step write to the pieces, so that they keep their values if another fails.
func sequence(c *Call) []*Array {
	v := c.In[0]
	var draft *Array // the value, once an earlier step has written it
	var drafting stepper
	drafting = func(op *ops.Op, in []*Array) []*Array {
		switch op.Name {
		case "ReadVariableOp":
			return []*Array{cmp.Or(draft, c.read(v))}
		case "AssignVariableOp":
			draft = c.Bring(in[1])
		case "AssignAddVariableOp":
			draft = c.Op("AddV2", cmp.Or(draft, c.read(v)), in[1])
		case "AssignSubVariableOp":
			draft = c.Op("Sub", cmp.Or(draft, c.read(v)), in[1])
		case variable.ReadPartOp, variable.UpdateOp:
			return c.decompose(op, in, drafting)
		case "Assert":
			c.assertOnPieces(op, v, in)
		default:
			return c.Apply(op, in...)
		}
		return done
	}
	steps := c.Of.Sequenced
	c.decompose(c.Of, c.In, func(op *ops.Op, in []*Array) []*Array {
		if draft == nil && op.Access != ops.Read && slices.Index(steps, op) == len(steps)-1 {
			return c.Apply(op, in...)
		}
		return drafting(op, in)
	})
	if draft != nil {
		c.All("AssignVariableOp", nil, v, draft)
	}
	return done
}

// assertOnPieces makes an Assert an update of each piece, so that later ones fail with it.
func (p Place) assertOnPieces(assert *ops.Op, v *Array, in []*Array) {
	operands := lists.Map(ops.Labels(len(in)), func(i int) int64 { return int64(i + 1) })
	attrs := ops.Attrs{"dtype": v.Holds.DType, "steps": []string{assert.Name}, "arities": []int64{int64(len(in))}, "operands": operands}
	for name, value := range assert.Given() {
		attrs["0."+name] = value
	}
	for _, piece := range v.leaves() {
		piece.at.All(variable.SequenceOp, attrs, append([]*Array{piece}, in...)...)
	}
}

func mark(c *Call) []*Array {
	for _, piece := range c.In[0].leaves() {
		piece.at.Apply(c.Of, append([]*Array{piece}, c.In[1:]...)...)
	}
	return done
}
