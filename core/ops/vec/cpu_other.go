//go:build !(goexperiment.simd && amd64)

package vec

// Enabled reports whether vector code runs in this process.
func Enabled() bool { return false }
