package thin

import (
	"math/rand/v2"
	"testing"
)

func filled[T Float](rng *rand.Rand, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(rng.IntN(9) - 4)
	}
	return values
}

// expectProduct checks every element of c, whose rows have a gap after them.
func expectProduct[T Float](t *testing.T, a, b Matrix[T], m, n, k int) {
	t.Helper()
	c := Matrix[T]{make([]T, m*(n+1)), n + 1, 1}
	if !Multiply(c, a, b, m, n, k) {
		t.Fatalf("%d×%d×%d is declined", m, k, n)
	}
	for at, got := range c.Data {
		var want T
		for l, i, j := 0, at/c.Down, at%c.Down; l < k && j < n; l++ {
			want += a.Data[i*a.Down+l*a.Across] * b.Data[l*b.Down+j*b.Across]
		}
		if got != want {
			t.Fatalf("%d×%d×%d: element %d is %v, want %v", m, k, n, at, got, want)
		}
	}
}

func testProducts[T Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, sides := range [][2]int{{1, 2}, {5, 7}, {3, 16}, {18, 17}, {21, 35}, {64, 20}} {
		p, n, many := sides[0], sides[1], long+rng.IntN(50)
		tall, other := filled[T](rng, many*(p+1)), filled[T](rng, many*n)
		expectProduct(t, Matrix[T]{tall, p + 1, 1}, Matrix[T]{other, n, 1}, many, n, p)
		expectProduct(t, Matrix[T]{tall, p, 1}, Matrix[T]{other, 1, p}, many, n, p)
		if p > 5 {
			expectProduct(t, Matrix[T]{tall, 1, p + 1}, Matrix[T]{other, n, 1}, p, n, many)
			expectProduct(t, Matrix[T]{other, 1, n}, Matrix[T]{other, n, 1}, n, n, many)
		}
	}
}

func TestProductsOfEverySideAndLayout(t *testing.T) {
	if kernels[8] == nil {
		t.Skip("this CPU has no kernels")
	}
	testProducts[float32](t)
	testProducts[float64](t)
}
