//go:build !(goexperiment.simd && amd64)

package order

func encodeVectors[W word, K key]([]K, []W, codec[K]) (done int, lossy bool) { return 0, false }

func decodeVectors[W word, K key]([]W, []K, codec[K]) (done int) { return 0 }
