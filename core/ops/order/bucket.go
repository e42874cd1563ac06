package order

import (
	"math/bits"
	"sync"
	"unsafe"
)

// A bucket's keys are mostly spread evenly over their range. One pass divides them into leaves that fit the
// first cache. A leaf is counted into more slots than it has keys, which leaves each key next to its place.

const (
	leafLength = 1 << 11
	slotBits   = 12
	// fanBits bounds the leaves that one pass makes.
	fanBits = 8
)

type bucketScratch struct {
	near [leafLength]uint64
	// slots holds 16-bit counts, which are summed four at a time.
	slots [1 << slotBits / 4]uint64
}

var bucketSorters = sync.Pool{New: func() any { return new(bucketScratch) }}

// sortBucket sorts keys in place, overwriting spare, which is as long.
func sortBucket[K key](s *bucketScratch, keys, spare []K) {
	if sortWide(keys, spare) {
		return
	}
	if len(keys) > 1<<fanBits*leafLength { // the sample did not divide it, so its keys are not even
		run[K]{keys: keys}.sort(run[K]{keys: spare})
		return
	}
	sortEven(s, keys, keys, spare)
}

// sortEven sorts keys into out, which is either them or spare. It overwrites both.
func sortEven[K key](s *bucketScratch, out, keys, spare []K) {
	least, most := bounds(keys)
	width := bits.Len64(uint64(most - least))
	switch {
	case width == 0:
		copy(out, keys)
		return
	case len(keys) <= leafLength:
		sortLeaf(s, out, keys, least, width)
		return
	}
	shift := max(width-min(bits.Len(uint(len(keys)/(leafLength/4))), fanBits), 0)
	var ends [1 << fanBits]uint32
	fanOut(spare, keys, &ends, least, uint(shift))
	start := 0
	for leaf := range int((most-least)>>shift) + 1 {
		end := int(ends[leaf])
		if end-start > leafLength {
			sortEven(s, out[start:end], spare[start:end], keys[start:end])
		} else {
			sortLeaf(s, out[start:end], spare[start:end], least+K(leaf)<<shift, shift)
		}
		start = end
	}
}

// fanOut orders keys by the bits of key-least from shift upwards, and notes where each such digit ends.
// It reads four counters before it writes a key, or the processor would wait to learn that key's address.
//
//go:noinline
func fanOut[K key](to, keys []K, next *[1 << fanBits]uint32, least K, shift uint) {
	digit := func(k K) uint8 { return uint8(uint64(k-least) >> (shift & 63)) }
	claim := func(k K) uint32 {
		at := next[digit(k)]
		next[digit(k)] = at + 1
		return at
	}
	whole := len(keys) &^ 3
	for i := 0; i < whole; i += 4 {
		four := (*[4]K)(keys[i:])
		a, b, c, d := digit(four[0]), digit(four[1]), digit(four[2]), digit(four[3])
		next[a]++
		next[b]++
		next[c]++
		next[d]++
	}
	for _, k := range keys[whole:] {
		next[digit(k)]++
	}
	var start uint32
	for i, count := range next {
		next[i], start = start, start+count
	}
	for i := 0; i < whole; i += 4 {
		four := (*[4]K)(keys[i:])
		a, b, c, d := claim(four[0]), claim(four[1]), claim(four[2]), claim(four[3])
		to[a], to[b], to[c], to[d] = four[0], four[1], four[2], four[3]
	}
	for _, k := range keys[whole:] {
		to[claim(k)] = k
	}
}

// sortLeaf sorts keys, which exceed least by numbers of so many bits, into out. That may be the same memory.
func sortLeaf[K key](s *bucketScratch, out, keys []K, least K, width int) {
	near := (*[leafLength]K)(as[K](s.near[:]))
	if len(keys) < 4 || width == 0 {
		if copy(out, keys); width > 0 {
			run[K]{keys: out}.insertionSort()
		}
		return
	}
	used := min(bits.Len(uint(len(keys)))+1, slotBits)
	toSlots(near, keys, s, used, least, uint(max(width-used, 0)))
	if !settle(out, near[:len(keys)]) {
		copy(out, near[:])
		run[K]{keys: out}.sort(run[K]{keys: near[:len(out)]})
	}
}

//go:noinline
func toSlots[K key](near *[leafLength]K, keys []K, s *bucketScratch, used int, least K, shift uint) {
	const mask = 1<<slotBits - 1
	fours, slots := s.slots[:1<<used/4], (*[1 << slotBits]uint16)(unsafe.Pointer(&s.slots))
	shift &= 63
	clear(fours)
	for _, k := range keys {
		slots[uint64(k-least)>>shift&mask]++
	}
	var before uint64
	for i, counts := range fours {
		const ones = 0x0001_0001_0001_0001
		sums := counts * ones
		fours[i], before = sums<<16+before, before+sums>>48*ones
	}
	for _, k := range keys {
		slot := &slots[uint64(k-least)>>shift&mask]
		at := *slot
		near[at&(leafLength-1)], *slot = k, at+1
	}
}

// settle sorts keys that are near their places into out. A key that is at most two places late takes no
// branch. It gives up, and reports false, if the others have far to go.
//
//go:noinline
func settle[K key](out, keys []K) bool {
	low, high, rest := min(keys[0], keys[1]), max(keys[0], keys[1]), keys[2:]
	budget, last := 4*len(keys), K(0)
	for i, k := range rest {
		least, middle := min(low, k), max(low, k)
		low, high = min(middle, high), max(middle, high)
		if least >= last {
			out[i], last = least, least
			continue
		}
		j := i
		for ; j > 0 && out[j-1] > least; j-- {
			out[j] = out[j-1]
		}
		if out[j], budget = least, budget-(i-j); budget < 0 {
			return false
		}
	}
	out[len(rest)], out[len(rest)+1] = low, high
	return true
}
