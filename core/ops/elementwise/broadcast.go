package elementwise

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// longRow is the shortest row that is worth a loop call of its own.
const longRow = 192

// shortCopy is the fewest elements that a call copies sooner than a loop.
const shortCopy = 8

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

// axis is a run of the result's dimensions along which an input's elements are evenly spaced.
type axis struct{ size, stride int }

// reader presents any range of an input, broadcast to the result's shape, as contiguous memory.
type reader struct {
	layout        layout
	data, scratch unsafe.Pointer
	width         int
	axes          []axis // innermost first
	period        int
	strides       []int // room for those of a broadcast input
	// advances says that a read is mostly followed by one of the memory after it.
	advances bool
	// For longRuns: scratch holds `filled` copies of element `source`.
	source, filled int
}

// open points r at an input of a non-empty shape, and reports whether useScratch must follow.
func (r *reader) open(in *strided.Window, shape tensor.Shape) bool {
	r.width, r.layout, r.advances = in.Tensor.DType().Size(), whole, true
	r.data = unsafe.Add(address(in.Tensor), in.Offset*r.width)
	size, strides := shape.Size(), in.Strides
	if strides == nil {
		if in.Tensor.Size() == size {
			return false
		}
		r.strides = appendBroadcast(r.strides[:0], in.Tensor.Shape(), len(shape))
		strides = r.strides
	}
	if r.axes = collapse(r.axes[:0], shape, strides); dense(r.axes) {
		return false
	}
	inner, outer := r.axes[0], r.axes[len(r.axes)-1]
	r.period, r.filled = size/outer.size, 0
	switch {
	case outer.stride == 0 && r.period <= block:
		r.layout = periodic
	case inner.size >= longRow && inner.stride == 0:
		r.layout = longRuns
	case inner.size >= longRow && inner.stride == 1:
		r.layout = longRows
	default:
		r.layout = scattered
	}
	if r.advances = r.layout == longRows && outer.stride > 0; len(r.axes) == 1 {
		r.axes = append(r.axes, axis{size: 1})
	}
	return r.layout != longRows
}

// appendBroadcast appends the strides with which a dense shape broadcasts to a rank.
func appendBroadcast(strides []int, shape tensor.Shape, rank int) []int {
	for axis := len(shape) - rank; axis < len(shape); axis++ {
		if axis < 0 || shape[axis] == 1 {
			strides = append(strides, 0)
		} else {
			strides = append(strides, shape[axis+1:].Size())
		}
	}
	return strides
}

// collapse fills the empty axes with the fewest that step as the strides do, innermost first. There is one at least.
func collapse(axes []axis, shape tensor.Shape, strides []int) []axis {
	for i := len(shape) - 1; i >= 0; i-- {
		switch last := len(axes) - 1; {
		case shape[i] == 1:
		case last >= 0 && strides[i] == axes[last].size*axes[last].stride:
			axes[last].size *= shape[i]
		default:
			axes = append(axes, axis{shape[i], strides[i]})
		}
	}
	if len(axes) == 0 {
		return append(axes, axis{1, 1})
	}
	return axes
}

func dense(axes []axis) bool { return len(axes) == 1 && axes[0].stride == 1 }

// useScratch gives r its memory, for reading `most` elements in all.
func (r *reader) useScratch(scratch unsafe.Pointer, most int) {
	r.scratch = scratch
	if r.layout != periodic {
		return
	}
	if r.period == 1 {
		splat(scratch, r.data, min(most, r.span()), r.width)
		return
	}
	r.gather(0, r.period)
	repeat(view[byte](scratch, (r.period+min(most, r.span()))*r.width), r.period*r.width)
}

// span is how many elements of a periodic input one read can give.
func (r *reader) span() int { return max(block, 8<<10/r.width) }

// repeats reports whether the input is long stretches of one element, which a compiled program takes as that element.
func (r *reader) repeats() bool { return r.layout == longRuns || r.layout == periodic && r.period == 1 }

func (r *reader) element(lo int) unsafe.Pointer {
	return unsafe.Add(r.data, offset(r.axes, lo)*r.width)
}

// reach is limit for a compiled program.
func (r *reader) reach(lo, n int) int {
	if r.repeats() {
		return min(n, r.axes[0].size-lo%r.axes[0].size)
	}
	return r.limit(lo, n)
}

// rows returns how many of the next `most` reads of n elements start a constant number of elements apart, and that number.
func (r *reader) rows(lo, n, most int) (count, stride int) {
	switch {
	case r.layout == whole:
		return most, n
	case r.layout == periodic && n%r.period == 0:
		return most, 0
	case (r.layout == longRows || r.layout == longRuns) && n == r.axes[0].size:
		next := r.axes[1]
		return min(most, next.size-lo/n%next.size), next.stride
	}
	return 1, 0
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
	case periodic:
		return min(n, r.span())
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
		return r.element(lo)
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
			if inner.stride == 1 && len(part) >= shortCopy {
				copy(part, view[T](unsafe.Add(data, (start+column)*width), len(part)))
			} else {
				for i := range part {
					part[i] = *(*T)(unsafe.Add(data, (start+(column+i)*inner.stride)*width))
				}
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
