package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// As in NumPy, a shift by a negative count or by the width or more shifts every bit out.
func init() {
	const bitwise = tensor.Integers | tensor.Bools
	binary("BitwiseAnd", bitwise, andLoops.of)
	binary("BitwiseOr", bitwise, orLoops.of)
	binary("BitwiseXor", bitwise, xorLoops.of)
	unary("Invert", bitwise, invertLoops.of)
	binary("LeftShift", tensor.Integers, leftShiftLoops.of)
	binary("RightShift", tensor.Integers, rightShiftLoops.of)
}

var andLoops = loops{
	b:  logicalAnd,
	u8: and[uint8], u16: and[uint16], u32: and[uint32], u64: and[uint64],
}

func and[T unsigned](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] & y[i]
	}
}

var orLoops = loops{
	b:  logicalOr,
	u8: or[uint8], u16: or[uint16], u32: or[uint32], u64: or[uint64],
}

func or[T unsigned](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] | y[i]
	}
}

var xorLoops = loops{
	b:  notEqualLoops.b,
	u8: xor[uint8], u16: xor[uint16], u32: xor[uint32], u64: xor[uint64],
}

func xor[T unsigned](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] ^ y[i]
	}
}

var invertLoops = loops{
	b:  logicalNot,
	u8: invert[uint8], u16: invert[uint16], u32: invert[uint32], u64: invert[uint64],
}

func invert[T unsigned](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[T, T](n, po, px)
	for i := range out {
		out[i] = ^x[i]
	}
}

var leftShiftLoops = loops{
	u8: leftShift[uint8], u16: leftShift[uint16], u32: leftShift[uint32], u64: leftShift[uint64],
}

func leftShift[T unsigned](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] << y[i]
	}
}

var rightShiftLoops = loops{
	u8: rightShift[uint8], u16: rightShift[uint16], u32: rightShift[uint32], u64: rightShift[uint64],
	i8: rightShift[int8], i16: rightShift[int16], i32: rightShift[int32], i64: rightShift[int64],
}

func rightShift[T integer](n int, po, px, py, _ unsafe.Pointer) {
	out, x, y := view2[T, T](n, po, px, py)
	for i := range out {
		out[i] = x[i] >> uint64(y[i])
	}
}
