//go:build goexperiment.simd

package elementwise

import (
	"math"
	"simd/archsimd"
	"unsafe"
)

func zipF32(n int, out, x, y ptr, f func(x, y f32s) f32s) {
	for i := 0; i < 4*n; i += 32 {
		*(*f32s)(unsafe.Add(out, i)) = f(*(*f32s)(unsafe.Add(x, i)), *(*f32s)(unsafe.Add(y, i)))
	}
}

func testF32(n int, out, x, y ptr, f func(x, y f32s) archsimd.Mask32x8) {
	for i := 0; i < n; i += 8 {
		*(*uint64)(unsafe.Add(out, i)) = spread[f(*(*f32s)(unsafe.Add(x, 4*i)), *(*f32s)(unsafe.Add(y, 4*i))).ToBits()]
	}
}

func vectorFloat32(name string) loop {
	switch name {
	case "AddV2", "Add":
		return func(n int, out, x, y, _ ptr) { zipF32(n, out, x, y, func(x, y f32s) f32s { return x.Add(y) }) }
	case "Sub":
		return func(n int, out, x, y, _ ptr) { zipF32(n, out, x, y, func(x, y f32s) f32s { return x.Sub(y) }) }
	case "Mul":
		return func(n int, out, x, y, _ ptr) { zipF32(n, out, x, y, func(x, y f32s) f32s { return x.Mul(y) }) }
	case "RealDiv":
		return func(n int, out, x, y, _ ptr) { zipF32(n, out, x, y, func(x, y f32s) f32s { return x.Div(y) }) }
	case "Sqrt":
		return func(n int, out, x, _, _ ptr) { zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.Sqrt() }) }
	case "Floor":
		return func(n int, out, x, _, _ ptr) { zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.Floor() }) }
	case "Ceil":
		return func(n int, out, x, _, _ ptr) { zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.Ceil() }) }
	case "Round":
		return func(n int, out, x, _, _ ptr) { zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.RoundToEven() }) }
	case "Neg":
		return func(n int, out, x, _, _ ptr) {
			sign := archsimd.BroadcastInt32x8(math.MinInt32)
			zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.AsInt32x8().Xor(sign).AsFloat32x8() })
		}
	case "Abs":
		return func(n int, out, x, _, _ ptr) {
			sign := archsimd.BroadcastInt32x8(math.MinInt32)
			zipF32(n, out, x, x, func(x, _ f32s) f32s { return x.AsInt32x8().AndNot(sign).AsFloat32x8() })
		}
	case "Maximum":
		return func(n int, out, x, y, _ ptr) {
			zipF32(n, out, x, y, func(x, y f32s) f32s { return extreme32(x, y, x.Max(y), x.AsInt32x8().And(y.AsInt32x8())) })
		}
	case "Minimum":
		return func(n int, out, x, y, _ ptr) {
			zipF32(n, out, x, y, func(x, y f32s) f32s { return extreme32(x, y, x.Min(y), x.AsInt32x8().Or(y.AsInt32x8())) })
		}
	case "ReluGrad":
		return func(n int, out, x, y, _ ptr) {
			zipF32(n, out, x, y, func(x, y f32s) f32s { return x.Masked(y.Greater(f32s{})) })
		}
	case "TanhGrad":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastFloat32x8(1)
			zipF32(n, out, x, y, func(x, y f32s) f32s { return y.Mul(one.Sub(x.Mul(x))) })
		}
	case "SigmoidGrad":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastFloat32x8(1)
			zipF32(n, out, x, y, func(x, y f32s) f32s { return y.Mul(x).Mul(one.Sub(x)) })
		}
	case "Equal":
		return func(n int, out, x, y, _ ptr) {
			testF32(n, out, x, y, func(x, y f32s) archsimd.Mask32x8 { return x.Equal(y) })
		}
	case "NotEqual":
		return func(n int, out, x, y, _ ptr) {
			testF32(n, out, x, y, func(x, y f32s) archsimd.Mask32x8 { return x.NotEqual(y) })
		}
	case "Less":
		return func(n int, out, x, y, _ ptr) {
			testF32(n, out, x, y, func(x, y f32s) archsimd.Mask32x8 { return x.Less(y) })
		}
	case "LessEqual":
		return func(n int, out, x, y, _ ptr) {
			testF32(n, out, x, y, func(x, y f32s) archsimd.Mask32x8 { return x.LessEqual(y) })
		}
	case "IsFinite":
		return func(n int, out, x, _, _ ptr) {
			testF32(n, out, x, x, func(x, _ f32s) archsimd.Mask32x8 { return x.Sub(x).Equal(f32s{}) })
		}
	case "SelectV2":
		return select32
	}
	return nil
}

// extreme32 mends the CPU's maximum or minimum, which returns either operand for NaNs and for zeros of both signs.
func extreme32(x, y, plain f32s, ifEqual i32s) f32s {
	return x.Add(y).Merge(ifEqual.AsFloat32x8().Merge(plain, x.Equal(y)), x.IsNaN().Or(y.IsNaN()))
}

func zipF64(n int, out, x, y ptr, f func(x, y f64s) f64s) {
	for i := 0; i < 8*n; i += 32 {
		*(*f64s)(unsafe.Add(out, i)) = f(*(*f64s)(unsafe.Add(x, i)), *(*f64s)(unsafe.Add(y, i)))
	}
}

func testF64(n int, out, x, y ptr, f func(x, y f64s) archsimd.Mask64x4) {
	for i := 0; i < n; i += 4 {
		*(*uint32)(unsafe.Add(out, i)) = uint32(spread[f(*(*f64s)(unsafe.Add(x, 8*i)), *(*f64s)(unsafe.Add(y, 8*i))).ToBits()])
	}
}

func vectorFloat64(name string) loop {
	switch name {
	case "AddV2", "Add":
		return func(n int, out, x, y, _ ptr) { zipF64(n, out, x, y, func(x, y f64s) f64s { return x.Add(y) }) }
	case "Sub":
		return func(n int, out, x, y, _ ptr) { zipF64(n, out, x, y, func(x, y f64s) f64s { return x.Sub(y) }) }
	case "Mul":
		return func(n int, out, x, y, _ ptr) { zipF64(n, out, x, y, func(x, y f64s) f64s { return x.Mul(y) }) }
	case "RealDiv":
		return func(n int, out, x, y, _ ptr) { zipF64(n, out, x, y, func(x, y f64s) f64s { return x.Div(y) }) }
	case "Sqrt":
		return func(n int, out, x, _, _ ptr) { zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.Sqrt() }) }
	case "Floor":
		return func(n int, out, x, _, _ ptr) { zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.Floor() }) }
	case "Ceil":
		return func(n int, out, x, _, _ ptr) { zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.Ceil() }) }
	case "Round":
		return func(n int, out, x, _, _ ptr) { zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.RoundToEven() }) }
	case "Neg":
		return func(n int, out, x, _, _ ptr) {
			sign := archsimd.BroadcastInt64x4(math.MinInt64)
			zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.AsInt64x4().Xor(sign).AsFloat64x4() })
		}
	case "Abs":
		return func(n int, out, x, _, _ ptr) {
			sign := archsimd.BroadcastInt64x4(math.MinInt64)
			zipF64(n, out, x, x, func(x, _ f64s) f64s { return x.AsInt64x4().AndNot(sign).AsFloat64x4() })
		}
	case "Maximum":
		return func(n int, out, x, y, _ ptr) {
			zipF64(n, out, x, y, func(x, y f64s) f64s { return extreme64(x, y, x.Max(y), x.AsInt64x4().And(y.AsInt64x4())) })
		}
	case "Minimum":
		return func(n int, out, x, y, _ ptr) {
			zipF64(n, out, x, y, func(x, y f64s) f64s { return extreme64(x, y, x.Min(y), x.AsInt64x4().Or(y.AsInt64x4())) })
		}
	case "ReluGrad":
		return func(n int, out, x, y, _ ptr) {
			zipF64(n, out, x, y, func(x, y f64s) f64s { return x.Masked(y.Greater(f64s{})) })
		}
	case "TanhGrad":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastFloat64x4(1)
			zipF64(n, out, x, y, func(x, y f64s) f64s { return y.Mul(one.Sub(x.Mul(x))) })
		}
	case "SigmoidGrad":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastFloat64x4(1)
			zipF64(n, out, x, y, func(x, y f64s) f64s { return y.Mul(x).Mul(one.Sub(x)) })
		}
	case "Equal":
		return func(n int, out, x, y, _ ptr) {
			testF64(n, out, x, y, func(x, y f64s) archsimd.Mask64x4 { return x.Equal(y) })
		}
	case "NotEqual":
		return func(n int, out, x, y, _ ptr) {
			testF64(n, out, x, y, func(x, y f64s) archsimd.Mask64x4 { return x.NotEqual(y) })
		}
	case "Less":
		return func(n int, out, x, y, _ ptr) {
			testF64(n, out, x, y, func(x, y f64s) archsimd.Mask64x4 { return x.Less(y) })
		}
	case "LessEqual":
		return func(n int, out, x, y, _ ptr) {
			testF64(n, out, x, y, func(x, y f64s) archsimd.Mask64x4 { return x.LessEqual(y) })
		}
	case "IsFinite":
		return func(n int, out, x, _, _ ptr) {
			testF64(n, out, x, x, func(x, _ f64s) archsimd.Mask64x4 { return x.Sub(x).Equal(f64s{}) })
		}
	case "SelectV2":
		return select64
	}
	return nil
}

// extreme64 mends the CPU's maximum or minimum, which returns either operand for NaNs and for zeros of both signs.
func extreme64(x, y, plain f64s, ifEqual i64s) f64s {
	return x.Add(y).Merge(ifEqual.AsFloat64x4().Merge(plain, x.Equal(y)), x.IsNaN().Or(y.IsNaN()))
}
