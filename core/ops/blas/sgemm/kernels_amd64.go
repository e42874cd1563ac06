//go:build goexperiment.simd

package sgemm

import (
	"simd/archsimd"

	"golang.org/x/sys/cpu"

	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	// Every CPU with these two also converts float16.
	if !archsimd.X86.AVX2() || !archsimd.X86.FMA() {
		return
	}
	m := machine{name: "AVX2", lanes: 8, tileRows: 6, tiles: []func(*tile){tile1, tile2}, unit: 8, square: 8}
	m.blockCells, m.mostDepth = 48<<10, 512
	m.kernels[tensor.Float32] = kernelSet{copyF32, transposeF32, copyF32, [...]func(*dots){dots1F32, dots2F32, dots3F32}, spreadF32}
	m.kernels[tensor.BFloat16] = kernelSet{widenBF16, transposeBF16, narrowBF16, [...]func(*dots){dots1BF16, dots2BF16, dots3BF16}, spreadBF16}
	m.kernels[tensor.Float16] = kernelSet{widenF16, transposeF16, narrowF16, [...]func(*dots){dots1F16, dots2F16, dots3F16}, spreadF16}
	offer(m)
	if !archsimd.X86.AVX512() {
		return
	}
	m.name, m.lanes, m.tileRows, m.unit, m.square = "AVX-512", 16, 8, 1, 16
	m.blockCells, m.mostDepth = 128<<10, 2048
	m.tiles = []func(*tile){wideTile1, wideTile2, wideTile3}
	convert := func(dtype tensor.DType, widen, transpose, narrow func(*block)) {
		set := &m.kernels[dtype]
		set.widen, set.transpose, set.narrow = widen, transpose, narrow
	}
	convert(tensor.Float32, wideCopyF32, wideTransposeF32, wideCopyF32)
	convert(tensor.BFloat16, wideWidenBF16, wideTransposeBF16, wideNarrowBF16)
	convert(tensor.Float16, wideWidenF16, wideTransposeF16, wideNarrowF16)
	offer(m)
	if cpu.X86.HasAVX512BF16 {
		m.name, m.pairTiles, m.interleave = "AVX-512 BF16", []func(*tile){pairTile1, pairTile2, pairTile3}, interleave
		m.hasTiny = hasTiny
		offer(m)
	}
}

func tile1(t *tile)
func tile2(t *tile)
func wideTile1(t *tile)
func wideTile2(t *tile)
func wideTile3(t *tile)
func pairTile1(t *tile)
func pairTile2(t *tile)
func pairTile3(t *tile)

func copyF32(b *block)
func widenBF16(b *block)
func widenF16(b *block)
func narrowBF16(b *block)
func narrowF16(b *block)
func transposeF32(b *block)
func transposeBF16(b *block)
func transposeF16(b *block)

func wideCopyF32(b *block)
func wideWidenBF16(b *block)
func wideWidenF16(b *block)
func wideNarrowBF16(b *block)
func wideNarrowF16(b *block)
func wideTransposeF32(b *block)
func wideTransposeBF16(b *block)
func wideTransposeF16(b *block)
func interleave(b *block)
func hasTiny(b *block) bool

func dots1F32(d *dots)
func dots2F32(d *dots)
func dots3F32(d *dots)
func dots1BF16(d *dots)
func dots2BF16(d *dots)
func dots3BF16(d *dots)
func dots1F16(d *dots)
func dots2F16(d *dots)
func dots3F16(d *dots)

func spreadF32(s *spread)
func spreadBF16(s *spread)
func spreadF16(s *spread)
