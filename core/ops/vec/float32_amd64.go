//go:build goexperiment.simd

package vec

import (
	"math"
	"simd/archsimd"
	"unsafe"
)

// This file and float64_amd64.go are twins: Go does not inline vector methods through type parameters.

type (
	f32s = archsimd.Float32x8
	i32s = archsimd.Int32x8
)

var k32 constants32

// constants32 holds the constants, each in every lane.
type constants32 struct {
	zero, half, one, two, inf, nan           f32s
	log2e, minusLn2Hi, minusLn2Lo, rounder   f32s
	expMin, expMax, expm1Min, tanhMax        f32s
	smallest, subnormalScale, subnormalShift f32s
	twoOverPi, trigMax                       f32s
	minusHalfPi                              [3]f32s
	exp                                      [6]f32s // 1/2!, 1/3!, ...
	log                                      [4]f32s // 2/3, 2/5, ...
	sin, cos                                 [5]f32s // -1/3!, 1/5!, ... and -1/2!, 1/4!, ...
	sign, fraction, fractionBits             i32s
	highBits, sqrtHalf, lowestBit            i32s
}

func useVectors32() {
	all, k := archsimd.BroadcastFloat32x8, &k32
	k.half, k.one, k.two = all(0.5), all(1), all(2)
	k.inf, k.nan = all(float32(math.Inf(1))), all(float32(math.NaN()))
	k.log2e, k.minusLn2Hi, k.minusLn2Lo = all(math.Log2E), all(-0x1.62e4p-1), all(0x1.62e4p-1-math.Ln2)
	// Adding rounder leaves the nearest integer, plus the exponent's bias, in the low bits.
	k.rounder = all(0x1.8p23 + 127)
	k.expMin, k.expMax, k.expm1Min, k.tanhMax = all(-104), all(89), all(-40), all(20)
	k.smallest, k.subnormalScale, k.subnormalShift = all(0x1p-126), all(0x1p23), all(23)
	k.twoOverPi, k.trigMax = all(2/math.Pi), all(0x1p16)
	const halfPi0, halfPi1 = 0x1.921fb6p+0, -0x1.777a5cp-25
	k.minusHalfPi = [3]f32s{all(-halfPi0), all(-halfPi1), all(halfPi0 + halfPi1 - math.Pi/2)}
	for i := range k.exp {
		k.exp[i] = all(float32(taylor(i + 2)))
	}
	for i := range k.log {
		k.log[i] = all(2 / float32(2*i+3))
	}
	for i := range k.sin {
		sign := float64(i%2*2 - 1)
		k.sin[i], k.cos[i] = all(float32(sign*taylor(2*i+3))), all(float32(sign*taylor(2*i+2)))
	}
	k.sign, k.fraction = archsimd.BroadcastInt32x8(math.MinInt32), archsimd.BroadcastInt32x8(1<<23-1)
	k.sqrtHalf, k.lowestBit = all(math.Sqrt2/2).AsInt32x8(), archsimd.BroadcastInt32x8(1)
	k.highBits, k.fractionBits = archsimd.BroadcastInt32x8(-1<<12), archsimd.BroadcastInt32x8(23)
	archsimd.ClearAVXUpperBits()

	Exp.vector32, Expm1.vector32 = over32(exp32), over32(expm1Of32)
	Log.vector32, Log1p.vector32 = over32(log32), over32(log1p32)
	Tanh.vector32, Sigmoid.vector32 = over32(tanh32), over32(sigmoid32)
	Sin.vector32, Cos.vector32 = over32(sin32), over32(cos32)
}

// over32 extends f to slices of equal length.
func over32(f func(f32s) f32s) func(dst, src []float32) {
	return func(dst, src []float32) {
		to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
		whole := len(dst) &^ (8 - 1)
		for at := 0; at < whole*4; at += 32 {
			f(archsimd.LoadFloat32x8((*[8]float32)(unsafe.Add(from, at)))).Store((*[8]float32)(unsafe.Add(to, at)))
		}
		archsimd.ClearAVXUpperBits()
		if whole < len(dst) {
			// Masked loads would be shorter, but checkptr refuses them at the end of an allocation.
			var rest [8]float32
			copy(rest[:], src[whole:])
			f(archsimd.LoadFloat32x8(&rest)).Store(&rest)
			archsimd.ClearAVXUpperBits()
			copy(dst[whole:], rest[:])
		}
	}
}

func abs32(x f32s) f32s { return x.AsInt32x8().AndNot(k32.sign).AsFloat32x8() }

// withSign32 gives the non-negative y the sign of x.
func withSign32(y, x f32s) f32s { return y.AsInt32x8().Or(x.AsInt32x8().And(k32.sign)).AsFloat32x8() }

// power32 returns 2^n, given n + rounder.
func power32(rounded f32s) f32s { return rounded.AsInt32x8().ShiftAllLeft(23).AsFloat32x8() }

// reduce32 returns q and an integer n such that exp(x) = (1 + q) 2^n.
func reduce32(x f32s) (q, n f32s) {
	k := &k32
	n = x.MulAdd(k.log2e, k.rounder).Sub(k.rounder)
	r := n.MulAdd(k.minusLn2Lo, n.MulAdd(k.minusLn2Hi, x))
	r2 := r.Mul(r)
	even := k.exp[4].MulAdd(r2, k.exp[2]).MulAdd(r2, k.exp[0])
	odd := k.exp[5].MulAdd(r2, k.exp[3]).MulAdd(r2, k.exp[1])
	return odd.MulAdd(r, even).MulAdd(r2, r), n
}

func exp32(x f32s) f32s {
	k := &k32
	q, n := reduce32(x)
	// 2^n is applied in two halves, since it may itself be out of range.
	first := n.MulAdd(k.half, k.rounder)
	scale := power32(first)
	y := q.MulAdd(scale, scale).Mul(power32(n.Sub(first.Sub(k.rounder)).Add(k.rounder)))
	return k.zero.Merge(k.inf.Merge(y, x.Greater(k.expMax)), x.Less(k.expMin))
}

func expm1Of32(x f32s) f32s {
	k := &k32
	q, n := reduce32(k.expm1Min.Merge(x, x.Less(k.expm1Min)))
	// Half of the result is in range even when 2^n is not.
	scale := power32(n.Sub(k.one).Add(k.rounder))
	y := q.MulAdd(scale, scale.Sub(k.half))
	y = k.inf.Merge(y.Add(y), x.Greater(k.expMax))
	return q.Merge(y, n.Equal(k.zero)).Merge(x, x.NotEqual(k.zero))
}

func tanh32(x f32s) f32s {
	k := &k32
	a := abs32(x)
	a = k.tanhMax.Merge(a, a.Greater(k.tanhMax))
	q, n := reduce32(a.Add(a))
	scale := power32(n.Add(k.rounder))
	t := q.MulAdd(scale, scale.Sub(k.one))
	return withSign32(t.Div(t.Add(k.two)), x)
}

func sigmoid32(x f32s) f32s {
	k := &k32
	e := exp32(x.AsInt32x8().Or(k.sign).AsFloat32x8())
	return e.Merge(k.one, x.Less(k.zero)).Div(e.Add(k.one))
}

func log32(x f32s) f32s {
	k := &k32
	if x.GreaterEqual(k.smallest).And(x.Less(k.inf)).ToBits() == 1<<8-1 {
		return logOfNormal32(x, k.zero)
	}
	subnormal := x.Less(k.smallest)
	y := logOfNormal32(x.Mul(k.subnormalScale).Merge(x, subnormal), k.subnormalShift.Masked(subnormal))
	y = k.zero.Sub(k.inf).Merge(y, x.Equal(k.zero))
	return k.nan.Merge(y, x.Less(k.zero)).Merge(x, x.Less(k.inf))
}

// logOfNormal32 returns log(x / 2^shift). With x = (1 + f) 2^n and 1 + f near 1, it sums
// the series of 2 atanh(s), s = f / (2 + f), keeping the exact leading term f apart.
func logOfNormal32(x, shift f32s) f32s {
	k := &k32
	bits := x.AsInt32x8().Sub(k.sqrtHalf)
	f := bits.And(k.fraction).Add(k.sqrtHalf).AsFloat32x8().Sub(k.one)
	// ShiftAllRight would load its count with an SSE instruction, which stalls among AVX ones.
	biased := bits.Add(k.one.AsInt32x8()).AsUint32x8().ShiftRight(k.fractionBits.AsUint32x8()).AsInt32x8()
	minusN := k.rounder.Add(shift).Sub(k.rounder.AsInt32x8().And(k.highBits).Or(biased).AsFloat32x8())
	s := f.Div(f.Add(k.two))
	z, halfSquare := s.Mul(s), f.Mul(f).Mul(k.half)
	series := k.log[3].MulAdd(z, k.log[2]).MulAdd(z, k.log[1]).MulAdd(z, k.log[0])
	small := s.MulAdd(series.MulAdd(z, halfSquare), minusN.Mul(k.minusLn2Lo))
	return minusN.MulAdd(k.minusLn2Hi, f.Sub(halfSquare.Sub(small)))
}

// log1p32 corrects log(1 + x) for the rounding of the sum.
func log1p32(x f32s) f32s {
	k := &k32
	u := x.Add(k.one)
	lost := x.Sub(u.Sub(k.one)).Div(u)
	y := log32(u).Add(k.zero.Merge(lost, lost.IsNaN()))
	return x.Merge(y, u.Equal(k.one))
}

func sin32(x f32s) f32s { return x.Merge(sine32(x, k32.zero, Sin), x.Equal(k32.zero)) }

func cos32(x f32s) f32s { return sine32(x, k32.one, Cos) }

// sine32 returns sin(x + quarters π/2), which is f(x).
func sine32(x, quarters f32s, f *Func) f32s {
	k := &k32
	n := x.Mul(k.twoOverPi).RoundToEven()
	r := n.MulAdd(k.minusHalfPi[2], n.MulAdd(k.minusHalfPi[1], n.MulAdd(k.minusHalfPi[0], x)))
	z := r.Mul(r)
	sin := k.sin[4].MulAdd(z, k.sin[3]).MulAdd(z, k.sin[2]).MulAdd(z, k.sin[1])
	sin = sin.MulAdd(z, k.sin[0])
	cos := k.cos[4].MulAdd(z, k.cos[3]).MulAdd(z, k.cos[2]).MulAdd(z, k.cos[1])
	cos = cos.MulAdd(z, k.cos[0])
	quadrant := n.Add(quarters).Add(k.rounder).Add(k.one).AsInt32x8() // the bias plus one is a multiple of four
	y := sin.MulAdd(z.Mul(r), r).Merge(cos.MulAdd(z, k.one), quadrant.And(k.lowestBit).Equal(k.zero.AsInt32x8()))
	y = y.AsInt32x8().Xor(quadrant.ShiftAllLeft(32 - 2).And(k.sign)).AsFloat32x8()
	if far := abs32(x).Greater(k.trigMax).ToBits(); far != 0 {
		return redo32(y, x, far, f)
	}
	return y
}

// redo32 replaces some lanes of y by the portable f of x.
func redo32(y, x f32s, lanes uint8, f *Func) f32s {
	var in, out [8]float32
	x.Store(&in)
	y.Store(&out)
	archsimd.ClearAVXUpperBits()
	for i := range out {
		if lanes>>i&1 != 0 {
			out[i] = float32(f.scalar(float64(in[i])))
		}
	}
	return archsimd.LoadFloat32x8(&out)
}
