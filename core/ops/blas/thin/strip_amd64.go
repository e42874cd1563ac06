//go:build goexperiment.simd

package thin

import "simd/archsimd"

func init() {
	if archsimd.X86.AVX2() && archsimd.X86.FMA() {
		kernels[4], kernels[8] = strip32, strip64
	}
}

//go:noescape
func strip32(s *strip)

//go:noescape
func strip64(s *strip)
