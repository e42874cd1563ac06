// Package random registers the ops that draw random numbers.
//
// All use Philox4x32-10 (Salmon et al., 2011), which turns a key and a counter
// into four words. An element's value so depends on its position alone, not on
// threads, and words become numbers as they do in TensorFlow.
package random

import (
	"math/bits"
)

// stream is an endless list of blocks of four words.
type stream struct {
	key       uint64
	low, high uint64 // the counter of the first block
}

// skip returns the stream without its first blocks.
func (s stream) skip(blocks uint64) stream {
	var carry uint64
	s.low, carry = bits.Add64(s.low, blocks, 0)
	s.high += carry
	return s
}

// read fills words, whose length is a multiple of four, from the start of the stream.
func (s stream) read(words []uint32) {
	done := s.readVectors(words)
	s.skip(uint64(done / 4)).readPortable(words[done:])
}

const (
	rounds                   = 10
	multiplier0, multiplier1 = 0xD2511F53, 0xCD9E8D57
	keyStep0, keyStep1       = 0x9E3779B9, 0xBB67AE85
)

func (s stream) readPortable(words []uint32) {
	for ; len(words) >= 4; words, s = words[4:], s.skip(1) {
		a, b, c, d := uint32(s.low), uint32(s.low>>32), uint32(s.high), uint32(s.high>>32)
		k0, k1 := uint32(s.key), uint32(s.key>>32)
		for range rounds {
			p, q := multiplier0*uint64(a), multiplier1*uint64(c)
			a, b, c, d = uint32(q>>32)^b^k0, uint32(q), uint32(p>>32)^d^k1, uint32(p)
			k0, k1 = k0+keyStep0, k1+keyStep1
		}
		words[0], words[1], words[2], words[3] = a, b, c, d
	}
}

func wide(words []uint32) uint64 { return uint64(words[0]) | uint64(words[1])<<32 }

// scrambled makes unrelated streams of seeds that differ little.
func scrambled(seed, seed2 uint64) stream {
	var words [4]uint32
	stream{key: 0x02461e29_3ec8f720, low: seed, high: seed2}.read(words[:])
	return stream{key: wide(words[:]), high: wide(words[2:])}
}
