package fft

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// lengths has every radix, primes that need a convolution, and plans too long to keep.
func lengths() []int {
	all := []int{210, 961, 1024, 2 * 1009, 3125, 20011, 2 * 20011, 1 << 16}
	for n := 1; n <= 80; n++ {
		all = append(all, n)
	}
	return all
}

func coefficient(x []complex128, k int) (sum complex128) {
	for j, z := range x {
		sum += z * cmplx.Rect(1, -2*math.Pi*float64(j*k%len(x))/float64(len(x)))
	}
	return sum
}

func apply(t testing.TB, name string, args ...*tensor.Tensor) *tensor.Tensor {
	t.Helper()
	out, err := ops.Apply(t.Context(), name, ops.Lookup(name).Pick(ops.Attrs{"Tcomplex": tensor.Complex128, "Treal": tensor.Float64}), args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(out.Release)
	return out
}

func expectSpectrum(t *testing.T, got, signal []complex128) {
	t.Helper()
	for k := len(got) - 1; k >= 0; k -= 1 + len(got)/100*17 {
		if want := coefficient(signal, k); !(cmplx.Abs(got[k]-want) < 1e-14*float64(len(signal))) {
			t.Fatalf("length %d: coefficient %d is %v, want %v", len(signal), k, got[k], want)
		}
	}
}

func TestComplexTransformsMatchTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range lengths() {
		x := make([]complex128, 2*n)
		for i := range x {
			x[i] = complex(rng.NormFloat64(), rng.NormFloat64())
		}
		spectrum := apply(t, "FFT", tensor.Of(tensor.Shape{2, n}, x...))
		expectSpectrum(t, tensor.Data[complex128](spectrum)[n:], x[n:])
		for i, z := range tensor.Data[complex128](apply(t, "IFFT", spectrum.Retain())) {
			if !(cmplx.Abs(z-x[i]) < 1e-14) {
				t.Fatalf("length %d: element %d came back as %v, not %v", n, i, z, x[i])
			}
		}
	}
}

func TestRealTransformsMatchTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, n := range lengths() {
		x, signal := make([]float64, n), make([]complex128, n)
		for i := range x {
			x[i] = rng.NormFloat64()
			signal[i] = complex(x[i], 0)
		}
		spectrum := apply(t, "RFFT", tensor.Of(tensor.Shape{n}, x...), tensor.Of(tensor.Shape{1}, int32(n)))
		expectSpectrum(t, tensor.Data[complex128](spectrum), signal)
		for i, v := range tensor.Data[float64](apply(t, "IRFFT", spectrum.Retain(), tensor.Of(tensor.Shape{1}, int32(n)))) {
			if !(math.Abs(v-x[i]) < 1e-14) {
				t.Fatalf("length %d: element %d came back as %v, not %v", n, i, v, x[i])
			}
		}
	}
}

func TestBadLengthsAreRefused(t *testing.T) {
	for _, length := range []*tensor.Tensor{tensor.Of(tensor.Shape{1}, int32(-1)), tensor.Of[int32](tensor.Shape{0})} {
		_, err := ops.Apply(t.Context(), "RFFT", nil, tensor.Of(tensor.Shape{1}, float32(1)), length)
		if status.CodeOf(err) != status.InvalidArgument {
			t.Fatalf("got %v", err)
		}
	}
}

func BenchmarkFFT(b *testing.B) {
	for _, n := range []int{1000, 1009, 1024, 1 << 20} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			x, _ := tensor.Zeros(tensor.Complex128, tensor.Shape{n})
			defer x.Release()
			for b.Loop() {
				out, _ := ops.Apply(b.Context(), "FFT", nil, x.Retain())
				out.Release()
			}
		})
	}
}
