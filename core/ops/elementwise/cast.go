package elementwise

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		Name: "Cast", Inputs: "x:SrcT", Outputs: "y:DstT", Defaults: ops.Attrs{"Truncate": false},
		Shape: ops.SameShape, Axes: ops.Elementwise,
		Kernel: func(c *ops.Call) error {
			from, to := c.In[0].DType, c.Out[0].DType
			if from == to {
				return ops.PassArgs(c)
			}
			return runLoop(c, castCode(from, to), false)
		},
	})
}

var casts [tensor.Uint64 + 1][tensor.Uint64 + 1]lazyLoop

// castLoop returns the fastest loop that converts as NumPy does.
func castLoop(from, to tensor.DType) loop { return castCode(from, to).run }

func castCode(from, to tensor.DType) code {
	return casts[from][to].get(func() code { return fastest(compiledCast(cloops.Best(), from, to), portableCast(from, to), true) })
}

// Converter returns the loop of Cast, for kernels that work in another dtype than they store.
func Converter(from, to tensor.DType) func(n int, out, in unsafe.Pointer) {
	run := castLoop(from, to)
	return func(n int, out, in unsafe.Pointer) { run(n, out, in, nil, nil) }
}

func portableCast(from, to tensor.DType) loop {
	through := func(between tensor.DType) loop {
		return chain(castLoop(from, between), castLoop(between, to), from.Size(), to.Size())
	}
	switch {
	case from == to, tensor.Integers.Has(from) && tensor.Integers.Has(to) && from.Size() == to.Size():
		return copyLoop(from)
	case from == tensor.Float16 && to == tensor.Float32:
		return each1(tensor.F16.Float32)
	case from == tensor.BFloat16 && to == tensor.Float32:
		return each1(tensor.BF16.Float32)
	case tensor.Halves.Has(from):
		return through(tensor.Float32)
	case from == tensor.Float32 && to == tensor.Float16:
		return each1(tensor.ToF16)
	case from == tensor.Float32 && to == tensor.BFloat16:
		return each1(tensor.ToBF16)
	case from == tensor.Float64 && tensor.Halves.Has(to):
		toOdd := fastest(cloops.Best().Loop("RoundToOdd", from.String(), 4, 8), each1(roundToOdd), true)
		return chain(toOdd.run, castLoop(tensor.Float32, to), from.Size(), to.Size())
	case tensor.Halves.Has(to):
		return through(tensor.Float64)
	case to == tensor.Bool:
		return loops{
			u8: nonZero[uint8], u16: nonZero[uint16], u32: nonZero[uint32], u64: nonZero[uint64],
			f32: nonZero[float32], f64: nonZero[float64], c64: nonZero[complex64], c128: nonZero[complex128],
		}.of(from)
	case from == tensor.Bool && to.Size() == 1:
		return castLoop(tensor.Uint8, tensor.Bool)
	case from == tensor.Bool:
		return chain(castLoop(tensor.Uint8, tensor.Bool), castLoop(tensor.Uint8, to), 1, to.Size())
	case tensor.Complexes.Has(from) && tensor.Complexes.Has(to):
		parts := castLoop(from.Real(), to.Real())
		return func(n int, out, x, _, _ unsafe.Pointer) { parts(2*n, out, x, nil, nil) }
	case tensor.Complexes.Has(from) && to == from.Real():
		return partLoops(0)(from)
	case tensor.Complexes.Has(from):
		return through(from.Real())
	case tensor.Complexes.Has(to) && from == to.Real():
		return loops{c64: withZeroImag[float32], c128: withZeroImag[float64]}.of(to)
	case tensor.Complexes.Has(to):
		return through(to.Real())
	}
	return realCast(from, to)
}

func realCast(from, to tensor.DType) loop {
	return loops{
		u8: castFrom[uint8](to), u16: castFrom[uint16](to), u32: castFrom[uint32](to), u64: castFrom[uint64](to),
		i8: castFrom[int8](to), i16: castFrom[int16](to), i32: castFrom[int32](to), i64: castFrom[int64](to),
		f32: castFrom[float32](to), f64: castFrom[float64](to),
	}.of(from)
}

func castFrom[T ordered](to tensor.DType) loop {
	return loops{
		u8: convert[T, uint8], u16: convert[T, uint16], u32: convert[T, uint32], u64: convert[T, uint64],
		i32: convert[T, int32], i64: convert[T, int64], f32: convert[T, float32], f64: convert[T, float64],
	}.of(to)
}

func convert[T, R ordered](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[R, T](n, po, px)
	for i := range out {
		out[i] = R(x[i])
	}
}

func nonZero[T number](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[uint8, T](n, po, px)
	for i := range out {
		out[i] = bit(x[i] != 0)
	}
}

// part returns the loop that takes the real (0) or imaginary (1) parts.
func part[T float](which int) loop {
	return func(n int, po, px, _, _ unsafe.Pointer) {
		out, x := view1[T, [2]T](n, po, px)
		for i := range out {
			out[i] = x[i][which&1]
		}
	}
}

func withZeroImag[T float](n int, po, px, _, _ unsafe.Pointer) {
	out, x := view1[[2]T, T](n, po, px)
	for i := range out {
		out[i] = [2]T{x[i], 0}
	}
}

// roundToOdd narrows x so that rounding the result again, to a half, equals rounding x once.
func roundToOdd(x float64) float32 {
	rounded := float32(x)
	bits := math.Float32bits(rounded)
	switch got, want := math.Abs(float64(rounded)), math.Abs(x); {
	case got > want:
		bits = (bits - 1) | 1
	case got < want:
		bits |= 1
	}
	return math.Float32frombits(bits)
}
