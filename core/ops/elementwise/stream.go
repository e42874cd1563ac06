package elementwise

import "github.com/tensorwire/tensorwire/core/ops/internal/cache"

const (
	// A program whose result has streamBytes or more waits for main memory, unless it asks ahead.
	streamBytes = 4 << 20
	// streamBlock is its block, and streamAhead how many elements ahead it asks.
	streamBlock = 384
	streamAhead = 2 * streamBlock
	// A result of uncachedBytes or more would leave the last cache before the next op read it.
	uncachedBytes = 32 << 20
)

// stream is runRange's loop for large programs. It asks for one input between each two
// steps, since a processor that is asked for all at once stalls until they come.
func (w *workspace) stream(steps []step, out target, readers []reader, lo, hi int) {
	values, width := w.values, out.width
	staging := w.buffer(len(values) - 1)
	for lo < hi {
		// After the end of an input's row, a shorter block leads back to whole cache lines.
		to := out.at(lo)
		n := readBlock(readers, values, lo, min(hi-lo, streamBlock-int(uintptr(to)%cache.Line)/width))
		size := n * width
		staged := out.uncached && (uintptr(to)|uintptr(size))%cache.Line == 0
		if values[len(values)-1] = staging; !staged {
			values[len(values)-1] = to
			cache.Prefetch(uintptr(to)+uintptr(streamAhead*width), size)
		}
		for i := range steps {
			for j := i; j < len(readers); j += len(steps) {
				if r := &readers[j]; r.advances {
					cache.Prefetch(uintptr(values[j])+uintptr(streamAhead*r.width), n*r.width)
				}
			}
			steps[i].apply(n, values[len(readers)+i], values)
		}
		if staged {
			cache.WriteAround(to, staging, size)
		}
		lo += n
	}
	cache.Fence()
}
