//go:build goexperiment.simd

package vec

import "simd/archsimd"

// Enabled reports whether vector code runs in this process. GODEBUG=cpu.avx2=off turns it off.
func Enabled() bool { return archsimd.X86.AVX2() && archsimd.X86.FMA() }

func init() {
	if Enabled() {
		useVectors32()
		useVectors64()
		useErf32()
		useGates32()
		useGates64()
		if level = avx2; archsimd.X86.AVX512() {
			level = avx512
			useWideVectors()
		}
	}
}

// taylor returns 1/n!.
func taylor(n int) float64 {
	factorial := 1.0
	for i := range n {
		factorial *= float64(i + 1)
	}
	return 1 / factorial
}
