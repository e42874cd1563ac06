package linalg

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// LAPACK's factors of a matrix of n columns, signs included, do not change if the rows after
// the first n are rotated among themselves. So TwCompressRows shrinks those, a short matrix
// is factorised, and TwExpandRows turns its left factor into the tall one's.
//
// TwExpandRows gives basis·weights, for square weights, with top in place of the first rows.
func init() {
	ops.Register(ops.Def{
		Name: "TwExpandRows", Inputs: "basis:T, weights:T, top:T", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": blas.Native},
		Shape: expandShape, Kernel: expandRows,
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			rest := b.Op("Slice", in[0], b.Op("Mul", b.Shape(in[2]), b.Ints(1, 0)), b.Ints(-1, -1))
			return b.Op("ConcatV2", in[2], b.Op("MatMul", rest, in[1]), b.Int(0))
		},
	})
}

func expandShape(c *ops.Call) error {
	basis, weights, top := c.In[0].Shape, c.In[1].Shape, c.In[2].Shape
	if len(basis) != 2 || basis[1] == 0 || !weights.Compatible(tensor.Shape{basis[1], basis[1]}) ||
		!top.Compatible(tensor.Shape{tensor.Unknown, basis[1]}) || basis.Known() && top[0] >= basis[0] {
		return status.Invalidf("weights of shape %v and first rows of shape %v do not fit shape %v", weights, top, basis)
	}
	return ops.SameShape(c)
}

func expandRows(c *ops.Call) error {
	basis, weights, top := c.Args[0], item(c.Args[1], 0), c.Args[2]
	out, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	bs := blocksOf(c.Context, basis, top.Shape()[0])
	if &out.Bytes()[0] != &basis.Bytes()[0] {
		copy(out.Bytes(), top.Bytes())
		return bs.each(func(i int, _ *scratch, threads int) error {
			return multiplyRows(c.Context, bs.of(out, i), bs.of(basis, i), weights, threads)
		})
	}
	// In place, all the memory must be there before anything is overwritten.
	s, lanes := new(scratch), min(parallel.Threads(), bs.count)
	defer s.release()
	spaces := make([]matrix, lanes)
	for lane := range spaces {
		spaces[lane] = s.matrix(bs.dtype, bs.n, bs.rows/bs.count+1)
	}
	copy(out.Bytes(), top.Bytes())
	return forEach(c.Context, lanes, blas.ThreadWork, func(lo, hi, _ int) (err error) {
		for i := lo * bs.count / lanes; i < hi*bs.count/lanes && err == nil; i++ {
			err = multiplyOver(c.Context, bs.of(out, i), weights, spaces[lo], 1)
		}
		return err
	})
}

// rowMajor describes the tensor's matrix of which m is the view.
func (m matrix) rowMajor(form blas.Form) blas.Matrix {
	return blas.Matrix{Data: m.data, Stride: m.rows, Form: form}
}

// multiplyRows sets c to a·b, where all three are views of row-major matrices.
func multiplyRows(ctx context.Context, c, a, b matrix, threads int) error {
	p := blas.Product{
		DType: c.dtype, M: a.columns, N: b.rows, K: a.rows,
		A: a.rowMajor(blas.AsStored), B: b.rowMajor(blas.AsStored), C: c.rowMajor(blas.AsStored),
	}
	return p.Run(ctx, threads)
}

// multiplyOver is multiplyRows that replaces a, for a square b. space is at least as large as a.
func multiplyOver(ctx context.Context, a, b, space matrix, threads int) error {
	err := multiplyRows(ctx, space, a, b, threads)
	copy(a.data, space.data)
	return err
}

// viaShortMatrix makes a factorisation's kernel, whose output left has the input's rows, quicker for one tall matrix.
func viaShortMatrix(kernel func(*ops.Call) error, left int) func(*ops.Call) error {
	const leastAspect, leastSize = 8, 1 << 14
	return func(c *ops.Call) error {
		x, expands := c.Args[0], len(c.Out[left].Shape) > 0
		if len(x.Shape()) != 2 || x.Size() < leastSize || x.Shape()[0] < leastAspect*x.Shape()[1] || expands && c.Attrs.Bool("full_matrices") {
			return kernel(c)
		}
		n := x.Shape()[1]
		square := tensor.Shape{n, n}
		parts, err := ops.ApplyAll(c.Context, "TwCompressRows", ops.Attrs{"kept": int64(n), "compute_basis": expands}, x.Retain())
		if err != nil {
			return err
		}
		defer tensor.ReleaseAll(parts)
		if !item(parts[0], 0).finite() { // a NaN would reach columns that LAPACK keeps it from
			return kernel(c)
		}
		short, err := ops.Apply(c.Context, "ConcatV2", nil, x.View(x.DType(), square, 0), parts[0].Retain(), tensor.Of[int32](nil, 0))
		if err != nil {
			return err
		}
		call := ops.Call{Op: c.Op, Context: c.Context, Args: []*tensor.Tensor{short}, Results: c.Results}
		defer short.Release()
		if err := call.Prepare(); err != nil {
			return err
		}
		if err := kernel(&call); err != nil || !expands {
			return err
		}
		factor := c.Results[left]
		weights, err := ops.Apply(c.Context, "MatMul", nil, parts[2].Retain(), factor.View(x.DType(), square, len(factor.Bytes())/2))
		if err != nil {
			return err
		}
		defer factor.Release()
		basis := parts[1]
		parts[1] = nil
		c.Results[left], err = ops.Apply(c.Context, "TwExpandRows", nil, basis, weights, factor.View(x.DType(), square, 0))
		return err
	}
}
