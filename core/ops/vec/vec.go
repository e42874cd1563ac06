// Package vec computes elementary functions of whole slices, with AVX2 and FMA
// where the build and the CPU have them.
//
// Each function fills dst from as many elements of src, which may be the same
// slice. Special values are those of IEEE 754, and an element's result does not
// depend on its position. The tests hold the errors to the bounds in docs/array-api.md.
package vec

import "math"

// Float is an element type that the functions take.
type Float interface{ float32 | float64 }

// Func is a function of one real number.
type Func struct {
	scalar   func(float64) float64
	vector32 func(dst, src []float32)
	vector64 func(dst, src []float64)
}

// The functions.
var (
	Exp     = &Func{scalar: exp}
	Expm1   = &Func{scalar: math.Expm1}
	Log     = &Func{scalar: log}
	Log1p   = &Func{scalar: math.Log1p}
	Tanh    = &Func{scalar: math.Tanh}
	Sigmoid = &Func{scalar: sigmoid}
	Sin     = &Func{scalar: sin}
	Cos     = &Func{scalar: cos}
	Tan     = &Func{scalar: tan}
	Erf     = &Func{scalar: math.Erf}
)

// At returns the function's value at one point, by the portable code.
func (f *Func) At(x float64) float64 { return f.scalar(x) }

// Float32s sets dst[i] to f(src[i]).
func (f *Func) Float32s(dst, src []float32) { fill(dst, src, f.vector32, f.scalar) }

// Float64s sets dst[i] to f(src[i]).
func (f *Func) Float64s(dst, src []float64) { fill(dst, src, f.vector64, f.scalar) }

func fill[T Float](dst, src []T, vector func(dst, src []T), scalar func(float64) float64) {
	src = src[:len(dst)]
	if vector != nil {
		vector(dst, src)
		return
	}
	for i, x := range src {
		dst[i] = T(scalar(float64(x)))
	}
}

// exp is math.Exp, whose amd64 assembly overflows a little too early.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// log is math.Log, whose amd64 assembly misreads subnormal numbers.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

func sigmoid(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	if x < 0 {
		return e / (1 + e)
	}
	return 1 / (1 + e)
}
