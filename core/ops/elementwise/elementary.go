package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	elementary("Sqrt", realLoops(math.Sqrt), complexSqrt)
	elementary("TwCbrt", realLoops(math.Cbrt), nil).Decompose = inDoubles(cbrtInSteps)
	elementary("Exp", realLoops(vec.Exp), complexExp)
	elementary("TwExp2", realLoops(func(x float64) float64 { return pow(2, x) }), nil).Decompose = func(b *ops.Builder, in []ops.Value) ops.Value {
		return b.Op("Pow", b.Like(in[0], 2), in[0])
	}
	elementary("Expm1", realLoops(math.Expm1), complexExpm1)
	elementary("Log", realLoops(vec.Log), complexLog)
	elementary("Log1p", realLoops(math.Log1p), complexLog1p)
	elementary("TwLog2", realLoops(log2), scaledLog(math.Log2E)).Decompose = inDoubles(logToBase(math.Ln2))
	elementary("TwLog10", realLoops(log10), scaledLog(math.Log10E)).Decompose = inDoubles(logToBase(math.Ln10))
	elementary("Sin", realLoops(vec.Sin), rotated(complexSinh))
	elementary("Cos", realLoops(vec.Cos), func(z complex128) complex128 { return complexCosh(timesI(z)) })
	elementary("Tan", realLoops(vec.Tan), rotated(complexTanh))
	elementary("Asin", realLoops(asin), rotated(complexAsinh))
	elementary("Acos", realLoops(acos), complexAcos)
	elementary("Atan", realLoops(math.Atan), rotated(complexAtanh))
	elementary("Sinh", realLoops(sinh), complexSinh)
	elementary("Cosh", realLoops(cosh), complexCosh)
	elementary("Tanh", realLoops(math.Tanh), complexTanh)
	elementary("Asinh", realLoops(math.Asinh), complexAsinh)
	elementary("Acosh", realLoops(acosh), complexAcosh)
	elementary("Atanh", realLoops(math.Atanh), complexAtanh)
	elementary("Sigmoid", realLoops(vec.Sigmoid), nil)
	elementary("Erf", realLoops(math.Erf), nil)
	elementary("Erfc", realLoops(math.Erfc), nil)
	unary("Rsqrt", tensor.Inexact, func(d tensor.DType) loop {
		return chain(functions["Sqrt"].loop(d), functions["Reciprocal"].loop(d), d.Size(), d.Size())
	})
	costlyBinary("Atan2", "y:T, x:T", tensor.Floats, realLoops2(atan2))
	costlyBinary("TwHypot", twoInputs, tensor.Floats, realLoops2(hypot)).Decompose = inDoubles(hypotInSteps)
	costlyBinary("TwLogAddExp", twoInputs, tensor.Floats, realLoops2(logAddExp)).Decompose = inDoubles(logAddExpInSteps)
}

// elementary registers a function of floats, and of complex numbers unless ofComplex is nil.
func elementary(name string, ofReal func(tensor.DType) loop, ofComplex func(complex128) complex128) *ops.Def {
	f := &function{name: name, inputs: oneInput, output: "y:T", types: tensor.Floats, portable: ofReal, costly: true}
	if ofComplex != nil {
		f.types = tensor.Inexact
		f.portable = func(d tensor.DType) loop {
			if tensor.Floats.Has(d) {
				return ofReal(d)
			}
			return loops{c64: complexLoop[complex64](ofComplex), c128: each1(ofComplex)}.of(d)
		}
	}
	return register(f)
}

// realLoops and the like compute in double precision, whatever the dtype.
func realLoops(f func(float64) float64) func(tensor.DType) loop {
	return func(d tensor.DType) loop { return loops{f32: realLoop[float32](f), f64: realLoop[float64](f)}.of(d) }
}

func realLoops2(f func(x, y float64) float64) func(tensor.DType) loop {
	return func(d tensor.DType) loop { return loops{f32: realLoop2[float32](f), f64: realLoop2[float64](f)}.of(d) }
}

func realLoop[T float](f func(float64) float64) loop {
	return func(n int, po, px, _, _ unsafe.Pointer) {
		out, x := view1[T, T](n, po, px)
		for i := range out {
			out[i] = T(f(float64(x[i])))
		}
	}
}

func realLoop2[T float](f func(x, y float64) float64) loop {
	return func(n int, po, px, py, _ unsafe.Pointer) {
		out, x, y := view2[T, T](n, po, px, py)
		for i := range out {
			out[i] = T(f(float64(x[i]), float64(y[i])))
		}
	}
}

func complexLoop[T complexType](f func(complex128) complex128) loop {
	return func(n int, po, px, _, _ unsafe.Pointer) {
		out, x := view1[T, T](n, po, px)
		for i := range out {
			out[i] = T(f(complex128(x[i])))
		}
	}
}

func complexLoop2[T complexType](f func(x, y complex128) complex128) loop {
	return func(n int, po, px, py, _ unsafe.Pointer) {
		out, x, y := view2[T, T](n, po, px, py)
		for i := range out {
			out[i] = T(f(complex128(x[i]), complex128(y[i])))
		}
	}
}

// The functions below replace those of package math that lose digits or overflow early.

func log2(x float64) float64 {
	if x <= 0 || !finite(x) {
		return math.Log(x)
	}
	m, n := nearOne(x)
	return math.FMA(math.Log(m), math.Log2E, n)
}

// log10 is exact for powers of ten.
func log10(x float64) float64 {
	if x <= 0 || !finite(x) {
		return math.Log(x)
	}
	const log10eHi = 0x1.bcb7b1526e50ep-2
	hi, lo := preciseLog(x)
	return math.FMA(hi, log10eHi, hi*(math.Log10E-log10eHi)+lo*log10eHi)
}

func asin(x float64) float64 { return math.Atan(x / math.Sqrt((1-x)*(1+x))) }

func acos(x float64) float64 { return 2 * math.Atan(math.Sqrt((1-x)/(1+x))) }

// atan2 keeps y's sign where y/x underflows.
func atan2(y, x float64) float64 { return math.Copysign(math.Atan2(math.Abs(y), x), y) }

// nearOverflow is a little below the largest x whose exp is finite.
const nearOverflow = 709

func sinh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return math.Copysign(cosh(x), x)
	}
	e := math.Expm1(math.Abs(x))
	return math.Copysign((e+e/(e+1))/2, x)
}

func cosh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return timesExp(0.5, math.Abs(x))
	}
	return math.Cosh(x)
}

// timesExp returns factor exp(x), even where exp(x) alone overflows.
func timesExp(factor, x float64) float64 {
	if x > nearOverflow {
		root := math.Exp(x / 2)
		return factor * root * root
	}
	return factor * math.Exp(x)
}

// hypot is exact where the result is a whole number, unlike math.Hypot.
func hypot(x, y float64) float64 {
	if squares := math.FMA(x, x, y*y); squares > 0x1p-900 && squares < 0x1p900 {
		return math.Sqrt(squares)
	}
	return math.Hypot(x, y)
}

func logAddExp(x, y float64) float64 {
	if x == y {
		return x + math.Ln2
	}
	return max(x, y) + math.Log1p(math.Exp(-math.Abs(x-y)))
}

// inDoubles computes in the widest dtype of the kind, and so rounds once.
func inDoubles(f ops.Decomposition) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		dtype, wide := in[0].DType, tensor.Float64
		if !tensor.Floats.Has(dtype) {
			wide = tensor.Complex128
		}
		for i := range in {
			in[i] = b.Cast(in[i], wide)
		}
		return b.Cast(f(b, in), dtype)
	}
}

func logToBase(logOfBase float64) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		log := b.Op("Log", in[0])
		scale := func(x ops.Value) ops.Value { return b.Op("RealDiv", x, b.Like(x, logOfBase)) }
		if log.DType == tensor.Float64 {
			return scale(log)
		}
		// A complex division would turn an infinite part into NaNs.
		part := func(name string) ops.Value { return scale(b.With(name, ops.Attrs{"Tout": tensor.Float64}, log)) }
		return b.With("Complex", ops.Attrs{"Tout": tensor.Complex128}, part("Real"), part("Imag"))
	}
}

func hypotInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	x, y := b.Op("Abs", in[0]), b.Op("Abs", in[1])
	first := b.Op("Greater", x, y)
	long, short := b.Where(first, x, y), b.Where(first, y, x)
	length := b.Op("Mul", long, b.Op("Sqrt", b.Op("AddV2", b.Like(x, 1), b.Op("Square", b.Op("RealDiv", short, long)))))
	length = b.Where(b.Op("Equal", short, b.Like(x, 0)), long, length)
	return b.Where(b.Op("LogicalOr", b.Op("IsInf", x), b.Op("IsInf", y)), b.Like(x, math.Inf(1)), length)
}

func logAddExpInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	x, y := in[0], in[1]
	rest := b.Op("Log1p", b.Op("Exp", b.Op("Neg", b.Op("Abs", b.Op("Sub", x, y)))))
	return b.Op("AddV2", b.Op("Maximum", x, y), b.Where(b.Op("Equal", x, y), b.Like(x, math.Ln2), rest))
}

func cbrtInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	x := in[0]
	root := b.Op("Mul", b.Op("Sign", x), b.Op("Pow", b.Op("Abs", x), b.Like(x, 1.0/3)))
	// A third is not exact, so one step of Newton's method mends the last digits.
	excess := b.Op("RealDiv", b.Op("Sub", root, b.Op("RealDiv", x, b.Op("Square", root))), b.Like(x, 3))
	return b.Where(b.Op("IsNan", excess), x, b.Op("Sub", root, excess))
}

// acosh makes up for the rounding of its root, which near 1 would take math.Acosh past 2 ULP.
func acosh(x float64) float64 {
	if t := x - 1; t > 0 && t <= 1 {
		s := math.Sqrt(math.FMA(t, t, t+t))
		return math.Log1p(s + (t + math.FMA(t, t, math.FMA(-s, s, t+t))/(s+s)))
	}
	return math.Acosh(x)
}
