package linalg

import (
	"context"
	"math"
	"math/cmplx"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	_ "github.com/tensorwire/tensorwire/core/ops/reduce" // for the sums of partial products
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwCompressRows writes the rows of a tall matrix, but for the first "kept", as basis·mix·r, where
// mix and r are square, and basis·mix has orthonormal columns. The first rows of basis mean
// nothing. Without "compute_basis" only r is found, and the other results are scalars.
func init() {
	ops.Register(ops.Def{
		Name: "TwCompressRows", Inputs: "input:T", Outputs: "r:T, basis:T, mix:T", Types: map[string]tensor.DTypeSet{"T": blas.Native},
		Defaults: ops.Attrs{"kept": int64(0), "compute_basis": true},
		Shape:    compressShape, Kernel: compressRows, Decompose: compressByQr,
	})
}

func compressShape(c *ops.Call) error {
	in, kept := c.In[0].Shape, c.Attrs.Int("kept")
	if len(in) != 2 || kept < 0 || in.Known() && (in[1] == 0 || in[0]-kept < in[1]) {
		return status.Invalidf("shape %v is not that of a tall matrix after %d rows", in, kept)
	}
	square := tensor.Shape{in[1], in[1]}
	c.Out[0].Shape, c.Out[1].Shape, c.Out[2].Shape = square, tensor.Shape{}, tensor.Shape{}
	if c.Attrs.Bool("compute_basis") {
		c.Out[1].Shape, c.Out[2].Shape = in, square
	}
	return nil
}

func compressByQr(b *ops.Builder, in []ops.Value) ops.Value {
	x, kept := in[0], int64(b.Of.Attrs.Int("kept"))
	qr := b.All("Qr", nil, b.Op("Slice", x, b.Ints(kept, 0), b.Ints(-1, -1)))
	basis, mix := b.Like(x, 0), b.Like(x, 0)
	if b.Of.Attrs.Bool("compute_basis") {
		basis = b.Op("Pad", qr[0], b.Op("Reshape", b.Ints(kept, 0, 0, 0), b.Ints(2, 2)))
		mix = b.Op("MatrixBandPart", b.Op("OnesLike", qr[1]), b.Int(0), b.Int(0))
	}
	b.Results = append(b.Results, basis, mix)
	return qr[1]
}

// rowBlocks cuts a tall matrix into parts that stay in a cache. As a matrix, each is its transpose.
type rowBlocks struct {
	ctx          context.Context
	dtype        tensor.DType
	first        int
	rows, n      int
	count, bytes int // of the blocks, and of a row
}

func blocksOf(ctx context.Context, x *tensor.Tensor, first int) rowBlocks {
	const blockBytes, leastAspect = 256 << 10, 32
	rows, n := x.Shape()[0]-first, x.Shape()[1]
	bytes := n * x.DType().Size()
	return rowBlocks{ctx, x.DType(), first, rows, n, max(rows/max(blockBytes/bytes, leastAspect*n), 1), bytes}
}

// of views block i of a tensor that has the matrix's rows.
func (bs rowBlocks) of(t *tensor.Tensor, i int) matrix {
	lo, hi := bs.rows*i/bs.count, bs.rows*(i+1)/bs.count
	bytes := t.Shape()[1] * bs.dtype.Size()
	return matrix{t.Bytes()[(bs.first+lo)*bytes:][:(hi-lo)*bytes], bs.dtype, t.Shape()[1], hi - lo}
}

// each calls body for every block, with the threads that it may use.
func (bs rowBlocks) each(body func(i int, s *scratch, threads int) error) error {
	one := func(i, threads int) error {
		s := new(scratch)
		defer s.release()
		return body(i, s, threads)
	}
	work := float64(bs.rows/bs.count*bs.n) * float64(bs.n+16)
	return forEach(bs.ctx, bs.count, work, func(lo, hi, threads int) (err error) {
		for i := lo; i < hi && err == nil; i++ {
			err = one(i, threads)
		}
		return err
	})
}

// compressRows uses Cholesky factors of Gram matrices, which take only matrix products, where it can
// show that they are as accurate as Householder's reflections: after one pass if the columns are
// nearly orthogonal, or after a second over the basis that the first gave.
func compressRows(c *ops.Call) error {
	x, wanted := c.Args[0], c.Attrs.Bool("compute_basis")
	if err := checkBackend(x.DType()); err != nil {
		return err
	}
	bs, s := blocksOf(c.Context, x, c.Attrs.Int("kept")), new(scratch)
	defer s.release()
	var err error
	for _, i := range []int{0, 2} {
		if _, err = c.Alloc(i); err != nil {
			return err
		}
	}
	r, mix := item(c.Results[0], 0), s.matrix(bs.dtype, bs.n, bs.n)
	if clear(c.Results[2].Bytes()); wanted {
		mix = item(c.Results[2], 0)
	}
	condition, err := bs.factorGram(x, matrix{}, nil, r, mix)
	if err != nil {
		return err
	}
	if condition <= maxCondition && wanted {
		c.Results[1] = x.Retain()
		return nil
	}
	basis, err := c.Alloc(1)
	if err != nil {
		return err
	}
	if clear(basis.Bytes()[:min(max(bs.first, 1)*bs.bytes, len(basis.Bytes()))]); !wanted {
		basis = nil
	}
	if condition <= maxCondition {
		return nil
	}
	if !math.IsInf(condition, 1) {
		first, second := s.matrix(bs.dtype, bs.n, bs.n), s.matrix(bs.dtype, bs.n, bs.n)
		copy(first.data, r.data)
		if condition, err = bs.factorGram(x, first, basis, second, mix); err != nil {
			return err
		}
		if condition <= maxCondition {
			return multiplyRows(c.Context, r, second, first, 1)
		}
	}
	mix.setIdentity()
	return bs.reflect(x, basis, r)
}

// maxCondition is the most, for a Gram matrix with a unit diagonal, by which rounding errors may grow.
const maxCondition = 16

// factorGram sets r to the Cholesky factor of the Gram matrix of x·divisor⁻¹, and inverse to r⁻¹. It
// returns a bound on that matrix's condition, which is infinite if there is no factor. divisor is an
// upper triangle, or has no data. The quotient goes into basis, unless that is nil.
func (bs rowBlocks) factorGram(x *tensor.Tensor, divisor matrix, basis *tensor.Tensor, r, inverse matrix) (float64, error) {
	grams, err := tensor.New(bs.dtype, tensor.Shape{bs.count, bs.n, bs.n})
	if err != nil {
		return 0, err
	}
	defer grams.Release()
	err = bs.each(func(i int, s *scratch, threads int) error {
		block := bs.of(x, i)
		if given := block; divisor.data != nil {
			if basis != nil {
				block = bs.of(basis, i)
			} else {
				block = s.matrix(bs.dtype, block.rows, block.columns)
			}
			copy(block.data, given.data)
			backendFor(bs.dtype, s, threads).solveTriangular(divisor, block, true, false)
		}
		p := blas.Product{
			DType: bs.dtype, M: bs.n, N: bs.n, K: block.columns,
			A: block.rowMajor(adjointForm(bs.dtype)), B: block.rowMajor(blas.AsStored), C: item(grams, i).rowMajor(blas.AsStored),
		}
		return p.Run(bs.ctx, threads)
	})
	if err != nil {
		return 0, err
	}
	gram, err := ops.Apply(bs.ctx, "Sum", nil, grams.Retain(), tensor.Of[int32](nil, 0))
	if err != nil {
		return 0, err
	}
	defer gram.Release()
	copy(r.data, gram.Bytes())
	return invertFactor(r, inverse), nil
}

// invertFactor is the last part of factorGram, with the Gram matrix in r.
func invertFactor(r, inverse matrix) (condition float64) {
	s := new(scratch)
	defer s.release()
	limit := 0x1p400 // beyond which squares lose digits, or may overflow
	if r.dtype.Real() == tensor.Float32 {
		limit = 0x1p40
	}
	lengths := make([]float64, r.rows)
	for j := range lengths {
		if lengths[j] = math.Sqrt(real(r.at(j, j))); !(lengths[j] > 1/limit && lengths[j] < limit) {
			return math.Inf(1)
		}
	}
	b := backendFor(r.dtype, s, 1)
	if r.keepLower(); !b.cholesky(r) {
		return math.Inf(1)
	}
	inverse.setIdentity()
	b.solveTriangular(r, inverse, true, false)
	return squaredNormBound(r.rows, func(i, j int) float64 { return cmplx.Abs(r.at(i, j)) / lengths[i] }) *
		squaredNormBound(r.rows, func(i, j int) float64 { return cmplx.Abs(inverse.at(i, j)) * lengths[j] })
}

// squaredNormBound is the largest sum of a row times that of a column, of a lower triangle of sizes.
func squaredNormBound(n int, size func(i, j int) float64) float64 {
	rows, row, column := make([]float64, n), 0.0, 0.0
	for j := range n {
		sum := 0.0
		for i := j; i < n; i++ {
			v := size(i, j)
			sum, rows[i] = sum+v, rows[i]+v
		}
		row, column = max(row, rows[j]), max(column, sum)
	}
	return row * column
}

// reflect factorises each block by reflections, and then their triangles together. basis may be nil.
func (bs rowBlocks) reflect(x, basis *tensor.Tensor, r matrix) error {
	triangles, err := tensor.New(bs.dtype, tensor.Shape{bs.count, bs.n, bs.n})
	if err != nil {
		return err
	}
	defer triangles.Release()
	err = bs.each(func(i int, s *scratch, threads int) error {
		block := bs.of(x, i)
		a, q := s.matrix(bs.dtype, block.columns, bs.n), matrix{}
		if a.setTransposed(block); basis != nil {
			q = s.matrix(bs.dtype, block.columns, bs.n)
		}
		if backendFor(bs.dtype, s, threads).qr(a, q); basis != nil {
			bs.of(basis, i).setTransposed(q)
		}
		store(triangles, i, a)
		item(triangles, i).keepLower()
		return nil
	})
	if err != nil || bs.count == 1 {
		copy(r.data, triangles.Bytes())
		return err
	}
	qr, err := ops.ApplyAll(bs.ctx, "Qr", nil, triangles.Reshaped(tensor.Shape{bs.count * bs.n, bs.n}))
	if err != nil {
		return err
	}
	defer tensor.ReleaseAll(qr)
	if copy(r.data, qr[1].Bytes()); basis == nil {
		return nil
	}
	return bs.each(func(i int, s *scratch, threads int) error {
		weights := matrix{qr[0].Bytes()[i*len(r.data):][:len(r.data)], bs.dtype, bs.n, bs.n}
		block := bs.of(basis, i)
		return multiplyOver(bs.ctx, block, weights, s.matrix(bs.dtype, block.rows, block.columns), threads)
	})
}
