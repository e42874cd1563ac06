//go:build goexperiment.simd

package elementwise

import (
	"simd/archsimd"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The vector loops give the portable loops' results, but for the payloads of NaNs. They
// take a multiple of `lanes` elements. The helpers that repeat a function over the
// vectors are kept small enough for the compiler to inline them and that function.
const lanes = 32

type (
	f32s = archsimd.Float32x8
	f64s = archsimd.Float64x4
	i32s = archsimd.Int32x8
	i64s = archsimd.Int64x4
	u8s  = archsimd.Uint8x32
	ptr  = unsafe.Pointer
)

// accelerate returns a loop that leaves only the last few elements to the portable one, if there is vector code.
func accelerate(s signature, portable loop) loop {
	if !vec.Enabled() {
		return portable
	}
	vector, width, outWidth := vectorLoop(s), s.from.Size(), s.to.Size()
	if vector == nil {
		return portable
	}
	firstWidth := width
	if f := functions[s.name]; f != nil {
		firstWidth, outWidth = dtypeOf(&f.def.InputArgs()[0], s.from).Size(), dtypeOf(&f.def.OutputArgs()[0], s.from).Size()
	}
	inputs := Arity(s.name)
	return func(n int, out, x, y, z ptr) {
		whole := n &^ (lanes - 1)
		if whole > 0 {
			vector(whole, out, x, y, z)
			archsimd.ClearAVXUpperBits()
			if whole == n {
				return
			}
			out, x = unsafe.Add(out, whole*outWidth), unsafe.Add(x, whole*firstWidth)
			if inputs > 1 {
				y = unsafe.Add(y, whole*width)
			}
			if inputs > 2 {
				z = unsafe.Add(z, whole*width)
			}
		}
		portable(n-whole, out, x, y, z)
	}
}

func vectorLoop(s signature) loop {
	if s.name == "Cast" {
		return vectorCast(s.from, s.to)
	}
	switch s.from {
	case tensor.Float32:
		return vectorFloat32(s.name)
	case tensor.Float64:
		return vectorFloat64(s.name)
	case tensor.Int32:
		return vectorInt32(s.name)
	case tensor.Int64:
		return vectorInt64(s.name)
	case tensor.Bool:
		return vectorBool(s.name)
	default:
		return nil
	}
}

// at returns the vector at a byte offset.
func at[V any](p ptr, offset int) *V { return (*V)(unsafe.Add(p, offset)) }

// spread turns eight mask bits into eight bools.
var spread = func() (table [256]uint64) {
	for bits := 1; bits < len(table); bits++ {
		table[bits] = table[bits>>1]<<8 | uint64(bits&1)
	}
	return table
}()

// lowBytes loads eight bytes, and no more.
func lowBytes(p ptr, offset int) archsimd.Uint8x16 {
	return archsimd.Uint64x2{}.SetElem(0, *(*uint64)(unsafe.Add(p, offset))).AsUint8x16()
}
