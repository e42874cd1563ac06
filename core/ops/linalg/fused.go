package linalg

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TensorFlow's optimiser puts _FusedMatMul into the functions that stock clients send.
func init() {
	ops.Register(ops.Def{
		Name: "_FusedMatMul", Inputs: "a:T, b:T, args:num_args*T", Outputs: "product:T",
		Types:    map[string]tensor.DTypeSet{"T": tensor.Floats},
		Defaults: ops.Attrs{"transpose_a": false, "transpose_b": false, "leakyrelu_alpha": 0.2},
		Required: ops.Attrs{"fused_ops": []string{}},
		Shape:    fusedShape, Kernel: fusedMatMul,
	})
}

var fusedActivations = []string{"Relu", "Relu6", "Tanh", "Sigmoid", "LeakyRelu", "Elu"}

func fusedShape(c *ops.Call) error {
	steps := ops.Attr[[]string](c.Attrs, "fused_ops")
	known := len(steps) == 1 || (len(steps) == 2 && slices.Contains(fusedActivations, steps[1]))
	if !known || steps[0] != "BiasAdd" {
		return status.Errorf(status.Unimplemented, "fused_ops is %q, not BiasAdd and at most one of %q", steps, fusedActivations)
	}
	if len(c.In) != 3 {
		return status.Invalidf("takes one bias, not %d", len(c.In)-2)
	}
	if err := matMulShape(c); err != nil {
		return err
	}
	if bias, out := c.In[2].Shape, c.Out[0].Shape; len(bias) != 1 || differ(bias[0], out[1]) {
		return status.Invalidf("a bias of shape %v does not fit a product of shape %v", bias, out)
	}
	return nil
}

// fusedMatMul lets the ordinary kernels work on the product in place.
func fusedMatMul(c *ops.Call) (err error) {
	if err := matMul(c); err != nil {
		return err
	}
	if c.Results[0], err = ops.Apply(c.Context, "AddV2", nil, c.Results[0], c.Args[2].Retain()); err != nil {
		return err
	}
	if steps := ops.Attr[[]string](c.Attrs, "fused_ops"); len(steps) == 2 {
		attrs := ops.Lookup(steps[1]).Pick(ops.Attrs{"alpha": c.Attrs.Float("leakyrelu_alpha")})
		c.Results[0], err = ops.Apply(c.Context, steps[1], attrs, c.Results[0])
	}
	return err
}
