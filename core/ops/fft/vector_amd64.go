//go:build goexperiment.simd

package fft

import (
	"math"
	"simd/archsimd"
	"unsafe"
)

// The passes of passes.go, on two complex numbers at a time. Where a count is odd, the last
// two overlap those before. Go's scalar float code would stall among these, so there is none.

func init() {
	if archsimd.X86.AVX2() && archsimd.X86.FMA() {
		vectorPasses = [...]vectorPass{2: vectorPass2, 3: vectorPass3, 4: vectorPass4, 5: vectorPass5}
		vectorFirstPass4 = firstVectorPass4
	}
}

type pair = archsimd.Float64x4

func start(x []complex128) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(x)) }

// load and store take unchecked positions, in elements.
func load(p unsafe.Pointer, i int) pair {
	return archsimd.LoadFloat64x4((*[4]float64)(unsafe.Add(p, i*16)))
}

func store(p unsafe.Pointer, i int, z pair) { z.Store((*[4]float64)(unsafe.Add(p, i*16))) }

func single(p unsafe.Pointer, i int) *[2]float64 { return (*[2]float64)(unsafe.Add(p, i*16)) }

// gather loads elements i and j.
func gather(p unsafe.Pointer, i, j int) (z pair) {
	return z.SetLo(archsimd.LoadFloat64x2(single(p, i))).SetHi(archsimd.LoadFloat64x2(single(p, j)))
}

func swapped(z pair) pair { return z.SelectFromPairGrouped(1, 0, z) }

// times multiplies complex numbers.
func times(z, w pair) pair {
	return z.MulAddSub(w.SelectFromPairGrouped(0, 0, w), swapped(z).Mul(w.SelectFromPairGrouped(1, 1, w)))
}

func splat(v float64) [4]float64 { return [4]float64{v, v, v, v} }

// minusI times a swapped pair is -i·scale times the pair.
func minusI(scale float64) [4]float64 { return [4]float64{scale, -scale, scale, -scale} }

var (
	byMinusI, byHalf, bySin60 = minusI(1), splat(0.5), minusI(math.Sqrt(3) / 2)
	byCos72, bySin72          = splat(cos72), minusI(sin72)
	byCos144, bySin144        = splat(cos144), minusI(sin144)
)

func vectorPass2(from, to, roots []complex128, stride int) {
	x, y, part := start(from), start(to), len(from)/2
	for at := 0; at < part; at += stride {
		w := gather(start(roots), at, at)
		for q := 0; q < stride; q += 2 {
			i := at + min(q, stride-2)
			a, b := load(x, i), load(x, i+part)
			store(y, at+i, a.Add(b))
			store(y, at+i+stride, times(a.Sub(b), w))
		}
	}
	archsimd.ClearAVXUpperBits()
}

func vectorPass3(from, to, roots []complex128, stride int) {
	x, y, r, part := start(from), start(to), start(roots), len(from)/3
	half, sin60 := archsimd.LoadFloat64x4(&byHalf), archsimd.LoadFloat64x4(&bySin60)
	for at := 0; at < part; at += stride {
		w1, w2 := gather(r, at, at), gather(r, 2*at, 2*at)
		for q := 0; q < stride; q += 2 {
			i := at + min(q, stride-2)
			a, b, c, o := load(x, i), load(x, i+part), load(x, i+2*part), 2*at+i
			sum := b.Add(c)
			even, odd := a.Sub(sum.Mul(half)), swapped(b.Sub(c)).Mul(sin60)
			store(y, o, a.Add(sum))
			store(y, o+stride, times(even.Add(odd), w1))
			store(y, o+2*stride, times(even.Sub(odd), w2))
		}
	}
	archsimd.ClearAVXUpperBits()
}

func firstVectorPass4(from, to, roots []complex128) {
	x, y, r, part := start(from), start(to), start(roots), len(from)/4
	turn := archsimd.LoadFloat64x4(&byMinusI)
	for next := 0; next < part; next += 2 {
		at := min(next, part-2)
		a, b, c, d := load(x, at), load(x, at+part), load(x, at+2*part), load(x, at+3*part)
		s0, d0, s1, d1 := a.Add(c), a.Sub(c), b.Add(d), swapped(b.Sub(d)).Mul(turn)
		a, b = s0.Add(s1), times(d0.Add(d1), load(r, at))
		c, d = times(s0.Sub(s1), gather(r, 2*at, 2*at+2)), times(d0.Sub(d1), gather(r, 3*at, 3*at+3))
		store(y, 4*at, a.Select128FromPair(0, 2, b))
		store(y, 4*at+2, c.Select128FromPair(0, 2, d))
		store(y, 4*at+4, a.Select128FromPair(1, 3, b))
		store(y, 4*at+6, c.Select128FromPair(1, 3, d))
	}
	archsimd.ClearAVXUpperBits()
}

func vectorPass4(from, to, roots []complex128, stride int) {
	x, y, r, part := start(from), start(to), start(roots), len(from)/4
	turn := archsimd.LoadFloat64x4(&byMinusI)
	for at := 0; at < part; at += stride {
		w1, w2, w3 := gather(r, at, at), gather(r, 2*at, 2*at), gather(r, 3*at, 3*at)
		for i := at; i < at+stride; i += 2 { // these passes come first, so the stride is even
			a, b, c, d, o := load(x, i), load(x, i+part), load(x, i+2*part), load(x, i+3*part), 3*at+i
			s0, d0, s1, d1 := a.Add(c), a.Sub(c), b.Add(d), swapped(b.Sub(d)).Mul(turn)
			store(y, o, s0.Add(s1))
			if b, c, d = d0.Add(d1), s0.Sub(s1), d0.Sub(d1); at > 0 { // or else the roots are 1
				b, c, d = times(b, w1), times(c, w2), times(d, w3)
			}
			store(y, o+stride, b)
			store(y, o+2*stride, c)
			store(y, o+3*stride, d)
		}
	}
	archsimd.ClearAVXUpperBits()
}

func vectorPass5(from, to, roots []complex128, stride int) {
	x, y, r, part := start(from), start(to), start(roots), len(from)/5
	c1, c2 := archsimd.LoadFloat64x4(&byCos72), archsimd.LoadFloat64x4(&byCos144)
	t1, t2 := archsimd.LoadFloat64x4(&bySin72), archsimd.LoadFloat64x4(&bySin144)
	for at := 0; at < part; at += stride {
		w1, w2, w3, w4 := gather(r, at, at), gather(r, 2*at, 2*at), gather(r, 3*at, 3*at), gather(r, 4*at, 4*at)
		for q := 0; q < stride; q += 2 {
			i := at + min(q, stride-2)
			a, b, c, d, e, o := load(x, i), load(x, i+part), load(x, i+2*part), load(x, i+3*part), load(x, i+4*part), 4*at+i
			s1, d1, s2, d2 := b.Add(e), swapped(b.Sub(e)), c.Add(d), swapped(c.Sub(d))
			store(y, o, a.Add(s1).Add(s2))
			even, odd := s2.MulAdd(c2, s1.MulAdd(c1, a)), d1.MulAdd(t1, d2.Mul(t2))
			store(y, o+stride, times(even.Add(odd), w1))
			store(y, o+4*stride, times(even.Sub(odd), w4))
			even, odd = s2.MulAdd(c1, s1.MulAdd(c2, a)), d1.Mul(t2).Sub(d2.Mul(t1))
			store(y, o+2*stride, times(even.Add(odd), w2))
			store(y, o+3*stride, times(even.Sub(odd), w3))
		}
	}
	archsimd.ClearAVXUpperBits()
}
