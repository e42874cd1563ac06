package conv

import "unsafe"

const (
	// lanes is the floats in a cache line, and so the unit of a panel's width.
	lanes = 16
	// tileRows is how many rows a kernel sums at once.
	tileRows = 6
	// square is the side of the blocks that are transposed.
	square = 8
)

// tileKernel sets, or adds to, a row of sums for each of rows: that of source[row + term] times the
// term's row of the panel, over terms. Neither list is empty.
type tileKernel func(sums, source, panel unsafe.Pointer, rows, terms []int, adds bool)

// tileKernels serves panels of one width. several takes a multiple of tileRows rows.
type tileKernels struct{ several, single tileKernel }

// kernelSet is the vector code for float32. None of it checks bounds.
type kernelSet struct {
	name string
	// tiles is by the lines in a panel's row, less one.
	tiles []tileKernels
	// lanewise is like several for a panel of one line, but reads a line of the source for each term.
	lanewise tileKernel
	// transpose turns count squares. Its distances are in bytes.
	transpose func(dst, src unsafe.Pointer, dstDown, srcDown, dstStep, srcStep, count int)
	// affine is formula.apply for at least a square's side.
	affine func(dst, src, addend unsafe.Pointer, n int, centre, scale, offset, low, high float32)
	// sums gives a total of n elements, a positive multiple of lanes.
	sums func(x, y unsafe.Pointer, n int, a, b float32) (sum, product float32)
	// affineRow takes the arrays of scaleRows, and a multiple of square columns.
	affineRow func(dst, src, addend, formulas unsafe.Pointer, n int, low, high float32)
	// maxima is maxima.find for all the lanes.
	maxima func(values, winners, source unsafe.Pointer, rows, taps []int)
	transforms
}

var (
	// available lists the sets that this CPU can run, the best last.
	available []*kernelSet
	// chosen is the one in use, or nil.
	chosen *kernelSet
)

// kernelsFor returns the vector code for T, or nil.
func kernelsFor[T float]() *kernelSet {
	if unsafe.Sizeof(T(0)) != 4 {
		return nil
	}
	return chosen
}

// transpose sets dst[j*dstDown+i] to src[i*srcDown+j], for so many rows and columns of src.
func transpose[T float](dst []T, dstDown int, src []T, srcDown, rows, columns int) {
	k := kernelsFor[T]()
	if k == nil || rows < square || columns < square {
		for j := range columns {
			gather(dst[j*dstDown:][:rows], src[j:], srcDown)
		}
		return
	}
	_, _ = dst[(columns-1)*dstDown+rows-1], src[(rows-1)*srcDown+columns-1]
	// Strips of squares run along the longer side. The last square and the last strip overlap those before.
	type side struct{ size, inDst, inSrc int }
	long, short := side{columns, dstDown, 1}, side{rows, 1, srcDown}
	if rows > columns {
		long, short = short, long
	}
	for i := 0; i < short.size; i += square {
		at, last := min(i, short.size-square), long.size-square
		to, from := dst[at*short.inDst:], src[at*short.inSrc:]
		k.transpose(address(to), address(from), 4*dstDown, 4*srcDown, 4*square*long.inDst, 4*square*long.inSrc, long.size/square)
		if last%square != 0 {
			k.transpose(address(to[last*long.inDst:]), address(from[last*long.inSrc:]), 4*dstDown, 4*srcDown, 0, 0, 1)
		}
	}
}

// gather fills dst with every stepth element of src.
func gather[T float](dst, src []T, step int) {
	if step == 1 {
		copy(dst, src[:len(dst)])
		return
	}
	for i := range dst {
		dst[i] = src[i*step]
	}
}

// scatter is the reverse of gather.
func scatter[T float](dst []T, step int, src []T) {
	for i, value := range src {
		dst[i*step] = value
	}
}
