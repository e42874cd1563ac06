package sgemm

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// block is rows of a source to convert. Distances are in bytes.
type block struct {
	to, from         unsafe.Pointer
	toDown, fromDown int
	rows, columns    int
}

// at returns the element with that index in Data.
func (m *Matrix) at(i int) float32 {
	switch m.DType {
	case tensor.BFloat16:
		return (*tensor.BF16)(unsafe.Pointer(&m.Data[2*i])).Float32()
	case tensor.Float16:
		return (*tensor.F16)(unsafe.Pointer(&m.Data[2*i])).Float32()
	}
	return *(*float32)(unsafe.Pointer(&m.Data[4*i]))
}

func (m *Matrix) set(i int, value float32) {
	switch m.DType {
	case tensor.BFloat16:
		*(*tensor.BF16)(unsafe.Pointer(&m.Data[2*i])) = tensor.ToBF16(value)
	case tensor.Float16:
		*(*tensor.F16)(unsafe.Pointer(&m.Data[2*i])) = tensor.ToF16(value)
	default:
		*(*float32)(unsafe.Pointer(&m.Data[4*i])) = value
	}
}

// convert runs a kernel on a block of at least host.unit columns. A last unit that is not whole overlaps the one before it.
// The steps are the bytes by which each address moves for a column.
func (w *workspace) convert(kernel func(*block), b block, toStep, fromStep int) {
	columns, unit := b.columns, host.unit
	w.block, b.columns = b, unit
	w.block.columns &^= unit - 1
	if kernel(&w.block); columns&(unit-1) != 0 {
		b.to, b.from = unsafe.Add(b.to, (columns-unit)*toStep), unsafe.Add(b.from, (columns-unit)*fromStep)
		w.block = b
		kernel(&w.block)
	}
}

// load sets rows of floats, which start down apart, from the corner of a matrix.
func (w *workspace) load(to []float32, down int, from Matrix, rows, columns int) {
	set, size, unit := &host.kernels[from.DType], from.DType.Size(), host.unit
	_ = to[(rows-1)*down+columns-1]
	switch {
	case set.widen != nil && columns >= unit && from.Across == 1:
		w.convert(set.widen, block{unsafe.Pointer(&to[0]), from.address(), 4 * down, from.Down * size, rows, columns}, 4, size)
	case set.widen != nil && columns >= unit && rows >= unit && from.Down == 1:
		for column := 0; column < columns; column += host.square {
			column := min(column, columns-unit)
			lines := min(host.square, columns-column)
			b := block{unsafe.Pointer(&to[column]), from.from(0, column).address(), 4 * down, from.Across * size, lines, rows}
			w.convert(set.transpose, b, 4*down, size)
		}
	default:
		for i := range rows {
			for j := range columns {
				to[i*down+j] = from.at(i*from.Down + j*from.Across)
			}
		}
	}
}

// store is the reverse of load. It rounds to nearest.
func (w *workspace) store(to Matrix, from []float32, down, rows, columns int) {
	narrow, size := host.kernels[to.DType].narrow, to.DType.Size()
	_ = from[(rows-1)*down+columns-1]
	switch {
	case to.Across != 1 && to.DType == tensor.Float32:
		w.load(unsafe.Slice((*float32)(to.address()), len(to.Data)/4), to.Across, floats(from, down).transposed(), columns, rows)
	case to.Across != 1:
		turned := sized(&w.spare, rows*columns)
		w.load(turned, rows, floats(from, down).transposed(), columns, rows)
		w.store(to.transposed(), turned, rows, columns, rows)
	case narrow != nil && columns >= host.unit:
		w.convert(narrow, block{to.address(), unsafe.Pointer(&from[0]), to.Down * size, 4 * down, rows, columns}, size, 4)
	default:
		for i := range rows {
			for j, value := range from[i*down:][:columns] {
				to.set(i*to.Down+j, value)
			}
		}
	}
}

// Widen fills to from the first elements of from, which are float32s or halves.
func Widen(dtype tensor.DType, to []float32, from []byte) {
	if len(to) > 0 {
		w := takeWorkspace()
		w.load(to, 0, Matrix{from[:len(to)*dtype.Size()], dtype, 0, 1}, 1, len(to))
		w.release()
	}
}

// Narrow is the reverse of Widen. It rounds to nearest.
func Narrow(dtype tensor.DType, to []byte, from []float32) {
	if len(from) > 0 {
		w := takeWorkspace()
		w.store(Matrix{to[:len(from)*dtype.Size()], dtype, 0, 1}, from, 0, 1, len(from))
		w.release()
	}
}

// The blocks that RunBy converts are at most so large.
const blockEdge, blockDepth = 512, 256

// RunBy is Run for any CPU. It gives one converted block after another to a routine that sets c to
// the product of dense, row-major matrices.
func (p *Product) RunBy(routine func(c, a, b []float32, m, n, k int)) {
	p.check()
	w := takeWorkspace()
	height, width := evenly(p.M, blockEdge, 1), evenly(p.N, blockEdge, 1)
	depth := evenly(p.K, blockEdge*blockDepth/max(height, width), 1)
	left, right := sized(&w.left, height*depth), sized(&w.right, depth*width)
	sums, terms := sized(&w.sums, height*width), sized(&w.spare, height*width)
	for top := 0; top < p.M; top += height {
		for first := 0; first < p.N; first += width {
			rows, columns := min(height, p.M-top), min(width, p.N-first)
			for term := 0; term < p.K; term += depth {
				count := min(depth, p.K-term)
				w.load(left, count, p.A.from(top, term), rows, count)
				w.load(right, columns, p.B.from(term, first), count, columns)
				if term == 0 {
					routine(sums, left, right, rows, columns, count)
				} else {
					routine(terms, left, right, rows, columns, count)
					add(sums[:rows*columns], terms)
				}
			}
			w.finish(p, sums, columns, top, first, rows, columns)
		}
	}
	w.release()
}
