package pybridge

import "github.com/tensorwire/tensorwire/core/ops/files"

// ParseHeader reads the header of a .npy or safetensors file of that size from its first bytes, or says how many it needs.
func ParseHeader(start []byte, size int64) (_ files.Header, err error) {
	defer guard(&err)
	return files.ParseStart(start, size)
}
