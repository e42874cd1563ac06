//go:build goexperiment.simd

package order

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWithoutWideVectors(t *testing.T) {
	if !wide {
		t.Skip("the other tests ran so")
	}
	wide = false
	defer func() { wide = true }()
	t.Run("sorts", TestSortsAreStable)
	t.Run("merges", TestMergesInTheMemoryOfARun)
}

func TestWideVectorsAtEveryLength(t *testing.T) {
	if !wide {
		t.Skip("needs AVX-512")
	}
	const guard = 12345
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 3 * registerKeys {
		for _, next := range []func() uint64{
			random.Uint64,
			func() uint64 { return math.MaxUint64 - random.Uint64N(3) },
			func() uint64 { return random.Uint64() >> random.IntN(64) },
		} {
			keys, spare := slices.Repeat([]uint64{guard}, n+2), slices.Repeat([]uint64{guard}, n+2)
			for i := range n {
				keys[i+1] = next()
			}
			want, middle := slices.Clone(keys), random.IntN(n+1)
			slices.Sort(want[1 : n+1])
			sortWide(keys[1:1+middle], spare[1:])
			sortWide(keys[1+middle:n+1], spare[1+middle:])
			if mergeKeys(spare[1:n+1], keys[1:n+1], middle); !slices.Equal(spare, want) || keys[0] != guard || keys[n+1] != guard {
				t.Fatalf("%d keys divided at %d: got %v, want %v", n, middle, spare, want)
			}
		}
	}
}
