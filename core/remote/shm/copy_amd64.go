package shm

import "unsafe"

const lineBytes = 64

// copyOut is copy for a destination that will not be read soon. Its stores
// bypass the cache, so they need not read the memory that they replace, and
// they leave the ring in the cache.
func copyOut(to, from []byte) int {
	n := min(len(to), len(from))
	lines := n &^ (lineBytes - 1)
	if lines == 0 || uintptr(unsafe.Pointer(&to[0]))%lineBytes != 0 {
		return copy(to, from)
	}
	streamLines(&to[0], &from[0], lines)
	return lines + copy(to[lines:], from[lines:])
}

//go:noescape
func streamLines(to, from *byte, n int)
