package elementwise

import (
	"math"
	"math/cmplx"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(&function{
		name: "Pow", inputs: twoInputs, output: "z:T", types: tensor.Numbers,
		portable: powLoops, costly: true, check: checkExponents,
	})
	// NumPy takes one exponent of 0.5 as a square root, which differs from Pow at -inf and -0.
	costlyBinary("TwPowOrRoot", twoInputs, tensor.Inexact, powOrRootLoops).Decompose = func(b *ops.Builder, in []ops.Value) ops.Value {
		x, y := in[0], in[1]
		return b.Where(b.Op("Equal", y, b.Like(y, 0.5)), b.Op("Sqrt", x), b.Op("Pow", x, y))
	}
}

func powOrRootLoops(d tensor.DType) loop {
	power, root := functions["Pow"].loop(d), functions["Sqrt"].loop(d)
	return loops{
		f32: byHalves[float32](root, power), f64: byHalves[float64](root, power),
		c64: byHalves[complex64](root, power), c128: byHalves[complex128](root, power),
	}.of(d)
}

// byHalves gives each run of elements whose y is 0.5 to one loop, and the other runs to another.
func byHalves[T float | complexType](half, other loop) loop {
	return func(n int, po, px, py, _ unsafe.Pointer) {
		out, x, y := view2[T, T](n, po, px, py)
		for lo, hi := 0, 0; lo < n; lo = hi {
			for hi < n && (y[hi] == 0.5) == (y[lo] == 0.5) {
				hi++
			}
			run := other
			if y[lo] == 0.5 {
				run = half
			}
			run(hi-lo, unsafe.Pointer(&out[lo]), unsafe.Pointer(&x[lo]), unsafe.Pointer(&y[lo]), nil)
		}
	}
}

func powLoops(d tensor.DType) loop {
	return loops{
		u8: each2(integerPow[uint8]), u16: each2(integerPow[uint16]),
		u32: each2(integerPow[uint32]), u64: each2(integerPow[uint64]),
		f32: realLoop2[float32](pow32), f64: realLoop2[float64](pow),
		c64: complexLoop2[complex64](complexPow), c128: complexLoop2[complex128](complexPow),
	}.of(d)
}

func checkExponents(c *ops.Call) error {
	exponents := c.Args[1]
	if !tensor.Signed.Has(exponents.DType()) || c.Out[0].Shape.Size() == 0 {
		return nil
	}
	for element := range slices.Chunk(exponents.Bytes(), exponents.DType().Size()) {
		if element[len(element)-1] >= 0x80 {
			return status.Invalidf("integers cannot be raised to negative powers; cast the base to a float")
		}
	}
	return nil
}

func integerPow[T unsigned](x, y T) T { return powerBySquaring(x, uint64(y)) }

func powerBySquaring[T number](x T, n uint64) T {
	if n == 0 {
		return 1
	}
	for ; n&1 == 0; n >>= 1 {
		x *= x
	}
	result := x
	for n >>= 1; n != 0; n >>= 1 {
		if x *= x; n&1 != 0 {
			result *= x
		}
	}
	return result
}

// pow32 is exp(y log x) in float64, which is good to float32's precision.
func pow32(x, y float64) float64 {
	if x > 0 && finite(x) && finite(y) && y != math.Trunc(y) {
		return vec.Exp(y * math.Log(x))
	}
	return pow(x, y)
}

// pow is exp(y log x) with the exponent in double-double arithmetic. math.Pow
// multiplies repeatedly, and so loses about as many ULPs as y is large.
func pow(x, y float64) float64 {
	switch {
	case y == 2 || y == 3:
		return powerBySquaring(x, uint64(y))
	case y == -1:
		return 1 / x
	case y == 0.5 && x >= 0:
		return math.Sqrt(math.Abs(x))
	case x == 0 || x == 1 || !finite(x) || !finite(y):
		return math.Pow(x, y)
	case x < 0 && y != math.Trunc(y):
		return math.NaN()
	case x < 0 && y/2 != math.Trunc(y/2):
		return -pow(-x, y)
	}
	logHi, logLo := preciseLog(math.Abs(x))
	hi := float64(y * logHi)
	if math.Abs(hi) > 750 {
		return math.Exp(hi)
	}
	return preciseExp(hi, math.FMA(y, logHi, -hi)+y*logLo)
}

// The product of ln2Hi and any exponent is exact.
const (
	ln2Hi = 0x1.62e42feep-1
	ln2Lo = math.Ln2 - ln2Hi
)

// twoSum returns a + b, rounded, and what the rounding lost.
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	part := sum - a
	return sum, (a - (sum - part)) + (b - part)
}

// twoProduct returns a * b, rounded, and what the rounding lost.
func twoProduct(a, b float64) (product, lost float64) {
	product = float64(a * b)
	return product, math.FMA(a, b, -product)
}

// nearOne splits a positive finite x into m 2^n, with m between √½ and √2.
func nearOne(x float64) (m, n float64) {
	m, exponent := math.Frexp(x)
	if m < math.Sqrt2/2 {
		return 2 * m, float64(exponent - 1)
	}
	return m, float64(exponent)
}

// preciseLog returns log x as a sum, by the series of 2 atanh((m - 1) / (m + 1)).
func preciseLog(x float64) (hi, lo float64) {
	const twoThirds = 0x1.5555555555555p-1
	m, n := nearOne(x)
	d, dLo := twoSum(m, 1)
	s := (m - 1) / d
	sLo := (math.FMA(-s, d, m-1) - s*dLo) / d
	z, zLo := twoProduct(s, s)
	cube, cubeLo := twoProduct(z, s)
	cubeLo += zLo*s + 3*z*sLo
	w := z * z
	even := 2.0/5 + w*(2.0/9+w*(2.0/13+w*(2.0/17+w*(2.0/21+w*(2.0/25)))))
	odd := 2.0/7 + w*(2.0/11+w*(2.0/15+w*(2.0/19+w*(2.0/23))))
	factor, factorLo := twoSum(twoThirds, z*(even+z*odd))
	term, termLo := twoProduct(cube, factor)
	termLo += cubeLo*factor + cube*(factorLo+(2.0/3-twoThirds))
	sum, sumLo := twoSum(2*s, term)
	hi, lo = twoSum(n*ln2Hi, sum)
	return twoSum(hi, lo+sumLo+termLo+2*sLo+n*ln2Lo)
}

// preciseExp returns exp(hi + lo) so nearly rounded that whole powers, such as 10^15, are exact.
func preciseExp(hi, lo float64) float64 {
	n := math.RoundToEven(hi * math.Log2E)
	r, rLo := twoSum(hi-n*ln2Hi, lo-n*ln2Lo)
	z, zLo := twoProduct(r, r)
	odd := 1.0/6 + z*(1.0/120+z*(1.0/5040+z*(1.0/362880+z*(1.0/39916800+z*(1.0/6227020800)))))
	even := 1.0/24 + z*(1.0/720+z*(1.0/40320+z*(1.0/3628800+z*(1.0/479001600+z*(1.0/87178291200)))))
	linear, linearLo := twoSum(1, r)
	sum, sumLo := twoSum(linear, z/2)
	rest := linearLo + sumLo + zLo/2 + rLo*sum + z*r*(odd+r*even)
	return math.Ldexp(sum+rest, int(n))
}

func complexPow(x, y complex128) complex128 {
	n := real(y)
	switch whole := imag(y) == 0 && n == math.Trunc(n) && math.Abs(n) < 100; {
	case x == 0 && n > 0:
		return 0
	case x == 0 && y != 0:
		return cmplx.NaN()
	case whole && n >= 0:
		return powerBySquaring(x, uint64(n))
	case whole:
		return complexDiv(1, powerBySquaring(x, uint64(-n)))
	}
	return complexExp(y * complexLog(x))
}
