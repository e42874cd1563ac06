//go:build goexperiment.simd

package vec

import "unsafe"

// firstLanes, read from byte 32 - n, is a mask of n bytes.
var firstLanes = [16]int32{-1, -1, -1, -1, -1, -1, -1, -1} //nolint:unused // lanes_avx2.h reads it

// The row kernels, which are all rows.h.

//go:noescape
func rows32AVX2(which int, dst, x, y, z unsafe.Pointer, bytes int, a, b, c float64) float64

//go:noescape
func rows64AVX2(which int, dst, x, y, z unsafe.Pointer, bytes int, a, b, c float64) float64

//go:noescape
func rows32AVX512(which int, dst, x, y, z unsafe.Pointer, bytes int, a, b, c float64) float64

//go:noescape
func rows64AVX512(which int, dst, x, y, z unsafe.Pointer, bytes int, a, b, c float64) float64

// runRow trusts that the operands which it uses are as long as x. A reduction starts from c.
func runRow[T Float](which int, x []T, dst, y, z unsafe.Pointer, a, b, c T) float64 {
	from, size := start(x, len(x)), int(unsafe.Sizeof(a))
	switch {
	case size == 4 && level == avx512:
		return rows32AVX512(which, dst, from, y, z, size*len(x), float64(a), float64(b), float64(c))
	case size == 4:
		return rows32AVX2(which, dst, from, y, z, size*len(x), float64(a), float64(b), float64(c))
	case level == avx512:
		return rows64AVX512(which, dst, from, y, z, size*len(x), float64(a), float64(b), float64(c))
	default:
		return rows64AVX2(which, dst, from, y, z, size*len(x), float64(a), float64(b), float64(c))
	}
}
