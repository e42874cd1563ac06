//go:build goexperiment.simd

package order

import (
	"simd/archsimd"
	"unsafe"
)

// encodeVectors is encode for as many leading, adjacent floats as fill vectors.
// The tests reach the portable loops with strided lanes and short ones.
func encodeVectors[W word, K key](keys []K, x []W, c codec[K]) (done int, lossy bool) {
	switch size := unsafe.Sizeof(W(0)); {
	case size != unsafe.Sizeof(K(0)) || !archsimd.X86.AVX2():
		return 0, false
	case size == 4:
		return encode32(as[int32](keys), as[int32](x), int32(c.flip), int32(c.inf), int32(c.nan))
	}
	return encode64(as[int64](keys), as[int64](x), int64(c.flip), int64(c.inf), int64(c.nan))
}

// decodeVectors undoes encodeVectors.
func decodeVectors[W word, K key](x []W, keys []K, c codec[K]) (done int) {
	switch size := unsafe.Sizeof(W(0)); {
	case size != unsafe.Sizeof(K(0)) || !archsimd.X86.AVX2():
		return 0
	case size == 4:
		return decode32(as[int32](x), as[int32](keys), int32(c.flip)>>31)
	}
	return decode64(as[int64](x), as[int64](keys), int64(c.flip)>>63)
}

// as views a slice as another type of the same size.
func as[To, From any](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

func encode32(keys, x []int32, flipBits, infBits, nanKey int32) (done int, lossy bool) {
	flip, inf, nan := archsimd.BroadcastInt32x8(flipBits), archsimd.BroadcastInt32x8(infBits), archsimd.BroadcastInt32x8(nanKey)
	sign, zero := archsimd.BroadcastInt32x8(-1<<31), archsimd.BroadcastInt32x8(0)
	special := sign.Equal(zero)
	for ; done+8 <= len(keys); done += 8 {
		bits := archsimd.LoadInt32x8Slice(x[done : done+8])
		magnitude, negative := bits.AndNot(sign), zero.Greater(bits.Xor(flip)).ToInt32x8()
		isNaN := magnitude.Greater(inf)
		special = special.Or(isNaN.Or(bits.Equal(sign)))
		nan.Merge(magnitude.Xor(negative).Sub(negative).Xor(sign), isNaN).StoreSlice(keys[done : done+8])
	}
	lossy = special.ToBits() != 0
	archsimd.ClearAVXUpperBits()
	return done, lossy
}

func decode32(x, keys []int32, reversedBits int32) (done int) {
	reversed, sign, zero := archsimd.BroadcastInt32x8(reversedBits), archsimd.BroadcastInt32x8(-1<<31), archsimd.BroadcastInt32x8(0)
	for ; done+8 <= len(keys); done += 8 {
		signed := archsimd.LoadInt32x8Slice(keys[done : done+8]).Xor(sign).Xor(reversed).Sub(reversed)
		negative := zero.Greater(signed).ToInt32x8()
		signed.Xor(negative).Sub(negative).Or(sign.And(negative)).StoreSlice(x[done : done+8])
	}
	archsimd.ClearAVXUpperBits()
	return done
}

func encode64(keys, x []int64, flipBits, infBits, nanKey int64) (done int, lossy bool) {
	flip, inf, nan := archsimd.BroadcastInt64x4(flipBits), archsimd.BroadcastInt64x4(infBits), archsimd.BroadcastInt64x4(nanKey)
	sign, zero := archsimd.BroadcastInt64x4(-1<<63), archsimd.BroadcastInt64x4(0)
	special := sign.Equal(zero)
	for ; done+4 <= len(keys); done += 4 {
		bits := archsimd.LoadInt64x4Slice(x[done : done+4])
		magnitude, negative := bits.AndNot(sign), zero.Greater(bits.Xor(flip)).ToInt64x4()
		isNaN := magnitude.Greater(inf)
		special = special.Or(isNaN.Or(bits.Equal(sign)))
		nan.Merge(magnitude.Xor(negative).Sub(negative).Xor(sign), isNaN).StoreSlice(keys[done : done+4])
	}
	lossy = special.ToBits() != 0
	archsimd.ClearAVXUpperBits()
	return done, lossy
}

func decode64(x, keys []int64, reversedBits int64) (done int) {
	reversed, sign, zero := archsimd.BroadcastInt64x4(reversedBits), archsimd.BroadcastInt64x4(-1<<63), archsimd.BroadcastInt64x4(0)
	for ; done+4 <= len(keys); done += 4 {
		signed := archsimd.LoadInt64x4Slice(keys[done : done+4]).Xor(sign).Xor(reversed).Sub(reversed)
		negative := zero.Greater(signed).ToInt64x4()
		signed.Xor(negative).Sub(negative).Or(sign.And(negative)).StoreSlice(x[done : done+4])
	}
	archsimd.ClearAVXUpperBits()
	return done
}
