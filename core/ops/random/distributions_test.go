package random

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
)

func TestVectorNormalsRoundAsPortableOnes(t *testing.T) {
	if cloops.Best() == nil {
		t.Skip("this CPU has no vector loops")
	}
	words, values := make([]uint32, chunk), make([]float64, chunk)
	for seed := range uint64(100) {
		scrambled(seed, 1).read(words)
		words[0], words[3] = 0, 0 // the longest radius, and no angle
		// The vector loops alone would round one of each of these pairs the other way.
		copy(words[4:], []uint32{0xac4d2cdb, 0x29bf4e57, 0x64315444, 0xb638a61b})
		normalPairs(values, words)
		for i := 0; i < chunk; i += 2 {
			if x, y := normalPair(words[i:], 1); float32(x) != float32(values[i]) || float32(y) != float32(values[i+1]) {
				t.Fatalf("got %v, want %v and %v", values[i:i+2], x, y)
			}
		}
	}
}
