package order

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/internal/cache"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A long lane is sorted in its output, with no second array. Its keys are made twice, to count the
// buckets and to fill them, and each bucket is then finished while it is in the cache.

const (
	batchLength = 1 << 9
	// A bucket and its spare should fit the second cache, as should a stage for each bucket.
	longBucketLength, fewestLongBuckets, mostLongBuckets = 1 << 15, 1 << 8, 1 << 11
	samplesInBucket                                      = 32
	mostUnwieldyParts                                    = 8
	// stageLength keys gather for a bucket before they go to memory, in whole lines.
	stageLength = 1 << 6
)

// source fills a batch with the keys from a position on. It gives the same ones each time.
type source[K key] func(batch []K, from int)

func (fill source[K]) batches(lo, hi int, do func(batch []K)) {
	batch := make([]K, batchLength)
	for ; lo < hi; lo += batchLength {
		some := batch[:min(batchLength, hi-lo)]
		fill(some, lo)
		do(some)
	}
}

// prefetchAfter starts to load the batch that follows the first n elements, to arrive while those are worked on.
func prefetchAfter[W word](x []W, n int) {
	if size := n * int(unsafe.Sizeof(W(0))); n == batchLength {
		cache.Prefetch(uintptr(unsafe.Pointer(&x[0]))+uintptr(size), size)
	}
}

// sortInto sorts the source's keys. It gives each range of them to finish once that is in its place.
func (fill source[K]) sortInto(keys []K, finish func(lo, hi int)) error {
	starts, err := fill.distribute(keys)
	if err != nil {
		return err
	}
	return withWorkspaces(len(starts)-1, 4, func(w *workspace, lo, hi int) {
		s := bucketSorters.Get().(*bucketScratch)
		defer bucketSorters.Put(s)
		var spare []K
		for bucket := lo; bucket < hi; bucket++ {
			if some := keys[starts[bucket]:starts[bucket+1]]; !slices.IsSorted(some) {
				if len(spare) < len(some) {
					w.release()
					if spare = borrow[K](w, min(len(some)+len(some)/4, len(keys))); w.err != nil {
						return
					}
				}
				sortBucket(s, some, spare[:len(some)])
			}
			finish(starts[bucket], starts[bucket+1])
		}
	})
}

// distribute writes the keys to buckets of rising ranges, and returns where each starts and the last ends.
func (fill source[K]) distribute(keys []K) ([]int, error) {
	n := len(keys)
	buckets := min(max(n/longBucketLength, fewestLongBuckets), mostLongBuckets)
	parts := min(parallel.Threads(), n/grain)
	if tensor.Unwieldy(n * int(unsafe.Sizeof(K(0)))) { // each part keeps pages of each bucket resident
		buckets, parts = fewestLongBuckets, min(parts, mostUnwieldyParts)
	}
	sample := make([]K, min(n/sampleStep, buckets*samplesInBucket))
	for i := range sample { // by steps of the golden ratio, which fall in with no period
		at, _ := bits.Mul64(uint64(i)*0x9e3779b97f4a7c15, uint64(n))
		fill(sample[i:i+1], int(at))
	}
	s := newClamped(sample, n, buckets)
	var w workspace
	defer w.release()
	next := make([][]int, parts)
	stages := borrow[[stageLength]K](&w, len(next)*s.buckets)
	if w.err != nil {
		return nil, w.err
	}
	inParts(n, len(next), func(part, lo, hi int) {
		sizes, buckets := make([]int, s.buckets), make([]uint16, batchLength)
		fill.batches(lo, hi, func(batch []K) {
			s.classify(buckets, batch)
			for _, bucket := range buckets[:len(batch)] {
				sizes[bucket]++
			}
		})
		next[part] = sizes
	})
	starts := placeBuckets(next)
	inParts(n, len(next), func(part, lo, hi int) {
		to := newStaged(keys, next[part], stages[part*s.buckets:][:s.buckets])
		fill.batches(lo, hi, func(batch []K) { to.add(&s, batch) })
		to.close()
	})
	return starts, nil
}

// clamped is a splitter whose range is that of a sample. The first and the last bucket take what lies beyond.
type clamped[K key] struct{ splitter[K] }

func newClamped[K key](sample []K, n, buckets int) clamped[K] {
	least, most := bounds(sample)
	s := newSplitter(sample, n, least, most, buckets)
	// The table ends before the prefix of most, which might also be that of a key that has wrapped round.
	last := (most - least) >> s.shift
	s.bucketOf, s.buckets = s.bucketOf[:last], int(s.bucketOf[last])+2
	return clamped[K]{s}
}

// classify gives the bucket of each key.
func (s *clamped[K]) classify(buckets []uint16, keys []K) {
	for len(keys) > 0 {
		done := lookUp(buckets, keys, s.bucketOf, s.least, s.shift)
		if done < len(keys) {
			if buckets[done] = 0; keys[done] >= s.least {
				buckets[done] = uint16(s.buckets - 1)
			}
			done++
		}
		buckets, keys = buckets[done:], keys[done:]
	}
}

// lookUp stops at a key that the table lacks.
//
//go:noinline
func lookUp[K key](buckets []uint16, keys []K, table []uint16, least K, shift uint) int {
	buckets = buckets[:len(keys)]
	for i, k := range keys {
		prefix := uint64(k-least) >> (shift & 63)
		if prefix >= uint64(len(table)) {
			return i
		}
		buckets[i] = table[prefix]
	}
	return len(keys)
}

// staged writes to many places in keys at once, without reading their lines first.
// Its places count from skew keys before the first, where a line of the cache begins.
type staged[K key] struct {
	keys        []K
	skew        int
	first, next []int
	stages      [][stageLength]K
	buckets     [batchLength]uint16
}

func newStaged[K key](keys []K, starts []int, stages [][stageLength]K) *staged[K] {
	skew := int(uintptr(unsafe.Pointer(&keys[0])) % cache.Line / unsafe.Sizeof(K(0)))
	for i := range starts {
		starts[i] += skew
	}
	return &staged[K]{keys: keys, skew: skew, first: starts, next: slices.Clone(starts), stages: stages}
}

func (to *staged[K]) add(s *clamped[K], batch []K) {
	s.classify(to.buckets[:], batch)
	for done := 0; done < len(batch); {
		taken, full := stage(to.stages, to.next, batch[done:], to.buckets[done:len(batch)])
		if done += taken; full {
			to.flush(int(to.buckets[done-1]), stageLength)
		}
	}
}

// stage takes keys until one fills its bucket's stage.
//
//go:noinline
func stage[K key](stages [][stageLength]K, next []int, keys []K, buckets []uint16) (taken int, full bool) {
	stages, buckets = stages[:len(next)], buckets[:len(keys)]
	for i, k := range keys {
		bucket := buckets[i]
		at := next[bucket]
		stages[bucket][at&(stageLength-1)], next[bucket] = k, at+1
		if (at+1)&(stageLength-1) == 0 {
			return i + 1, true
		}
	}
	return len(keys), false
}

// flush writes those of the first count keys on a stage that are its bucket's.
func (to *staged[K]) flush(bucket, count int) {
	at, keys := to.next[bucket]-count, to.stages[bucket][:count]
	if foreign := max(to.first[bucket]-at, 0); foreign > 0 || count < stageLength {
		copy(to.keys[at+foreign-to.skew:], keys[foreign:])
		return
	}
	cache.WriteAround(unsafe.Pointer(&to.keys[at-to.skew:][:count][0]), unsafe.Pointer(&keys[0]), count*int(unsafe.Sizeof(K(0))))
}

func (to *staged[K]) close() {
	for bucket, next := range to.next {
		to.flush(bucket, next%stageLength)
	}
	cache.Fence()
}

// longValues sorts x into out, whose memory keys shares. x must not change meanwhile.
func longValues[W word, K key](out []W, keys []K, x []W, c codec[K]) error {
	var lossy atomic.Bool
	var zeros, nans atomic.Int64
	err := source[K](func(batch []K, from int) {
		prefetchAfter(x[from:], len(batch))
		if encode(batch, x[from:], 1, c) && !lossy.Load() {
			lossy.Store(true)
		}
	}).sortInto(keys, func(lo, hi int) {
		belowZero, belowNaN := c.specials(keys[lo:hi])
		zeros.Add(int64(belowZero))
		nans.Add(int64(belowNaN))
		decode(out[lo:], 1, keys[lo:hi], c)
	})
	if err == nil && lossy.Load() {
		restore(out, 1, x, lanes{1, len(x), 1}, int(zeros.Load()), int(nans.Load()), c)
	}
	return err
}

// longPositions sorts words that hold the leading bits of a key above its position. Where words
// agree in those bits, the key's next bits take their place, and they are sorted again.
func longPositions[W word, K key](out []uint64, x []W, c codec[K]) error {
	p := packing[W, K]{x: x, codec: c, placeBits: uint(bits.Len(uint(len(x) - 1)))}
	extremes := slices.Repeat([]K{c.key(K(x[0]))}, 2*parallel.Threads())
	inParts(len(x), len(extremes)/2, func(part, lo, hi int) {
		source[K](func(batch []K, from int) { encode(batch, x[from:], 1, c) }).batches(lo, hi, func(batch []K) {
			least, most := bounds(batch)
			extremes[2*part], extremes[2*part+1] = min(least, extremes[2*part]), max(most, extremes[2*part+1])
		})
	})
	least, most := bounds(extremes)
	p.least = least
	dropped := p.dropping(uint(bits.Len64(uint64(most - least))))
	err := source[uint64](func(batch []uint64, from int) { p.pack(batch, from, dropped) }).sortInto(out, func(int, int) {})
	if err != nil {
		return err
	}
	// Threads take ranges that divide no ties.
	ends := []int{0}
	for at := 0; at < len(out); ends = append(ends, at) {
		at = min(at+grain, len(out)) - 1
		rest, found := slices.BinarySearch(out[at:], out[at]|p.placeMask())
		if at += rest; found {
			at++
		}
	}
	return withWorkspaces(len(ends)-1, 1, func(w *workspace, lo, hi int) {
		for i := lo; i < hi; i++ {
			words := out[ends[i]:ends[i+1]]
			p.sortTies(w, words, dropped)
			for j := range words {
				words[j] &= p.placeMask()
			}
		}
	})
}

// packing puts bits of the keys of x, less the least, above their positions.
type packing[W word, K key] struct {
	codec[K]
	x         []W
	least     K
	placeBits uint
}

func (p *packing[W, K]) placeMask() uint64 { return 1<<(p.placeBits&63) - 1 }

// dropping returns how many of a key's last width bits do not fit a word.
func (p *packing[W, K]) dropping(width uint) uint { return max(width+p.placeBits, 64) - 64 }

func (p *packing[W, K]) pack(words []uint64, from int, dropped uint) {
	keys := as[K](words)[:len(words)] // filled from the back, a word overwrites no key that is still needed
	prefetchAfter(p.x[from:], len(keys))
	encode(keys, p.x[from:], 1, p.codec)
	least, placeBits := p.least, p.placeBits&63
	for i := len(keys) - 1; i >= 0; i-- {
		words[i] = uint64(keys[i]-least)>>(dropped&63)<<placeBits | uint64(from+i)
	}
}

// sortTies finishes sorted words that lack the last bits of their keys. Only their positions stay meaningful.
func (p *packing[W, K]) sortTies(w *workspace, words []uint64, missing uint) {
	mask, dropped := p.placeMask(), p.dropping(missing)
	for lo := 0; lo < len(words)-1 && missing > 0 && w.err == nil; lo++ {
		if words[lo]^words[lo+1] > mask {
			continue
		}
		hi := lo + 2
		for hi < len(words) && words[lo]^words[hi] <= mask {
			hi++
		}
		ties := words[lo:hi]
		for i, word := range ties {
			rest := uint64(p.key(K(p.x[word&mask]))-p.least) & (1<<missing - 1)
			ties[i] = rest>>dropped<<p.placeBits | word&mask
		}
		if len(ties) <= insertionLength {
			run[uint64]{keys: ties}.insertionSort()
		} else if !slices.IsSorted(ties) {
			if spare := borrow[uint64](w, len(ties)); w.err == nil {
				run[uint64]{keys: ties}.sort(run[uint64]{keys: spare})
			}
			w.release()
		}
		p.sortTies(w, ties, dropped)
		lo = hi - 1
	}
}
