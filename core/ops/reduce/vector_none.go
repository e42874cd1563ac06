//go:build !(goexperiment.simd && amd64)

package reduce

func (*familyTable) accelerate() {}
