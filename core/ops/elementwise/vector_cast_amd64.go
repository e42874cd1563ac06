//go:build goexperiment.simd

package elementwise

import (
	"simd/archsimd"

	"github.com/tensorwire/tensorwire/core/tensor"
)

func vectorCast(from, to tensor.DType) loop {
	type pair [2]tensor.DType
	if archsimd.X86.AVX512() {
		switch (pair{from, to}) {
		case pair{tensor.BFloat16, tensor.Float32}:
			return wideWidenBF16
		case pair{tensor.Float32, tensor.BFloat16}:
			return wideNarrowToBF16
		}
	}
	switch (pair{from, to}) {
	case pair{tensor.Float32, tensor.Float64}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 4 {
				*at[f64s](out, 8*i) = at[archsimd.Float32x4](x, 4*i).ConvertToFloat64()
			}
		}
	case pair{tensor.Float64, tensor.Float32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 4 {
				*at[archsimd.Float32x4](out, 4*i) = at[f64s](x, 8*i).ConvertToFloat32()
			}
		}
	case pair{tensor.Float32, tensor.Int32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 8 {
				*at[i32s](out, 4*i) = at[f32s](x, 4*i).ConvertToInt32()
			}
		}
	case pair{tensor.Float64, tensor.Int32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 4 {
				*at[archsimd.Int32x4](out, 4*i) = at[f64s](x, 8*i).ConvertToInt32()
			}
		}
	case pair{tensor.Int32, tensor.Float32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 8 {
				*at[f32s](out, 4*i) = at[i32s](x, 4*i).ConvertToFloat32()
			}
		}
	case pair{tensor.Int32, tensor.Float64}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 4 {
				*at[f64s](out, 8*i) = at[archsimd.Int32x4](x, 4*i).ConvertToFloat64()
			}
		}
	case pair{tensor.Int32, tensor.Int64}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 4 {
				*at[i64s](out, 8*i) = at[archsimd.Int32x4](x, 4*i).ExtendToInt64()
			}
		}
	case pair{tensor.Uint8, tensor.Float32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 8 {
				*at[f32s](out, 4*i) = lowBytes(x, i).ExtendLo8ToUint32().AsInt32x8().ConvertToFloat32()
			}
		}
	case pair{tensor.Uint8, tensor.Float64}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 8 {
				ints := lowBytes(x, i).ExtendLo8ToUint32().AsInt32x8()
				*at[f64s](out, 8*i), *at[f64s](out, 8*i+32) = ints.GetLo().ConvertToFloat64(), ints.GetHi().ConvertToFloat64()
			}
		}
	case pair{tensor.BFloat16, tensor.Float32}:
		return func(n int, out, x, _, _ ptr) {
			for i := 0; i < n; i += 8 {
				*at[i32s](out, 4*i) = loadHalves(x, i).ShiftAllLeft(16)
			}
		}
	case pair{tensor.Uint8, tensor.Bool}:
		return func(n int, out, x, _, _ ptr) {
			one := archsimd.BroadcastUint8x32(1)
			zipU8(n, out, x, x, func(x, _ u8s) u8s { return x.Min(one) })
		}
	case pair{tensor.Float32, tensor.BFloat16}:
		return narrowToBF16
	case pair{tensor.Float16, tensor.Float32}:
		return widenF16
	case pair{tensor.Float32, tensor.Float16}:
		return narrowToF16
	}
	return nil
}

func loadHalves(p ptr, i int) i32s { return at[archsimd.Uint16x8](p, 2*i).ExtendToUint32().AsInt32x8() }

// storeHalves takes lanes that are sign-extended from 16 bits.
func storeHalves(p ptr, i int, v i32s) {
	*at[archsimd.Int16x8](p, 2*i) = v.GetLo().SaturateToInt16Concat(v.GetHi())
}

func every(v int32) i32s { return archsimd.BroadcastInt32x8(v) }

// These are tensor.ToBF16, F16.Float32 and ToF16 with every branch taken: archsimd has no F16C.

func narrowToBF16(n int, out, x, _, _ ptr) {
	one, belowHalf, quiet := every(1), every(0x7fff), every(0x40<<16)
	for i := 0; i < n; i += 8 {
		bits := *at[i32s](x, 4*i)
		rounded := bits.Add(belowHalf).Add(bits.ShiftAllRight(16).And(one))
		storeHalves(out, i, bits.Or(quiet).Merge(rounded, bits.AsFloat32x8().IsNaN()).ShiftAllRight(16))
	}
}

// These two are in AVX-512, since every op on bfloat16 passes through them.

func wideWidenBF16(n int, out, x, _, _ ptr) {
	for i := 0; i < n; i += 16 {
		*at[archsimd.Uint32x16](out, 4*i) = at[archsimd.Uint16x16](x, 2*i).ExtendToUint32().ShiftAllLeft(16)
	}
}

func wideNarrowToBF16(n int, out, x, _, _ ptr) {
	one, belowHalf, quiet := archsimd.BroadcastInt32x16(1), archsimd.BroadcastInt32x16(0x7fff), archsimd.BroadcastInt32x16(0x40<<16)
	for i := 0; i < n; i += 16 {
		bits := *at[archsimd.Int32x16](x, 4*i)
		rounded := bits.Add(belowHalf).Add(bits.ShiftAllRight(16).And(one))
		*at[archsimd.Int16x16](out, 2*i) = bits.Or(quiet).Merge(rounded, bits.AsFloat32x16().IsNaN()).ShiftAllRight(16).TruncateToInt16()
	}
}

func widenF16(n int, out, x, _, _ ptr) {
	low15, largest, smallest := every(0x7fff), every(0x7bff), every(0x0400)
	rebias, inf, step := every((127-15)<<23), every(0x7f800000), archsimd.BroadcastFloat32x8(0x1p-24)
	for i := 0; i < n; i += 8 {
		bits := loadHalves(x, i)
		magnitude := bits.And(low15)
		wide := magnitude.ShiftAllLeft(13).Add(rebias).Or(inf.Masked(magnitude.Greater(largest)))
		wide = magnitude.ConvertToFloat32().Mul(step).AsInt32x8().Merge(wide, smallest.Greater(magnitude))
		*at[i32s](out, 4*i) = wide.Or(bits.Xor(magnitude).ShiftAllLeft(16))
	}
}

func narrowToF16(n int, out, x, _, _ ptr) {
	low31, one, rebias := every(0x7fffffff), every(1), every(0xfff-(127-15)<<23)
	smallest, inf, nan, half := every((127-14)<<23), every(0x7c00), every(0x7e00), archsimd.BroadcastFloat32x8(0.5)
	for i := 0; i < n; i += 8 {
		bits := *at[i32s](x, 4*i)
		magnitude := bits.And(low31)
		narrow := magnitude.Add(rebias).Add(magnitude.ShiftAllRight(13).And(one)).ShiftAllRight(13).Min(inf)
		subnormal := magnitude.AsFloat32x8().Add(half).AsInt32x8().Sub(half.AsInt32x8())
		narrow = nan.Merge(subnormal.Merge(narrow, smallest.Greater(magnitude)), bits.AsFloat32x8().IsNaN())
		storeHalves(out, i, narrow.Or(bits.Xor(magnitude).ShiftAllRight(16)))
	}
}
