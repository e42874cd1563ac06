package vec

import (
	"math"
	"testing"
)

func TestGatesAgreeWithPortableCode(t *testing.T) { atEachLevel(t, testGates) }

func testGates(t *testing.T) {
	// What the rounding of x, or of the exponent that is made of it, is multiplied by.
	steep := func(x float64) float64 { return 1 + math.Abs(cubic(x, 1))/2 }
	bell := func(x float64) float64 { return 1 + x*x/16 }
	for name, each := range map[string]struct {
		f                        *Func
		condition32, condition64 func(float64) float64
		absolute                 float64
	}{
		"Gelu": {Gelu, bell, steep, 0}, "GeluSlope": {GeluSlope, bell, steep, 0.5},
		"GeluTanh": {GeluTanh, steep, steep, 0}, "GeluTanhSlope": {GeluTanhSlope, steep, steep, 0.5},
		"Softplus": {Softplus, nil, nil, 0}, "Silu": {Silu, nil, nil, 0}, "SiluSlope": {SiluSlope, nil, nil, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			near(t, each.f, each.f.Float32s, 0x1p-23, 0x1p-140, each.absolute, each.condition32)
			near(t, each.f, each.f.Float64s, 0x1p-52, 0x1p-1060, each.absolute, each.condition64)
		})
	}
}

// near allows an absolute error only around a slope's root.
func near[T Float](t *testing.T, f *Func, run func(dst, src []T), epsilon, smallest, absolute float64, condition func(float64) float64) {
	t.Helper()
	var src []T
	for _, x := range []float64{0, 1e-30, 90, 110, 750, 1e30, math.Inf(1), math.NaN()} {
		src = append(src, T(x), T(-x))
	}
	for x := -40.0; x < 40; x += 0.00317 {
		src = append(src, T(x))
	}
	got := make([]T, len(src))
	run(got, src)
	for i, x := range src {
		a, b := float64(got[i]), f.At(float64(x))
		bound := math.Abs(b)
		if x > -3 && x < 0 {
			bound = max(bound, absolute)
		}
		if condition != nil && x < 0 {
			bound *= condition(float64(x))
		}
		if a != b && !(math.Abs(a-b) <= 5*epsilon*bound+smallest) && (!math.IsNaN(a) || !math.IsNaN(b)) {
			t.Fatalf("at %T %v: got %v, want %v", x, x, a, b)
		}
	}
}
