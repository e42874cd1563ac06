package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	elementary("Sqrt", exactSqrt, complexSqrt)
	elementary("Exp", exp, complexExp)
	elementary("Expm1", expm1, complexExpm1)
	elementary("Log", log, complexLog)
	elementary("Log1p", log1p, complexLog1p)
	elementary("TwLog2", log2, scaledLog(math.Log2E))
	elementary("TwLog10", log10, scaledLog(math.Log10E))
	elementary("Sin", sin, rotated(complexSinh))
	elementary("Cos", cos, func(z cplx) cplx { return complexCosh(z.timesI()) })
	elementary("Tan", tan, rotated(complexTanh))
	elementary("Asin", func(x num) num { return atan2(x, otherLeg(x)) }, rotated(complexAsinh))
	elementary("Acos", func(x num) num { return atan2(otherLeg(x), x) }, complexAcos)
	elementary("Atan", atan, rotated(complexAtanh))
	elementary("Sinh", sinh, complexSinh)
	elementary("Cosh", cosh, complexCosh)
	elementary("Tanh", tanh, complexTanh)
	elementary("Asinh", asinh, complexAsinh)
	elementary("Acosh", acosh, complexAcosh)
	elementary("Atanh", atanh, complexAtanh)
	unary("Erf", func(x num) num { return x.unary("chlo.erf") })
	unary("Erfc", erfc)
	unary("Rsqrt", func(x num) num {
		if x.isComplex() {
			return reciprocal(complexSqrt(x.wide()).as(x.DType))
		}
		return x.hidden().unary("rsqrt")
	})
	binary("Atan2", atan2)
	binary("TwHypot", hypot)
	binary("TwLogAddExp", func(x, y num) num { return x.max(y).add(log1p(exp(x.sub(y).abs().neg())).unless(x.eq(y), math.Ln2)) })
}

func elementary(name string, ofReal func(num) num, ofComplex func(cplx) cplx) {
	unary(name, func(x num) num {
		if x.isComplex() {
			return ofComplex(x.wide()).as(x.DType)
		}
		return ofReal(x)
	})
}

// exactSqrt is rounded correctly. On a GPU only float64's is, and no flag of XLA's changes that in every release.
func exactSqrt(x num) num { return sqrt(x.to(tensor.Float64)).to(x.DType) }

func sqrt(x num) num     { return x.hidden().unary("sqrt") }
func exp(x num) num      { return x.unary("exponential") }
func expm1(x num) num    { return x.unary("exponential_minus_one") }
func log(x num) num      { return x.hidden().unary("log") }
func sin(x num) num      { return x.unary("sine") }
func cos(x num) num      { return x.unary("cosine") }
func tan(x num) num      { return x.unary("tan") }
func tanh(x num) num     { return x.unary("tanh") }
func erfc(x num) num     { return x.unary("chlo.erfc") }
func atan(x num) num     { return atan2(x, x.like(1)) }
func atan2(y, x num) num { return y.binary("atan2", x) }

// log1p adds what rounding 1 + x has lost. For float64, the CPU backend's own is off by 50 ULPs.
func log1p(x num) num {
	if x.DType != tensor.Float64 {
		return x.unary("log_plus_one")
	}
	sum := x.add(1)
	lost := x.sub(sum.sub(1)).div(sum)
	return log(sum).add(lost.unless(lost.isNaN(), 0)).unless(sum.eq(1), x)
}

// otherLeg is √(1 - x²).
func otherLeg(x num) num { return sqrt(x.from(1).mul(x.add(1))) }

// log2 takes the exponent from the bits, and so is exact for powers of two.
func log2(x num) num {
	const lift = 64 // makes a subnormal normal
	small := x.lt(1)
	x = x.unless(small, x.mul(math.Exp2(lift)))
	bits := x.bits()
	fraction := bits.like(x.DType.FractionBits())
	exponent := bits.sub(x.like(math.Sqrt2 / 2).bits()).shiftedRight(fraction)
	nearOne := x.unless(x.gt(0).and(x.lt(inf)), x.withBits(bits.sub(exponent.binary("shift_left", fraction))))
	return log(nearOne).mul(math.Log2E).add(exponent.unless(small, exponent.sub(lift)).to(x.DType))
}

// log10 is exact for powers of ten.
func log10(x num) num {
	estimate := log(x.to(tensor.Float64)).mul(math.Log10E)
	if x.DType != tensor.Float64 {
		return estimate.to(x.DType)
	}
	exponent := estimate.unary("round_nearest_even").min(300).max(-300)
	return log(x.div(pow(x.like(10), exponent))).mul(math.Log10E).add(exponent)
}

// nearOverflow is a little below the largest number of x's dtype whose exp is finite.
func nearOverflow(x num) float64 { return x.either(88, 709) }

// timesExp returns factor exp(x), even where exp(x) alone overflows.
func timesExp(factor, x num) num {
	large := x.gt(nearOverflow(x))
	power := exp(x.unless(large, x.mul(0.5)))
	product := factor.mul(power)
	return product.unless(large, product.mul(power))
}

func sinh(x num) num {
	size := x.abs()
	e := expm1(size)
	return e.add(e.div(e.add(1))).mul(0.5).unless(size.gt(nearOverflow(x)), timesExp(x.like(0.5), size)).withSignOf(x)
}

func cosh(x num) num {
	half := timesExp(x.like(0.5), x.abs())
	return half.add(half.into(0.25))
}

// farOut is where 1 vanishes beside a square.
const farOut = 0x1p28

// inverseHyperbolic is log1p(excess), or log(2 size) if that is far out.
func inverseHyperbolic(size, excess num) num {
	far := size.gt(farOut)
	result := log1p(excess.unless(far, size.sub(1)))
	return result.unless(far, result.add(math.Ln2))
}

func asinh(x num) num {
	size, square := x.abs(), x.square()
	return inverseHyperbolic(size, size.add(square.div(sqrt(square.add(1)).add(1)))).withSignOf(x)
}

func acosh(x num) num {
	t := x.sub(1)
	return inverseHyperbolic(x, t.add(sqrt(t.mul(x.add(1))))).unless(x.lt(1), nan)
}

func atanh(x num) num {
	size := x.abs()
	return log1p(size.add(size).div(size.from(1))).mul(0.5).withSignOf(x)
}

// hypot scales by powers of two, and so is exact where the result is a whole number.
func hypot(x, y num) num {
	long, limit, shift := x.abs().max(y.abs()), x.either(0x1p50, 0x1p450), x.either(0x1p90, 0x1p600)
	scale := func(by float64) num { return x.like(1).unless(long.gt(limit), 1/by).unless(long.lt(1/limit), by) }
	factor := scale(shift)
	return sqrt(x.mul(factor).square().add(y.mul(factor).square())).mul(scale(1/shift)).unless(x.infinite().or(y.infinite()), inf)
}
