package sgemm

import "unsafe"

// The instruction that multiplies pairs takes subnormal factors and sums for zero. So it gets no *tiny* factor,
// one between 0 and 2^-55 in size. Greater ones are multiples of 2^-62, so sums of their products are multiples
// of 2^-124, and never subnormal. Cells are searched as they are used, when that costs no more reading of memory.
const leastPaired = (127 - 55) << 7 //nolint:unused // tiny_amd64.s reads it

// hasTiny searches rows of pairs, which start down bytes apart. None is empty.
func (w *workspace) hasTiny(from unsafe.Pointer, down, rows, cells int) bool {
	w.block = block{from: from, fromDown: down, rows: rows, columns: cells}
	return host.hasTiny(&w.block)
}
