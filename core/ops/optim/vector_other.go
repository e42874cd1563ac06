//go:build !goexperiment.simd || !amd64

package optim

func (*sgd) vectors(arrays[float32]) int   { return 0 }
func (*adamW) vectors(arrays[float32]) int { return 0 }
