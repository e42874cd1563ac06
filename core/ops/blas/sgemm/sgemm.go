// Package sgemm multiplies matrices of float32, bfloat16 or float16, with sums in float32.
//
// It is made for a model's products, in which one factor is a weight that comes from main
// memory and meets few rows. BLAS libraries wait for that factor while they repack it. Here
// it is read where it lies, and prefetched during the arithmetic; only the other is packed.
package sgemm

import (
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Matrix has element (i, j) at index i*Down+j*Across of Data. One of the two steps is 1.
type Matrix struct {
	Data         []byte
	DType        tensor.DType
	Down, Across int
}

func (m Matrix) from(row, column int) Matrix {
	m.Data = m.Data[(row*m.Down+column*m.Across)*m.DType.Size():]
	return m
}

func (m Matrix) transposed() Matrix {
	m.Down, m.Across = m.Across, m.Down
	return m
}

func (m Matrix) address() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(m.Data)) }

// check panics unless the memory holds so many rows and columns, which the kernels take on trust.
func (m Matrix) check(rows, columns int) {
	if rows < 1 || columns < 1 || m.Down < 0 || m.Across < 0 || m.Down != 1 && m.Across != 1 {
		panic("sgemm: malformed matrix")
	}
	_ = m.from(rows-1, columns-1).Data[m.DType.Size()-1]
}

func floats(data []float32, down int) Matrix {
	return Matrix{tensor.BytesOf(data), tensor.Float32, down, 1}
}

// Product is C = A·B, where A is M×K and B is K×N. No size is 0, and C's Across is 1.
type Product struct {
	C, A, B Matrix
	M, N, K int
	// Adds makes it C += A·B, for a C of float32 and no Bias.
	Adds bool
	// Bias has a number to add for each column, and RowBias for each row, unless they are nil.
	Bias, RowBias []float32
}

func (p *Product) check() {
	p.A.check(p.M, p.K)
	p.B.check(p.K, p.N)
	p.C.check(p.M, p.N)
	if p.Bias != nil && len(p.Bias) < p.N || p.RowBias != nil && len(p.RowBias) < p.M ||
		p.C.Across != 1 || p.Adds && (p.Bias != nil || p.C.DType != tensor.Float32) {
		panic("sgemm: malformed product")
	}
}

// transposed returns Cᵀ = Bᵀ·Aᵀ.
func (p *Product) transposed() Product {
	return Product{p.C.transposed(), p.B.transposed(), p.A.transposed(), p.N, p.M, p.K, p.Adds, p.RowBias, p.Bias}
}

// workspace is one thread's scratch. Its size is bounded, whatever the product.
type workspace struct {
	left, right, sums, spare []float32
	// The kernels' arguments would escape to the heap.
	block  block
	tile   tile
	dots   dots
	spread spread
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func takeWorkspace() *workspace {
	w, _ := workspaces.Get().(*workspace)
	return w
}

func (w *workspace) release() {
	w.block, w.tile, w.dots, w.spread = block{}, tile{}, dots{}, spread{}
	workspaces.Put(w)
}

// sized returns n floats of a part of a workspace, aligned to a cache line.
func sized(part *[]float32, n int) []float32 {
	if len(*part) < n {
		grown := make([]float32, n+n/4+16)
		*part = grown[-uintptr(unsafe.Pointer(&grown[0]))%64/4:]
	}
	return (*part)[:n]
}

// Available reports whether this CPU has kernels, which Run needs.
func Available() bool { return host.tiles != nil }

// Preferred reports whether Run is faster than a BLAS library at a product of float32s.
func (p *Product) Preferred() bool {
	switch {
	case !Available() || p.K < 8:
		return false
	case p.M == 1 || p.N == 1: // only long dot products that wait for memory gain
		return p.A.Across == 1 && p.B.Down == 1 && p.K >= 256 && p.M*p.N >= 128
	}
	// With narrow vectors come small caches, for which packing both factors pays.
	return p.M*p.N >= 64 && (host.lanes > 8 || min(p.M, p.N) <= 256)
}

// Run computes the product on the caller's thread.
func (p *Product) Run() {
	p.check()
	w, flipped := takeWorkspace(), p.transposed()
	switch {
	case flipped.M == 1 && p.M > 1 && p.C.Down == 1 && flipped.hasFewRows():
		w.fewRows(&flipped)
	case p.hasFewRows():
		w.fewRows(p)
	case !p.Adds && flipped.cost() < p.cost():
		w.manyRows(&flipped)
	default:
		w.manyRows(p)
	}
	w.release()
}

// finish adds what else the product asks for to dense sums, and stores them from a corner of C on.
func (w *workspace) finish(p *Product, sums []float32, down, top, first, rows, columns int) {
	c := p.C.from(top, first)
	for i := 0; i < rows && (p.Adds || p.Bias != nil || p.RowBias != nil); i++ {
		row := sums[i*down:][:columns]
		if p.Adds {
			add(row, unsafe.Slice((*float32)(c.from(i, 0).address()), columns))
		}
		AddBiases(row, p.Bias, p.RowBias, top+i, first)
	}
	w.store(c, sums, down, rows, columns)
}

// AddBiases adds a product's biases, either of which may be nil, to the sums of a row from a column on.
func AddBiases(sums, bias, rowBias []float32, row, column int) {
	if bias != nil {
		add(sums, bias[column:])
	}
	for j := 0; rowBias != nil && j < len(sums); j++ {
		sums[j] += rowBias[row]
	}
}

func add(sums, terms []float32) {
	for i, term := range terms[:len(sums)] {
		sums[i] += term
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// evenly returns the length of the fewest equal parts of n that are at most most long, which unit divides.
func evenly(n, most, unit int) int {
	parts := (n + most - 1) / most
	return roundUp((n+parts-1)/parts, unit)
}
