//go:build goexperiment.simd

package random

import (
	"math"
	"simd/archsimd"
)

var (
	// The lanes hold blocks 0, 2, 1 and 3, which interleaving at the end puts in order.
	laneBlocks = [8]uint32{0, 0, 2, 0, 1, 0, 3, 0}
	// Shifting by a scalar compiles to an SSE move, which stalls among AVX instructions.
	halfShifts   = [4]uint64{32, 32, 32, 32}
	lowHalfMasks = [8]uint32{0: math.MaxUint32, 2: math.MaxUint32, 4: math.MaxUint32, 6: math.MaxUint32}
)

// readVectors fills as many of the words as it can, four blocks at a time, and returns how many.
func (s stream) readVectors(words []uint32) int {
	count := len(words) &^ 15
	if count == 0 || !archsimd.X86.AVX2() || uint64(uint32(s.low))+uint64(count) > math.MaxUint32 {
		return 0
	}
	// Each 64-bit lane works on one block, with its word in the low half and litter in the high.
	var keys [rounds][2][8]uint32
	for i := range uint32(rounds) {
		for lane := 0; lane < 8; lane += 2 {
			keys[i][0][lane], keys[i][1][lane] = uint32(s.key)+i*keyStep0, uint32(s.key>>32)+i*keyStep1
		}
	}
	spread := func(word uint64) archsimd.Uint32x8 { return archsimd.BroadcastUint32x8(uint32(word)) }
	m0, m1, four := spread(multiplier0), spread(multiplier1), spread(4)
	a0 := spread(s.low).Add(archsimd.LoadUint32x8(&laneBlocks))
	b0, c0, d0 := spread(s.low>>32), spread(s.high), spread(s.high>>32)
	half, lowHalves := archsimd.LoadUint64x4(&halfShifts), archsimd.LoadUint32x8(&lowHalfMasks)
	for at := 0; at < count; at += 16 {
		a, b, c, d := a0, b0, c0, d0
		for i := range keys {
			p, q := a.MulEvenWiden(m0), c.MulEvenWiden(m1)
			a = q.ShiftRight(half).AsUint32x8().Xor(b.Xor(archsimd.LoadUint32x8(&keys[i][0])))
			c = p.ShiftRight(half).AsUint32x8().Xor(d.Xor(archsimd.LoadUint32x8(&keys[i][1])))
			b, d = q.AsUint32x8(), p.AsUint32x8()
		}
		ab := a.And(lowHalves).AsUint64x4().Or(b.AsUint64x4().ShiftLeft(half))
		cd := c.And(lowHalves).AsUint64x4().Or(d.AsUint64x4().ShiftLeft(half))
		ab.InterleaveLoGrouped(cd).AsUint32x8().StoreSlice(words[at:])
		ab.InterleaveHiGrouped(cd).AsUint32x8().StoreSlice(words[at+8:])
		a0 = a0.Add(four)
	}
	archsimd.ClearAVXUpperBits()
	return count
}
