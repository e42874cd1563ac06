package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The activations that multiply x by a function of x, and the ops that multiply a gradient by their slopes.
// In the decompositions, rate is the derivative of factor.
func init() {
	gate := func(name string, f, slope func(float64) float64, factor, rate func(*ops.Builder, ops.Value) ops.Value) {
		elementary(name, realLoops(f), nil).Decompose = inDoubles(func(b *ops.Builder, in []ops.Value) ops.Value {
			return b.Op("Mul", in[0], factor(b, in[0]))
		})
		grad := costlyBinary(name+"Grad", "gradients:T, features:T", tensor.Floats, timesSlope(slope))
		grad.Decompose = inDoubles(func(b *ops.Builder, in []ops.Value) ops.Value {
			x := in[1]
			return b.Op("Mul", in[0], b.Op("AddV2", factor(b, x), b.Op("Mul", x, rate(b, x))))
		})
	}
	gate("TwSilu", vec.Silu, vec.SiluSlope, sigmoidOf, sigmoidSlope)
	gate("TwGelu", vec.Gelu, vec.GeluSlope,
		func(b *ops.Builder, x ops.Value) ops.Value {
			return times(b, b.Op("Erfc", times(b, x, -1/math.Sqrt2)), 0.5)
		},
		func(b *ops.Builder, x ops.Value) ops.Value {
			return times(b, b.Op("Exp", times(b, b.Op("Square", x), -0.5)), vec.PeakDensity)
		})
	quadratic := func(b *ops.Builder, x ops.Value, factor float64) ops.Value {
		return b.Op("AddV2", times(b, b.Op("Square", x), factor*vec.GeluCubic), b.Like(x, vec.GeluLinear))
	}
	cubic := func(b *ops.Builder, x ops.Value) ops.Value { return b.Op("Mul", x, quadratic(b, x, 1)) }
	gate("TwGeluTanh", vec.GeluTanh, vec.GeluTanhSlope,
		func(b *ops.Builder, x ops.Value) ops.Value { return sigmoidOf(b, cubic(b, x)) },
		func(b *ops.Builder, x ops.Value) ops.Value {
			return b.Op("Mul", sigmoidSlope(b, cubic(b, x)), quadratic(b, x, 3))
		})
}

func times(b *ops.Builder, x ops.Value, factor float64) ops.Value {
	return b.Op("Mul", x, b.Like(x, factor))
}

func sigmoidOf(b *ops.Builder, x ops.Value) ops.Value { return b.Op("Sigmoid", x) }

func sigmoidSlope(b *ops.Builder, x ops.Value) ops.Value {
	return b.Op("Mul", sigmoidOf(b, x), sigmoidOf(b, b.Op("Neg", x)))
}

// timesSlope makes the loops that multiply their first input by a function of their second.
func timesSlope(slope func(float64) float64) func(tensor.DType) loop {
	return loops{
		f32: each2(func(dy, x float32) float32 { return dy * float32(slope(float64(x))) }),
		f64: each2(func(dy, x float64) float64 { return dy * slope(x) }),
	}.of
}
