package sgemm

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// lanes is the floats in these kernels' vectors. They wait for memory, so wider ones gain nothing.
	lanes = 8
	// A dots has up to dotRows rows, and dotColumns columns.
	dotRows, dotColumns = 3, 4
	// spreadTerms is the terms that a spread adds.
	spreadTerms = 4
	// fewRows converts so many floats of the left factor at a time, and keeps so many sums.
	fewLeft, fewSums = 32 << 10, 4 << 10
	// fewDepth bounds the terms of a running sum, and so its error.
	fewDepth = 8 << 10
)

// dots adds the dot products of rows of floats with columns that are dense. Distances are in bytes.
type dots struct {
	sums, rows         unsafe.Pointer
	sumsDown, rowsDown int
	columns            [dotColumns]unsafe.Pointer
	vectors            int
	// ahead is an address to prefetch, which moves on by aheadStep for each vector.
	ahead, aheadStep uintptr
}

// spread adds multiples of rows to a row of sums.
type spread struct {
	sums    unsafe.Pointer
	rows    [spreadTerms]unsafe.Pointer
	factors [spreadTerms]float32
	vectors int
	// ahead is how many bytes past each row to prefetch.
	ahead int
}

func (p *Product) hasFewRows() bool {
	most := 4
	if p.B.DType == tensor.Float32 {
		most = 7
	}
	if p.B.Down == 1 {
		return p.M <= most && p.K >= 4*lanes*(p.M-1) && (p.K%lanes == 0 || p.K > 64*lanes || p.M == 1)
	}
	return p.M <= most+1 && p.N >= lanes && (p.M == 1 || p.N*p.K > host.blockCells)
}

// fewRows reads B once, in the order in which it lies.
func (w *workspace) fewRows(p *Product) {
	a, b, m, n, k := p.A, p.B, p.M, p.N, p.K
	width, depth := evenly(n, fewSums/m&^(lanes-1), lanes), evenly(k, min(fewLeft/m&^(lanes-1), fewDepth), lanes)
	left, sums := sized(&w.left, m*depth), sized(&w.sums, m*width)
	for first := 0; first < n; first += width {
		clear(sums)
		columns := min(width, n-first)
		for term := 0; term < k; term += depth {
			count := min(depth, k-term)
			if first == 0 || depth < k {
				w.load(left, depth, a.from(0, term), m, count)
			}
			// What does not fill a vector is left to the loop below.
			right, doneTerms, doneColumns := b.from(term, first), count, columns
			if b.Down == 1 {
				doneTerms &^= lanes - 1
				w.addDots(sums, width, left, depth, right, m, columns, doneTerms)
			} else {
				doneTerms, doneColumns = count&^(spreadTerms-1), columns&^(lanes-1)
				w.addSpreads(sums, width, left, depth, right, m, doneColumns, doneTerms)
			}
			addRest := func(fromTerm, toTerm, fromColumn int) {
				for t := fromTerm; t < toTerm; t++ {
					for j := fromColumn; j < columns; j++ {
						value := right.at(t*right.Down + j*right.Across)
						for i := range m {
							sums[i*width+j] += left[i*depth+t] * value
						}
					}
				}
			}
			if addRest(doneTerms, count, 0); doneColumns < columns {
				addRest(0, doneTerms, doneColumns)
			}
		}
		w.finish(p, sums, width, 0, first, m, columns)
	}
}

// aheadBytes is how far the prefetches run before the reads, at least.
const aheadBytes = 8192

func (w *workspace) addDots(sums []float32, width int, left []float32, depth int, b Matrix, m, n, k int) {
	if k == 0 {
		return
	}
	d, size, set := &w.dots, b.DType.Size(), &host.kernels[b.DType]
	across, passes := b.Across*size, (m+dotRows-1)/dotRows
	d.sumsDown, d.rowsDown, d.vectors = 4*width, 4*depth, k/lanes
	// The prefetches are spread over all the rows. They pass through memory in order, so they need dense columns.
	lead := uintptr(roundUp(aheadBytes, dotColumns*max(across, 1)))
	if d.aheadStep = uintptr((dotColumns*lanes*size + passes - 1) / passes); b.Across > k+k/8 {
		d.aheadStep = 0
	}
	for j := 0; j < n; j += dotColumns {
		for i := range d.columns {
			d.columns[i] = unsafe.Add(b.address(), min(j+i, n-1)*across)
		}
		d.ahead = uintptr(d.columns[0]) + lead
		for i := 0; i < m; {
			rows := min(m-i, dotRows)
			if m-i == dotRows+1 {
				rows-- // one row alone cannot fill the pipeline
			}
			d.sums, d.rows = unsafe.Pointer(&sums[i*width+j]), unsafe.Pointer(&left[i*depth])
			set.dots[rows-1](d)
			i += rows
		}
	}
}

func (w *workspace) addSpreads(sums []float32, width int, left []float32, depth int, b Matrix, m, n, k int) {
	s, down := &w.spread, b.Down*b.DType.Size()
	s.vectors, s.ahead = n/lanes, spreadTerms*down
	for term := 0; term < k && n > 0; term += spreadTerms {
		for i := range s.rows {
			s.rows[i] = unsafe.Add(b.address(), (term+i)*down)
		}
		for i := range m {
			s.sums, s.factors = unsafe.Pointer(&sums[i*width]), [spreadTerms]float32(left[i*depth+term:])
			host.kernels[b.DType].spread(s)
		}
	}
}
