package vec

import (
	"math"
	"math/rand/v2"
	"testing"
)

// The distance from exact results is measured in tests/ops/test_elementwise_accuracy.py.
func TestVectorCodeAgreesWithPortableCode(t *testing.T) {
	for name, f := range map[string]*Func{
		"Exp": Exp, "Expm1": Expm1, "Log": Log, "Log1p": Log1p, "Tanh": Tanh,
		"Sigmoid": Sigmoid, "Sin": Sin, "Cos": Cos, "Erf": Erf,
	} {
		t.Run(name, func(t *testing.T) {
			agree(t, f, f.Float32s, 0x1p-23, math.SmallestNonzeroFloat32)
			agree(t, f, f.Float64s, 0x1p-52, math.SmallestNonzeroFloat64)
		})
	}
}

func agree[T Float](t *testing.T, f *Func, run func(dst, src []T), epsilon, smallest float64) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	var src []T
	for _, x := range []float64{0, 1, math.Inf(1), math.NaN(), math.Pi, smallest, 88.72, 88.73, 103.9, 709.78, 709.79, 745} {
		src = append(src, T(x), T(-x))
	}
	for range 20_001 {
		src = append(src, T(math.Ldexp(random.NormFloat64(), random.IntN(24)-12)),
			T(math.Float64frombits(random.Uint64())), T(math.Float32frombits(random.Uint32())))
	}
	got := make([]T, len(src))
	run(got, src)
	for i, x := range src {
		a, b := float64(got[i]), float64(T(f.At(float64(x))))
		near := math.Abs(a-b) <= 4*epsilon*math.Abs(b)+smallest && math.Signbit(a) == math.Signbit(b) && !math.IsInf(b, 0)
		if !near && math.Float64bits(a) != math.Float64bits(b) && (!math.IsNaN(a) || !math.IsNaN(b)) {
			t.Fatalf("at %T %v: got %v, want %v", x, x, a, b)
		}
	}
}
