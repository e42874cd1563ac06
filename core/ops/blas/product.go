package blas

import (
	"context"
	"math"
	"runtime"

	"github.com/tensorwire/tensorwire/core/ops/blas/sgemm"
	"github.com/tensorwire/tensorwire/core/ops/blas/thin"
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
// a number, and no size is 0. 16-bit floats are summed in float32.
type Product struct {
	DType   tensor.DType
	M, N, K int
	A, B, C Matrix

	// The rest is for float32 and 16-bit floats only.

	// Wide says that C is float32, whatever DType is.
	Wide bool
	// Adds makes it C += A·B, for a C of float32 and no Bias.
	Adds bool
	// Bias has a number to add for each column, and RowBias for each row, unless they are nil.
	Bias, RowBias []float32
}

func (p *Product) resultDType() tensor.DType {
	if p.Wide {
		return tensor.Float32
	}
	return p.DType
}

// Work is counted in multiply-adds at OpenBLAS's speed.
const (
	// A product of so few multiply-adds is done before a C call would have begun.
	tinyProduct = 128
	// OpenBLAS starts sooner than our own kernels, which shows below smallProduct.
	smallProduct = 1 << 14
	// ThreadWork is the least work that is worth a thread.
	ThreadWork = 1 << 21
	// shareWork is that for one product, which in a model finds the last one's helpers awake.
	shareWork = ThreadWork / 2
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
	if !tensor.Inexact.Has(p.DType) {
		return 32 * m * n * k
	}
	return m*n*k + 8*(m*k+k*n+m*n) + 1024
}

// Run computes the product on up to the given number of threads.
func (p *Product) Run(ctx context.Context, threads int) error {
	work := p.Work()
	if work < 2*shareWork {
		p.runTile()
		return nil
	}
	threads = int(min(float64(threads), work/shareWork))
	rounds := int(min(math.Ceil(work/tileWork/float64(threads)), 1<<12))
	if threads*rounds > 1 && p.sharesHalf() {
		return runSymmetric(ctx, *p, threads, rounds)
	}
	height, width := tileSize(p.M, p.N, threads*rounds)
	across := (p.N + width - 1) / width
	tiles := (p.M + height - 1) / height * across
	whole := *p // keeps p itself off the heap
	parallel.For(tiles, (tiles+threads-1)/threads, func(lo, hi int) {
		for i := lo; i < hi && ctx.Err() == nil; i++ {
			tile := whole.Tile(i/across*height, i%across*width, height, width)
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

// Tile returns the product that gives at most height×width of the result, from a row and a column on.
func (p *Product) Tile(row, column, height, width int) Product {
	t, size := *p, p.DType.Size()
	t.M, t.N = min(height, p.M-row), min(width, p.N-column)
	down, _ := p.A.steps()
	_, across := p.B.steps()
	t.A.Data = p.A.Data[row*down*size:]
	t.B.Data = p.B.Data[column*across*size:]
	t.C.Data = p.C.Data[(row*p.C.Stride+column)*p.resultDType().Size():]
	if p.Bias != nil {
		t.Bias = p.Bias[column:]
	}
	if p.RowBias != nil {
		t.RowBias = p.RowBias[row:]
	}
	return t
}

func (p *Product) runTile() {
	switch {
	case tensor.Halves.Has(p.DType) || p.Adds:
		if own := p.own(); sgemm.Available() {
			own.Run()
		} else {
			own.RunBy(multiplyDense)
		}
	case p.Bias != nil || p.RowBias != nil:
		p.runBiased()
	case !Native.Has(p.DType) || float64(p.M)*float64(p.N)*float64(p.K) <= tinyProduct:
		p.runLoops()
	case p.DType == tensor.Float32 && (runThin[float32](p) || p.runSgemm()):
	case p.DType == tensor.Float64 && runThin[float64](p):
	default:
		p.runLibrary()
	}
}

func (p *Product) runLibrary() {
	fits := max(p.M, p.N, p.K, p.A.Stride, p.B.Stride, p.C.Stride) <= math.MaxInt32
	if library, _ := Load(); library != nil && fits {
		library.multiply(p)
	} else if !p.runGonum() {
		p.runLoops()
	}
}

// own returns the product as our own kernels take it.
func (p *Product) own() sgemm.Product {
	view := func(m *Matrix, dtype tensor.DType) sgemm.Matrix {
		down, across := m.steps()
		return sgemm.Matrix{Data: m.Data, DType: dtype, Down: down, Across: across}
	}
	return sgemm.Product{
		C: view(&p.C, p.resultDType()), A: view(&p.A, p.DType), B: view(&p.B, p.DType),
		M: p.M, N: p.N, K: p.K, Adds: p.Adds, Bias: p.Bias, RowBias: p.RowBias,
	}
}

// runSgemm leaves a symmetric product to OpenBLAS, which computes only half of it.
func (p *Product) runSgemm() bool {
	if float64(p.M)*float64(p.N)*float64(p.K) < smallProduct {
		return false
	}
	own := p.own()
	if p.symmetric() || !own.Preferred() {
		return false
	}
	own.Run()
	return true
}

// runBiased computes a product of float32s that has a bias.
func (p *Product) runBiased() {
	if p.runSgemm() {
		return
	}
	plain := *p
	plain.Bias, plain.RowBias = nil, nil
	plain.runTile()
	for i := range p.M {
		sgemm.AddBiases(View[float32](p.C.Data)[i*p.C.Stride:][:p.N], p.Bias, p.RowBias, i, 0)
	}
}

func multiplyDense(c, a, b []float32, m, n, k int) {
	p := Product{
		DType: tensor.Float32, M: m, N: n, K: k,
		A: Matrix{tensor.BytesOf(a), k, AsStored}, B: Matrix{tensor.BytesOf(b), n, AsStored}, C: Matrix{tensor.BytesOf(c), n, AsStored},
	}
	p.runTile()
}

func runThin[T thin.Float](p *Product) bool {
	view := func(m *Matrix) thin.Matrix[T] {
		down, across := m.steps()
		return thin.Matrix[T]{Data: View[T](m.Data), Down: down, Across: across}
	}
	return thin.Multiply(view(&p.C), view(&p.A), view(&p.B), p.M, p.N, p.K)
}

// Terms returns the product of only the terms from lo up to hi.
func (p *Product) Terms(lo, hi int) Product {
	t, size := *p, p.DType.Size()
	_, across := p.A.steps()
	down, _ := p.B.steps()
	t.K, t.A.Data, t.B.Data = hi-lo, p.A.Data[lo*across*size:], p.B.Data[lo*down*size:]
	return t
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
	case tensor.Floats.Has(p.DType) && p.symmetric():
		l.callLong(p, syrk, Char('U'), Char(byte(p.B.Form)), n, k, one, a, lda, zero, c, ldc)
		p.mirror(0, 0, p.N)
	default:
		l.callLong(p, gemm, Char(byte(p.B.Form)), Char(byte(p.A.Form)), n, m, k, one, b, ldb, a, lda, zero, c, ldc)
	}
}

// callLong calls a routine that may take long.
func (l *Library) callLong(p *Product, routine Routine, args ...Arg) {
	if p.Work() < asideWork {
		l.Call(routine, p.DType, 1, args...)
		return
	}
	invokeAside(l.routines[routine][precisions[p.DType]], args)
	runtime.KeepAlive(p)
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
