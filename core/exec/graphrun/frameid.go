package graphrun

import "encoding/binary"

// frameID numbers one activation of a loop as TensorFlow does, since the
// number is part of the keys that both sides of a transfer must agree on.
func frameID(parent uint64, parentIteration int64, nameHash uint64) uint64 {
	return mix(parent, mix(uint64(parentIteration), nameHash))
}

func mix(a, b uint64) uint64 { return a ^ (b + 0x9e3779b97f4a7800 + a<<10 + a>>4) }

// hashName is MurmurHash64A with TensorFlow's seed.
func hashName(name string) uint64 {
	const seed, multiplier, shift = 0xDECAFCAFFE, 0xc6a4a7935bd1e995, 47
	data := []byte(name)
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}
