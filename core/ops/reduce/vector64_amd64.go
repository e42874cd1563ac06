//go:build goexperiment.simd

package reduce

import (
	"math/bits"
	"simd/archsimd"
	"unsafe"
)

// load64 reads a vector at a byte offset, unchecked: kernels check their extent once.
func load64(p unsafe.Pointer, offset int) archsimd.Float64x4 {
	return archsimd.LoadFloat64x4((*[4]float64)(unsafe.Add(p, offset)))
}

// store64 writes a vector at a byte offset, unchecked.
func store64(p unsafe.Pointer, offset int, v archsimd.Float64x4) {
	v.Store((*[4]float64)(unsafe.Add(p, offset)))
}

func addRuns64(dst, x []byte, n int) {
	if n < 2*4 {
		addRuns[float64](dst, x, n)
		return
	}
	out, length := view[uint64](dst), n*8
	tail := lastBytes(length % vectorBytes).AsUint64x4()
	for i := range out {
		p, at := unsafe.Pointer(&x[i*length:][:length][0]), vectorBytes
		a := load64(p, 0)
		if length >= stepBytes {
			b, c, d := load64(p, 32), load64(p, 64), load64(p, 96)
			for at = stepBytes; at <= length-stepBytes; at += stepBytes {
				q := unsafe.Add(p, at)
				a, b, c, d = a.Add(load64(q, 0)), b.Add(load64(q, 32)), c.Add(load64(q, 64)), d.Add(load64(q, 96))
			}
			a = a.Add(b).Add(c.Add(d))
		}
		for ; at <= length-vectorBytes; at += vectorBytes {
			a = a.Add(load64(p, at))
		}
		if at < length {
			a = a.Add(load64(p, length-vectorBytes).AsUint64x4().And(tail).AsFloat64x4())
		}
		half := a.GetLo().Add(a.GetHi())
		half = half.AddPairs(half)
		out[i] = half.AsUint64x2().GetElem(0)
	}
	archsimd.ClearAVXUpperBits()
}

func addRows64(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		addRows[float64](dst, x, n, stride)
		return
	}
	step, last := stride*8, len(dst)-vectorBytes
	p, out := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0])
	at := 0
	for ; at <= len(dst)-stepBytes; at += stepBytes {
		q := unsafe.Add(p, at)
		a, b, c, d := load64(q, 0), load64(q, 32), load64(q, 64), load64(q, 96)
		for range n - 1 {
			q = unsafe.Add(q, step)
			a, b, c, d = a.Add(load64(q, 0)), b.Add(load64(q, 32)), c.Add(load64(q, 64)), d.Add(load64(q, 96))
		}
		store64(out, at, a)
		store64(out, at+32, b)
		store64(out, at+64, c)
		store64(out, at+96, d)
	}
	for ; at < len(dst); at += vectorBytes {
		column := min(at, last) // the last vector may overlap the one before
		a := load64(p, column)
		for i := 1; i < n; i++ {
			a = a.Add(load64(p, column+i*step))
		}
		store64(out, column, a)
	}
	archsimd.ClearAVXUpperBits()
}

// The instructions for extremes drop NaNs, so those are noted on the side. A
// minimum is the maximum with every sign flipped on the way in and out.

func maxRuns64(dst, x []byte, n int) {
	if n < 4 {
		maxRuns[float64](dst, x, n)
		return
	}
	extremeRuns64(dst, x, n, 0)
}

func minRuns64(dst, x []byte, n int) {
	if n < 4 {
		minRuns[float64](dst, x, n)
		return
	}
	extremeRuns64(dst, x, n, 1<<63)
}

func maxRows64(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		maxRows[float64](dst, x, n, stride)
		return
	}
	extremeRows64(dst, x, n, stride, 0)
}

func minRows64(dst, x []byte, n, stride int) {
	if len(dst) < vectorBytes {
		minRows[float64](dst, x, n, stride)
		return
	}
	extremeRows64(dst, x, n, stride, 1<<63)
}

const nan64 = 0x7ff8000000000000

func flip64(v archsimd.Float64x4, sign archsimd.Uint64x4) archsimd.Float64x4 {
	return v.AsUint64x4().Xor(sign).AsFloat64x4()
}

func extremeRuns64(dst, x []byte, n int, signBit uint64) {
	out, length, sign := view[uint64](dst), n*8, archsimd.BroadcastUint64x4(signBit)
	for i := range out {
		p, at := unsafe.Pointer(&x[i*length:][:length][0]), 0
		best := flip64(load64(p, length-vectorBytes), sign) // covers the tail
		nans := best.IsNaN()
		for ; at <= length-stepBytes; at += stepBytes {
			q := unsafe.Add(p, at)
			a, b := flip64(load64(q, 0), sign), flip64(load64(q, 32), sign)
			c, d := flip64(load64(q, 64), sign), flip64(load64(q, 96), sign)
			nans = nans.Or(a.IsNaN().Or(b.IsNaN()).Or(c.IsNaN().Or(d.IsNaN())))
			best = best.Max(a.Max(b).Max(c.Max(d)))
		}
		for ; at <= length-vectorBytes; at += vectorBytes {
			a := flip64(load64(p, at), sign)
			nans, best = nans.Or(a.IsNaN()), best.Max(a)
		}
		half := best.GetLo().Max(best.GetHi())
		half = half.Max(half.SelectFromPair(1, 0, half))
		if out[i] = half.AsUint64x2().GetElem(0) ^ signBit; nans.ToBits() != 0 {
			out[i] = nan64
		}
	}
	archsimd.ClearAVXUpperBits()
}

func extremeRows64(dst, x []byte, n, stride int, signBit uint64) {
	step, last := stride*8, len(dst)-vectorBytes
	p, out := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0])
	sign, nan := archsimd.BroadcastUint64x4(signBit), archsimd.BroadcastUint64x4(nan64).AsFloat64x4()
	for at := 0; at < len(dst); at += 2 * vectorBytes {
		left, right := min(at, last), min(at+vectorBytes, last) // the last vectors may overlap
		a, b := flip64(load64(p, left), sign), flip64(load64(p, right), sign)
		aNaNs, bNaNs := a.IsNaN(), b.IsNaN()
		q := p
		for range n - 1 {
			q = unsafe.Add(q, step)
			c, d := flip64(load64(q, left), sign), flip64(load64(q, right), sign)
			a, b, aNaNs, bNaNs = a.Max(c), b.Max(d), aNaNs.Or(c.IsNaN()), bNaNs.Or(d.IsNaN())
		}
		store64(out, left, nan.Merge(flip64(a, sign), aNaNs))
		store64(out, right, nan.Merge(flip64(b, sign), bNaNs))
	}
	archsimd.ClearAVXUpperBits()
}

func find64(x, value []byte) int {
	if len(x) < vectorBytes {
		return find[float64](x, value)
	}
	p, last := unsafe.Pointer(&x[0]), len(x)-vectorBytes
	want, found := archsimd.BroadcastUint64x4(view[uint64](value)[0]).AsFloat64x4(), 0
	at := 0
	for ; at <= len(x)-stepBytes; at += stepBytes { // skips to the step that holds it
		q := unsafe.Add(p, at)
		a, b, c, d := load64(q, 0), load64(q, 32), load64(q, 64), load64(q, 96)
		equal := a.Equal(want).Or(b.Equal(want)).Or(c.Equal(want).Or(d.Equal(want)))
		if equal.Or(a.IsNaN().Or(b.IsNaN()).Or(c.IsNaN().Or(d.IsNaN()))).ToBits() != 0 {
			break
		}
	}
	for ; at < len(x); at += vectorBytes {
		from := min(at, last)
		v := load64(p, from)
		if hits := v.Equal(want).Or(v.IsNaN()).ToBits(); hits != 0 {
			found = from/8 + bits.TrailingZeros8(hits)
			break
		}
	}
	archsimd.ClearAVXUpperBits()
	return found
}

func findEach64(dst []int64, x, values []byte, n int) {
	for i, value := range view[uint64](values) {
		p, hits := unsafe.Pointer(&x[i*n*8:][:n*8][0]), uint64(0)
		want := archsimd.BroadcastUint64x4(value).AsFloat64x4()
		for at := 0; at < n; at += 4 {
			from := min(at, n-4)
			v := load64(p, from*8)
			hits |= uint64(v.Equal(want).Or(v.IsNaN()).ToBits()) << (from & 63)
		}
		dst[i] = int64(bits.TrailingZeros64(hits))
	}
	archsimd.ClearAVXUpperBits()
}

func deviationRows64(dst, x, center []byte, n, stride int) {
	step, last := stride*8, len(dst)-vectorBytes
	p, out, middle := unsafe.Pointer(&x[:(n-1)*step+len(dst)][0]), unsafe.Pointer(&dst[0]), unsafe.Pointer(&center[:len(dst)][0])
	for at := 0; at < len(dst); at += 2 * vectorBytes {
		left, right := min(at, last), min(at+vectorBytes, last) // the last vectors may overlap
		var a, b archsimd.Float64x4
		for i, c, d := 0, load64(middle, left), load64(middle, right); i < n; i++ {
			e, f := load64(p, i*step+left).Sub(c), load64(p, i*step+right).Sub(d)
			a, b = a.Add(e.Mul(e)), b.Add(f.Mul(f))
		}
		store64(out, left, a)
		store64(out, right, b)
	}
	archsimd.ClearAVXUpperBits()
}
