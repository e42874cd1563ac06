// Package thin multiplies real matrices of which one side is long and the others short.
// Such products are bound by memory, and OpenBLAS spends most of their time on repacking
// the long factor. Here it is read where it lies, while the next block is prefetched.
package thin

import "unsafe"

// Float is the dtypes that have kernels.
type Float interface{ float32 | float64 }

// Matrix has element (i, j) at Data[i*Down+j*Across].
type Matrix[T Float] struct {
	Data         []T
	Down, Across int
}

const (
	// A tile of the result is tileRows by tileBytes.
	tileRows, tileBytes = 4, 64
	// short is the most for the two short sides, and long the least for the other.
	short, long = 64, 256
	// blockBytes of the long factors stay in the first cache.
	blockBytes = 12 << 10
)

// strip is tiles of a product that lie one below the other. Distances are in bytes.
type strip struct {
	c, a, b                      unsafe.Pointer
	cDown, aDown, aAcross, bDown int
	depth, tiles                 int
	// adds says that the tiles are added to what is there.
	adds bool
	// ahead is an address to prefetch, which moves on by aheadStep for each term of each tile.
	ahead, aheadStep uintptr
}

// kernels is by element size, and is empty where the CPU lacks them.
var kernels [9]func(*strip)

// Multiply sets c, whose rows are dense, to the product of m×k and k×n matrices if that is thin, and reports whether it is.
func Multiply[T Float](c, a, b Matrix[T], m, n, k int) bool {
	size := int(unsafe.Sizeof(a.Data[0]))
	switch {
	case kernels[size] == nil || n > short:
		return false
	case m >= long && k <= short && n > 1 && a.Across == 1:
		manyRows(c, a, b, m, n, k)
	case k >= long && m <= short && m >= tileRows && n*size >= tileBytes && a.Down == 1 && b.Across == 1:
		manyTerms(c, a, b, m, n, k)
	default:
		return false
	}
	return true
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// manyRows lets the last tiles overlap those before them.
func manyRows[T Float](c, a, b Matrix[T], m, n, k int) {
	size := int(unsafe.Sizeof(a.Data[0]))
	width, height := tileBytes/size, roundUp(min(blockBytes/(max(k, n)*size), long), tileRows)
	columns := max(n, width)
	packed := make([]T, k*columns)
	for i := range k {
		for j := range n {
			packed[i*columns+j] = b.Data[i*b.Down+j*b.Across]
		}
	}
	_, _ = a.Data[(m-1)*a.Down+k-1], c.Data[(m-1)*c.Down+n-1]
	s := strip{cDown: c.Down * size, aDown: a.Down * size, aAcross: size, bDown: columns * size, depth: k, tiles: height / tileRows}
	s.aheadStep = uintptr(tileRows*s.aDown/(k*roundUp(n, width)/width) + 1)
	var padded []T // for a result that is narrower than a tile
	if n < width {
		padded, s.cDown = make([]T, height*width), tileBytes
	}
	for top := 0; top < m; top += height {
		top := min(top, m-height)
		s.a = unsafe.Pointer(&a.Data[top*a.Down])
		s.ahead = uintptr(s.a) + uintptr(height*s.aDown)
		for left := 0; left < n; left += width {
			left := min(left, columns-width)
			if s.b, s.c = unsafe.Pointer(&packed[left]), unsafe.Pointer(&c.Data[top*c.Down+left]); padded != nil {
				s.c = unsafe.Pointer(&padded[0])
			}
			kernels[size](&s)
		}
		for i := range len(padded) / width {
			copy(c.Data[(top+i)*c.Down:][:n], padded[i*width:])
		}
	}
}

// manyTerms sums into whole tiles, of which the last repeat some rows and columns.
// Of a matrix's product with itself it computes the lower triangle.
func manyTerms[T Float](c, a, b Matrix[T], m, n, k int) {
	size := int(unsafe.Sizeof(a.Data[0]))
	width, symmetric := tileBytes/size, &a.Data[0] == &b.Data[0] && m == n && a.Across == b.Down
	rows, columns := roundUp(m, tileRows), roundUp(n, width)
	_, _ = a.Data[(k-1)*a.Across+m-1], b.Data[(k-1)*b.Down+n-1]
	sums, depth := make([]T, rows*columns), max(blockBytes/(max(m, n)*size), 32)
	tiles, wider := rows/tileRows*columns/width, b
	if symmetric {
		tiles = tiles/2 + 1
	} else if m > n {
		wider = Matrix[T]{a.Data, a.Across, 1}
	}
	s := strip{cDown: columns * size, aDown: size, aAcross: a.Across * size, bDown: b.Down * size, adds: true}
	s.aheadStep = uintptr(wider.Down*size/tiles + 1)
	run := func(term, top, from, left, tiles int) {
		if s.tiles = tiles; tiles > 0 {
			s.c, s.a = unsafe.Pointer(&sums[top*columns+left]), unsafe.Pointer(&a.Data[term*a.Across+from])
			kernels[size](&s)
		}
	}
	for term := 0; term < k; term += depth {
		s.depth = min(depth, k-term)
		s.ahead = uintptr(unsafe.Pointer(&wider.Data[term*wider.Down])) + uintptr(depth*wider.Down*size)
		for left, top := 0, 0; left < n; left += width {
			if s.b = unsafe.Pointer(&b.Data[term*b.Down+min(left, n-width)]); symmetric {
				top = left
			}
			run(term, top, top, left, (m-top)/tileRows)
			run(term, rows-tileRows, m-tileRows, left, rows/tileRows-m/tileRows)
		}
	}
	slot := func(i, n, unit int) int {
		if i >= n/unit*unit {
			return i + roundUp(n, unit) - n
		}
		return i
	}
	for i := range m {
		for j := range n {
			row, column := i, j
			if symmetric {
				row, column = max(i, j), min(i, j)
			}
			c.Data[i*c.Down+j] = sums[slot(row, m, tileRows)*columns+slot(column, n, width)]
		}
	}
}
