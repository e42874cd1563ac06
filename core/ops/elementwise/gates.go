package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The activations that multiply x by a function of x, and the ops that multiply a gradient by their slopes.
// In the decompositions, rate is the derivative of factor.
func init() {
	gate := func(name string, f, slope *vec.Func, factor, rate func(*ops.Builder, ops.Value) ops.Value) {
		elementary(name, sliceLoops(f), nil).Decompose = inDoubles(func(b *ops.Builder, in []ops.Value) ops.Value {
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
func timesSlope(slope *vec.Func) func(tensor.DType) loop {
	return func(d tensor.DType) loop {
		return withFunctionOfSecond(functions["Mul"].loop(d), sliceLoops(slope)(d), d.Size())
	}
}

// withFunctionOfSecond returns the loop of combine(x, f(y)).
func withFunctionOfSecond(combine, f loop, width int) loop {
	return func(size int, out, x, y, _ unsafe.Pointer) {
		w, _ := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		between := w.buffer(0)
		for lo := 0; lo < size; lo += block {
			n, second := min(block, size-lo), unsafe.Add(y, lo*width)
			f(n, between, second, second, nil)
			combine(n, unsafe.Add(out, lo*width), unsafe.Add(x, lo*width), between, nil)
		}
	}
}
