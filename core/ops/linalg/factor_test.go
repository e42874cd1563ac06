package linalg

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// forEachCase runs a test for each backend and dtype that it has.
func forEachCase(t *testing.T, test func(t *testing.T, rng *rand.Rand, dtype tensor.DType, tolerance float64)) {
	onBothBackends(t, func(t *testing.T, portable bool) {
		for _, dtype := range nativeDTypes {
			if portable && tensor.Complexes.Has(dtype) {
				continue
			}
			tolerance := 1e-10
			if dtype.Real() == tensor.Float32 {
				tolerance = 2e-3
			}
			t.Run(dtype.String(), func(t *testing.T) { test(t, rand.New(rand.NewPCG(5, 5)), dtype, tolerance) })
		}
	})
}

// mapped returns a stack of m×n matrices whose elements f gives.
func mapped(count, m, n int, f func(matrix, row, column int) complex128) dense {
	d := dense{tensor.Shape{count, m, n}, make([]complex128, count*m*n)}
	for i := range d.values {
		d.values[i] = f(i/(m*n), i/n%m, i%n)
	}
	return d
}

func diagonal(values dense, m, n int) dense {
	return mapped(values.shape[0], m, n, func(i, row, column int) complex128 {
		if row != column {
			return 0
		}
		return values.values[i*values.shape[1]+row]
	})
}

func identities(count, n int) dense {
	ones := mapped(count, n, 1, func(int, int, int) complex128 { return 1 })
	return diagonal(ones, n, n)
}

func (d dense) triangle(lower bool) dense {
	m, n := d.shape[1], d.shape[2]
	return mapped(d.shape[0], m, n, func(i, row, column int) complex128 {
		if row != column && (row > column) != lower {
			return 0
		}
		return d.values[(i*m+row)*n+column]
	})
}

func (d dense) shifted(by complex128) dense {
	for i, one := range identities(d.shape[0], d.shape[1]).values {
		d.values[i] += by * one
	}
	return d
}

func expectOrthonormal(t *testing.T, q dense, tolerance float64) {
	t.Helper()
	expectClose(t, "QᴴQ", q.flipped(true).times(q), identities(q.shape[0], q.shape[2]), tolerance)
}

var orders = []int{0, 1, 2, 7, 35}

func TestSolvers(t *testing.T) {
	forEachCase(t, func(t *testing.T, rng *rand.Rand, dtype tensor.DType, tolerance float64) {
		for _, n := range orders {
			a, b := randomDense(rng, dtype, 3, n, n).shifted(30.5), randomDense(rng, dtype, n, 2)
			want := identities(3, n).times(b)
			for _, adjoint := range []bool{false, true} {
				formed := func(d dense) dense {
					if adjoint {
						return d.flipped(true)
					}
					return d
				}
				attrs := ops.Attrs{"adjoint": adjoint}
				expectClose(t, "A·X", formed(a).times(mustRun(t, "MatrixSolve", attrs, dtype, a, b)[0]), want, tolerance)
				expectClose(t, "A·A⁻¹", formed(a).times(mustRun(t, "MatrixInverse", attrs, dtype, a)[0]), identities(3, n), tolerance)
				for _, lower := range []bool{false, true} {
					x := mustRun(t, "MatrixTriangularSolve", ops.Attrs{"adjoint": adjoint, "lower": lower}, dtype, a, b)[0]
					expectClose(t, "T·X", formed(a.triangle(lower)).times(x), want, tolerance)
				}
			}
			l := randomDense(rng, dtype, 3, n, n).triangle(true)
			for i, one := range identities(3, n).values {
				l.values[i] = l.values[i]*(1-one) + 20*one
			}
			expectClose(t, "L", mustRun(t, "Cholesky", nil, dtype, l.times(l.flipped(true)).triangle(true))[0], l, tolerance)
		}
	})
}

func TestDeterminants(t *testing.T) {
	forEachCase(t, func(t *testing.T, rng *rand.Rand, dtype tensor.DType, tolerance float64) {
		a := randomDense(rng, dtype, 50, 2, 2)
		copy(a.values, []complex128{1, 2, 2, 4})
		got, logs := mustRun(t, "MatrixDeterminant", nil, dtype, a)[0], mustRun(t, "LogMatrixDeterminant", nil, dtype, a)
		for i, z := range got.values {
			v := a.values[4*i:]
			want, fromLog := v[0]*v[3]-v[1]*v[2], logs[0].values[i]*complex(math.Exp(real(logs[1].values[i])), 0)
			if !(cmplx.Abs(z-want)+cmplx.Abs(fromLog-want) <= tolerance) {
				t.Fatalf("matrix %v: got %v and %v", v[:4], z, fromLog)
			}
		}
		values := mapped(1, 40, 1, func(_, row, _ int) complex128 { return complex(math.Ldexp(1, 100-row/20*200), 0) })
		one := dense{tensor.Shape{1}, []complex128{1}}
		expectClose(t, "huge times tiny", mustRun(t, "MatrixDeterminant", nil, dtype, diagonal(values, 40, 40))[0], one, 0)
		expectClose(t, "empty", mustRun(t, "MatrixDeterminant", nil, dtype, identities(1, 0))[0], one, 0)
	})
}

func TestRectangularDecompositions(t *testing.T) {
	forEachCase(t, func(t *testing.T, rng *rand.Rand, dtype tensor.DType, tolerance float64) {
		for i := range 2 * len(orders) * len(orders) {
			m, n, attrs := orders[i/2/len(orders)], orders[i/2%len(orders)], ops.Attrs{"full_matrices": i%2 == 1}
			a := randomDense(rng, dtype, 2, m, n)
			out := mustRun(t, "Qr", attrs, dtype, a)
			expectOrthonormal(t, out[0], tolerance)
			expectClose(t, "R", out[1], out[1].triangle(false), 0)
			expectClose(t, "Q·R", out[0].times(out[1]), a, tolerance)

			out = mustRun(t, "Svd", attrs, dtype, a)
			s, u, v := out[0], out[1], out[2]
			expectOrthonormal(t, u, tolerance)
			expectOrthonormal(t, v, tolerance)
			expectClose(t, "U·S·Vᴴ", u.times(diagonal(s, u.shape[2], v.shape[2])).times(v.flipped(true)), a, tolerance)
			expectClose(t, "S", mustRun(t, "Svd", ops.Attrs{"compute_uv": false}, dtype, a)[0], s, tolerance)
		}
	})
}

func eigAttrs(dtype tensor.DType, vectors bool) ops.Attrs {
	if dtype.Real() == tensor.Float32 {
		return ops.Attrs{"Tout": tensor.Complex64, "compute_v": vectors}
	}
	return ops.Attrs{"Tout": tensor.Complex128, "compute_v": vectors}
}

func TestEigendecompositions(t *testing.T) {
	forEachCase(t, func(t *testing.T, rng *rand.Rand, dtype tensor.DType, tolerance float64) {
		for _, n := range orders {
			a := randomDense(rng, dtype, 2, n, n)
			out := mustRun(t, "Eig", eigAttrs(dtype, true), dtype, a)
			expectClose(t, "A·V", a.times(out[1]), out[1].times(diagonal(out[0], n, n)), tolerance)
			expectClose(t, "values", mustRun(t, "Eig", eigAttrs(dtype, false), dtype, a)[0], out[0], tolerance)

			h := a.times(a.flipped(true))
			out = mustRun(t, "SelfAdjointEigV2", nil, dtype, h.triangle(true))
			expectOrthonormal(t, out[1], tolerance)
			expectClose(t, "H·V", h.times(out[1]), out[1].times(diagonal(out[0], n, n)), 10*tolerance)
			expectClose(t, "values", mustRun(t, "SelfAdjointEigV2", ops.Attrs{"compute_v": false}, dtype, h)[0], out[0], 10*tolerance)
		}
	})
}

func expectError(t *testing.T, err error, code status.Code, text string) {
	t.Helper()
	if status.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestBadMatricesAreNamed(t *testing.T) {
	forEachCase(t, func(t *testing.T, _ *rand.Rand, dtype tensor.DType, _ float64) {
		a := identities(3, 30)
		a.values[900] = 0
		_, err := run(t, "MatrixInverse", nil, dtype, a)
		expectError(t, err, status.LinAlg, "the matrix at index (1,) is singular")
		_, err = run(t, "MatrixTriangularSolve", nil, dtype, a, a)
		expectError(t, err, status.LinAlg, "singular")
		_, err = run(t, "Cholesky", nil, dtype, a)
		expectError(t, err, status.LinAlg, "not positive definite")
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			a.values[900] = complex(bad, 0)
			for _, name := range []string{"Cholesky", "Svd", "SelfAdjointEigV2", "Eig"} {
				_, err = run(t, name, ops.Lookup(name).Pick(eigAttrs(dtype, true)), dtype, a)
				expectError(t, err, status.LinAlg, "(1,) contains NaN or infinity")
			}
			for _, name := range []string{"Qr", "MatrixInverse", "MatrixDeterminant"} {
				mustRun(t, name, nil, dtype, a)
			}
		}
	})
}

func TestComplexFactorisationsNeedOpenBLAS(t *testing.T) {
	onBothBackends(t, func(t *testing.T, portable bool) {
		if _, err := run(t, "MatrixInverse", nil, tensor.Complex64, identities(1, 2)); portable {
			expectError(t, err, status.Unimplemented, "needs OpenBLAS")
		} else if err != nil {
			t.Fatal(err)
		}
	})
}

func TestThreadedFactorisationsOverlapProducts(t *testing.T) {
	useOpenBLAS(t)
	parallel.SetThreads(2)
	t.Cleanup(func() { parallel.SetThreads(0) })
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			a := randomDense(rand.New(rand.NewPCG(seed, 6)), tensor.Float64, 1, 260, 260).shifted(100)
			inverse := mustRun(t, "MatrixInverse", nil, tensor.Float64, a)[0]
			expectClose(t, "A·A⁻¹", mustRun(t, "BatchMatMulV2", nil, tensor.Float64, a, inverse)[0], identities(1, 260), 1e-10)
		})
	}
}
