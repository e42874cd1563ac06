//go:build goexperiment.simd

package elementwise

import (
	"simd/archsimd"
	"unsafe"
)

func zipI32(n int, out, x, y ptr, f func(x, y i32s) i32s) {
	for i := 0; i < 4*n; i += 32 {
		*(*i32s)(unsafe.Add(out, i)) = f(*(*i32s)(unsafe.Add(x, i)), *(*i32s)(unsafe.Add(y, i)))
	}
}

func testI32(n int, out, x, y ptr, f func(x, y i32s) archsimd.Mask32x8) {
	for i := 0; i < n; i += 8 {
		*(*uint64)(unsafe.Add(out, i)) = spread[f(*(*i32s)(unsafe.Add(x, 4*i)), *(*i32s)(unsafe.Add(y, 4*i))).ToBits()]
	}
}

func vectorInt32(name string) loop {
	switch name {
	case "AddV2", "Add":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Add(y) }) }
	case "Sub":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Sub(y) }) }
	case "BitwiseAnd":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.And(y) }) }
	case "BitwiseOr":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Or(y) }) }
	case "BitwiseXor":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Xor(y) }) }
	case "Mul":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Mul(y) }) }
	case "Maximum":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Max(y) }) }
	case "Minimum":
		return func(n int, out, x, y, _ ptr) { zipI32(n, out, x, y, func(x, y i32s) i32s { return x.Min(y) }) }
	case "Equal":
		return func(n int, out, x, y, _ ptr) {
			testI32(n, out, x, y, func(x, y i32s) archsimd.Mask32x8 { return x.Equal(y) })
		}
	case "NotEqual":
		return func(n int, out, x, y, _ ptr) {
			testI32(n, out, x, y, func(x, y i32s) archsimd.Mask32x8 { return x.NotEqual(y) })
		}
	case "Less":
		return func(n int, out, x, y, _ ptr) {
			testI32(n, out, x, y, func(x, y i32s) archsimd.Mask32x8 { return x.Less(y) })
		}
	case "LessEqual":
		return func(n int, out, x, y, _ ptr) {
			testI32(n, out, x, y, func(x, y i32s) archsimd.Mask32x8 { return x.LessEqual(y) })
		}
	case "SelectV2":
		return select32
	}
	return nil
}

func zipI64(n int, out, x, y ptr, f func(x, y i64s) i64s) {
	for i := 0; i < 8*n; i += 32 {
		*(*i64s)(unsafe.Add(out, i)) = f(*(*i64s)(unsafe.Add(x, i)), *(*i64s)(unsafe.Add(y, i)))
	}
}

func testI64(n int, out, x, y ptr, f func(x, y i64s) archsimd.Mask64x4) {
	for i := 0; i < n; i += 4 {
		*(*uint32)(unsafe.Add(out, i)) = uint32(spread[f(*(*i64s)(unsafe.Add(x, 8*i)), *(*i64s)(unsafe.Add(y, 8*i))).ToBits()])
	}
}

func vectorInt64(name string) loop {
	switch name {
	case "AddV2", "Add":
		return func(n int, out, x, y, _ ptr) { zipI64(n, out, x, y, func(x, y i64s) i64s { return x.Add(y) }) }
	case "Sub":
		return func(n int, out, x, y, _ ptr) { zipI64(n, out, x, y, func(x, y i64s) i64s { return x.Sub(y) }) }
	case "BitwiseAnd":
		return func(n int, out, x, y, _ ptr) { zipI64(n, out, x, y, func(x, y i64s) i64s { return x.And(y) }) }
	case "BitwiseOr":
		return func(n int, out, x, y, _ ptr) { zipI64(n, out, x, y, func(x, y i64s) i64s { return x.Or(y) }) }
	case "BitwiseXor":
		return func(n int, out, x, y, _ ptr) { zipI64(n, out, x, y, func(x, y i64s) i64s { return x.Xor(y) }) }
	case "Equal":
		return func(n int, out, x, y, _ ptr) {
			testI64(n, out, x, y, func(x, y i64s) archsimd.Mask64x4 { return x.Equal(y) })
		}
	case "NotEqual":
		return func(n int, out, x, y, _ ptr) {
			testI64(n, out, x, y, func(x, y i64s) archsimd.Mask64x4 { return x.NotEqual(y) })
		}
	case "Less":
		return func(n int, out, x, y, _ ptr) {
			testI64(n, out, x, y, func(x, y i64s) archsimd.Mask64x4 { return x.Less(y) })
		}
	case "LessEqual":
		return func(n int, out, x, y, _ ptr) {
			testI64(n, out, x, y, func(x, y i64s) archsimd.Mask64x4 { return x.LessEqual(y) })
		}
	case "SelectV2":
		return select64
	}
	return nil
}

func zipU8(n int, out, x, y ptr, f func(x, y u8s) u8s) {
	for i := 0; i < n; i += 32 {
		*(*u8s)(unsafe.Add(out, i)) = f(*(*u8s)(unsafe.Add(x, i)), *(*u8s)(unsafe.Add(y, i)))
	}
}

func vectorBool(name string) loop {
	switch name {
	case "LogicalAnd", "BitwiseAnd":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastUint8x32(1)
			zipU8(n, out, x, y, func(x, y u8s) u8s { return x.Min(y).Min(one) })
		}
	case "LogicalOr", "BitwiseOr":
		return func(n int, out, x, y, _ ptr) {
			one := archsimd.BroadcastUint8x32(1)
			zipU8(n, out, x, y, func(x, y u8s) u8s { return x.Or(y).Min(one) })
		}
	case "LogicalNot", "Invert":
		return func(n int, out, x, _, _ ptr) {
			one := archsimd.BroadcastUint8x32(1)
			zipU8(n, out, x, x, func(x, _ u8s) u8s { return one.SubSaturated(x) })
		}
	}
	return nil
}

func select32(n int, out, condition, x, y ptr) {
	for i := 0; i < n; i += 8 {
		unset := lowBytes(condition, i).ExtendLo8ToUint32().AsInt32x8().Equal(i32s{})
		*at[i32s](out, 4*i) = at[i32s](y, 4*i).Merge(*at[i32s](x, 4*i), unset)
	}
}

func select64(n int, out, condition, x, y ptr) {
	for i := 0; i < n; i += 4 {
		four := archsimd.Uint32x4{}.SetElem(0, *at[uint32](condition, i)).AsUint8x16()
		unset := four.ExtendLo4ToUint64().AsInt64x4().Equal(i64s{})
		*at[i64s](out, 8*i) = at[i64s](y, 8*i).Merge(*at[i64s](x, 8*i), unset)
	}
}
