package linalg

import (
	"context"
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A product's kernels pass over its matrices many times, in narrow strips. Where those may be spilled,
// each row of each strip would bring in a page. So square blocks are copied out and multiplied.

const (
	// A product with no more than streamedSide rows or columns reads its factors once.
	streamedSide        = 16
	leastSide, mostSide = 512, 8192
)

// runProduct computes a product, in blocks if it is unwieldy.
func runProduct(ctx context.Context, p *blas.Product, threads int) error {
	size := p.DType.Size()
	if min(p.M, p.N) <= streamedSide || !tensor.Unwieldy((p.M*p.K+p.K*p.N+p.M*p.N)*size) {
		return p.Run(ctx, threads)
	}
	// The four blocks in use take a fifth of the limit.
	side := int(math.Sqrt(float64(tensor.Limit())/20/float64(max(size, 4)))) &^ 127
	if side = min(max(side, leastSide), mostSide); max(p.A.Stride, p.B.Stride, p.C.Stride) <= side {
		return p.Run(ctx, threads)
	}
	for top := 0; top < p.M; top += side {
		for left := 0; left < p.N; left += side {
			if err := runBlock(ctx, p.Tile(top, left, side, side), side, threads); err != nil {
				return err
			}
		}
	}
	return nil
}

// runBlock computes a product with a small result, from so many terms at a time.
func runBlock(ctx context.Context, p blas.Product, terms, threads int) error {
	var sum *tensor.Tensor
	for lo := 0; lo < p.K; lo += terms {
		part, err := multiplyCopies(ctx, p.Terms(lo, min(lo+terms, p.K)), threads)
		if err != nil {
			sum.Release()
			return err
		}
		if p.Bias = nil; sum == nil {
			sum = part
		} else if sum, err = ops.Apply(ctx, "AddV2", nil, sum, part); err != nil {
			return err
		}
	}
	sum, err := ops.Apply(ctx, "Cast", ops.Attrs{"DstT": p.DType}, sum)
	if err != nil {
		return err
	}
	defer sum.Release()
	copyRows(p.C, blas.Matrix{Data: sum.Bytes(), Stride: p.N}, p.M, p.N, p.DType.Size())
	return nil
}

// multiplyCopies returns the owned product of dense copies of p's factors. That of 16-bit floats is float32.
func multiplyCopies(ctx context.Context, p blas.Product, threads int) (*tensor.Tensor, error) {
	a, err := makeDense(&p.A, p.DType, p.M, p.K)
	if err != nil {
		return nil, err
	}
	defer a.Release()
	b, err := makeDense(&p.B, p.DType, p.K, p.N)
	if err != nil {
		return nil, err
	}
	defer b.Release()
	dtype := p.DType
	if p.Wide = tensor.Halves.Has(dtype); p.Wide {
		dtype = tensor.Float32
	}
	out, err := tensor.New(dtype, tensor.Shape{p.M, p.N})
	if err != nil {
		return nil, err
	}
	p.C.Data, p.C.Stride = out.Bytes(), p.N
	if err := p.Run(ctx, threads); err != nil {
		out.Release()
		return nil, err
	}
	return out, nil
}

// makeDense points a factor, of so many rows and columns in its form, at an owned copy.
func makeDense(m *blas.Matrix, dtype tensor.DType, rows, columns int) (*tensor.Tensor, error) {
	if m.Form != blas.AsStored {
		rows, columns = columns, rows
	}
	t, err := tensor.New(dtype, tensor.Shape{rows, columns})
	if err == nil {
		dense := blas.Matrix{Data: t.Bytes(), Stride: columns, Form: m.Form}
		copyRows(dense, *m, rows, columns, dtype.Size())
		*m = dense
	}
	return t, err
}

func copyRows(to, from blas.Matrix, rows, columns, size int) {
	const grainBytes = 256 << 10
	parallel.For(rows, grainBytes/(columns*size), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			copy(to.Data[i*to.Stride*size:], from.Data[i*from.Stride*size:][:columns*size])
		}
	})
}
