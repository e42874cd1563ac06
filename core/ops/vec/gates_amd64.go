//go:build goexperiment.simd

package vec

import (
	"math"
	"simd/archsimd"
)

// The normal distribution's tail beyond a is exp(-a²/2) t p(t - 1/2), with t = knee / (knee + a).
// Each p, and those of the exponentials, is a least-squares fit at Chebyshev points, lowest power first.
const knee32, knee64 = 3, 4

var (
	tailFit32 = [...]float32{
		0.243027887, 0.339554827, 0.306692999, 0.126018382, -0.0559079545, -0.0738859239, 0.0230928303, 0.0386478755, -0.0231461893,
	}
	tailFit64 = [...]float64{
		0.18882128260393788, 0.30394832098594604, 0.3871374007422197, 0.373043715919329, 0.2415862995626263,
		0.060321511731701256, -0.05567507778293563, -0.05218619051731573, 0.00853403180586361, 0.029580148068915974,
		-0.0004884060344458231, -0.017994027352713063, 0.0007321106614026665, 0.012124278418581982, -0.002560766241709868,
		-0.008371807861761948, 0.004327307933765196, 0.005134879021401844, -0.00505972604523227, -0.002116246604556065,
		0.0038365239660440404, 0.00018948580811865498, -0.001264091593273808,
	}
	expFit32  = [...]float32{1, 1, 0.49999988, 0.16666518, 0.041669536, 0.008368942, 0.0013751314}
	exp2Fit32 = [...]float32{1, 0.6931469, 0.24022238, 0.05550893, 0.009671698, 0.0013218672}
)

// splat is a constant in every lane of the widest vector.
type splat [16]float32

func splatOf(x float32) (s splat) {
	for i := range s {
		s[i] = x
	}
	return s
}

// gateConstants holds the constants of gates.h.
type gateConstants struct {
	one, half, bellRate, sign, magnitude           splat
	log2e, minusLn2Hi, minusLn2Lo, rounder, expMin splat
	tailMax, knee, density                         splat
	cubicMax, cubicMin, linear, cubic, cubicRate   splat
	exp                                            [len(expFit32)]splat
	exp2                                           [len(exp2Fit32)]splat
	tail                                           [len(tailFit32)]splat
	atanh                                          [7]splat
}

var (
	kGate   *gateConstants // on the heap, where no vector straddles a cache line
	kGate64 struct {
		tailMax, knee, density, minusHalf            f64s
		cubicMax, cubicMin, linear, cubic, cubicRate f64s
		tail                                         [len(tailFit64)]f64s
	}
)

// What runGate computes.
const (
	gateGelu = iota
	gateGeluSlope
	gateGeluTanh
	gateGeluTanhSlope
	gateSilu
	gateSiluSlope
	gateSoftplus
	gateExp // ExpTotal, for any length
)

// gateLanes divides the other lengths.
const gateLanes = 128

// The gate kernels are assembly to keep several vectors in flight. Both take the same steps.

//go:noescape
func gatesAVX2(which int, k *gateConstants, dst, src *float32, bytes int, shift float32) float32

//go:noescape
func gatesAVX512(which int, k *gateConstants, dst, src *float32, bytes int, shift float32) float32

func runGate(which int, dst, src []float32, shift float32) float32 {
	if level == avx512 {
		return gatesAVX512(which, kGate, &dst[0], &src[:len(dst)][0], 4*len(dst), shift)
	}
	return gatesAVX2(which, kGate, &dst[0], &src[:len(dst)][0], 4*len(dst), shift)
}

func useGates32() {
	all, k := splatOf, new(gateConstants)
	k.one, k.half, k.bellRate = all(1), all(0.5), all(-math.Log2E/2)
	k.sign, k.magnitude = all(math.Float32frombits(1<<31)), all(math.Float32frombits(1<<31-1))
	k.log2e, k.minusLn2Hi, k.minusLn2Lo, k.expMin = all(math.Log2E), all(-0x1.62e4p-1), all(0x1.62e4p-1-math.Ln2), all(-104)
	// The power of two is 2^64 too large and the polynomial as much too small, so that only their product is subnormal.
	k.rounder = all(0x1.8p23 + 127 + 64)
	for i, c := range expFit32 {
		k.exp[i] = all(c * 0x1p-64)
	}
	for i, c := range exp2Fit32 {
		k.exp2[i] = all(c * 0x1p-64)
	}
	for i, c := range tailFit32 {
		k.tail[i] = all(c)
	}
	k.tailMax, k.knee, k.density = all(14.5), all(knee32), all(PeakDensity)
	k.cubicMax, k.cubicMin = all(cubicMax), all(-cubicMax)
	k.linear, k.cubic, k.cubicRate = all(GeluLinear), all(GeluCubic), all(3*GeluCubic)
	for i := range k.atanh {
		k.atanh[i] = all(1 / float32((2*i+1)<<(2*i)))
	}
	kGate = k

	Gelu.vector32, GeluSlope.vector32 = padded(gateGelu), padded(gateGeluSlope)
	GeluTanh.vector32, GeluTanhSlope.vector32 = padded(gateGeluTanh), padded(gateGeluTanhSlope)
	Silu.vector32, SiluSlope.vector32 = padded(gateSilu), padded(gateSiluSlope)
	Softplus.vector32 = padded(gateSoftplus)
}

// padded extends a gate to any length.
func padded(which int) func(dst, src []float32) {
	return func(dst, src []float32) {
		whole := len(dst) &^ (gateLanes - 1)
		if whole > 0 {
			runGate(which, dst[:whole], src, 0)
		}
		if whole < len(dst) {
			var rest [gateLanes]float32
			copy(rest[:], src[whole:])
			runGate(which, rest[:], rest[:], 0)
			copy(dst[whole:], rest[:])
		}
	}
}

func exponentials32(dst, src []float32, shift float32) float32 {
	return runGate(gateExp, dst, src, shift)
}

func useGates64() {
	all, k := archsimd.BroadcastFloat64x4, &kGate64
	k.tailMax, k.knee, k.density, k.minusHalf = all(39), all(knee64), all(PeakDensity), all(-0.5)
	k.cubicMax, k.cubicMin = all(cubicMax), all(-cubicMax)
	k.linear, k.cubic, k.cubicRate = all(GeluLinear), all(GeluCubic), all(3*GeluCubic)
	for i, c := range tailFit64 {
		k.tail[i] = all(c)
	}
	archsimd.ClearAVXUpperBits()

	Gelu.vector64 = over64(func(x f64s) f64s {
		below, _ := normal64(x)
		return x.Mul(below)
	})
	GeluSlope.vector64 = over64(func(x f64s) f64s {
		below, bell := normal64(x)
		return x.MulAdd(bell.Mul(k.density), below)
	})
	GeluTanh.vector64 = over64(func(x f64s) f64s { return x.Mul(sigmoid64(cubic64(x, k.cubic))) })
	GeluTanhSlope.vector64 = over64(func(x f64s) f64s { return logisticSlope64(cubic64(x, k.cubic), cubic64(x, k.cubicRate)) })
	Silu.vector64 = over64(func(x f64s) f64s { return x.Mul(sigmoid64(x)) })
	SiluSlope.vector64 = over64(func(x f64s) f64s { return logisticSlope64(x, x) })
	Softplus.vector64 = over64(func(x f64s) f64s {
		return k64.zero.Merge(x, x.Less(k64.zero)).Add(log1p64(exp64(k64.zero.Sub(abs64(x)))))
	})
}

// normal64 returns the normal distribution function, and exp(-x²/2).
func normal64(x f64s) (below, bell f64s) {
	k, a := &kGate64, abs64(x)
	a = k.tailMax.Merge(a, a.Greater(k.tailMax))
	exponent := a.Mul(a).Mul(k.minusHalf)
	bell = exp64(exponent)
	bell = a.Mul(k.minusHalf).MulAdd(a, k64.zero.Sub(exponent)).MulAdd(bell, bell) // for the rounding of the square
	t := k.knee.Div(k.knee.Add(a))
	s := t.Add(k.minusHalf)
	s2, even, odd := s.Mul(s), k.tail[len(k.tail)-1], k64.zero
	for i := len(k.tail) - 3; i >= 0; i -= 2 {
		even, odd = even.MulAdd(s2, k.tail[i]), odd.MulAdd(s2, k.tail[i+1])
	}
	tail := odd.MulAdd(s, even).Mul(t).Mul(bell)
	return tail.Merge(k64.one.Sub(tail), x.Less(k64.zero)), bell
}

func cubic64(x, coefficient f64s) f64s {
	k := &kGate64
	x = k.cubicMax.Merge(k.cubicMin.Merge(x, x.Less(k.cubicMin)), x.Greater(k.cubicMax))
	return x.Mul(x).MulAdd(coefficient, k.linear).Mul(x)
}

func logisticSlope64(u, rate f64s) f64s {
	k := &k64
	e := exp64(k.zero.Sub(abs64(u)))
	share := k.one.Div(e.Add(k.one))
	return rate.MulAdd(e.Mul(share), e.Merge(k.one, u.Less(k.zero))).Mul(share)
}
