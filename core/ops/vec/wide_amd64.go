//go:build goexperiment.simd

package vec

// These are the commonest float32 functions in AVX-512, for a positive multiple of wideLanes
// elements. They are assembly because the compiler spills their constants, which halves their
// speed. Each repeats its AVX2 twin step by step, so a result does not depend on the CPU.

const wideLanes = 16

//go:noescape
func wideExp32(k *constants32, dst, src []float32)

//go:noescape
func wideTanh32(k *constants32, dst, src []float32)

//go:noescape
func wideSigmoid32(k *constants32, dst, src []float32)

func useWideVectors() {
	widen(Exp, wideExp32)
	widen(Tanh, wideTanh32)
	widen(Sigmoid, wideSigmoid32)
}

// widen leaves only the last few elements to f's AVX2 code.
func widen(f *Func, wide func(k *constants32, dst, src []float32)) {
	narrow := f.vector32
	f.vector32 = func(dst, src []float32) {
		whole := len(dst) &^ (wideLanes - 1)
		if whole > 0 {
			wide(&k32, dst[:whole], src)
		}
		if whole < len(dst) {
			narrow(dst[whole:], src[whole:])
		}
	}
}
