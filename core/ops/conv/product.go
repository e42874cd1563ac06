package conv

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

// product sets, for each group, result[row, column] to the sum over terms of
// source[origin + rows[row] + terms[term]] * factor[term, column].
//
// Vectors run along the columns, or, if the source has lanes, across the groups. So the factor is
// turned into panels a block at a time, and the sums are turned back as they are stored.
type product[T float] struct {
	source      *source[T]
	origin      int
	rows, terms walk
	// columns counts those of one group.
	columns        int
	factor, result matrices[T]
	epilogue       epilogue[T]
}

// matrices holds one for each group, whose element is at origin + down[i] + column*across + group*apart.
type matrices[T float] struct {
	data          []T
	origin        int
	down          walk
	across, apart int
}

// strip is the columns that a panel holds: count of one group, or the same column of count groups.
type strip struct {
	group, column, count int
	// width is count with the padding that kernels need.
	width    int
	lanewise bool
}

// start returns where the strip's first column is, and the distance to the next.
func (m *matrices[T]) start(s strip) (offset, step int) {
	offset = m.origin + s.group*m.apart + s.column*m.across
	if s.lanewise {
		return offset, m.apart
	}
	return offset, m.across
}

// The sums of mostRows and a panel of mostTerms stay in the second cache.
var mostRows, mostTerms = 792, 576

// threadWork is the multiply-adds that are worth a thread.
const threadWork = 1 << 20

// lanesFor returns the lanes that a source should have: several if a group's columns would leave a vector mostly empty.
func lanesFor(groups, columns int) int {
	if groups >= 4 && columns < lanes/2 && columns < groups {
		return lanes
	}
	return 1
}

func (p *product[T]) run(ctx context.Context) error {
	rows, terms, groups := p.rows.size(), p.terms.size(), p.source.groups
	if rows == 0 || p.columns == 0 {
		return nil
	}
	if terms > 0 { // the kernels take this on trust
		rowsLow, rowsHigh := p.rows.reach()
		termsLow, termsHigh := p.terms.reach()
		_ = p.source.data[p.origin+rowsLow+termsLow]
		_ = p.source.data[p.origin+rowsHigh+termsHigh+(p.source.blocks()-1)*p.source.block+p.source.lanes-1]
	}
	width := stripWidth[T](p.columns)
	perBlock, lanewise := ceilDiv(p.columns, width), p.source.lanes > 1
	if lanewise {
		width, perBlock = lanes, p.columns
	}
	strips := p.source.blocks() * perBlock
	height := heightFor(rows, strips)
	withWorkspaces(ctx, ceilDiv(rows, height)*strips, threadWork/(height*width*(terms+lanes)), func(w *workspace, i int) {
		top, block, part := i/strips*height, i%strips/perBlock, i%perBlock
		s := strip{group: block, column: part * width, count: min(width, p.columns-part*width)}
		if lanewise {
			s = strip{group: block * lanes, column: part, count: min(lanes, groups-block*lanes), lanewise: true}
		}
		s.width = roundUp(s.count, lanes)
		p.runBlock(ctx, w, s, block*p.source.block+p.origin, top, min(height, rows-top))
	})
	return ctx.Err()
}

// stripWidth cuts a group's columns evenly into strips that the kernels take.
func stripWidth[T float](columns int) int {
	most := libraryWidth
	if k := kernelsFor[T](); k != nil {
		most = len(k.tiles) * lanes
	}
	return roundUp(evenly(columns, most), lanes)
}

// heightFor cuts the rows so that threads get equal shares, while blocks are high enough to repay their panels.
func heightFor(rows, strips int) int {
	const leastRows = 8 * tileRows
	blocks, threads := ceilDiv(rows, mostRows), parallel.Threads()
	for blocks*strips%threads != 0 && blocks*strips < 8*threads && rows/(blocks+1) >= leastRows {
		blocks++
	}
	return roundUp(ceilDiv(rows, blocks), tileRows)
}

func (p *product[T]) runBlock(ctx context.Context, w *workspace, s strip, origin, top, rows int) {
	offsets := w.listRows(&p.rows, top, rows)
	for i := range offsets {
		offsets[i] += origin
	}
	sums, all := sized[T](&w.sums, len(offsets)*s.width), p.terms.size()
	if all == 0 {
		clear(sums)
	}
	depth := evenly(all, mostTerms)
	for first := 0; first < all && ctx.Err() == nil; first += depth {
		terms := sized[int](&w.terms, min(depth, all-first))
		p.terms.list(terms, first, &w.runs)
		panel := sized[T](&w.panel, len(terms)*s.width)
		p.pack(w, panel, s, first, len(terms))
		b := block[T]{sums, p.source.data, panel, offsets, terms, rows, s, first > 0}
		b.multiply(ctx, w)
	}
	p.store(w, sums, s, top, rows)
}

// pack fills a panel with count terms of the factor.
func (p *product[T]) pack(w *workspace, panel []T, s strip, first, count int) {
	if s.count < s.width {
		clear(panel)
	}
	origin, across := p.factor.start(s)
	step := p.factor.down.step()
	w.runs = p.factor.down.runs(w.runs[:0], first, count)
	for _, r := range w.runs {
		if step == 1 && r.count >= square {
			transpose(panel[r.at*s.width:], s.width, p.factor.data[origin+r.offset:], across, s.count, r.count)
			continue
		}
		for i := range r.count {
			gather(panel[(r.at+i)*s.width:][:s.count], p.factor.data[origin+r.offset+i*step:], across)
		}
	}
}

// store passes the sums through the epilogue into the result.
func (p *product[T]) store(w *workspace, sums []T, s strip, top, rows int) {
	origin, across := p.result.start(s)
	channel, channelStep := s.group*p.columns+s.column, 1
	if s.lanewise {
		channelStep = p.columns
	}
	turned, step := sized[T](&w.panel, square*rows), p.result.down.step()
	w.runs = p.result.down.runs(w.runs[:0], top, rows)
	for left := 0; left < s.count; left += square {
		transpose(turned, rows, sums[left:], s.width, rows, square)
		for j := left; j < min(left+square, s.count); j++ {
			column, formula := turned[(j-left)*rows:], p.epilogue.of(channel+j*channelStep)
			for _, r := range w.runs {
				if at := origin + j*across + r.offset; step == 1 {
					formula.apply(p.result.data[at:][:r.count], column[r.at:], p.epilogue.addendFrom(at))
				} else { // only TwConvTranspose skips elements, and it has no epilogue
					scatter(p.result.data[at:], step, column[r.at:][:r.count])
				}
			}
		}
	}
}
