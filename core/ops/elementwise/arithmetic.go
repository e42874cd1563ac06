package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// As in NumPy, bools add by "or" and multiply by "and".
func init() {
	binary("AddV2", tensor.Plain, addLoops)
	binary("Add", tensor.Plain, addLoops)
	binary("Sub", tensor.Numbers, subLoops)
	binary("Mul", tensor.Plain, mulLoops)
	binary("RealDiv", tensor.Inexact, divLoops)
	unary("Neg", tensor.Numbers, negLoops)
	unary("Square", tensor.Numbers, squareLoops)
}

func addLoops(d tensor.DType) loop {
	return loops{
		b:  logicalOr,
		u8: add[uint8], u16: add[uint16], u32: add[uint32], u64: add[uint64],
		f32: add[float32], f64: add[float64], c64: add[complex64], c128: add[complex128],
	}.of(d)
}

func add[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] + y[i]
	}
}

func subLoops(d tensor.DType) loop {
	return loops{
		u8: sub[uint8], u16: sub[uint16], u32: sub[uint32], u64: sub[uint64],
		f32: sub[float32], f64: sub[float64], c64: sub[complex64], c128: sub[complex128],
	}.of(d)
}

func sub[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] - y[i]
	}
}

func mulLoops(d tensor.DType) loop {
	return loops{
		b:  logicalAnd,
		u8: mul[uint8], u16: mul[uint16], u32: mul[uint32], u64: mul[uint64],
		f32: mul[float32], f64: mul[float64], c64: mul[complex64], c128: mul[complex128],
	}.of(d)
}

func mul[T number](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] * y[i]
	}
}

func divLoops(d tensor.DType) loop {
	return loops{
		f32: div[float32], f64: div[float64], c64: div[complex64], c128: div[complex128],
	}.of(d)
}

func div[T float | complexType](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] / y[i]
	}
}

func negLoops(d tensor.DType) loop {
	return loops{
		u8: neg[uint8], u16: neg[uint16], u32: neg[uint32], u64: neg[uint64],
		f32: neg[float32], f64: neg[float64], c64: neg[complex64], c128: neg[complex128],
	}.of(d)
}

func neg[T number](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i := range out {
		out[i] = -x[i]
	}
}

func squareLoops(d tensor.DType) loop {
	run := functions["Mul"].loop(d)
	return func(n int, out, x, _, _ unsafe.Pointer) { run(n, out, x, x, nil) }
}
