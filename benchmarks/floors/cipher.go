package main

import (
	"crypto/aes"
	"crypto/cipher"
	"slices"
)

// cipherSamples times one end of TLS with no network: sealing data in records of the largest size, on one core.
func cipherSamples(data []byte) []float64 {
	const recordBytes = 16 << 10
	gcm := must(cipher.NewGCM(must(aes.NewCipher(make([]byte, 16)))))
	sealed, nonce := make([]byte, 0, recordBytes+gcm.Overhead()), make([]byte, gcm.NonceSize())
	return samples(1, func() {
		for record := range slices.Chunk(data, recordBytes) {
			gcm.Seal(sealed, nonce, record, nil)
		}
	})
}
