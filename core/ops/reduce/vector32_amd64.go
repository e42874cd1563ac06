//go:build goexperiment.simd

package reduce

import (
	"math/bits"
	"simd/archsimd"
	"unsafe"
)

// load32 reads a vector at a byte offset, unchecked: kernels check their extent once.
func load32(p unsafe.Pointer, offset int) archsimd.Float32x8 {
	return archsimd.LoadFloat32x8((*[8]float32)(unsafe.Add(p, offset)))
}

// store32 writes a vector at a byte offset, unchecked.
func store32(p unsafe.Pointer, offset int, v archsimd.Float32x8) {
	v.Store((*[8]float32)(unsafe.Add(p, offset)))
}

func addRuns32(dst, x []byte, n int) {
	if n < 2*8 {
		addRuns[float32](dst, x, n)
		return
	}
	out, length := view[uint32](dst), n*4
	tail := lastBytes(length % vectorBytes).AsUint32x8()
	for i := range out {
		p, at := unsafe.Pointer(&x[i*length:][:length][0]), vectorBytes
		a := load32(p, 0)
		if length >= stepBytes {
			b, c, d := load32(p, 32), load32(p, 64), load32(p, 96)
			for at = stepBytes; at <= length-stepBytes; at += stepBytes {
				q := unsafe.Add(p, at)
				a, b, c, d = a.Add(load32(q, 0)), b.Add(load32(q, 32)), c.Add(load32(q, 64)), d.Add(load32(q, 96))
			}
			a = a.Add(b).Add(c.Add(d))
		}
		for ; at <= length-vectorBytes; at += vectorBytes {
			a = a.Add(load32(p, at))
		}
		if at < length {
			a = a.Add(load32(p, length-vectorBytes).AsUint32x8().And(tail).AsFloat32x8())
		}
		half := a.GetLo().Add(a.GetHi())
		half = half.AddPairs(half)
		half = half.AddPairs(half)
		out[i] = half.AsUint32x4().GetElem(0)
	}
	archsimd.ClearAVXUpperBits()
}

func addRows32(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		addRows[float32](dst, x, n, stride)
		return
	}
	step, last := stride*4, len(dst)-vectorBytes
	p, out := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0])
	at := 0
	for ; at <= len(dst)-stepBytes; at += stepBytes {
		q := unsafe.Add(p, at)
		a, b, c, d := load32(q, 0), load32(q, 32), load32(q, 64), load32(q, 96)
		for range n - 1 {
			q = unsafe.Add(q, step)
			a, b, c, d = a.Add(load32(q, 0)), b.Add(load32(q, 32)), c.Add(load32(q, 64)), d.Add(load32(q, 96))
		}
		store32(out, at, a)
		store32(out, at+32, b)
		store32(out, at+64, c)
		store32(out, at+96, d)
	}
	for ; at < len(dst); at += vectorBytes {
		column := min(at, last) // the last vector may overlap the one before
		a := load32(p, column)
		for i := 1; i < n; i++ {
			a = a.Add(load32(p, column+i*step))
		}
		store32(out, column, a)
	}
	archsimd.ClearAVXUpperBits()
}

// The instructions for extremes drop NaNs, so those are noted on the side. A
// minimum is the maximum with every sign flipped on the way in and out.

func maxRuns32(dst, x []byte, n int) {
	if n < 8 {
		maxRuns[float32](dst, x, n)
		return
	}
	extremeRuns32(dst, x, n, 0)
}

func minRuns32(dst, x []byte, n int) {
	if n < 8 {
		minRuns[float32](dst, x, n)
		return
	}
	extremeRuns32(dst, x, n, 1<<31)
}

func maxRows32(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		maxRows[float32](dst, x, n, stride)
		return
	}
	extremeRows32(dst, x, n, stride, 0)
}

func minRows32(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		minRows[float32](dst, x, n, stride)
		return
	}
	extremeRows32(dst, x, n, stride, 1<<31)
}

const nan32 = 0x7fc00000

func flip32(v archsimd.Float32x8, sign archsimd.Uint32x8) archsimd.Float32x8 {
	return v.AsUint32x8().Xor(sign).AsFloat32x8()
}

func extremeRuns32(dst, x []byte, n int, signBit uint32) {
	out, length, sign := view[uint32](dst), n*4, archsimd.BroadcastUint32x8(signBit)
	for i := range out {
		p, at := unsafe.Pointer(&x[i*length:][:length][0]), 0
		best := flip32(load32(p, length-vectorBytes), sign) // covers the tail
		nans := best.IsNaN()
		for ; at <= length-stepBytes; at += stepBytes {
			q := unsafe.Add(p, at)
			a, b := flip32(load32(q, 0), sign), flip32(load32(q, 32), sign)
			c, d := flip32(load32(q, 64), sign), flip32(load32(q, 96), sign)
			nans = nans.Or(a.IsNaN().Or(b.IsNaN()).Or(c.IsNaN().Or(d.IsNaN())))
			best = best.Max(a.Max(b).Max(c.Max(d)))
		}
		for ; at <= length-vectorBytes; at += vectorBytes {
			a := flip32(load32(p, at), sign)
			nans, best = nans.Or(a.IsNaN()), best.Max(a)
		}
		half := best.GetLo().Max(best.GetHi())
		half = half.Max(half.SelectFromPair(2, 3, 0, 1, half))
		half = half.Max(half.SelectFromPair(1, 0, 3, 2, half))
		if out[i] = half.AsUint32x4().GetElem(0) ^ signBit; nans.ToBits() != 0 {
			out[i] = nan32
		}
	}
	archsimd.ClearAVXUpperBits()
}

func extremeRows32(dst, x []byte, n, stride int, signBit uint32) {
	step, last := stride*4, len(dst)-vectorBytes
	p, out := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0])
	sign, nan := archsimd.BroadcastUint32x8(signBit), archsimd.BroadcastUint32x8(nan32).AsFloat32x8()
	for at := 0; at < len(dst); at += 2 * vectorBytes {
		left, right := min(at, last), min(at+vectorBytes, last) // the last vectors may overlap
		a, b := flip32(load32(p, left), sign), flip32(load32(p, right), sign)
		aNaNs, bNaNs := a.IsNaN(), b.IsNaN()
		q := p
		for range n - 1 {
			q = unsafe.Add(q, step)
			c, d := flip32(load32(q, left), sign), flip32(load32(q, right), sign)
			a, b, aNaNs, bNaNs = a.Max(c), b.Max(d), aNaNs.Or(c.IsNaN()), bNaNs.Or(d.IsNaN())
		}
		store32(out, left, nan.Merge(flip32(a, sign), aNaNs))
		store32(out, right, nan.Merge(flip32(b, sign), bNaNs))
	}
	archsimd.ClearAVXUpperBits()
}

func find32(x, value []byte) int {
	if len(x) < vectorBytes {
		return find[float32](x, value)
	}
	p, last := unsafe.Pointer(&x[0]), len(x)-vectorBytes
	want, found := archsimd.BroadcastUint32x8(view[uint32](value)[0]).AsFloat32x8(), 0
	at := 0
	for ; at <= len(x)-stepBytes; at += stepBytes { // skips to the step that holds it
		q := unsafe.Add(p, at)
		a, b, c, d := load32(q, 0), load32(q, 32), load32(q, 64), load32(q, 96)
		equal := a.Equal(want).Or(b.Equal(want)).Or(c.Equal(want).Or(d.Equal(want)))
		if equal.Or(a.IsNaN().Or(b.IsNaN()).Or(c.IsNaN().Or(d.IsNaN()))).ToBits() != 0 {
			break
		}
	}
	for ; at < len(x); at += vectorBytes {
		from := min(at, last)
		v := load32(p, from)
		if hits := v.Equal(want).Or(v.IsNaN()).ToBits(); hits != 0 {
			found = from/4 + bits.TrailingZeros8(hits)
			break
		}
	}
	archsimd.ClearAVXUpperBits()
	return found
}

func findEach32(dst []int64, x, values []byte, n int) {
	for i, value := range view[uint32](values) {
		p, hits := unsafe.Pointer(&x[i*n*4:][:n*4][0]), uint64(0)
		want := archsimd.BroadcastUint32x8(value).AsFloat32x8()
		for at := 0; at < n; at += 8 {
			from := min(at, n-8)
			v := load32(p, from*4)
			hits |= uint64(v.Equal(want).Or(v.IsNaN()).ToBits()) << (from & 63)
		}
		dst[i] = int64(bits.TrailingZeros64(hits))
	}
	archsimd.ClearAVXUpperBits()
}

func deviationRows32(dst, x, center []byte, n, stride int) {
	step, last := stride*4, len(dst)-vectorBytes
	p, out, middle := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0]), unsafe.Pointer(&center[:len(dst)][0])
	for at := 0; at < len(dst); at += 2 * vectorBytes {
		left, right := min(at, last), min(at+vectorBytes, last) // the last vectors may overlap
		var a, b archsimd.Float32x8
		for i, c, d := 0, load32(middle, left), load32(middle, right); i < n; i++ {
			e, f := load32(p, i*step+left).Sub(c), load32(p, i*step+right).Sub(d)
			a, b = a.Add(e.Mul(e)), b.Add(f.Mul(f))
		}
		store32(out, left, a)
		store32(out, right, b)
	}
	archsimd.ClearAVXUpperBits()
}
