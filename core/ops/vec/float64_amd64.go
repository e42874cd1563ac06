//go:build goexperiment.simd

package vec

import (
	"math"
	"simd/archsimd"
	"unsafe"
)

// This file and float32_amd64.go are twins: Go does not inline vector methods through type parameters.

type (
	f64s = archsimd.Float64x4
	i64s = archsimd.Int64x4
)

// k64 holds the constants, each in every lane.
var k64 struct {
	zero, half, one, two, inf, nan           f64s
	log2e, minusLn2Hi, minusLn2Lo, rounder   f64s
	expMin, expMax, expm1Min, tanhMax        f64s
	smallest, subnormalScale, subnormalShift f64s
	twoOverPi, trigMax                       f64s
	minusHalfPi                              [3]f64s
	exp                                      [12]f64s // 1/2!, 1/3!, ...
	log                                      [10]f64s // 2/3, 2/5, ...
	sin, cos                                 [8]f64s  // -1/3!, 1/5!, ... and -1/2!, 1/4!, ...
	sign, fraction, fractionBits             i64s
	highBits, sqrtHalf, lowestBit            i64s
}

func useVectors64() {
	all, k := archsimd.BroadcastFloat64x4, &k64
	k.half, k.one, k.two = all(0.5), all(1), all(2)
	k.inf, k.nan = all(math.Inf(1)), all(math.NaN())
	k.log2e, k.minusLn2Hi, k.minusLn2Lo = all(math.Log2E), all(-0x1.62e42feep-1), all(0x1.62e42feep-1-math.Ln2)
	// Adding rounder leaves the nearest integer, plus the exponent's bias, in the low bits.
	k.rounder = all(0x1.8p52 + 1023)
	k.expMin, k.expMax, k.expm1Min, k.tanhMax = all(-746), all(710), all(-40), all(20)
	k.smallest, k.subnormalScale, k.subnormalShift = all(0x1p-1022), all(0x1p52), all(52)
	k.twoOverPi, k.trigMax = all(2/math.Pi), all(0x1p40)
	const halfPi0, halfPi1 = 0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54
	k.minusHalfPi = [3]f64s{all(-halfPi0), all(-halfPi1), all(halfPi0 + halfPi1 - math.Pi/2)}
	for i := range k.exp {
		k.exp[i] = all(taylor(i + 2))
	}
	for i := range k.log {
		k.log[i] = all(2 / float64(2*i+3))
	}
	for i := range k.sin {
		sign := float64(i%2*2 - 1)
		k.sin[i], k.cos[i] = all(sign*taylor(2*i+3)), all(sign*taylor(2*i+2))
	}
	k.sign, k.fraction = archsimd.BroadcastInt64x4(math.MinInt64), archsimd.BroadcastInt64x4(1<<52-1)
	k.sqrtHalf, k.lowestBit = all(math.Sqrt2/2).AsInt64x4(), archsimd.BroadcastInt64x4(1)
	k.highBits, k.fractionBits = archsimd.BroadcastInt64x4(-1<<12), archsimd.BroadcastInt64x4(52)
	archsimd.ClearAVXUpperBits()

	Exp.vector64, Expm1.vector64 = over64(exp64), over64(expm1Of64)
	Log.vector64, Log1p.vector64 = over64(log64), over64(log1p64)
	Tanh.vector64, Sigmoid.vector64 = over64(tanh64), over64(sigmoid64)
	Sin.vector64, Cos.vector64 = over64(sin64), over64(cos64)
}

// over64 extends f to slices of equal length.
func over64(f func(f64s) f64s) func(dst, src []float64) {
	return func(dst, src []float64) {
		to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
		whole := len(dst) &^ (4 - 1)
		for at := 0; at < whole*8; at += 32 {
			f(archsimd.LoadFloat64x4((*[4]float64)(unsafe.Add(from, at)))).Store((*[4]float64)(unsafe.Add(to, at)))
		}
		archsimd.ClearAVXUpperBits()
		if whole < len(dst) {
			// Masked loads would be shorter, but checkptr refuses them at the end of an allocation.
			var rest [4]float64
			copy(rest[:], src[whole:])
			f(archsimd.LoadFloat64x4(&rest)).Store(&rest)
			archsimd.ClearAVXUpperBits()
			copy(dst[whole:], rest[:])
		}
	}
}

func abs64(x f64s) f64s { return x.AsInt64x4().AndNot(k64.sign).AsFloat64x4() }

// withSign64 gives the non-negative y the sign of x.
func withSign64(y, x f64s) f64s { return y.AsInt64x4().Or(x.AsInt64x4().And(k64.sign)).AsFloat64x4() }

// power64 returns 2^n, given n + rounder.
func power64(rounded f64s) f64s { return rounded.AsInt64x4().ShiftAllLeft(52).AsFloat64x4() }

// reduce64 returns q and an integer n such that exp(x) = (1 + q) 2^n.
func reduce64(x f64s) (q, n f64s) {
	k := &k64
	n = x.MulAdd(k.log2e, k.rounder).Sub(k.rounder)
	r := n.MulAdd(k.minusLn2Lo, n.MulAdd(k.minusLn2Hi, x))
	r2 := r.Mul(r)
	even := k.exp[10].MulAdd(r2, k.exp[8]).MulAdd(r2, k.exp[6]).MulAdd(r2, k.exp[4])
	even = even.MulAdd(r2, k.exp[2]).MulAdd(r2, k.exp[0])
	odd := k.exp[11].MulAdd(r2, k.exp[9]).MulAdd(r2, k.exp[7]).MulAdd(r2, k.exp[5])
	odd = odd.MulAdd(r2, k.exp[3]).MulAdd(r2, k.exp[1])
	return odd.MulAdd(r, even).MulAdd(r2, r), n
}

func exp64(x f64s) f64s {
	k := &k64
	q, n := reduce64(x)
	// 2^n is applied in two halves, since it may itself be out of range.
	first := n.MulAdd(k.half, k.rounder)
	scale := power64(first)
	y := q.MulAdd(scale, scale).Mul(power64(n.Sub(first.Sub(k.rounder)).Add(k.rounder)))
	return k.zero.Merge(k.inf.Merge(y, x.Greater(k.expMax)), x.Less(k.expMin))
}

func expm1Of64(x f64s) f64s {
	k := &k64
	q, n := reduce64(k.expm1Min.Merge(x, x.Less(k.expm1Min)))
	// Half of the result is in range even when 2^n is not.
	scale := power64(n.Sub(k.one).Add(k.rounder))
	y := q.MulAdd(scale, scale.Sub(k.half))
	y = k.inf.Merge(y.Add(y), x.Greater(k.expMax))
	return q.Merge(y, n.Equal(k.zero)).Merge(x, x.NotEqual(k.zero))
}

func tanh64(x f64s) f64s {
	k := &k64
	a := abs64(x)
	a = k.tanhMax.Merge(a, a.Greater(k.tanhMax))
	q, n := reduce64(a.Add(a))
	scale := power64(n.Add(k.rounder))
	t := q.MulAdd(scale, scale.Sub(k.one))
	return withSign64(t.Div(t.Add(k.two)), x)
}

func sigmoid64(x f64s) f64s {
	k := &k64
	e := exp64(x.AsInt64x4().Or(k.sign).AsFloat64x4())
	return e.Merge(k.one, x.Less(k.zero)).Div(e.Add(k.one))
}

func log64(x f64s) f64s {
	k := &k64
	if x.GreaterEqual(k.smallest).And(x.Less(k.inf)).ToBits() == 1<<4-1 {
		return logOfNormal64(x, k.zero)
	}
	subnormal := x.Less(k.smallest)
	y := logOfNormal64(x.Mul(k.subnormalScale).Merge(x, subnormal), k.subnormalShift.Masked(subnormal))
	y = k.zero.Sub(k.inf).Merge(y, x.Equal(k.zero))
	return k.nan.Merge(y, x.Less(k.zero)).Merge(x, x.Less(k.inf))
}

// logOfNormal64 returns log(x / 2^shift). With x = (1 + f) 2^n and 1 + f near 1, it sums
// the series of 2 atanh(s), s = f / (2 + f), keeping the exact leading term f apart.
func logOfNormal64(x, shift f64s) f64s {
	k := &k64
	bits := x.AsInt64x4().Sub(k.sqrtHalf)
	f := bits.And(k.fraction).Add(k.sqrtHalf).AsFloat64x4().Sub(k.one)
	// ShiftAllRight would load its count with an SSE instruction, which stalls among AVX ones.
	biased := bits.Add(k.one.AsInt64x4()).AsUint64x4().ShiftRight(k.fractionBits.AsUint64x4()).AsInt64x4()
	minusN := k.rounder.Add(shift).Sub(k.rounder.AsInt64x4().And(k.highBits).Or(biased).AsFloat64x4())
	s := f.Div(f.Add(k.two))
	z, halfSquare := s.Mul(s), f.Mul(f).Mul(k.half)
	series := k.log[9].MulAdd(z, k.log[8]).MulAdd(z, k.log[7]).MulAdd(z, k.log[6])
	series = series.MulAdd(z, k.log[5]).MulAdd(z, k.log[4]).MulAdd(z, k.log[3])
	series = series.MulAdd(z, k.log[2]).MulAdd(z, k.log[1]).MulAdd(z, k.log[0])
	small := s.MulAdd(series.MulAdd(z, halfSquare), minusN.Mul(k.minusLn2Lo))
	return minusN.MulAdd(k.minusLn2Hi, f.Sub(halfSquare.Sub(small)))
}

// log1p64 corrects log(1 + x) for the rounding of the sum.
func log1p64(x f64s) f64s {
	k := &k64
	u := x.Add(k.one)
	lost := x.Sub(u.Sub(k.one)).Div(u)
	y := log64(u).Add(k.zero.Merge(lost, lost.IsNaN()))
	return x.Merge(y, u.Equal(k.one))
}

func sin64(x f64s) f64s { return x.Merge(sine64(x, k64.zero, Sin), x.Equal(k64.zero)) }

func cos64(x f64s) f64s { return sine64(x, k64.one, Cos) }

// sine64 returns sin(x + quarters π/2), which is f(x).
func sine64(x, quarters f64s, f *Func) f64s {
	k := &k64
	n := x.Mul(k.twoOverPi).RoundToEven()
	r := n.MulAdd(k.minusHalfPi[2], n.MulAdd(k.minusHalfPi[1], n.MulAdd(k.minusHalfPi[0], x)))
	z := r.Mul(r)
	sin := k.sin[7].MulAdd(z, k.sin[6]).MulAdd(z, k.sin[5]).MulAdd(z, k.sin[4])
	sin = sin.MulAdd(z, k.sin[3]).MulAdd(z, k.sin[2]).MulAdd(z, k.sin[1])
	sin = sin.MulAdd(z, k.sin[0])
	cos := k.cos[7].MulAdd(z, k.cos[6]).MulAdd(z, k.cos[5]).MulAdd(z, k.cos[4])
	cos = cos.MulAdd(z, k.cos[3]).MulAdd(z, k.cos[2]).MulAdd(z, k.cos[1])
	cos = cos.MulAdd(z, k.cos[0])
	quadrant := n.Add(quarters).Add(k.rounder).Add(k.one).AsInt64x4() // the bias plus one is a multiple of four
	y := sin.MulAdd(z.Mul(r), r).Merge(cos.MulAdd(z, k.one), quadrant.And(k.lowestBit).Equal(k.zero.AsInt64x4()))
	y = y.AsInt64x4().Xor(quadrant.ShiftAllLeft(64 - 2).And(k.sign)).AsFloat64x4()
	if far := abs64(x).Greater(k.trigMax).ToBits(); far != 0 {
		return redo64(y, x, far, f)
	}
	return y
}

// redo64 replaces some lanes of y by the portable f of x.
func redo64(y, x f64s, lanes uint8, f *Func) f64s {
	var in, out [4]float64
	x.Store(&in)
	y.Store(&out)
	archsimd.ClearAVXUpperBits()
	for i := range out {
		if lanes>>i&1 != 0 {
			out[i] = f.scalar(in[i])
		}
	}
	return archsimd.LoadFloat64x4(&out)
}
