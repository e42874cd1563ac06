package stock

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// standIn returns the function of TensorFlow's ops that a stock worker calls in
// place of an op, eagerly or as a node. It is nil if the op goes as it is.
func standIn(op *ops.Op, inputs []ops.Spec) (def *tfpb.FunctionDef, err error) {
	if how, _ := replacement(op, inputs); how == nil && !isOurs(op) {
		return nil, nil
	}
	defer status.Recover(&err) // must panics with its errors
	b := graph.NewBuilder(op.Name)
	args := make([]graph.Value, len(inputs))
	for i, in := range inputs {
		if in.Shape.HasRank() {
			in.Shape = tensor.UnknownDims(len(in.Shape))
		}
		if in.Holds != nil {
			in.Holds = &ops.Spec{DType: in.Holds.DType, Shape: tensor.UnknownDims(len(in.Holds.Shape))}
		}
		args[i] = status.Must(b.Arg(in))
	}
	def = status.Must(tfcodec.EncodeGraph("", status.Must(b.Finish(lower(b, op, args))).Graph))
	given := def.GetRet()
	def.Ret = map[string]string{}
	for i, result := range def.GetSignature().GetOutputArg() {
		// Other nodes refer to the result by the op's name for it.
		name := op.OutputArgs()[i].Name
		def.Ret[name], result.Name = given[result.GetName()], name
	}
	digest := sha256.Sum256(status.Must(proto.MarshalOptions{Deterministic: true}.Marshal(def)))
	def.Signature.Name = fmt.Sprintf("%s_%x", op.Name, digest[:8])
	return def, nil
}

// isOurs reports whether TensorFlow lacks the op.
func isOurs(op *ops.Op) bool { return !op.IsForeign() && strings.HasPrefix(op.Name, "Tw") }

// replacement returns how to compute an op that cannot go as it is, and whether the steps can.
func replacement(op *ops.Op, inputs []ops.Spec) (how ops.Decomposition, final bool) {
	if quirk, ok := quirks[op.Name]; ok && quirk.dtypes.Has(inputs[0].DType) {
		return quirk.build, true
	}
	if isOurs(op) {
		return op.Decompose, false
	}
	return nil, true
}

// lower adds ops of TensorFlow's that compute op, and returns its results.
func lower(b *graph.Builder, op *ops.Op, values []graph.Value) []graph.Value {
	how, final := replacement(op, graph.Specs(values))
	switch {
	case how == nil && final:
		return status.Must(b.Op(op, values, graph.At{}))
	case how == nil:
		panic(status.Errorf(status.Unimplemented, "a stock TensorFlow worker does not have this op of Tensorwire's"))
	}
	pick := func(in []ops.Value) []graph.Value {
		return lists.Map(in, func(v ops.Value) graph.Value { return values[v.Index] })
	}
	built := status.Must(ops.Build(op, how, graph.Specs(values)))
	for _, step := range built.Steps {
		if final {
			values = append(values, status.Must(b.Op(step.Op, pick(step.In), graph.At{}))...)
		} else {
			values = append(values, lower(b, step.Op, pick(step.In))...)
		}
	}
	return pick(built.Results)
}
