package blas

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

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
