//go:build goexperiment.simd

package attention

import (
	"simd/archsimd"

	"github.com/tensorwire/tensorwire/core/ops/vec"
)

func init() {
	if vec.Enabled() {
		kernelSets = append(kernelSets, kernelSet{8, 2, productAVX2, dotsAVX2, turnAVX2})
		if archsimd.X86.AVX512() {
			kernelSets = append(kernelSets, kernelSet{16, 4, productAVX512, dotsAVX2, turnAVX2})
		}
	}
}

func productAVX2(t *tile)
func productAVX512(t *tile)
func dotsAVX2(t *tile)
func turnAVX2(t *tile)
