package cache

import "unsafe"

// Prefetch starts to load size bytes. The address need not be valid.
func Prefetch(address uintptr, size int)

// WriteAround copies a positive number of whole lines to an aligned dst, without first reading
// dst into the cache. Other threads may not see them until Fence has been called.
//
//go:noescape
func WriteAround(dst, src unsafe.Pointer, size int)

// Fence completes the calls of WriteAround.
func Fence()
