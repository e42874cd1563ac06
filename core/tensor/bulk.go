package tensor

import (
	"runtime"
	"unsafe"
)

// Go cannot interrupt copy or clear, and a collection that waits for one stops every goroutine.
// Over spilled memory that lasts as long as the disk takes, and the worker would seem dead.
const stretchBytes = 32 << 20

// Copy is copy for slices that may be as large as a tensor.
func Copy[T any](to, from []T) int {
	n, step := min(len(to), len(from)), stretchOf(to)
	backwards := uintptr(unsafe.Pointer(unsafe.SliceData(to))) > uintptr(unsafe.Pointer(unsafe.SliceData(from))) // they may overlap
	lo, hi := 0, n
	for ; hi-lo > step; runtime.Gosched() {
		if backwards {
			hi -= copy(to[hi-step:hi], from[hi-step:])
		} else {
			lo += copy(to[lo:lo+step], from[lo:])
		}
	}
	copy(to[lo:hi], from[lo:])
	return n
}

// Clear is clear for a slice that may be as large as a tensor.
func Clear[T any](data []T) {
	for step := stretchOf(data); len(data) > step; runtime.Gosched() {
		clear(data[:step])
		data = data[step:]
	}
	clear(data)
}

func stretchOf[T any](data []T) int {
	if most := stretchBytes / int(unsafe.Sizeof(data[0])); len(data) > most && SpilledBytes() > 0 {
		return most
	}
	return len(data)
}
