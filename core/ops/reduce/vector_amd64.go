//go:build goexperiment.simd

package reduce

import (
	"simd/archsimd"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// The two widths are written out in vector32_amd64.go and vector64_amd64.go,
// because methods of type parameters are not compiled to instructions.
//
// Go's scalar float code is SSE, which stalls on some CPUs while the upper halves
// of the registers are in use. So the kernels do none, and clear them on leaving.

// accelerate replaces the float kernels with AVX2 ones if the CPU can run them.
func (t *familyTable) accelerate() {
	if !archsimd.X86.AVX2() {
		return
	}
	// A block gives each of the kernel's accumulators 16 terms, as in NumPy.
	f := &t[tensor.Float32]
	f.add.block, f.add.runs, f.add.rows = 512, addRuns32, addRows32
	f.greatest.runs, f.greatest.rows = maxRuns32, maxRows32
	f.least.runs, f.least.rows = minRuns32, minRows32
	f.find, f.findEach, f.deviations = find32, findEach32, deviationRows32

	f = &t[tensor.Float64]
	f.add.block, f.add.runs, f.add.rows = 256, addRuns64, addRows64
	f.greatest.runs, f.greatest.rows = maxRuns64, maxRows64
	f.least.runs, f.least.rows = minRuns64, minRows64
	f.find, f.findEach, f.deviations = find64, findEach64, deviationRows64
}

const (
	vectorBytes = 32
	// stepBytes is four vectors, whose independent chains hide each other's latency.
	stepBytes = 4 * vectorBytes
)

// lastBytes returns a mask of a vector's last n bytes.
func lastBytes(n int) archsimd.Uint8x32 { return archsimd.LoadUint8x32Slice(zerosThenOnes[n:]) }

var zerosThenOnes = func() (b [2 * vectorBytes]uint8) {
	for i := range vectorBytes {
		b[vectorBytes+i] = 0xff
	}
	return b
}()
