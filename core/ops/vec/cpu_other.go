//go:build !(goexperiment.simd && amd64)

package vec

import "unsafe"

// Enabled reports whether vector code runs in this process.
func Enabled() bool { return false }

// Nothing calls these while level is portable.

func runRow[T Float](int, []T, unsafe.Pointer, unsafe.Pointer, unsafe.Pointer, T, T, T) float64 {
	return 0
}

func exponentials32(_, _ []float32, _ float32) float32 { return 0 }
