package stock

import (
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
)

// These use the other recipes, so they cannot be in the same initialiser.
func init() {
	recipes[variable.ReadPartOp] = recipe{build: func(b sketch, in []graph.Value) graph.Value {
		return b.nested("read", b.read(in[0]), in[1:]...)
	}}
	recipes[variable.UpdateOp] = recipe{build: updateVariable}
}

func (b sketch) read(resource graph.Value) graph.Value {
	return b.all("ReadVariableOp", ops.Attrs{"dtype": b.original.Attrs.DType("dtype")}, resource)[0]
}

// nested adds the op that an attribute names, by its own recipe if it has one.
func (b sketch) nested(attr string, first graph.Value, others ...graph.Value) graph.Value {
	in := append([]graph.Value{first}, others...)
	specs := make([]ops.Spec, len(in))
	for i := range in {
		specs[i] = in[i].Spec()
	}
	b.original = b.original.Nested[attr]
	if recipe, known := recipeFor(b.original, specs); known {
		return recipe.build(b, in)
	}
	return b.itself(in...)
}

var atomicUpdates = map[string]string{"AddV2": "AssignAddVariableOp", "Sub": "AssignSubVariableOp"}

// updateVariable is one step among this client's accesses. Only atomicUpdates are so among other clients' too.
func updateVariable(b sketch, in []graph.Value) graph.Value {
	value, args := b.read(in[0]), in[1:]
	if atomic, ok := atomicUpdates[b.original.Attrs.Str("write")]; ok {
		b.all(atomic, nil, in[0], b.op("BroadcastTo", args[0], b.op("Shape", value)))
		return graph.Value{}
	}
	if last := len(args) - 1; b.original.Attrs.Str("combine") != "" {
		part := b.cast(b.nested("read", value, args[:last]...), args[last].Spec().DType)
		args[last] = b.cast(b.nested("combine", part, args[last]), value.Spec().DType)
	}
	b.all("AssignVariableOp", nil, in[0], b.nested("write", value, args...))
	return graph.Value{}
}
