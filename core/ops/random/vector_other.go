//go:build !goexperiment.simd || !amd64

package random

func (s stream) readVectors([]uint32) int { return 0 }
