package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// loop computes n contiguous elements of out from as many of x, y and z, of
// which it may use only the first ones. out may be the very memory of an input.
type loop func(n int, out, x, y, z unsafe.Pointer)

type (
	signed interface {
		int8 | int16 | int32 | int64
	}
	unsigned interface {
		uint8 | uint16 | uint32 | uint64
	}
	integer     interface{ signed | unsigned }
	float       interface{ float32 | float64 }
	ordered     interface{ integer | float }
	complexType interface{ complex64 | complex128 }
	number      interface{ ordered | complexType }
)

func view[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

func view1[R, T any](n int, out, x unsafe.Pointer) ([]R, []T) {
	return unsafe.Slice((*R)(out), n), unsafe.Slice((*T)(x), n)
}

func view2[R, T any](n int, out, x, y unsafe.Pointer) ([]R, []T, []T) {
	return unsafe.Slice((*R)(out), n), unsafe.Slice((*T)(x), n), unsafe.Slice((*T)(y), n)
}

func address(t *tensor.Tensor) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(t.Bytes())) }

// each1 and each2 make a loop that pays a call per element.
func each1[T, R any](f func(T) R) loop {
	return func(n int, po, px, _, _ unsafe.Pointer) {
		out, x := view1[R, T](n, po, px)
		for i := range out {
			out[i] = f(x[i])
		}
	}
}

func each2[T, R any](f func(x, y T) R) loop {
	return func(n int, po, px, py, _ unsafe.Pointer) {
		out, x, y := view2[R, T](n, po, px, py)
		for i := range out {
			out[i] = f(x[i], y[i])
		}
	}
}

// bit is how a bool is stored. Loops read bools as bytes, of which any but 0 is true.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// loops lists an op's loops by dtype. Signed integers that are left out share
// the unsigned loop of their size, as two's complement allows for most ops.
type loops struct {
	b, u8, u16, u32, u64, i8, i16, i32, i64, f32, f64, c64, c128 loop
}

func (l loops) of(d tensor.DType) loop {
	either := func(own, shared loop) loop {
		if own != nil {
			return own
		}
		return shared
	}
	return [tensor.Uint64 + 1]loop{
		tensor.Bool:  l.b,
		tensor.Uint8: l.u8, tensor.Uint16: l.u16, tensor.Uint32: l.u32, tensor.Uint64: l.u64,
		tensor.Int8: either(l.i8, l.u8), tensor.Int16: either(l.i16, l.u16),
		tensor.Int32: either(l.i32, l.u32), tensor.Int64: either(l.i64, l.u64),
		tensor.Float32: l.f32, tensor.Float64: l.f64, tensor.Complex64: l.c64, tensor.Complex128: l.c128,
	}[d]
}

// copyLoop returns the loop that copies elements of d.
func copyLoop(d tensor.DType) loop {
	width := d.Size()
	return func(n int, out, x, _, _ unsafe.Pointer) { copy(view[byte](out, n*width), view[byte](x, n*width)) }
}

// swapped returns run with its two inputs exchanged.
func swapped(run loop) loop {
	return func(n int, out, x, y, _ unsafe.Pointer) { run(n, out, y, x, nil) }
}

// twice returns run with its first input as its second too.
func twice(run loop) loop {
	return func(n int, out, x, _, _ unsafe.Pointer) { run(n, out, x, x, nil) }
}
