package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// As in NumPy, bools add by "or" and multiply by "and".
func init() {
	binary("AddV2", tensor.Plain, addLoops.of)
	binary("Add", tensor.Plain, addLoops.of)
	binary("Sub", tensor.Numbers, subLoops.of)
	binary("Mul", tensor.Plain, mulLoops.of)
	binary("RealDiv", tensor.Inexact, divLoops.of)
	unary("Neg", tensor.Numbers, negLoops.of)
	unary("Square", tensor.Numbers, squareLoops)
	unary("Reciprocal", tensor.Inexact, withConstant("RealDiv", 1, true))
	unary("Abs", tensor.Reals|tensor.Bools, absLoops)
	unary("Sign", tensor.Numbers, signLoops.of)
	binary("Maximum", tensor.Reals|tensor.Bools, maximumLoops.of)
	binary("Minimum", tensor.Reals|tensor.Bools, minimumLoops.of)
}

var addLoops = loops{
	b:  logicalOr,
	u8: add[uint8], u16: add[uint16], u32: add[uint32], u64: add[uint64],
	f32: add[float32], f64: add[float64], c64: add[complex64], c128: add[complex128],
}

func add[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] + y[i]
	}
}

var subLoops = loops{
	u8: sub[uint8], u16: sub[uint16], u32: sub[uint32], u64: sub[uint64],
	f32: sub[float32], f64: sub[float64], c64: sub[complex64], c128: sub[complex128],
}

func sub[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] - y[i]
	}
}

var mulLoops = loops{
	b:  logicalAnd,
	u8: mul[uint8], u16: mul[uint16], u32: mul[uint32], u64: mul[uint64],
	f32: mul[float32], f64: mul[float64], c64: mul[complex64], c128: complexMul,
}

func mul[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] * y[i]
	}
}

// complexMul rounds as NumPy does wherever the processor fuses, so that an iteration gives NumPy's bits.
func complexMul(n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[complex128, complex128](n, po, px, py)
	for i := range out {
		a, b, c, d := real(x[i]), imag(x[i]), real(y[i]), imag(y[i])
		out[i] = complex(math.FMA(a, c, -(b*d)), math.FMA(a, d, b*c))
	}
}

var divLoops = loops{
	f32: div[float32], f64: div[float64],
	c64: complexLoop2[complex64](complexDiv), c128: complexLoop2[complex128](complexDiv),
}

func div[T float](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] / y[i]
	}
}

var negLoops = loops{
	u8: neg[uint8], u16: neg[uint16], u32: neg[uint32], u64: neg[uint64],
	f32: neg[float32], f64: neg[float64], c64: neg[complex64], c128: neg[complex128],
}

func neg[T number](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i := range out {
		out[i] = -x[i]
	}
}

func squareLoops(d tensor.DType) loop { return twice(functions["Mul"].loop(d)) }

func absLoops(d tensor.DType) loop {
	if (tensor.Unsigned | tensor.Bools).Has(d) {
		return copyLoop(d)
	}
	return loops{
		i8: abs[int8], i16: abs[int16], i32: abs[int32], i64: abs[int64],
		f32: floatAbs[float32], f64: floatAbs[float64],
	}.of(d)
}

func abs[T signed](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i := range out {
		out[i] = max(x[i], -x[i])
	}
}

func floatAbs[T float](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i := range out {
		out[i] = T(math.Abs(float64(x[i])))
	}
}

var signLoops = loops{
	u8: sign[uint8], u16: sign[uint16], u32: sign[uint32], u64: sign[uint64],
	i8: sign[int8], i16: sign[int16], i32: sign[int32], i64: sign[int64],
	f32: sign[float32], f64: sign[float64],
	c64: complexLoop[complex64](complexSign), c128: complexLoop[complex128](complexSign),
}

func sign[T ordered](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i, v := range x {
		if v == v { //nolint:gocritic // false for NaN, which stays
			v = T(bit(v > 0)) - T(bit(v < 0))
		}
		out[i] = v
	}
}

var maximumLoops = loops{
	b:  logicalOr,
	u8: maximum[uint8], u16: maximum[uint16], u32: maximum[uint32], u64: maximum[uint64],
	i8: maximum[int8], i16: maximum[int16], i32: maximum[int32], i64: maximum[int64],
	f32: maximum[float32], f64: maximum[float64],
}

func maximum[T ordered](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = max(x[i], y[i])
	}
}

var minimumLoops = loops{
	b:  logicalAnd,
	u8: minimum[uint8], u16: minimum[uint16], u32: minimum[uint32], u64: minimum[uint64],
	i8: minimum[int8], i16: minimum[int16], i32: minimum[int32], i64: minimum[int64],
	f32: minimum[float32], f64: minimum[float64],
}

func minimum[T ordered](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = min(x[i], y[i])
	}
}
