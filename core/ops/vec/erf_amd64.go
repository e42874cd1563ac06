//go:build goexperiment.simd

package vec

import "simd/archsimd"

// kErf holds least-squares fits at Chebyshev points, lowest power first.
var kErf struct {
	// near is erf(x)/x - 1 as a polynomial in x², up to x = 1.
	near [7]f32s
	// far is log erfc(x) as a polynomial in x - 1, up to x = 4, beyond which erf rounds to 1.
	far   [7]f32s
	limit f32s
}

func useErf32() {
	for i, c := range [...]float32{0.128379166, -0.37612626, 0.112835966, -0.0268543065, 0.00518926978, -0.000801848946, 7.88128309e-05} {
		kErf.near[i] = archsimd.BroadcastFloat32x8(c)
	}
	for i, c := range [...]float32{-1.84960556, -2.63896585, -0.843131483, -0.0414475836, 0.00980094541, -0.00176059688, 0.00016872205} {
		kErf.far[i] = archsimd.BroadcastFloat32x8(c)
	}
	kErf.limit = archsimd.BroadcastFloat32x8(4)
	archsimd.ClearAVXUpperBits()
	Erf.vector32 = over32(erf32)
}

func erf32(x f32s) f32s {
	k, a := &kErf, abs32(x)
	a = k.limit.Merge(a, a.Greater(k.limit))
	near := a.MulAdd(horner6(a.Mul(a), &k.near), a)
	q, n := reduce32(horner6(a.Sub(k32.one), &k.far))
	scale := power32(n.Add(k32.rounder))
	return withSign32(k32.one.Sub(q.MulAdd(scale, scale)).Merge(near, a.Greater(k32.one)), x)
}

func horner6(x f32s, c *[7]f32s) f32s {
	return c[6].MulAdd(x, c[5]).MulAdd(x, c[4]).MulAdd(x, c[3]).MulAdd(x, c[2]).MulAdd(x, c[1]).MulAdd(x, c[0])
}
