//go:build goexperiment.simd

package vec

import "simd/archsimd"

// Enabled reports whether vector code runs in this process. GODEBUG=cpu.avx2=off turns it off.
func Enabled() bool { return archsimd.X86.AVX2() && archsimd.X86.FMA() }

func init() {
	if Enabled() {
		useExponentials()
		if level = avx2; archsimd.X86.AVX512() {
			level = avx512
		}
	}
}
