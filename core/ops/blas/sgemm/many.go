package sgemm

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// A cell is what a lane multiplies at once: a float, or a pair of bfloat16s.
const (
	// groupRows are converted or stored together. Every tile's height divides it.
	groupRows = 48
	// mostSums bounds the sums that wait for further terms outside the result.
	mostSums = 256 << 10
	// A is read again for each block. So where there are many, they are no deeper than wideDepth, and so wider.
	wideDepth = 768
	// packedTerms of a row-major factor are packed together, so that it is read nearly in order.
	packedTerms = 32
)

// tile sets rows of floats to cells times a panel, plus an addend and a bias for each row. Distances are in bytes.
type tile struct {
	c, a, panel, addend, rowBias                 unsafe.Pointer
	cDown, aDown, aAcross, panelDown, addendDown int
	depth                                        int
	// All of the tile is computed. rows are stored, and lastLanes of their last vectors.
	rows, lastLanes int
	// For each 8 cells it prefetches 8 lines aheadDown apart, and then moves on by aheadStep.
	ahead, aheadDown, aheadStep uintptr
}

// zeros stands for an addend or a bias that a tile does not have.
var zeros [64]float32

// cost estimates manyRows in cycles.
func (p *Product) cost() float64 {
	m, n, k := float64(p.M), float64(p.N), float64(p.K)
	cycles := float64(roundUp(p.M, host.tileRows)) * float64(roundUp(p.N, host.lanes)) * k / float64(2*host.lanes)
	if p.paired() {
		cycles /= 2
	}
	if !p.readsPanelsInPlace() {
		cycles += 0.4 * n * k
	}
	if p.A.Across != 1 {
		cycles += 0.3 * m * k
	}
	if p.C.Across != 1 {
		cycles += 0.3 * m * n
	}
	return cycles
}

// paired reports whether the dtypes and layouts let the cells be pairs, and the product can start again if one is tiny.
func (p *Product) paired() bool {
	return host.pairTiles != nil && !p.Adds && p.A.DType == tensor.BFloat16 && p.B.DType == tensor.BFloat16 && p.K%2 == 0 &&
		(p.A.Across != 1 || p.A.Down%2 == 0) && (p.B.Down != 1 || p.B.Across%2 == 0)
}

func (p *Product) readsPanelsInPlace() bool {
	b := &p.B
	return b.DType == tensor.Float32 && b.Across == 1 && p.N%host.lanes == 0 &&
		(b.Down <= 64 || p.M <= 4*host.tileRows && p.K*b.Down <= host.blockCells)
}

// asPairs views the bfloat16s that are neighbours in memory as the bits of floats.
func asPairs(m Matrix) Matrix {
	return Matrix{m.Data, tensor.Float32, (m.Down + 1) / 2, (m.Across + 1) / 2}
}

// pass is the part of a product that one packed block of B takes part in.
type pass struct {
	*Product
	tiles []func(*tile)
	// terms is those in a cell.
	terms int
	// The block starts at term and first.
	term, first, cells, columns int
	// block is packed, or else nil.
	block []float32
}

// manyRows packs a block of B that stays in the second cache, and passes the rows of A over it. C may be transposed.
func (w *workspace) manyRows(p *Product) {
	if !p.paired() || !w.passes(pass{Product: p, tiles: host.pairTiles, terms: 2}) {
		w.passes(pass{Product: p, tiles: host.tiles, terms: 1})
	}
}

// passes gives up, and reports false, at a pair with a tiny element.
func (w *workspace) passes(s pass) bool {
	p := s.Product
	cells := p.K / s.terms
	depth := evenly(cells, host.mostDepth, 16)
	if depth*p.N > 2*host.blockCells {
		depth = evenly(cells, min(host.mostDepth, wideDepth), 16)
	}
	height, width := p.M, evenly(p.N, min(host.blockCells/depth, 1024)&^15, 16)
	direct, waits := p.C.DType == tensor.Float32 && p.C.Across == 1, depth < cells
	var sums []float32
	if !direct && waits {
		height = evenly(p.M, mostSums/width, groupRows)
		sums = sized(&w.sums, height*width)
	} else if !direct {
		sums = sized(&w.sums, groupRows*width)
	}
	for top := 0; top < p.M; top += height {
		bottom := min(top+height, p.M)
		for s.first = 0; s.first < p.N; s.first += width {
			s.columns = min(width, p.N-s.first)
			for cell := 0; cell < cells; cell += depth {
				s.term, s.cells = cell*s.terms, min(depth, cells-cell)
				if w.pack(&s); s.terms == 2 && w.hasTiny(unsafe.Pointer(&s.block[0]), 0, 1, len(s.block)) {
					return false
				}
				for row := top; row < bottom; row += groupRows {
					rows, own, to := min(groupRows, bottom-row), sums, p.C.from(row, s.first)
					if !direct && waits {
						own = sums[(row-top)*width:]
					}
					if !direct {
						to = floats(own, width)
					}
					if !w.addGroup(&s, to, row, rows) {
						return false
					}
					if !direct && cell+depth >= cells {
						w.store(p.C.from(row, s.first), own, width, rows, s.columns)
					}
				}
			}
		}
	}
	return true
}

// panelWidth returns that of the next panel, with so many columns left. One vector alone is slow.
func (s *pass) panelWidth(left int) int {
	vectors, most := (left+host.lanes-1)/host.lanes, len(s.tiles)
	if vectors == most+1 {
		return (vectors + 1) / 2 * host.lanes
	}
	return min(vectors, most) * host.lanes
}

// pack lays the block out as panels, one after the other, whose last is padded with zeros.
func (w *workspace) pack(s *pass) {
	if s.readsPanelsInPlace() {
		return
	}
	s.block = sized(&w.right, s.cells*roundUp(s.columns, host.lanes))
	b, step := s.B.from(s.term, s.first), s.cells
	if b.Down != 1 {
		step = packedTerms
	}
	for cell := 0; cell < s.cells; cell += step {
		cells := min(step, s.cells-cell)
		for j, width := 0, 0; j < s.columns; j += width {
			width = s.panelWidth(s.columns - j)
			panel := s.block[j*s.cells+cell*width:][:cells*width]
			if j+width > s.columns {
				clear(panel)
			}
			w.loadCells(s, panel, width, b.from(cell*s.terms, j), cells, min(width, s.columns-j))
		}
	}
}

// loadCells is load for a matrix whose rows are terms.
func (w *workspace) loadCells(s *pass, to []float32, down int, from Matrix, cells, columns int) {
	switch {
	case s.terms == 1:
		w.load(to, down, from, cells, columns)
	case from.Down == 1:
		w.load(to, down, asPairs(from), cells, columns)
	default:
		_ = to[(cells-1)*down+columns-1]
		w.block = block{unsafe.Pointer(&to[0]), from.address(), 4 * down, 4 * from.Down, cells, columns}
		host.interleave(&w.block)
	}
}

// addGroup computes rows of sums, from top on, a strip of tiles at a time. It stops as passes does.
func (w *workspace) addGroup(s *pass, sums Matrix, top, rows int) bool {
	t, a := &w.tile, s.A.from(top, s.term)
	size, height := a.DType.Size(), host.tileRows
	t.depth, t.cDown = s.cells, 4*sums.Down
	var turned []float32
	if a.Across != 1 {
		if turned = sized(&w.left, s.cells*groupRows); rows%height != 0 {
			clear(turned)
		}
		w.loadCells(s, turned, groupRows, a.transposed(), s.cells, rows)
		if s.terms == 2 && w.hasTiny(unsafe.Pointer(&turned[0]), 4*groupRows, s.cells, rows) {
			return false
		}
	}
	// The prefetches of a strip's rounds cover the next strip's rows, in order if those are dense.
	rounds := max(s.cells/8, 1) * ((s.columns-1)/(len(s.tiles)*host.lanes) + 1)
	switch length := s.cells * s.terms; {
	case turned != nil:
		t.aheadDown, t.aheadStep = uintptr(s.terms*a.Across*size), uintptr(8*s.terms*a.Across*size)
	case a.Down == length:
		t.aheadDown = uintptr((height*length*size + 8*rounds - 1) / (8 * rounds))
		t.aheadStep = 8 * t.aheadDown
	default:
		t.aheadDown, t.aheadStep = uintptr(a.Down*size), uintptr((length*size+rounds-1)/rounds)
	}
	for i := 0; i < rows; i += height {
		t.rows = min(height, rows-i)
		strip := a.from(i, 0)
		t.ahead = uintptr(strip.address()) + uintptr(height*a.Down*size)
		switch {
		case turned != nil:
			t.a, t.aDown, t.aAcross = unsafe.Pointer(&turned[i]), 4, 4*groupRows
			// Each strip asks for a line of every term of the next group.
			strips := i / height
			t.ahead = uintptr(a.address()) + uintptr(groupRows*size+strips/s.terms*64+strips%s.terms*a.Across*size)
		case t.rows == height && s.terms*size == 4:
			t.a, t.aDown, t.aAcross = strip.address(), a.Down*size, 4
		default:
			if s.terms == 2 {
				strip = asPairs(strip)
			}
			down := roundUp(s.cells, 16)
			left := sized(&w.left, height*down)
			w.load(left, down, strip, t.rows, s.cells)
			clear(left[t.rows*down:])
			t.a, t.aDown, t.aAcross = unsafe.Pointer(&left[0]), 4*down, 4
		}
		if s.terms == 2 && turned == nil && w.hasTiny(t.a, t.aDown, t.rows, s.cells) {
			return false
		}
		if t.rowBias = unsafe.Pointer(&zeros); s.RowBias != nil && s.term == 0 {
			t.rowBias = unsafe.Pointer(&s.RowBias[top+i])
		}
		w.addStrip(s, sums.from(i, 0).address(), turned != nil)
	}
	return true
}

// addStrip runs the workspace's tile on each panel. With once, only the first of them prefetches.
func (w *workspace) addStrip(s *pass, sums unsafe.Pointer, once bool) {
	t, lanes, ahead := &w.tile, host.lanes, w.tile.ahead
	for j, width := 0, 0; j < s.columns; j += width {
		width = s.panelWidth(s.columns - j)
		t.c, t.lastLanes = unsafe.Add(sums, 4*j), min(s.columns-j, width)-width+lanes
		if s.block != nil {
			t.panel, t.panelDown = unsafe.Pointer(&s.block[j*s.cells]), 4*width
		} else {
			t.panel, t.panelDown = s.B.from(s.term, s.first+j).address(), 4*s.B.Down
		}
		switch {
		case s.Adds || s.term > 0:
			t.addend, t.addendDown = t.c, t.cDown
		case s.Bias != nil:
			t.addend, t.addendDown = unsafe.Pointer(&s.Bias[s.first+j]), 0
		default:
			t.addend, t.addendDown = unsafe.Pointer(&zeros), 0
		}
		if s.tiles[width/lanes-1](t); once {
			t.ahead = ahead
		}
	}
}
