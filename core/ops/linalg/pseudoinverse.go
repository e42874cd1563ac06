package linalg

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwAsPseudoInverse passes on its first input, and declares it the pseudo-inverse of the second.
// It exists for its gradient, which unlike that of singular vectors holds at equal singular values.
func init() {
	ops.Register(ops.Def{
		Name: "TwAsPseudoInverse", Inputs: "inverse:T, matrix:T", Outputs: "output:T",
		Types: map[string]tensor.DTypeSet{"T": blas.Native},
		Shape: ops.PassShapes, Kernel: ops.PassArgs, Decompose: ops.Passes(0),
	})
}
