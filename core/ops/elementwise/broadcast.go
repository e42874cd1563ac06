package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// longRow is the shortest row that is worth a loop call of its own.
const longRow = 192

// layout says how an input's elements repeat in the result.
type layout uint8

const (
	// whole inputs have the result's size and are read in place.
	whole layout = iota
	// periodic ones repeat within a block, as scalars and short rows do. They are tiled once.
	periodic
	// longRows are read in place, a row at a time.
	longRows
	// longRuns repeat each element many times, as columns do.
	longRuns
	// scattered ones are gathered block by block.
	scattered
)

// axis is a run of the result's dimensions along which an input either always or never repeats.
type axis struct{ size, stride int }

// reader presents any range of an input, broadcast to the result's shape, as contiguous memory.
type reader struct {
	layout        layout
	data, scratch unsafe.Pointer
	width         int
	axes          []axis // innermost first
	period        int
	// For longRuns: scratch holds `filled` copies of element `source`.
	source, filled int
}

// open points r at an input of the non-empty out, and reports whether useScratch must follow.
func (r *reader) open(in, out *tensor.Tensor) bool {
	r.data, r.width, r.layout = address(in), in.DType().Size(), whole
	size := out.Size()
	if in.Size() == size {
		return false
	}
	r.collapse(in.Shape(), out.Shape())
	inner, outer := r.axes[0], r.axes[len(r.axes)-1]
	r.period, r.filled = size/outer.size, 0
	switch {
	case outer.stride == 0 && r.period <= block:
		r.layout = periodic
	case inner.size < longRow:
		r.layout = scattered
	case inner.stride == 0:
		r.layout = longRuns
	default:
		r.layout = longRows
	}
	return r.layout != longRows
}

func (r *reader) collapse(in, out tensor.Shape) {
	r.axes = r.axes[:0]
	stride := 1
	for i := 1; i <= len(out); i++ {
		next := axis{size: out[len(out)-i]}
		if next.size == 1 {
			continue
		}
		if i <= len(in) && in[len(in)-i] != 1 {
			next.stride = stride
			stride *= next.size
		}
		if last := len(r.axes) - 1; last >= 0 && (r.axes[last].stride == 0) == (next.stride == 0) {
			r.axes[last].size *= next.size
		} else {
			r.axes = append(r.axes, next)
		}
	}
}

// useScratch gives r its memory, for reading `most` elements in all.
func (r *reader) useScratch(scratch unsafe.Pointer, most int) {
	r.scratch = scratch
	if r.layout != periodic {
		return
	}
	if r.period == 1 {
		splat(scratch, r.data, min(most, block), r.width)
		return
	}
	r.gather(0, r.period)
	repeat(view[byte](scratch, (r.period+min(most, block))*r.width), r.period*r.width)
}

// limit returns how many of the n elements from lo on one read can give.
func (r *reader) limit(lo, n int) int {
	switch r.layout {
	case whole:
		return n
	case longRows:
		return min(n, r.axes[0].size-lo%r.axes[0].size)
	case longRuns:
		return min(n, block, r.axes[0].size-lo%r.axes[0].size)
	default:
		return min(n, block)
	}
}

// read returns elements lo to lo+n, which are valid until the next read.
func (r *reader) read(lo, n int) unsafe.Pointer {
	switch r.layout {
	case whole:
		return unsafe.Add(r.data, lo*r.width)
	case periodic:
		if r.period > 1 {
			return unsafe.Add(r.scratch, lo%r.period*r.width)
		}
	case longRows:
		return unsafe.Add(r.data, offset(r.axes, lo)*r.width)
	case longRuns:
		if source := offset(r.axes, lo); source != r.source || n > r.filled {
			r.source, r.filled = source, n
			splat(r.scratch, unsafe.Add(r.data, source*r.width), n, r.width)
		}
	case scattered:
		r.gather(lo, n)
	}
	return r.scratch
}

// offset returns which element of the input stands at a position of the result.
func offset(axes []axis, position int) (element int) {
	for _, a := range axes {
		element += position % a.size * a.stride
		position /= a.size
	}
	return element
}

func (r *reader) gather(lo, n int) {
	switch r.width {
	case 1:
		gather(view[uint8](r.scratch, n), r.data, r.axes, lo)
	case 2:
		gather(view[uint16](r.scratch, n), r.data, r.axes, lo)
	case 4:
		gather(view[uint32](r.scratch, n), r.data, r.axes, lo)
	case 8:
		gather(view[uint64](r.scratch, n), r.data, r.axes, lo)
	default:
		gather(view[[2]uint64](r.scratch, n), r.data, r.axes, lo)
	}
}

// gather needs two axes or more, and divides only when the second one wraps around.
func gather[T any](out []T, data unsafe.Pointer, axes []axis, lo int) {
	width := int(unsafe.Sizeof(out[0]))
	inner, middle := axes[0], axes[1]
	row, column := lo/inner.size, lo%inner.size
	for len(out) > 0 {
		start := offset(axes[1:], row)
		for left := middle.size - row%middle.size; left > 0 && len(out) > 0; left-- {
			part := out[:min(inner.size-column, len(out))]
			for i := range part {
				part[i] = *(*T)(unsafe.Add(data, (start+(column+i)*inner.stride)*width))
			}
			out, start, row, column = out[len(part):], start+middle.stride, row+1, 0
		}
	}
}

// splat writes n copies of an element to scratch memory.
func splat(scratch, element unsafe.Pointer, n, width int) {
	memory := view[byte](scratch, n*width)
	repeat(memory, copy(memory, view[byte](element, width)))
}

// repeat fills memory with copies of its first bytes.
func repeat(memory []byte, first int) {
	for first < len(memory) {
		first += copy(memory[first:], memory[:first])
	}
}
