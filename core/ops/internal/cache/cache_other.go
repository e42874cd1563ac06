//go:build !amd64

package cache

import "unsafe"

// Prefetch does nothing on this architecture.
func Prefetch(uintptr, int) {}

// WriteAround is a plain copy on this architecture.
func WriteAround(dst, src unsafe.Pointer, size int) {
	copy(unsafe.Slice((*byte)(dst), size), unsafe.Slice((*byte)(src), size))
}

// Fence does nothing on this architecture.
func Fence() {}
