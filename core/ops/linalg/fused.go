package linalg

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TensorFlow's optimiser puts these into the functions that stock clients send.
func init() {
	steps := ops.Attrs{"fused_ops": []string{}}
	only := func(name string) ops.Decomposition {
		return func(b *ops.Builder, in []ops.Value) ops.Value { return activate(b, name, in[0]) }
	}
	for _, def := range []ops.Def{
		{
			Name: "_FusedMatMul", Inputs: "a:T, b:T, args:num_args*T", Outputs: "product:T", Decompose: fusedProduct("MatMul"),
			Required: steps, Defaults: ops.Attrs{"transpose_a": false, "transpose_b": false, "leakyrelu_alpha": 0.2},
		},
		{
			Name: "_MklFusedBatchMatMulV2", Inputs: "x:T, y:T, args:num_args*T", Outputs: "output:T", Decompose: fusedProduct("BatchMatMulV2"),
			Required: steps, Defaults: ops.Attrs{"adj_x": false, "adj_y": false, "leakyrelu_alpha": 0.2},
		},
		{Name: "_MklSwish", Inputs: "features:T", Outputs: "activations:T", Decompose: only("Swish")},
		{Name: "_MklFusedMish", Inputs: "features:T", Outputs: "activations:T", Decompose: only("Mish")},
	} {
		def.Types, def.Shape, def.Kernel = map[string]tensor.DTypeSet{"T": tensor.Floats}, ops.DecomposedShape, ops.RunDecomposed
		ops.Register(def)
	}
}

func fusedProduct(name string) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		x, operands := b.With(name, ops.Lookup(name).Pick(b.Of.Attrs), in[0], in[1]), in[2:]
		for _, step := range ops.Attr[[]string](b.Of.Attrs, "fused_ops") {
			if (step == "BiasAdd" || step == "Add" || step == "Mul") && len(operands) > 0 {
				x, operands = b.Op(step, x, operands[0]), operands[1:]
			} else {
				x = activate(b, step, x)
			}
		}
		if len(operands) > 0 {
			b.Must(status.Invalidf("has %d inputs too many for its fused_ops", len(operands)))
		}
		return x
	}
}

func activate(b *ops.Builder, name string, x ops.Value) ops.Value {
	times := func(y ops.Value, factor float64) ops.Value { return b.Op("Mul", y, b.Like(x, factor)) }
	gelu := func(odd ops.Value) ops.Value { return b.Op("Mul", times(x, 0.5), b.Op("AddV2", odd, b.Like(x, 1))) }
	switch name {
	case "Relu", "Relu6", "Elu", "Tanh", "Sigmoid":
		return b.Op(name, x)
	case "LeakyRelu":
		return b.With(name, ops.Attrs{"alpha": b.Of.Attrs.Float("leakyrelu_alpha")}, x)
	case "Swish", "_MklSwish":
		return b.Op("Mul", x, b.Op("Sigmoid", x))
	case "Mish":
		return b.Op("Mul", x, b.Op("Tanh", b.Op("Softplus", x)))
	case "GeluExact":
		return gelu(b.Op("Erf", times(x, 1/math.Sqrt2)))
	case "GeluApproximate":
		cubic := b.Op("AddV2", x, times(b.Op("Mul", b.Op("Square", x), x), 0.044715))
		return gelu(b.Op("Tanh", times(cubic, math.Sqrt(2/math.Pi))))
	}
	b.Must(status.Errorf(status.Unimplemented, "cannot run %q among its fused_ops", name))
	return x
}
