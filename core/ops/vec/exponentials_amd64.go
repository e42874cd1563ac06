//go:build goexperiment.simd

package vec

import "math"

// expFit is a least-squares fit at Chebyshev points, lowest power first.
var expFit = [...]float32{1, 1, 0.49999988, 0.16666518, 0.041669536, 0.008368942, 0.0013751314}

// splat is a constant in every lane of the widest vector.
type splat [16]float32

func splatOf(x float32) (s splat) {
	for i := range s {
		s[i] = x
	}
	return s
}

// expConstants holds the constants of exponentials.h.
type expConstants struct {
	log2e, minusLn2Hi, minusLn2Lo, rounder, expMin splat
	exp                                            [len(expFit)]splat
}

var kExp *expConstants // on the heap, where no vector straddles a cache line

// These are assembly because a softmax calls them for each row. Both take the same steps.

//go:noescape
func exponentialsAVX2(k *expConstants, dst, src *float32, bytes int, shift float32) float32

//go:noescape
func exponentialsAVX512(k *expConstants, dst, src *float32, bytes int, shift float32) float32

func exponentials32(dst, src []float32, shift float32) float32 {
	if level == avx512 {
		return exponentialsAVX512(kExp, &dst[0], &src[:len(dst)][0], 4*len(dst), shift)
	}
	return exponentialsAVX2(kExp, &dst[0], &src[:len(dst)][0], 4*len(dst), shift)
}

func useExponentials() {
	all, k := splatOf, new(expConstants)
	k.log2e, k.minusLn2Hi, k.minusLn2Lo, k.expMin = all(math.Log2E), all(-0x1.62e4p-1), all(0x1.62e4p-1-math.Ln2), all(-104)
	// The power of two is 2^64 too large and the polynomial as much too small, so that only their product is subnormal.
	k.rounder = all(0x1.8p23 + 127 + 64)
	for i, c := range expFit {
		k.exp[i] = all(c * 0x1p-64)
	}
	kExp = k
}
