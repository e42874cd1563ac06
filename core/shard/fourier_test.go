package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func complexes(shape ...int) *tensor.Tensor {
	x := floats(shape...)
	return apply("Complex", ops.Attrs{"Tout": tensor.Complex128}, x, apply("Sin", nil, x))
}

func TestFourierTransforms(t *testing.T) {
	for _, name := range []string{"FFT", "IFFT"} {
		for _, shape := range [][]int{{5, 6}, {60}, {37}, {2, 35}, {1, 22}, {4}, {0}} {
			check(t, example{op: name, in: operands(complexes(shape...))})
		}
	}
	for _, x := range operands(complexes(20, 2), complexes(6, 5, 2)) {
		check(t, example{op: "TwColumnFFT", attrs: ops.Attrs{"inverse": true}, in: operands(x)})
	}
	attrs := ops.Attrs{"Treal": tensor.Float64, "Tcomplex": tensor.Complex128}
	for _, n := range []int32{16, 35, 46, 60, 74} {
		length := tensor.Of(tensor.Shape{1}, n)
		check(t,
			example{op: "RFFT", attrs: attrs, in: operands(floats(35), length), plain: []int{1}},
			example{op: "IRFFT", attrs: attrs, in: operands(complexes(2, 18), length), plain: []int{1}},
		)
	}
}
