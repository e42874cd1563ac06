package order

import (
	"math/bits"
	"sync"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

// The sort is a stable radix sort. A long run is first split by its leading
// bits into buckets of similar size that fit the cache. A short one is sorted by
// just enough leading bits to leave few ties, and then the ties are sorted.

const (
	insertionLength = 24
	cacheLength     = 1 << 16
	bucketLength    = 1 << 13
	maxBuckets      = 1 << 10
	maxPrefixBits   = 21
	digitBits       = 11
	digitMask       = 1<<digitBits - 1
	// sampleStep is the distance between the keys that choose the buckets; being
	// prime, it does not fall in with the rows of a flattened matrix.
	sampleStep = 61
	// grain is the number of elements that one thread takes in a simple pass.
	grain = 1 << 16
)

// run holds keys and, unless order is nil, a number that travels with each.
type run[K key] struct {
	keys  []K
	order []int64
}

func (r run[K]) slice(lo, hi int) run[K] {
	if r.order == nil {
		return run[K]{keys: r.keys[lo:hi]}
	}
	return run[K]{r.keys[lo:hi], r.order[lo:hi]}
}

// sort sorts r in place, overwriting spare, which is as long.
func (r run[K]) sort(spare run[K]) {
	switch n := len(r.keys); {
	case n <= insertionLength:
		r.insertionSort()
	case n > cacheLength:
		r.split(spare)
	case r.order != nil || !sortWide(r.keys, spare.keys):
		r.sortInCache(spare)
	}
}

func (r run[K]) insertionSort() {
	keys := r.keys
	for i := 1; i < len(keys); i++ {
		k, j := keys[i], i
		for ; j > 0 && keys[j-1] > k; j-- {
			keys[j] = keys[j-1]
		}
		keys[j] = k
		if r.order != nil && j < i {
			position := r.order[i]
			copy(r.order[j+1:i+1], r.order[j:i])
			r.order[j] = position
		}
	}
}

func bounds[K key](keys []K) (least, most K) {
	least, most, done := vectorBounds(keys)
	for _, k := range keys[done:] {
		least, most = min(least, k), max(most, k)
	}
	return least, most
}

func (r run[K]) sortInCache(spare run[K]) {
	keys := r.keys
	least, most := bounds(keys)
	if least == most {
		return
	}
	width := bits.Len64(uint64(most - least))
	digit := min((width+1)/2, (bits.Len(uint(len(keys)))+8)/2, digitBits)
	shift := uint(max(width-2*digit, 0)) & 63
	r.sortByTwoDigits(spare, least, shift, uint(digit))
	if shift == 0 {
		return
	}
	for i := 1; i < len(keys); i++ {
		if keys[i] >= keys[i-1] {
			continue
		}
		lo, hi, prefix := i-1, i+1, (keys[i]-least)>>shift
		for lo > 0 && (keys[lo-1]-least)>>shift == prefix {
			lo--
		}
		for hi < len(keys) && (keys[hi]-least)>>shift == prefix {
			hi++
		}
		r.slice(lo, hi).sort(spare.slice(lo, hi))
		i = hi
	}
}

type counts [1 << digitBits]uint32

// Pooled, because clearing whole tables on the stack would cost more than a short sort.
var countTables = sync.Pool{New: func() any { return new([2]counts) }}

// sortByTwoDigits sorts by the 2*digit bits of key-least from bit shift upwards.
func (r run[K]) sortByTwoDigits(spare run[K], least K, shift, digit uint) {
	tables := countTables.Get().(*[2]counts)
	defer countTables.Put(tables)
	low, high, mask := &tables[0], &tables[1], uint64(1)<<digit-1
	clear(low[:mask+1])
	clear(high[:mask+1])
	countDigits(tables, r.keys, least, shift, digit)
	var lowStart, highStart uint32
	for d := range mask + 1 {
		low[d], lowStart = lowStart, lowStart+low[d]
		high[d], highStart = highStart, highStart+high[d]
	}
	r.scatter(spare, low, least, shift, mask)
	spare.scatter(r, high, least, shift+digit, mask)
}

func countDigits[K key](tables *[2]counts, keys []K, least K, shift, digit uint) {
	mask := (uint64(1)<<digit - 1) & digitMask
	for _, k := range keys {
		prefix := uint64(k-least) >> (shift & 63)
		tables[0][prefix&mask]++
		tables[1][prefix>>(digit&63)&digitMask]++
	}
}

func (r run[K]) scatter(to run[K], next *counts, least K, shift uint, mask uint64) {
	shift, mask = shift&63, mask&digitMask
	if r.order == nil {
		for _, k := range r.keys {
			d := uint64(k-least) >> shift & mask
			at := next[d]
			to.keys[at], next[d] = k, at+1
		}
		return
	}
	for i, k := range r.keys {
		d := uint64(k-least) >> shift & mask
		at := next[d]
		to.keys[at], to.order[at], next[d] = k, r.order[i], at+1
	}
}

// splitter assigns keys to buckets by their leading bits.
type splitter[K key] struct {
	least    K
	shift    uint
	bucketOf []uint16
	buckets  int
}

// newSplitter groups prefixes so that a sample of n keys comes out in about so many even buckets, at
// most; floats crowd into the few prefixes of their usual exponents.
func newSplitter[K key](sample []K, n int, least, most K, buckets int) splitter[K] {
	width := bits.Len64(uint64(most - least))
	prefixBits := min(bits.Len(uint(n))-5, maxPrefixBits, width)
	s := splitter[K]{least: least, shift: uint(width - prefixBits), bucketOf: make([]uint16, 1<<prefixBits)}
	for _, k := range sample {
		if seen := &s.bucketOf[(k-least)>>s.shift]; *seen < 1<<16-1 {
			*seen++
		}
	}
	share := len(sample)/min(n/bucketLength, buckets) + 1
	// No bucket spans over an eighth of the range, so splitting ends whatever the sample missed.
	eighth, filled := max(len(s.bucketOf)/8, 1)-1, 0
	for prefix, seen := range s.bucketOf {
		if filled += int(seen); prefix > 0 && (filled > share || prefix&eighth == 0) {
			s.buckets, filled = s.buckets+1, int(seen)
		}
		s.bucketOf[prefix] = uint16(s.buckets)
	}
	s.buckets++
	return s
}

func (s *splitter[K]) count(sizes []int, keys []K) {
	bucketOf, least, shift := s.bucketOf, s.least, s.shift&63
	for _, k := range keys {
		sizes[bucketOf[uint64(k-least)>>shift]]++
	}
}

func (s *splitter[K]) scatter(to, from run[K], next []int) {
	bucketOf, least, shift := s.bucketOf, s.least, s.shift&63
	if from.order == nil {
		for _, k := range from.keys {
			at := &next[bucketOf[uint64(k-least)>>shift]]
			to.keys[*at], *at = k, *at+1
		}
		return
	}
	for i, k := range from.keys {
		at := &next[bucketOf[uint64(k-least)>>shift]]
		to.keys[*at], to.order[*at], *at = k, from.order[i], *at+1
	}
}

// distribute writes the keys to buckets of rising ranges. It returns where
// each starts and the last ends, or else nil if all keys are equal.
func (r run[K]) distribute(to run[K]) []int {
	n := len(r.keys)
	parts := min(parallel.Threads(), n/grain)
	eachPart := func(do func(part int, of run[K])) {
		inParts(n, parts, func(part, lo, hi int) { do(part, r.slice(lo, hi)) })
	}
	extremes := make([]K, 2*parts)
	eachPart(func(part int, of run[K]) { extremes[2*part], extremes[2*part+1] = bounds(of.keys) })
	least, most := bounds(extremes)
	if least == most {
		return nil
	}
	var sample []K
	for i := 0; i < n; i += sampleStep * (n>>22 + 1) {
		sample = append(sample, r.keys[i])
	}
	s := newSplitter(sample, n, least, most, maxBuckets)
	next := make([][]int, parts)
	eachPart(func(part int, of run[K]) {
		next[part] = make([]int, s.buckets)
		s.count(next[part], of.keys)
	})
	starts := placeBuckets(next)
	eachPart(func(part int, of run[K]) { s.scatter(to, of, next[part]) })
	return starts
}

// inParts gives each of so many even parts of n elements to a thread.
func inParts(n, parts int, do func(part, lo, hi int)) {
	parallel.For(parts, 1, func(lo, hi int) {
		for part := lo; part < hi; part++ {
			do(part, part*n/parts, (part+1)*n/parts)
		}
	})
}

// placeBuckets turns each part's count of each bucket into the place of its first
// key there. It returns where each bucket starts and the last ends.
func placeBuckets(counts [][]int) []int {
	starts := make([]int, len(counts[0])+1)
	for bucket := range counts[0] {
		at := starts[bucket]
		for _, sizes := range counts {
			sizes[bucket], at = at, at+sizes[bucket]
		}
		starts[bucket+1] = at
	}
	return starts
}

func (r run[K]) split(spare run[K]) {
	starts := r.distribute(spare)
	parallel.For(max(len(starts)-1, 0), 1, func(lo, hi int) {
		for bucket := lo; bucket < hi; bucket++ {
			from, to := spare.slice(starts[bucket], starts[bucket+1]), r.slice(starts[bucket], starts[bucket+1])
			from.sort(to)
			copy(to.keys, from.keys)
			copy(to.order, from.order)
		}
	})
}
