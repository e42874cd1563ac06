package strided

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/internal/cache"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// A tile of a transposition is this many bytes of each source row by tileRun
	// source rows, so that both sides use up a cache line while it is still cached.
	tileBytes = 4 * cache.Line
	tileRun   = 64
	// shortLoop is the length below which a loop costs more to start than to run.
	shortLoop = 8
	// bandRun source rows of an unwieldy transposition are finished while their pages are resident.
	bandRun = 1024
)

// tiling cuts a copy into two-dimensional tiles, which threads share.
type tiling struct {
	dst, src           unsafe.Pointer
	width              int
	outer              []axis
	rows, cols         axis
	tileRows, tileCols int
	// band is how many columns are copied before the next are begun.
	band int
}

func newTiling(dst, src unsafe.Pointer, width int, axes []axis) *tiling {
	last := len(axes) - 1
	t := &tiling{dst: dst, src: src, width: width, rows: axis{n: 1}, cols: axes[last]}
	t.outer = slices.Clone(axes[:last])
	// If an outer axis is the one that runs along the source, tiles must span it.
	across := slices.IndexFunc(t.outer, func(a axis) bool { return a.src == width })
	transposing := across >= 0 && width < cache.Line && t.cols.src != 0
	if !transposing {
		across = last - 1
	}
	if across >= 0 {
		t.rows = t.outer[across]
		t.outer = slices.Delete(t.outer, across, across+1)
	}
	elements := max(16<<10/width, 1)
	t.tileCols = min(t.cols.n, elements)
	if transposing {
		t.tileCols = min(t.cols.n, max(tileRun, elements/min(t.rows.n, tileBytes/width)))
	}
	t.tileRows = min(t.rows.n, max(elements/t.tileCols, 1))
	if t.band = t.cols.n; transposing && t.rows.n > t.tileRows && tensor.Unwieldy(t.cols.n*max(t.cols.src, -t.cols.src)) {
		t.band = bandRun
	}
	return t
}

func (t *tiling) run() {
	for left := t.cols.n; ; left -= t.band {
		t.cols.n = min(left, t.band)
		if t.runBand(); left <= t.band {
			return
		}
		t.dst, t.src = unsafe.Add(t.dst, t.band*t.cols.dst), unsafe.Add(t.src, t.band*t.cols.src)
	}
}

func (t *tiling) runBand() {
	tiles := ceilDiv(t.rows.n, t.tileRows) * ceilDiv(t.cols.n, t.tileCols)
	for _, a := range t.outer {
		tiles *= a.n
	}
	parallel.For(tiles, GrainBytes/(t.tileRows*t.tileCols*t.width), t.copyTiles)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (t *tiling) copyTiles(lo, hi int) {
	down, along := ceilDiv(t.rows.n, t.tileRows), ceilDiv(t.cols.n, t.tileCols)
	for tile := lo; tile < hi; tile++ {
		rest := tile / along
		col, row := tile%along*t.tileCols, rest%down*t.tileRows
		to, from := row*t.rows.dst+col*t.cols.dst, row*t.rows.src+col*t.cols.src
		rest /= down
		for _, a := range slices.Backward(t.outer) {
			to += rest % a.n * a.dst
			from += rest % a.n * a.src
			rest /= a.n
		}
		rows, cols := t.rows, t.cols
		rows.n, cols.n = min(t.tileRows, rows.n-row), min(t.tileCols, cols.n-col)
		copyTile(unsafe.Add(t.dst, to), unsafe.Add(t.src, from), t.width, rows, cols)
	}
}

func copyTile(dst, src unsafe.Pointer, width int, rows, cols axis) {
	if cols.n < shortLoop && rows.n > cols.n {
		rows, cols = cols, rows
	}
	switch {
	case cols.src == 0 && cols.dst == width && cols.n >= 16*shortLoop:
		for i := range rows.n {
			repeat(bytesAt(dst, i*rows.dst, cols.n*width), bytesAt(src, i*rows.src, width))
		}
	case width == 1:
		copyElements[uint8](dst, src, rows, cols)
	case width == 2:
		copyElements[uint16](dst, src, rows, cols)
	case width == 4:
		copyElements[uint32](dst, src, rows, cols)
	case width == 8:
		copyElements[uint64](dst, src, rows, cols)
	case width == 16:
		copyElements[[2]uint64](dst, src, rows, cols)
	default:
		for i := range rows.n {
			for j := range cols.n {
				copy(bytesAt(dst, i*rows.dst+j*cols.dst, width), bytesAt(src, i*rows.src+j*cols.src, width))
			}
		}
	}
}

func copyElements[T any](dst, src unsafe.Pointer, rows, cols axis) {
	i := 0
	if rows.src == int(unsafe.Sizeof(*new(T))) {
		for ; i+4 <= rows.n; i += 4 {
			transposeFour[T](unsafe.Add(dst, i*rows.dst), unsafe.Add(src, i*rows.src), rows.dst, cols)
		}
	}
	for ; i < rows.n; i++ {
		to, from := i*rows.dst, i*rows.src
		for range cols.n {
			*(*T)(unsafe.Add(dst, to)) = *(*T)(unsafe.Add(src, from))
			to += cols.dst
			from += cols.src
		}
	}
}

// transposeFour deals each four neighbours of the source to four rows of the destination.
func transposeFour[T any](dst, src unsafe.Pointer, rowStride int, cols axis) {
	dst1, dst2, dst3 := unsafe.Add(dst, rowStride), unsafe.Add(dst, 2*rowStride), unsafe.Add(dst, 3*rowStride)
	to, from := 0, 0
	for range cols.n {
		four := (*[4]T)(unsafe.Add(src, from))
		*(*T)(unsafe.Add(dst, to)) = four[0]
		*(*T)(unsafe.Add(dst1, to)) = four[1]
		*(*T)(unsafe.Add(dst2, to)) = four[2]
		*(*T)(unsafe.Add(dst3, to)) = four[3]
		to += cols.dst
		from += cols.src
	}
}
