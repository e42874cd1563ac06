//go:build goexperiment.simd

package conv

import (
	"simd/archsimd"
	"unsafe"
)

func init() {
	if !archsimd.X86.AVX2() || !archsimd.X86.FMA() {
		return
	}
	narrow := kernelSet{
		name: "AVX2", tiles: []tileKernels{{narrowSeveral, narrowSingle}}, lanewise: narrowLanewise, transpose: transposeSquares,
		affine: affineRun, sums: sumRun, affineRow: affineRow, maxima: findMaxima, transforms: vectorTransforms,
	}
	available = append(available, &narrow)
	if archsimd.X86.AVX512() {
		wide := narrow
		wide.name, wide.lanewise = "AVX-512", wideLanewise
		wide.tiles = []tileKernels{{several1, single1}, {several2, single2}, {several3, single3}, {several4, single4}}
		available = append(available, &wide)
	}
	chosen = available[len(available)-1]
}

func narrowSeveral(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func narrowSingle(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func narrowLanewise(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func wideLanewise(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func several1(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func several2(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func several3(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func several4(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func single1(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func single2(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func single3(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)
func single4(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)

func transposeSquares(dst, src unsafe.Pointer, dstDown, srcDown, dstStep, srcStep, count int)
func affineRun(dst, src, addend unsafe.Pointer, n int, centre, scale, offset, low, high float32)
func sumRun(x, y unsafe.Pointer, n int, a, b float32) (sum, product float32)
func findMaxima(values, winners, source unsafe.Pointer, rows, taps []int)
