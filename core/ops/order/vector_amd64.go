//go:build goexperiment.simd

package order

import (
	"simd/archsimd"
	"slices"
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

// vectorBounds is bounds for as many leading keys as fill vectors, and the first.
func vectorBounds[K key](keys []K) (least, most K, done int) {
	switch {
	case len(keys) < 64 || !archsimd.X86.AVX2():
		return keys[0], keys[0], 0
	case unsafe.Sizeof(K(0)) == 4:
		lo, hi, done := bounds32(as[uint32](keys))
		return K(lo), K(hi), done
	}
	lo, hi, done := bounds64(as[int64](keys))
	return K(lo), K(hi), done
}

func bounds32(keys []uint32) (least, most uint32, done int) {
	lo := archsimd.LoadUint32x8Slice(keys)
	hi := lo
	for ; done+8 <= len(keys); done += 8 {
		k := archsimd.LoadUint32x8Slice(keys[done : done+8])
		lo, hi = lo.Min(k), hi.Max(k)
	}
	var lows, highs [8]uint32
	lo.Store(&lows)
	hi.Store(&highs)
	archsimd.ClearAVXUpperBits()
	return slices.Min(lows[:]), slices.Max(highs[:]), done
}

// bounds64 inverts the top bits, since AVX2 compares only signed numbers of this size.
func bounds64(keys []int64) (least, most uint64, done int) {
	sign := archsimd.BroadcastInt64x4(-1 << 63)
	lo := archsimd.LoadInt64x4Slice(keys).Xor(sign)
	hi := lo
	for ; done+8 <= len(keys); done += 8 {
		eight := (*[8]int64)(keys[done:])
		a, b := archsimd.LoadInt64x4Slice(eight[:4]).Xor(sign), archsimd.LoadInt64x4Slice(eight[4:]).Xor(sign)
		swap := a.Greater(b)
		a, b = b.Merge(a, swap), a.Merge(b, swap)
		lo, hi = a.Merge(lo, lo.Greater(a)), b.Merge(hi, b.Greater(hi))
	}
	var lows, highs [4]int64
	lo.Store(&lows)
	hi.Store(&highs)
	archsimd.ClearAVXUpperBits()
	return uint64(slices.Min(lows[:])) ^ 1<<63, uint64(slices.Max(highs[:])) ^ 1<<63, done
}
