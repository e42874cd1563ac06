package vec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// atEachLevel runs a test with each kind of code that this CPU can run.
func atEachLevel(t *testing.T, test func(*testing.T)) {
	best := level
	defer func() { level = best }()
	for ; level >= portable; level-- {
		t.Run(fmt.Sprint("level", level), test)
	}
}

func TestRows(t *testing.T) {
	atEachLevel(t, func(t *testing.T) {
		for _, n := range []int{0, 1, 3, 8, 15, 16, 17, 63, 64, 100, 2*longestRun + 5} {
			testRows[float32](t, n, 1e-5)
			testRows[float64](t, n, 1e-13)
		}
	})
}

func testRows[T Float](t *testing.T, n int, tolerance float64) {
	random := rand.New(rand.NewPCG(1, 2))
	x, y, z, kept := make([]T, n), make([]T, n), make([]T, n), make([]byte, n)
	peak, sum, dot, squares := math.Inf(-1), 0.0, 0.0, 0.0
	for i := range n {
		x[i], y[i], z[i], kept[i] = T(-1-random.Float64()), T(random.Float64()), T(random.Float64()), byte(random.IntN(3))
		a := float64(x[i])
		peak, sum, dot, squares = max(peak, a), sum+a, dot+a*float64(y[i]), squares+(a-2)*(a-2)
	}
	check := func(name string, got, want T) {
		if got != want && !(math.Abs(float64(got-want)) <= tolerance*(1+math.Abs(float64(want)))) {
			t.Fatalf("%s of %d %Ts: got %v, want %v", name, n, got, got, want)
		}
	}
	check("Peak", Peak(x), T(peak))
	check("Peak with a NaN", Peak(append(slices.Clone(x), T(math.NaN()))), T(peak))
	check("Sum", Sum(x), T(sum))
	check("Dot", Dot(x, y), T(dot))
	check("Squares", Squares(x, 2), T(squares))
	each := func(name string, run func(dst []T), want func(i int) T) {
		dst := append(slices.Clone(x), 7)
		run(dst[:n])
		for i := range n {
			check(name, dst[i], want(i))
		}
		check("what follows "+name, dst[n], 7)
	}
	each("Shift", func(dst []T) { Shift(dst, dst, 2, 3, 4) }, func(i int) T { return (x[i]-2)*3 + 4 })
	each("Weigh", func(dst []T) { Weigh(dst, dst, 2, 3, y) }, func(i int) T { return (x[i] - 2) * 3 * y[i] })
	each("Affine", func(dst []T) { Affine(dst, dst, 2, 3, y, z) }, func(i int) T { return (x[i]-2)*3*y[i] + z[i] })
	each("Mix", func(dst []T) { Mix(dst, dst, 2, y, 3, 4) }, func(i int) T { return x[i]*2 + y[i]*3 + 4 })
	each("Keep", func(dst []T) { Keep(dst, dst, kept, 9) }, func(i int) T { return []T{9, x[i], x[i]}[kept[i]] })
}

func TestExpTotal(t *testing.T) { atEachLevel(t, testExpTotal) }

func testExpTotal(t *testing.T) {
	for _, n := range []int{0, 1, 7, 8, 31, 32, 45, 64, 83, 5003} {
		src, got, want := make([]float32, n), make([]float32, n+1), 0.0
		for i := range src {
			src[i] = 3 - float32(i*37%880)/8
		}
		if n > 1 {
			src[n-1] = float32(math.Inf(-1))
		}
		total := ExpTotal(got[:n], src, 3)
		for i, x := range src {
			y := math.Exp(float64(x - 3))
			if want += y; !(math.Abs(float64(got[i])-y) <= 0x1p-22*y+0x1p-149) {
				t.Fatalf("exp(%v) is %v, not %v", x-3, y, got[i])
			}
		}
		if got[n] != 0 || !(math.Abs(float64(total)-want) <= 1e-6*want) {
			t.Fatalf("%d elements sum to %v, not %v, and %v follows them", n, want, total, got[n])
		}
	}
	if total := ExpTotal(make([]float32, 2), []float32{0, float32(math.NaN())}, 0); !math.IsNaN(float64(total)) {
		t.Fatalf("a NaN gave %v", total)
	}
}
