package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops/vec"
)

// These functions have the special values and branch cuts of the array API standard, and keep
// their digits for large and small arguments; package cmplx does neither throughout. The inverse
// functions use the identities in Kahan's "Branch Cuts for Complex Elementary Functions".

// huge is a size beside which 1 vanishes, and whose square is still finite.
const huge = 0x1p500

func isHuge(x, y float64) bool { return math.Abs(x) > huge || math.Abs(y) > huge }

func timesI(z complex128) complex128 { return complex(-imag(z), real(z)) }

// rotated turns a hyperbolic function f into its circular twin, -i f(iz).
func rotated(f func(complex128) complex128) func(complex128) complex128 {
	return func(z complex128) complex128 {
		w := f(timesI(z))
		return complex(imag(w), -real(w))
	}
}

func sincos(x float64) (sin, cos float64) { return vec.Sin(x), vec.Cos(x) }

// complexDiv is Smith's division, as NumPy does it.
func complexDiv(x, y complex128) complex128 {
	a, b, c, d := real(x), imag(x), real(y), imag(y)
	switch {
	case y == 0:
		return complex(a/math.Abs(c), b/math.Abs(c))
	case math.Abs(c) >= math.Abs(d):
		ratio := d / c
		scale := c + d*ratio
		return complex((a+b*ratio)/scale, (b-a*ratio)/scale)
	}
	ratio := c / d
	scale := d + c*ratio
	return complex((a*ratio+b)/scale, (b*ratio-a)/scale)
}

func complexSign(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case z == 0:
		return 0
	case math.IsNaN(x) || math.IsNaN(y):
		return complex(math.NaN(), math.NaN())
	case infinite(x) && finite(y):
		return complex(math.Copysign(1, x), 0)
	case infinite(y) && finite(x):
		return complex(0, math.Copysign(1, y))
	}
	largest := max(math.Abs(x), math.Abs(y))
	x, y = x/largest, y/largest
	size := hypot(x, y)
	return complex(x/size, y/size)
}

func complexSqrt(z complex128) complex128 {
	x, y := real(z), imag(z)
	a, b, scale := math.Abs(x), math.Abs(y), 1.0
	switch {
	case infinite(y):
		return complex(b, y)
	case z == 0:
		return complex(0, y)
	case isHuge(x, y):
		a, b, scale = a/4, b/4, 2
	case max(a, b) < 1/huge:
		a, b, scale = a*0x1p200, b*0x1p200, 0x1p-100
	}
	larger := scale * math.Sqrt((a+hypot(a, b))/2)
	smaller := math.Abs(y) / (2 * larger)
	if x < 0 {
		return complex(smaller, math.Copysign(larger, y))
	}
	return complex(larger, math.Copysign(smaller, y))
}

func complexExp(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case y == 0:
		return complex(vec.Exp(x), y)
	case math.IsInf(x, -1) && !finite(y):
		return 0
	case math.IsInf(x, 1) && !finite(y):
		return complex(x, math.NaN())
	}
	sin, cos := sincos(y)
	return complex(timesExp(cos, x), timesExp(sin, x))
}

func complexExpm1(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case z == 0:
		return complex(0, y)
	case y == 0:
		return complex(math.Expm1(x), y)
	case !(math.Abs(x) < 1):
		w := complexExp(z)
		return complex(real(w)-1, imag(w))
	}
	sin, cos := sincos(y)
	half := vec.Sin(y / 2)
	return complex(math.Expm1(x)*cos-2*half*half, math.Exp(x)*sin)
}

// logHypot returns log |x + iy|.
func logHypot(x, y float64) float64 {
	a, b := max(math.Abs(x), math.Abs(y)), min(math.Abs(x), math.Abs(y))
	switch {
	case isHuge(x, y):
		return math.Log(math.Hypot(x/2, y/2)) + math.Ln2
	case a < 1/huge:
		return math.Log(math.Hypot(x*0x1p200, y*0x1p200)) - 200*math.Ln2
	case a > 0.5 && a < 2:
		return math.Log1p(math.FMA(b, b, (a-1)*(a+1))) / 2
	}
	return math.Log(hypot(x, y))
}

func complexLog(z complex128) complex128 {
	return complex(logHypot(real(z), imag(z)), atan2(imag(z), real(z)))
}

func scaledLog(factor float64) func(complex128) complex128 {
	return func(z complex128) complex128 {
		w := complexLog(z)
		return complex(real(w)*factor, imag(w)*factor)
	}
}

func complexLog1p(z complex128) complex128 {
	x, y := real(z), imag(z)
	if math.Abs(x) < 0.5 && math.Abs(y) < 0.5 {
		return complex(math.Log1p(x*(2+x)+y*y)/2, atan2(y, 1+x))
	}
	return complexLog(complex(1+x, y))
}

// hyperbolic returns c cosh(x) and s sinh(x), without overflowing early.
func hyperbolic(x, c, s float64) (timesCosh, timesSinh float64) {
	if a := math.Abs(x); a > nearOverflow {
		return timesExp(c, a-math.Ln2), timesExp(s, a-math.Ln2) * math.Copysign(1, x)
	}
	return c * cosh(x), s * sinh(x)
}

func complexSinh(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case y == 0:
		return complex(sinh(x), y)
	case !finite(y) && (x == 0 || infinite(x)):
		return complex(x, math.NaN())
	}
	sin, cos := sincos(y)
	im, re := hyperbolic(x, sin, cos)
	return complex(re, im)
}

func complexCosh(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case y == 0:
		return complex(cosh(x), y*math.Copysign(1, x))
	case !finite(y) && x == 0:
		return complex(math.NaN(), 0)
	case !finite(y) && infinite(x):
		return complex(math.Inf(1), math.NaN())
	}
	sin, cos := sincos(y)
	return complex(hyperbolic(x, cos, sin))
}

func complexTanh(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case y == 0:
		return complex(math.Tanh(x), y)
	case infinite(x):
		return complex(math.Copysign(1, x), math.Copysign(0, y))
	case !finite(y) && x == 0:
		return complex(x, math.NaN())
	case math.Abs(x) > 22 && finite(y):
		sin, cos := sincos(y)
		return complex(math.Copysign(1, x), 4*sin*cos*math.Exp(-2*math.Abs(x)))
	}
	t, s := vec.Tan(y), sinh(x)
	secant2 := 1 + t*t
	scale := 1 + secant2*s*s
	return complex(secant2*s*math.Sqrt(1+s*s)/scale, t/scale)
}

func complexAcos(z complex128) complex128 {
	w := complexAcosh(z)
	return complex(math.Abs(imag(w)), math.Copysign(real(w), -imag(z)))
}

func complexAcosh(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case isHuge(x, y):
		return complex(logHypot(x, y)+math.Ln2, atan2(y, x))
	case x == 0 && math.IsNaN(y):
		return complex(y, math.Pi/2)
	}
	below, above := complexSqrt(complex(x-1, y)), complexSqrt(complex(x+1, y))
	return complex(math.Asinh(real(below)*real(above)+imag(below)*imag(above)), 2*atan2(imag(below), real(above)))
}

func complexAsinh(z complex128) complex128 {
	x, y := real(z), imag(z)
	switch {
	case y == 0:
		return complex(math.Asinh(x), y)
	case isHuge(x, y):
		return complex(math.Copysign(logHypot(x, y)+math.Ln2, x), atan2(y, math.Abs(x)))
	}
	p, q := complexSqrt(complex(1+y, -x)), complexSqrt(complex(1-y, x))
	return complex(math.Asinh(real(p)*imag(q)-real(q)*imag(p)), atan2(y, real(p)*real(q)-imag(p)*imag(q)))
}

func complexAtanh(z complex128) complex128 {
	x, y := real(z), imag(z)
	a := math.Abs(x)
	var re, im float64
	switch {
	case x == 0:
		im = math.Atan(y)
	case infinite(y):
		im = math.Pi / 2
	case infinite(x):
		im = math.Pi/2 + 0*y
	case isHuge(x, y):
		size := math.Hypot(x/2, y/2)
		re, im = a/4/size/size, math.Pi/2+0*size
	case a == 1 && math.Abs(y) < 1/huge:
		re, im = (math.Ln2-vec.Log(math.Abs(y)))/2, atan2(math.Abs(y)*2, 0-y*y)/2
	default:
		re, im = math.Log1p(4*a/((1-a)*(1-a)+y*y))/4, atan2(2*y, (1-a)*(1+a)-y*y)/2
	}
	return complex(math.Copysign(re, x), math.Copysign(im, y))
}
