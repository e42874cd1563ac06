package optim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
)

// Replicas stay equal only if processors with and without vector code agree to the bit.
func TestVectorsGiveThePortableBits(t *testing.T) {
	numbers := []float64{0.1, 0.3, 0.9, 0.2, 1e-8}
	for _, flag := range []bool{false, true} {
		for step := range int64(2) {
			flags := ops.Attrs{"maximize": flag, "nesterov": flag}
			descent, _ := newSGD(flags, step+1, numbers).(*sgd)
			adam, _ := newAdamW(flags, step+1, numbers).(*adamW)
			for moments := range 2 {
				compare(t, 2+moments, descent, func(a arrays[float32]) { sgdFrom(descent, a, 0) })
				compare(t, 4+moments, adam, func(a arrays[float32]) { adamWFrom(adam, a, 0) })
			}
		}
	}
}

func compare(t *testing.T, count int, r rule, portable func(arrays[float32])) {
	t.Helper()
	var got, want arrays[float32]
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		got[i] = make([]float32, 45)
		for j := range got[i] {
			got[i][j] = random.Float32()
		}
		got[i][i], got[i][i+8] = float32(math.NaN()), float32(math.Inf(1))
		want[i] = slices.Clone(got[i])
	}
	r.singles(got)
	portable(want)
	for i := range count {
		if !slices.EqualFunc(got[i], want[i], func(x, y float32) bool { return x == y || x != x && y != y }) {
			t.Errorf("%+v, array %d of %d: got %v, want %v", r, i, count, got[i], want[i])
		}
	}
}
