//go:build goexperiment.simd

package vec

import (
	"math"
	"simd/archsimd"
	"testing"
)

func TestWideCodeGivesTheBitsOfAVX2(t *testing.T) {
	if !Enabled() || !archsimd.X86.AVX512() {
		t.Skip("this CPU has no AVX-512")
	}
	src := []float32{0, float32(math.Copysign(0, -1)), float32(math.Inf(1)), float32(math.Inf(-1)), -104, 89, 20}
	for bits := uint64(0); bits < 1<<32; bits += 4099 {
		src = append(src, math.Float32frombits(uint32(bits)))
	}
	got, want := make([]float32, len(src)), make([]float32, len(src))
	for f, narrow := range map[*Func]func(f32s) f32s{Exp: exp32, Tanh: tanh32, Sigmoid: sigmoid32} {
		f.Float32s(got, src)
		over32(narrow)(want, src)
		for i, x := range src {
			bothNaN := math.IsNaN(float64(got[i])) && math.IsNaN(float64(want[i]))
			if math.Float32bits(got[i]) != math.Float32bits(want[i]) && !bothNaN {
				t.Fatalf("at %v: got %v, want %v", x, got[i], want[i])
			}
		}
	}
}
