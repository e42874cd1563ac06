package stock

import (
	"context"
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// standIn returns the function of TensorFlow's ops that a stock worker calls in
// place of an op, eagerly or as a node. It is nil if the op goes as it is.
func standIn(op *ops.Op, inputs []ops.Spec) (def *tfpb.FunctionDef, err error) {
	defer status.Recover(&err) // a sketch panics with its errors
	recipe, known := recipeFor(op, inputs)
	if !known {
		if name := op.Name; len(name) > 2 && name[:2] == "Tw" && 'A' <= name[2] && name[2] <= 'Z' {
			return nil, status.Errorf(status.Unimplemented, "a stock TensorFlow worker does not have this op of Tensorwire's")
		}
		return nil, nil
	}
	b := sketch{Builder: graph.NewBuilder(op.Name), original: op}
	args := make([]graph.Value, len(inputs))
	for i, in := range inputs {
		if in.Shape.HasRank() {
			in.Shape = tensor.UnknownDims(len(in.Shape))
		}
		if in.Holds != nil {
			in.Holds = &ops.Spec{DType: in.Holds.DType, Shape: tensor.UnknownDims(len(in.Holds.Shape))}
		}
		args[i] = must(b.Arg(in))
	}
	results := []graph.Value{recipe.build(b, args)}[:len(op.OutputArgs())]
	def = must(tfcodec.EncodeGraph("", must(b.Finish(results)).Graph))
	for i, result := range def.GetSignature().GetOutputArg() {
		// Other nodes refer to the result by the op's name for it.
		name := op.OutputArgs()[i].Name
		def.Ret, result.Name = map[string]string{name: def.GetRet()[result.GetName()]}, name
	}
	digest := sha256.Sum256(must(proto.MarshalOptions{Deterministic: true}.Marshal(def)))
	def.Signature.Name = fmt.Sprintf("%s_%x", op.Name, digest[:8])
	return def, nil
}

func recipeFor(op *ops.Op, inputs []ops.Spec) (recipe, bool) {
	recipe, known := recipes[op.Name]
	return recipe, known && !op.IsForeign() && (recipe.when == nil || recipe.when(inputs))
}

// recipe says how to compute an op of at most one output from others.
type recipe struct {
	build func(b sketch, in []graph.Value) graph.Value
	// when, unless nil, picks the inputs that it is for.
	when func([]ops.Spec) bool
}

// sketch is a graph.Builder for short formulas.
type sketch struct {
	*graph.Builder
	original *ops.Op
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(status.Convert(err))
	}
	return value
}

func (b sketch) all(name string, attrs ops.Attrs, in ...graph.Value) []graph.Value {
	return must(b.Op(must(ops.Bind(name, attrs)), in, graph.At{}))
}

func (b sketch) op(name string, in ...graph.Value) graph.Value { return b.all(name, nil, in...)[0] }

// itself is the op that is being replaced, as TensorFlow has it.
func (b sketch) itself(in ...graph.Value) graph.Value {
	return must(b.Op(b.original, in, graph.At{}))[0]
}

func (b sketch) where(condition, yes, no graph.Value) graph.Value {
	return b.op("SelectV2", condition, yes, no)
}

func (b sketch) cast(x graph.Value, dtype tensor.DType) graph.Value {
	if x.Spec().DType == dtype {
		return x
	}
	return b.all("Cast", ops.Attrs{"DstT": dtype}, x)[0]
}

func (b sketch) bitcast(x graph.Value, dtype tensor.DType) graph.Value {
	return b.all("Bitcast", ops.Attrs{"type": dtype}, x)[0]
}

func (b sketch) constant(t *tensor.Tensor) graph.Value {
	defer t.Release()
	return must(b.Const(t, graph.At{}))
}

func (b sketch) int(n int64) graph.Value { return b.constant(tensor.Of(nil, n)) }

func (b sketch) ints(ns ...int64) graph.Value {
	return b.constant(tensor.Of(tensor.Shape{len(ns)}, ns...))
}

// like returns a scalar of x's dtype.
func (b sketch) like(x graph.Value, number float64) graph.Value {
	return b.constant(must(ops.Apply(context.Background(), "Cast", ops.Attrs{"DstT": x.Spec().DType}, tensor.Of(nil, number))))
}

func (b sketch) shape(x graph.Value) graph.Value {
	return b.all("Shape", ops.Attrs{"out_type": tensor.Int64}, x)[0]
}
