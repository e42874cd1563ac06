package linalg

import (
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// useOpenBLAS selects the Python environment's OpenBLAS, or else the system's.
func useOpenBLAS(t testing.TB) {
	t.Helper()
	venv := os.Getenv("VENV")
	if !filepath.IsAbs(venv) {
		venv = "../../../.venv"
	}
	folders, _ := filepath.Glob(filepath.Join(venv, "lib/python*/site-packages/scipy_openblas32/lib"))
	blas.SetLibraryPath(append(folders, "")[0])
	if _, err := blas.Load(); err != nil && len(folders) > 0 {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("no OpenBLAS: %v", err)
	}
}

func onBothBackends(t *testing.T, test func(t *testing.T, portable bool)) {
	t.Run("openblas", func(t *testing.T) {
		useOpenBLAS(t)
		test(t, false)
	})
	t.Run("portable", func(t *testing.T) {
		blas.SetLibraryPath(blas.None)
		test(t, true)
	})
}

var nativeDTypes = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Complex64, tensor.Complex128}

// dense is a stack of matrices in the widest type, for reference arithmetic.
type dense struct {
	shape  tensor.Shape
	values []complex128
}

// randomDense holds small whole numbers, whose products are exact in every dtype.
func randomDense(rng *rand.Rand, dtype tensor.DType, shape ...int) dense {
	d := dense{shape, make([]complex128, tensor.Shape(shape).Size())}
	for i := range d.values {
		d.values[i] = complex(float64(rng.IntN(9)-4), 0)
		if tensor.Complexes.Has(dtype) {
			d.values[i] += complex(0, float64(rng.IntN(9)-4))
		}
	}
	return d
}

func (d dense) tensor(dtype tensor.DType) *tensor.Tensor {
	t, err := tensor.New(dtype, d.shape)
	if err != nil {
		panic(err)
	}
	for i, z := range d.values {
		switch dtype {
		case tensor.Float32:
			tensor.Data[float32](t)[i] = float32(real(z))
		case tensor.Float64:
			tensor.Data[float64](t)[i] = real(z)
		case tensor.Complex64:
			tensor.Data[complex64](t)[i] = complex64(z)
		case tensor.Complex128:
			tensor.Data[complex128](t)[i] = z
		default:
			tensor.Data[int32](t)[i] = int32(real(z))
		}
	}
	return t
}

func denseOf(t *tensor.Tensor) dense {
	d := dense{t.Shape(), make([]complex128, t.Size())}
	for i := range d.values {
		switch t.DType() {
		case tensor.Float32:
			d.values[i] = complex(float64(tensor.Data[float32](t)[i]), 0)
		case tensor.Float64:
			d.values[i] = complex(tensor.Data[float64](t)[i], 0)
		case tensor.Complex64:
			d.values[i] = complex128(tensor.Data[complex64](t)[i])
		case tensor.Complex128:
			d.values[i] = tensor.Data[complex128](t)[i]
		default:
			d.values[i] = complex(float64(tensor.Data[int32](t)[i]), 0)
		}
	}
	return d
}

func (d dense) flipped(conjugate bool) dense {
	stack, m, n := split(d.shape, false)
	out := dense{stacked(stack, n, m), make([]complex128, len(d.values))}
	for i, z := range d.values {
		if conjugate {
			z = cmplx.Conj(z)
		}
		out.values[i/(m*n)*m*n+i%n*m+i/n%m] = z
	}
	return out
}

// times multiplies stacks of one shape, or a stack and one matrix.
func (d dense) times(e dense) dense {
	stack, m, k := split(d.shape, false)
	other, _, n := split(e.shape, false)
	if len(other) > len(stack) {
		stack = other
	}
	out := dense{stacked(stack, m, n), make([]complex128, stack.Size()*m*n)}
	for i := 0; i < len(out.values) && k > 0; i++ {
		a, b := d.values[i/(m*n)*m*k%len(d.values):], e.values[i/(m*n)*k*n%len(e.values):]
		for l := range k {
			out.values[i] += a[i/n%m*k+l] * b[l*n+i%n]
		}
	}
	return out
}

func run(t testing.TB, name string, attrs ops.Attrs, dtype tensor.DType, inputs ...dense) ([]dense, error) {
	var args []*tensor.Tensor
	for _, input := range inputs {
		args = append(args, input.tensor(dtype))
	}
	results, err := ops.ApplyAll(t.Context(), name, attrs, args...)
	defer tensor.ReleaseAll(results)
	var outputs []dense
	for _, result := range results {
		outputs = append(outputs, denseOf(result))
	}
	return outputs, err
}

func mustRun(t testing.TB, name string, attrs ops.Attrs, dtype tensor.DType, inputs ...dense) []dense {
	t.Helper()
	outputs, err := run(t, name, attrs, dtype, inputs...)
	if err != nil {
		t.Fatalf("%s %v of %v %v: %v", name, attrs, dtype, inputs[0].shape, err)
	}
	return outputs
}

func expectClose(t testing.TB, what string, got, want dense, tolerance float64) {
	t.Helper()
	if !got.shape.Equal(want.shape) {
		t.Fatalf("%s has shape %v, want %v", what, got.shape, want.shape)
	}
	for i, z := range got.values {
		if !(cmplx.Abs(z-want.values[i]) <= tolerance) {
			t.Fatalf("%s of shape %v: element %d is %v, want %v", what, got.shape, i, z, want.values[i])
		}
	}
}
