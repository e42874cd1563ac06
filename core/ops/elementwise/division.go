package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// As in NumPy, an integer divided by zero gives a quotient and a remainder of zero.
func init() {
	binary("Div", tensor.Numbers, func(d tensor.DType) loop {
		if tensor.Integers.Has(d) {
			return quotientLoops(d)
		}
		return functions["RealDiv"].loop(d)
	})
	costlyBinary("FloorDiv", twoInputs, tensor.Reals, floorDivLoops)
	costlyBinary("FloorMod", twoInputs, tensor.Reals, floorModLoops)
	costlyBinary("TwGcd", twoInputs, tensor.Integers, gcdLoops)
}

func quotientLoops(d tensor.DType) loop {
	return loops{
		u8: each2(quotient[uint8]), u16: each2(quotient[uint16]),
		u32: each2(quotient[uint32]), u64: each2(quotient[uint64]),
		i8: each2(quotient[int8]), i16: each2(quotient[int16]),
		i32: each2(quotient[int32]), i64: each2(quotient[int64]),
	}.of(d)
}

func floorDivLoops(d tensor.DType) loop {
	return loops{
		u8: each2(quotient[uint8]), u16: each2(quotient[uint16]),
		u32: each2(quotient[uint32]), u64: each2(quotient[uint64]),
		i8: each2(floorQuotient[int8]), i16: each2(floorQuotient[int16]),
		i32: each2(floorQuotient[int32]), i64: each2(floorQuotient[int64]),
		f32: each2(floatFloorQuotient[float32]), f64: each2(floatFloorQuotient[float64]),
	}.of(d)
}

func floorModLoops(d tensor.DType) loop {
	return loops{
		u8: each2(modulo[uint8]), u16: each2(modulo[uint16]),
		u32: each2(modulo[uint32]), u64: each2(modulo[uint64]),
		i8: each2(modulo[int8]), i16: each2(modulo[int16]),
		i32: each2(modulo[int32]), i64: each2(modulo[int64]),
		f32: realLoop2[float32](floatModulo), f64: realLoop2[float64](floatModulo),
	}.of(d)
}

func gcdLoops(d tensor.DType) loop {
	return loops{
		u8: each2(gcd[uint8]), u16: each2(gcd[uint16]), u32: each2(gcd[uint32]), u64: each2(gcd[uint64]),
		i8: each2(gcd[int8]), i16: each2(gcd[int16]), i32: each2(gcd[int32]), i64: each2(gcd[int64]),
	}.of(d)
}

// gcd is negative only where it is the least integer, whose magnitude T cannot hold.
func gcd[T integer](x, y T) T {
	for y != 0 {
		x, y = y, x%y
	}
	if x < 0 {
		return -x
	}
	return x
}

func quotient[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func floorQuotient[T signed](x, y T) T {
	if y == 0 {
		return 0
	}
	return x/y - T(bit(x%y != 0 && x^y < 0))
}

// modulo returns the remainder that has the divisor's sign.
func modulo[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	r := x % y
	if r != 0 && r^y < 0 {
		r += y
	}
	return r
}

// floatFloorQuotient agrees with floatModulo, so 1 // 0.1 is 9 as in Python and NumPy.
// For infinities it follows the array API standard instead.
func floatFloorQuotient[T float](x, y T) T {
	if !finite(float64(x)) || !finite(float64(y)) || x == 0 || y == 0 {
		return x / y
	}
	r := T(remainder(float64(x), float64(y)))
	q := (x - r) / y
	if r != 0 && (r < 0) != (y < 0) {
		q--
	}
	floor := T(math.Floor(float64(q)))
	if q-floor > 0.5 {
		floor++
	}
	return T(math.Copysign(float64(floor), float64(x/y)))
}

func floatModulo(x, y float64) float64 {
	switch r := remainder(x, y); {
	case r == 0:
		return math.Copysign(0, y)
	case (r < 0) != (y < 0):
		return r + y
	default:
		return r
	}
}

// remainder is math.Mod, but takes one step where that takes one per bit of the quotient.
func remainder(x, y float64) float64 {
	a, b := math.Abs(x), math.Abs(y)
	q := math.Floor(a / b)
	if !(q < 0x1p52 && finite(b)) {
		return math.Mod(x, y)
	}
	r := math.FMA(-q, b, a)
	if r < 0 { // the division rounded up to a whole number
		r = math.FMA(1-q, b, a)
	}
	return math.Copysign(r, x)
}
