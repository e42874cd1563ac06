package blas

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops/blas/sgemm"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Package linalg tests the routines themselves, with and without OpenBLAS.

func TestOnlyOpenBLASIsAccepted(t *testing.T) {
	text := filepath.Join(t.TempDir(), "libopenblas.so")
	os.WriteFile(text, []byte("not a library"), 0o666)
	if found := librariesIn(filepath.Dir(text)); !slices.Equal(found, []string{text}) {
		t.Errorf("found %v", found)
	}
	for _, path := range []string{text, text + ".absent", "libm.so.6"} {
		if _, err := open(path); err == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}

func TestTilesTakeTheirShareOfEveryAddend(t *testing.T) {
	numbers := func(n, period int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(i % period)
		}
		return values
	}
	// The second has too few terms for our own kernels.
	for _, size := range [][3]int{{300, 260, 64}, {700, 900, 2}} {
		m, n, k := size[0], size[1], size[2]
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			for _, adds := range []bool{false, true} {
				ones, c := make([]byte, max(m, n)*k*dtype.Size()), numbers(m*n, 11)
				sgemm.Narrow(dtype, ones, slices.Repeat([]float32{1}, max(m, n)*k))
				p := Product{
					DType: dtype, M: m, N: n, K: k, Wide: true, Adds: adds, RowBias: numbers(m, 7),
					A: Matrix{ones, k, AsStored}, B: Matrix{ones, k, Transposed}, C: Matrix{tensor.BytesOf(c), n, AsStored},
				}
				if !adds {
					p.Bias = numbers(n, 5)
				}
				if err := p.Run(t.Context(), 4); err != nil {
					t.Fatal(err)
				}
				for i, got := range c {
					want := k + i/n%7 + i%n%5
					if adds {
						want = k + i/n%7 + i%11
					}
					if got != float32(want) {
						t.Fatalf("%v %v, adds %v: element %d is %v, not %d", dtype, size, adds, i, got, want)
					}
				}
			}
		}
	}
}

func TestSizesOver32BitsNeverReachFortran(t *testing.T) {
	const n = 200
	ones := tensor.Of(tensor.Shape{n}, slices.Repeat([]complex128{1}, n)...)
	out := tensor.Of[complex128](nil, 0)
	defer tensor.ReleaseAll([]*tensor.Tensor{ones, out})
	p := Product{
		DType: tensor.Complex128, M: 1, N: 1, K: n, A: Matrix{ones.Bytes(), 1 << 33, AsStored},
		B: Matrix{ones.Bytes(), 1, AsStored}, C: Matrix{out.Bytes(), 1, AsStored},
	}
	if err := p.Run(t.Context(), 1); err != nil || tensor.Data[complex128](out)[0] != n {
		t.Errorf("got %v, %v", tensor.Data[complex128](out), err)
	}
	err := func() (err error) {
		defer status.Recover(&err)
		Int(math.MaxInt32 + 1)
		return nil
	}()
	if status.CodeOf(err) != status.ResourceExhausted {
		t.Errorf("got %v", err)
	}
}
