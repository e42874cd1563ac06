//go:build !amd64

package shm

func copyOut(to, from []byte) int { return copy(to, from) }
