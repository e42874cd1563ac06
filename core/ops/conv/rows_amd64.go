//go:build goexperiment.simd

package conv

import (
	"simd/archsimd"
	"unsafe"
)

func affineRow(dst, src, addend, formulas unsafe.Pointer, n int, low, high float32) {
	least, most := archsimd.BroadcastFloat32x8(low), archsimd.BroadcastFloat32x8(high)
	for i := 0; i < n; i += vectorLanes {
		y := load(src, i).Sub(load(formulas, i)).Mul(load(formulas, mostColumns+i)).Add(load(formulas, 2*mostColumns+i))
		if addend != nil {
			y = y.Add(load(addend, i))
		}
		y = least.Merge(y, y.Less(least))
		most.Merge(y, y.Greater(most)).Store(at(dst, i))
	}
	archsimd.ClearAVXUpperBits()
}
