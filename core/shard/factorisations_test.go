package shard

import (
	"math"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestFactorsOfLongMatricesHaveOneDevicesSigns(t *testing.T) {
	triangle := apply("MatrixBandPart", nil, floats(12, 3), integer(0), integer(-1))
	for _, x := range operands(floats(40, 3), floats(8, 4), floats(9, 1), floats(3, 25), floats(2, 4), triangle) {
		check(t,
			example{op: "Qr", in: operands(x)},
			example{op: "Svd", in: operands(x)},
			example{op: "Svd", attrs: ops.Attrs{"compute_uv": false, "full_matrices": true}, in: operands(x)},
		)
	}
	spoilt := floats(30, 2)
	tensor.Data[float64](spoilt)[41] = math.Inf(1)
	check(t,
		example{op: "Svd", in: operands(spoilt)},
		example{op: "Qr", attrs: ops.Attrs{"full_matrices": true}, in: operands(floats(3, 9))},
		example{op: "Qr", attrs: ops.Attrs{"full_matrices": true}, in: operands(floats(9, 3)), gathers: true},
		example{op: "TwAsPseudoInverse", in: operands(floats(3, 9), floats(9, 3))},
	)
}

func TestStacksAndRightHandSidesAreSharedOut(t *testing.T) {
	check(t,
		example{op: "MatrixInverse", in: operands(floats(5, 2, 3, 3))},
		example{op: "LogMatrixDeterminant", in: operands(floats(5, 2, 3, 3))},
		example{op: "Svd", in: operands(floats(5, 2, 4, 3))},
		example{op: "SelfAdjointEigV2", attrs: ops.Attrs{"compute_v": false}, in: operands(floats(5, 2, 3, 3))},
		example{op: "Cholesky", in: operands(floats(5, 2, 3, 3))},
		example{op: "MatrixSolve", in: operands(floats(3, 3), floats(2, 3, 8))},
		example{op: "MatrixTriangularSolve", in: operands(floats(4, 1, 3, 3), floats(2, 3, 8))},
	)
}
