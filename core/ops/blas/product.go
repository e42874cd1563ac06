package blas

import (
	"context"
	"math"
	"runtime"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Form says how a factor enters a product.
type Form byte

// The forms, by BLAS's letters.
const (
	AsStored   Form = 'N'
	Transposed Form = 'T'
	Adjoint    Form = 'C'
)

// Matrix is row-major memory of a tensor, with Stride elements from row to row.
type Matrix struct {
	Data   []byte
	Stride int
	Form   Form
}

// Product is C = A·B, where A, in its form, is M×K and B is K×N. DType is
// Native or an integer, and no size is 0.
type Product struct {
	DType   tensor.DType
	M, N, K int
	A, B, C Matrix
}

// Work is counted in multiply-adds at OpenBLAS's speed.
const (
	// A product of so few multiply-adds is done before a C call would have begun.
	tinyProduct = 128
	// ThreadWork is the least work that is worth a thread.
	ThreadWork = 1 << 21
	// asideWork takes a few milliseconds, and is worth invokeAside.
	asideWork = 1 << 27
	// tileWork bounds the work between two looks at the context.
	tileWork = 1 << 34
	// Tiles start at multiples of tileEdge, which suits every kernel's register block.
	tileEdge = 16
)

// Work estimates the product's cost. Thin ones are bound by memory, not arithmetic.
func (p *Product) Work() float64 {
	m, n, k := float64(p.M), float64(p.N), float64(p.K)
	if !Native.Has(p.DType) {
		return 32 * m * n * k
	}
	return m*n*k + 8*(m*k+k*n+m*n) + 1024
}

// Run computes the product on up to the given number of threads.
func (p *Product) Run(ctx context.Context, threads int) error {
	work := p.Work()
	if work < 2*ThreadWork {
		p.runTile()
		return nil
	}
	threads = int(min(float64(threads), work/ThreadWork))
	rounds := int(min(math.Ceil(work/tileWork/float64(threads)), 1<<12))
	height, width := tileSize(p.M, p.N, threads*rounds)
	across := (p.N + width - 1) / width
	tiles := (p.M + height - 1) / height * across
	whole := *p // keeps p itself off the heap
	parallel.For(tiles, (tiles+threads-1)/threads, func(lo, hi int) {
		for i := lo; i < hi && ctx.Err() == nil; i++ {
			tile := whole.tile(i/across*height, i%across*width, height, width)
			tile.runTile()
		}
	})
	return ctx.Err()
}

// tileSize cuts m×n into about count tiles. Each tile packs its own rows of A
// and columns of B, so the squarest cut is the cheapest.
func tileSize(m, n, count int) (height, width int) {
	part := func(size, parts int) int {
		return min(size, ((size+parts-1)/parts+tileEdge-1)/tileEdge*tileEdge)
	}
	height, width = m, n
	for down := count; down >= 1; down-- {
		if h, w := part(m, down), part(n, count/down); count%down == 0 && h+w < height+width {
			height, width = h, w
		}
	}
	return height, width
}

// steps returns the elements from row to row and from column to column, in the matrix's form.
func (m *Matrix) steps() (down, across int) {
	if m.Form == AsStored {
		return m.Stride, 1
	}
	return 1, m.Stride
}

func (p *Product) tile(row, column, height, width int) Product {
	t, size := *p, p.DType.Size()
	t.M, t.N = min(height, p.M-row), min(width, p.N-column)
	down, _ := p.A.steps()
	_, across := p.B.steps()
	t.A.Data = p.A.Data[row*down*size:]
	t.B.Data = p.B.Data[column*across*size:]
	t.C.Data = p.C.Data[(row*p.C.Stride+column)*size:]
	return t
}

func (p *Product) runTile() {
	fits := max(p.M, p.N, p.K, p.A.Stride, p.B.Stride, p.C.Stride) <= math.MaxInt32
	if !Native.Has(p.DType) || float64(p.M)*float64(p.N)*float64(p.K) <= tinyProduct {
		p.runLoops()
	} else if library, _ := Load(); library != nil && fits {
		library.multiply(p)
	} else if !p.runGonum() {
		p.runLoops()
	}
}

// multiply calls column-major routines, to which each of our matrices is its
// transpose: so it asks for Cᵀ = Bᵀ·Aᵀ.
func (l *Library) multiply(p *Product) {
	a, b, c := Array(p.A.Data), Array(p.B.Data), Array(p.C.Data)
	lda, ldb, ldc := Int(p.A.Stride), Int(p.B.Stride), Int(p.C.Stride)
	m, n, k := Int(p.M), Int(p.N), Int(p.K)
	one, zero := One(p.DType), Int(0)
	_, aAcross := p.A.steps()
	bDown, _ := p.B.steps()
	plain := p.A.Form != Adjoint && p.B.Form != Adjoint
	if plain && (p.M == 1 || p.N == 1) {
		p.clearResult() // some versions of gemv multiply what is there by 0, which keeps NaNs
	}
	switch {
	case plain && p.N == 1 && p.A.Form == AsStored:
		l.Call(gemv, p.DType, 1, Char('T'), k, m, one, a, lda, b, Int(bDown), one, c, ldc)
	case plain && p.N == 1:
		l.Call(gemv, p.DType, 1, Char('N'), m, k, one, a, lda, b, Int(bDown), one, c, ldc)
	case plain && p.M == 1 && p.B.Form == AsStored:
		l.Call(gemv, p.DType, 1, Char('N'), n, k, one, b, ldb, a, Int(aAcross), one, c, Int(1))
	case plain && p.M == 1:
		l.Call(gemv, p.DType, 1, Char('T'), k, n, one, b, ldb, a, Int(aAcross), one, c, Int(1))
	default:
		args := []Arg{Char(byte(p.B.Form)), Char(byte(p.A.Form)), n, m, k, one, b, ldb, a, lda, zero, c, ldc}
		if p.Work() < asideWork {
			l.Call(gemm, p.DType, 1, args...)
			return
		}
		invokeAside(l.routines[gemm][precisions[p.DType]], args)
		runtime.KeepAlive(p)
	}
}

func (p *Product) clearResult() {
	size := p.DType.Size()
	if p.C.Stride == p.N {
		clear(p.C.Data[:p.M*p.N*size])
		return
	}
	for i := range p.M {
		clear(p.C.Data[i*p.C.Stride*size:][:p.N*size])
	}
}
