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

func sumRow(columns, x, y unsafe.Pointer, n int) {
	for i := 0; i < n; i += vectorLanes {
		u, v := load(x, i).Sub(load(columns, i)), load(y, i).Sub(load(columns, mostColumns+i))
		u.Add(load(columns, 2*mostColumns+i)).Store(at(columns, 2*mostColumns+i))
		u.MulAdd(v, load(columns, 3*mostColumns+i)).Store(at(columns, 3*mostColumns+i))
	}
	archsimd.ClearAVXUpperBits()
}
