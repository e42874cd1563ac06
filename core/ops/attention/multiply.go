package attention

import (
	"context"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// matrix has element (i, j) at data[i*down+j*across].
type matrix[T vec.Float] struct {
	data         []T
	down, across int
}

func (m matrix[T]) row(i, n int) []T { return m.data[i*m.down:][:n] }

func (m matrix[T]) from(row int) matrix[T] { return matrix[T]{m.data[row*m.down:], m.down, m.across} }

func (m matrix[T]) transposed() matrix[T] { return matrix[T]{m.data, m.across, m.down} }

// address panics unless the memory holds so many rows and columns, which the vector code takes on trust.
func (m matrix[T]) address(height, width int) unsafe.Pointer {
	_ = m.data[(height-1)*m.down+(width-1)*m.across]
	return unsafe.Pointer(&m.data[0])
}

// operand is a block of keys or values.
type operand[T vec.Float] struct {
	// rows is where they lie, or copied. turned holds their transpose once isTurned.
	rows, copied, turned matrix[T]
	height, width        int
	isTurned             bool
}

const (
	// The code for dots and transposes takes squares of so many floats.
	square = 8
	// Up to fewQueries take their dot products with keys as those lie.
	fewQueries = 4
)

// tile is the arguments of the vector code for float32. Distances are in bytes.
type tile struct {
	c, a, b                      unsafe.Pointer
	cDown, aDown, aAcross, bDown int
	height, vectors, depth       int
	adds                         bool
}

// kernelSet is the vector code for one kind of CPU.
type kernelSet struct {
	lanes, mostVectors int
	// product sets c, which is height by vectors, to a b, or adds that.
	product func(*tile)
	// dots sets height floats of c, a multiple of square, to the dot products of a row a with b's rows.
	dots func(*tile)
	// turn sets c to the transpose of square rows of b, of vectors times square floats.
	turn func(*tile)
}

// kernelSets lists those that the CPU can run, the fastest last. Without one, or for float64, BLAS serves.
var kernelSets []kernelSet

func hasTiles[T vec.Float]() bool { return len(kernelSets) > 0 && unsafe.Sizeof(T(0)) == 4 }

// multiplier multiplies small matrices that are in the cache. It reads and writes rows up to their padded lengths.
type multiplier[T vec.Float] struct {
	tile tile
	// spare holds a product that BLAS made, until it is added.
	spare []T
}

// multiply sets c to the product of m×k and k×n matrices, or adds that. Only a may be transposed, unless BLAS serves.
func (w *multiplier[T]) multiply(c, a, b matrix[T], m, n, k int, adds bool) {
	switch {
	case n == 0:
	case k == 0:
		for i := 0; i < m && !adds; i++ {
			clear(c.row(i, n))
		}
	case hasTiles[T]():
		set, t, n := &kernelSets[len(kernelSets)-1], &w.tile, rows.Padded(n)
		toC, toB := c.address(m, n), b.address(k, n)
		*t = tile{a: a.address(m, k), cDown: 4 * c.down, aDown: 4 * a.down, aAcross: 4 * a.across, bDown: 4 * b.down, height: m, depth: k, adds: adds}
		for left := 0; left < n; left += t.vectors * set.lanes {
			for t.vectors = set.mostVectors; left+t.vectors*set.lanes > n; {
				t.vectors /= 2
			}
			t.c, t.b = unsafe.Add(toC, 4*left), unsafe.Add(toB, 4*left)
			set.product(t)
		}
	case adds:
		terms := matrix[T]{w.spare, n, 1}
		w.multiply(terms, a, b, m, n, k, false)
		for i := range m {
			vec.Mix(c.row(i, n), c.row(i, n), 1, terms.row(i, n), 1, 0)
		}
	default:
		product := blas.Product{DType: rows.DType[T](), M: m, N: n, K: k, A: a.forLibrary(m, k), B: b.forLibrary(k, n), C: c.forLibrary(m, n)}
		_ = product.Run(context.Background(), 1) // which fails only if its context ends
	}
}

func (m matrix[T]) forLibrary(height, width int) blas.Matrix {
	m.address(height, width)
	if m.across == 1 && m.down >= width {
		return blas.Matrix{Data: tensor.BytesOf(m.data), Stride: m.down, Form: blas.AsStored}
	}
	return blas.Matrix{Data: tensor.BytesOf(m.data), Stride: m.across, Form: blas.Transposed}
}

// dots sets c to the dot products of m rows of a with the first n of o.
func (w *multiplier[T]) dots(c, a matrix[T], o *operand[T], m, n int) {
	switch {
	case !hasTiles[T]() || o.width == 0:
		w.multiply(c, a, o.rows.transposed(), m, n, o.width, false)
	case m <= fewQueries && !o.isTurned && o.width%square == 0 && n >= square:
		b := o.rows.address(n, o.width)
		for i := range m {
			w.tile = tile{c: c.from(i).address(1, n), a: a.from(i).address(1, o.width), b: b, bDown: 4 * o.rows.down, height: n &^ (square - 1), depth: o.width}
			kernelSets[0].dots(&w.tile)
			if last := n - square; n%square != 0 {
				w.tile.c, w.tile.b, w.tile.height = unsafe.Add(w.tile.c, 4*last), o.rows.from(last).address(square, o.width), square
				kernelSets[0].dots(&w.tile)
			}
		}
	default:
		if !o.isTurned {
			w.turn(o)
		}
		w.multiply(c, a, o.turned, m, n, o.width, false)
	}
}

func (w *multiplier[T]) turn(o *operand[T]) {
	done := 0
	if o.height >= square && o.width >= square {
		done = o.width &^ (square - 1)
		to := o.turned.address(o.width, o.height)
		for top := 0; top < o.height; top += square {
			top := min(top, o.height-square)
			w.tile = tile{c: unsafe.Add(to, 4*top), b: o.rows.from(top).address(square, done), cDown: 4 * o.turned.down, bDown: 4 * o.rows.down, vectors: done / square}
			kernelSets[0].turn(&w.tile)
		}
	}
	for j := done; j < o.width; j++ {
		for i := range o.height {
			o.turned.data[j*o.turned.down+i] = o.rows.data[i*o.rows.down+j]
		}
	}
	o.isTurned = true
}
