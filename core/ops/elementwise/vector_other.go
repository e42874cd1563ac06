//go:build !(goexperiment.simd && amd64)

package elementwise

func accelerate(_ signature, portable loop) loop { return portable }
