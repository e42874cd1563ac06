//go:build !(goexperiment.simd && amd64)

package order

func encodeVectors[W word, K key]([]K, []W, codec[K]) (done int, lossy bool) { return 0, false }

func decodeVectors[W word, K key]([]W, []K, codec[K]) (done int) { return 0 }

func vectorBounds[K key](keys []K) (least, most K, done int) { return keys[0], keys[0], 0 }

func sortWide[K key](_, _ []K) bool { return false }

func mergeWide[K key](_, _, _ []K) (fromA, fromB int) { return 0, 0 }
