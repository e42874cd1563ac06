// Package strided moves elements between strided windows on tensors. It knows
// elements only by their size, so one set of loops serves every dtype.
package strided

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// GrainBytes is how much one thread moves at a time.
const GrainBytes = 256 << 10

// oneTileBytes is the size up to which planning tiles costs more than it saves.
const oneTileBytes = 4 << 10

// Window picks elements of a tensor. Offset and Strides count elements; a
// stride may be negative, or zero to repeat an element.
type Window struct {
	Tensor  *tensor.Tensor
	Offset  int
	Strides []int
}

// Strides returns the strides of a dense row-major shape.
func Strides(shape tensor.Shape) []int {
	strides, step := make([]int, len(shape)), 1
	for i := len(shape) - 1; i >= 0; i-- { // a plain loop lets callers inline this, and keep it on the stack
		strides[i] = step
		step *= shape[i]
	}
	return strides
}

// Whole is the window on all of t.
func Whole(t *tensor.Tensor) Window { return Window{Tensor: t, Strides: Strides(t.Shape())} }

// Broadcast is the window that stretches t to some shape of the given rank.
// Axes of t beyond that rank must have size 1.
func Broadcast(t *tensor.Tensor, rank int) Window {
	shape, strides, step := t.Shape(), make([]int, rank), 1
	for i := 1; i <= min(rank, len(shape)); i++ {
		if n := shape[len(shape)-i]; n != 1 {
			strides[rank-i] = step
			step *= n
		}
	}
	return Window{Tensor: t, Strides: strides}
}

// Extract returns an owned dense tensor of the window's elements. It is a view
// if they are contiguous and at least half of the buffer, so that a small
// piece neither pins a large buffer nor stops it being updated in place.
func Extract(w Window, shape tensor.Shape) (*tensor.Tensor, error) {
	t := w.Tensor
	size := t.DType().Size()
	bytes := shape.Size() * size
	contiguous := bytes > 0 && w.contiguous(shape)
	if contiguous && 2*bytes >= t.BufferBytes() && !t.Borrowed() {
		return t.View(t.DType(), shape, w.Offset*size), nil
	}
	out, err := tensor.New(t.DType(), shape)
	switch {
	case err != nil:
		return nil, err
	case contiguous:
		Move(out.Bytes(), t.Bytes()[w.Offset*size:])
	default:
		Copy(Whole(out), w, shape)
	}
	return out, nil
}

func (w Window) contiguous(shape tensor.Shape) bool {
	step := 1
	for i, n := range slices.Backward(shape) {
		if n != 1 && w.Strides[i] != step {
			return false
		}
		step *= n
	}
	return true
}

// Fits reports whether a window with any numbers, but no negative size, lies within so many elements.
func Fits(offset int, shape tensor.Shape, strides []int, size int) bool {
	if slices.Contains(shape, 0) {
		return true
	}
	lowest, highest := offset, offset
	for i, n := range shape {
		stride := strides[i]
		if lowest < 0 || highest >= size || n > 1 && (stride < -size || max(stride, -stride) > size/(n-1)) {
			return false
		}
		lowest += min((n-1)*stride, 0)
		highest += max((n-1)*stride, 0)
	}
	return lowest >= 0 && highest < size
}

// Distinct returns true only if a window that fits some tensor picks no element twice.
func Distinct(shape tensor.Shape, strides []int) bool {
	for i, n := range shape {
		// Each axis must step over all that the axes with no longer steps reach.
		stride, reach := max(strides[i], -strides[i]), 0
		for j, m := range shape {
			if other := max(strides[j], -strides[j]); j != i && other <= stride {
				reach += (m - 1) * other
			}
		}
		if n > 1 && stride <= reach {
			return false
		}
	}
	return true
}

// Extent returns the lowest and the highest position that the window picks, if its shape is not empty.
func (w Window) Extent(shape tensor.Shape) (lowest, highest int) {
	lowest, highest = w.Offset, w.Offset
	for i, n := range shape {
		reach := (n - 1) * w.Strides[i]
		lowest += min(reach, 0)
		highest += max(reach, 0)
	}
	return lowest, highest
}

// base returns the address of the first element. The loops check no bounds, so
// it panics unless the whole window lies within the tensor.
func (w Window) base(shape tensor.Shape) unsafe.Pointer {
	lowest, highest := w.Extent(shape)
	data, size := w.Tensor.Bytes(), w.Tensor.DType().Size()
	_, _ = data[lowest*size], data[highest*size]
	return unsafe.Pointer(&data[w.Offset*size])
}

// axis is one loop of a copy, with strides in bytes.
type axis struct{ n, dst, src int }

// Copy copies a block of the given shape between windows that do not overlap.
func Copy(dst, src Window, shape tensor.Shape) {
	if shape.Size() > 0 {
		copyFrom(dst, src.base(shape), src.Strides, shape)
	}
}

var noStrides [tensor.MaxRank]int

// FillWindow sets a block of the given shape to one element.
func FillWindow(dst Window, shape tensor.Shape, element []byte) {
	if shape.Size() > 0 {
		copyFrom(dst, unsafe.Pointer(&element[:dst.Tensor.DType().Size()][0]), noStrides[:], shape)
	}
}

func copyFrom(dst Window, from unsafe.Pointer, strides []int, shape tensor.Shape) {
	to := dst.base(shape)
	width := dst.Tensor.DType().Size()
	axes := make([]axis, 0, 8)
	for i, n := range shape {
		next := axis{n, dst.Strides[i] * width, strides[i] * width}
		switch last := len(axes) - 1; {
		case n == 1:
		case last >= 0 && axes[last].dst == n*next.dst && axes[last].src == n*next.src:
			axes[last] = axis{axes[last].n * n, next.dst, next.src}
		default:
			axes = append(axes, next)
		}
	}
	// An innermost axis that is contiguous on both sides is just a wider element.
	if last := len(axes) - 1; last >= 0 && axes[last].dst == width && axes[last].src == width {
		width *= axes[last].n
		axes = axes[:last]
	}
	switch {
	case len(axes) == 0:
		Move(bytesAt(to, 0, width), bytesAt(from, 0, width))
	case len(axes) == 1 && axes[0].src == 0 && axes[0].dst == width:
		Fill(bytesAt(to, 0, width*axes[0].n), bytesAt(from, 0, width))
	case len(axes) == 1 && axes[0].n*width <= oneTileBytes:
		copyTile(to, from, width, axis{n: 1}, axes[0])
	case len(axes) == 2 && axes[0].n*axes[1].n*width <= oneTileBytes:
		copyTile(to, from, width, axes[0], axes[1])
	default:
		newTiling(to, from, width, axes).run()
	}
}

func bytesAt(base unsafe.Pointer, offset, length int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(base, offset)), length)
}

// Move fills dst from the start of src, on several threads if it is large.
func Move(dst, src []byte) {
	if len(dst) <= 2*GrainBytes {
		copy(dst, src[:len(dst)])
		return
	}
	parallel.For(len(dst), 2*GrainBytes, func(lo, hi int) { copy(dst[lo:hi], src[lo:hi]) })
}

// Fill repeats pattern over dst, on several threads if it is large.
func Fill(dst, pattern []byte) {
	if len(dst) <= 2*GrainBytes {
		repeat(dst, pattern)
		return
	}
	grain := max(2*GrainBytes/len(pattern), 1) * len(pattern)
	parallel.For(len(dst), grain, func(lo, hi int) { repeat(dst[lo:hi], pattern) })
}

func repeat(dst, pattern []byte) {
	if len(pattern) <= 16 && !slices.ContainsFunc(pattern, func(b byte) bool { return b != 0 }) {
		clear(dst)
		return
	}
	// The source doubles only while it stays in the first-level cache.
	done := copy(dst, pattern)
	for source := done; done < len(dst); {
		done += copy(dst[done:], dst[:source])
		if source < 8<<10 {
			source = done
		}
	}
}
