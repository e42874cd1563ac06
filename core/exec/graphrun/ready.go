package graphrun

import "math/bits"

// readySet gives out steps in the program's order. So values live no longer than they would
// op by op, and a variable's readers are done with its memory when its next write comes.
type readySet struct {
	words []uint64
	// No word before first has a step.
	first, count int
}

func newReadySet(steps int) readySet { return readySet{words: make([]uint64, (steps+63)/64)} }

// add takes a step that is not in the set.
func (s *readySet) add(step int32) {
	word := int(step >> 6)
	if s.count++; s.count == 1 || word < s.first {
		s.first = word
	}
	s.words[word] |= 1 << (step & 63)
}

// take removes the earliest step of a set that is not empty.
func (s *readySet) take() int32 {
	for s.words[s.first] == 0 {
		s.first++
	}
	word := s.words[s.first]
	s.words[s.first], s.count = word&(word-1), s.count-1
	return int32(s.first<<6 + bits.TrailingZeros64(word))
}
