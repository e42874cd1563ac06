// Package vec has the portable elementary functions that package math lacks or gets wrong, and
// the steps of softmaxes and norms, with AVX2 or AVX-512 where the build and the CPU have them.
//
// Special values are those of IEEE 754. The tests hold the errors to the bounds in docs/array-api.md.
package vec

import "math"

// Float is an element type that the steps take.
type Float interface{ float32 | float64 }

// Exp is math.Exp, whose amd64 assembly overflows a little too early.
func Exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// Log is math.Log, whose amd64 assembly misreads subnormal numbers.
func Log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

// Sigmoid is 1 / (1 + exp(-x)).
func Sigmoid(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	if x < 0 {
		return e / (1 + e)
	}
	return 1 / (1 + e)
}
