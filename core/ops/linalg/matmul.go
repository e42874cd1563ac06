// Package linalg registers matrix products and factorisations. All but MatMul
// treat their inputs as stacks of matrices in the last two dimensions.
package linalg

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	numbers := map[string]tensor.DTypeSet{"T": tensor.Numbers}
	ops.Register(ops.Def{
		Name: "MatMul", Inputs: "a:T, b:T", Outputs: "product:T", Types: numbers,
		Defaults: ops.Attrs{"transpose_a": false, "transpose_b": false},
		Shape:    matMulShape, Axes: productAxes("transpose_a", "transpose_b"), Kernel: matMul,
	})
	for _, name := range []string{"BatchMatMul", "BatchMatMulV2"} {
		ops.Register(ops.Def{
			Name: name, Inputs: "x:T, y:T", Outputs: "output:T", Types: numbers,
			Defaults: ops.Attrs{"adj_x": false, "adj_y": false}, Axes: productAxes("adj_x", "adj_y"),
			Shape: func(c *ops.Call) error {
				return productShape(c, c.Attrs.Bool("adj_x"), c.Attrs.Bool("adj_y"))
			},
			Kernel: func(c *ops.Call) error {
				flipped := adjointForm(c.Out[0].DType)
				return product(c, form(c, "adj_x", flipped), form(c, "adj_y", flipped))
			},
		})
	}
}

func adjointForm(dtype tensor.DType) blas.Form {
	if tensor.Complexes.Has(dtype) {
		return blas.Adjoint
	}
	return blas.Transposed
}

func form(c *ops.Call, attr string, flipped blas.Form) blas.Form {
	if c.Attrs.Bool(attr) {
		return flipped
	}
	return blas.AsStored
}

func matMulShape(c *ops.Call) error {
	if a, b := c.In[0].Shape, c.In[1].Shape; len(a) != 2 || len(b) != 2 {
		return status.Invalidf("needs two matrices, not shapes %v and %v", a, b)
	}
	return productShape(c, c.Attrs.Bool("transpose_a"), c.Attrs.Bool("transpose_b"))
}

func matMul(c *ops.Call) error {
	return product(c, form(c, "transpose_a", blas.Transposed), form(c, "transpose_b", blas.Transposed))
}

// split takes apart the shape of a stack of matrices, which are flipped or not.
func split(shape tensor.Shape, flipped bool) (stack tensor.Shape, rows, columns int) {
	last := len(shape) - 1
	if flipped {
		return shape[:last-1], shape[last], shape[last-1]
	}
	return shape[:last-1], shape[last-1], shape[last]
}

func stacked(stack tensor.Shape, sizes ...int) tensor.Shape {
	return append(append(make(tensor.Shape, 0, len(stack)+len(sizes)), stack...), sizes...)
}

func differ(a, b int) bool { return a != b && a != tensor.Unknown && b != tensor.Unknown }

func productShape(c *ops.Call, flipA, flipB bool) error {
	a, b := c.In[0].Shape, c.In[1].Shape
	if len(a) < 2 || len(b) < 2 {
		return status.Invalidf("needs matrices or stacks of them, not shapes %v and %v", a, b)
	}
	stackA, m, innerA := split(a, flipA)
	stackB, innerB, n := split(b, flipB)
	if differ(innerA, innerB) {
		return status.Invalidf("cannot multiply shapes %v and %v: the inner sizes are %d and %d", a, b, innerA, innerB)
	}
	stack, err := tensor.Broadcast(stackA, stackB)
	if err != nil {
		return status.Invalidf("cannot multiply shapes %v and %v: the leading sizes do not broadcast", a, b)
	}
	c.Out[0].Shape = stacked(stack, m, n)
	return nil
}

// productAxes takes the names of the attributes that flip the operands.
func productAxes(flipA, flipB string) func(*ops.Call) *ops.Axes {
	return func(c *ops.Call) *ops.Axes {
		out := ops.Labels(len(c.Out[0].Shape))
		m, n, k := len(out)-2, len(out)-1, len(out)
		operand := func(i int, flip string, rows, columns int) []int {
			if c.Attrs.Bool(flip) {
				rows, columns = columns, rows
			}
			return stacked(out[len(out)-len(c.In[i].Shape):m], rows, columns)
		}
		return &ops.Axes{In: [][]int{operand(0, flipA, m, k), operand(1, flipB, k, n)}, Out: [][]int{out}, Combine: "AddV2"}
	}
}

func product(c *ops.Call, formA, formB blas.Form) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	a, b := c.Args[0], c.Args[1]
	if out.Size() == 0 || a.Size() == 0 {
		tensor.Clear(out.Bytes())
		return nil
	}
	return multiply(c.Context, a, b, out, formA, formB, nil)
}

func multiply(ctx context.Context, a, b, out *tensor.Tensor, formA, formB blas.Form, bias []float32) error {
	stackA, rowsA, strideA := split(a.Shape(), false)
	stackB, rowsB, strideB := split(b.Shape(), false)
	stack, m, n := split(out.Shape(), false)
	first := blas.Product{
		DType: out.DType(), M: m, N: n, K: rowsA * strideA / m, Bias: bias,
		A: blas.Matrix{Data: a.Bytes(), Stride: strideA, Form: formA},
		B: blas.Matrix{Data: b.Bytes(), Stride: strideB, Form: formB},
		C: blas.Matrix{Data: out.Bytes(), Stride: n, Form: blas.AsStored},
	}
	count := stack.Size()
	if count == 1 {
		return multiplyOnce(ctx, &first)
	}
	if stackB.Size() == 1 && formA == blas.AsStored {
		first.M *= count // a stack times one matrix is one tall product
		return runProduct(ctx, &first, parallel.Threads())
	}
	each, size := first, out.DType().Size()
	if m == 1 && n == 1 && bias == nil && stepsEvenly(stackA, count) && stepsEvenly(stackB, count) {
		if done, err := multiplyVectors(ctx, each, count); done {
			return err
		}
	}
	return forEach(ctx, count, each.Work(), func(lo, hi, threads int) error {
		for i := lo; i < hi; i++ {
			p := each
			p.A.Data = p.A.Data[broadcastIndex(i, stack, stackA)*rowsA*strideA*size:]
			p.B.Data = p.B.Data[broadcastIndex(i, stack, stackB)*rowsB*strideB*size:]
			p.C.Data = p.C.Data[i*m*n*size:]
			if err := runProduct(ctx, &p, threads); err != nil {
				return err
			}
		}
		return nil
	})
}

// multiplyOnce computes a product that has all the threads to itself.
func multiplyOnce(ctx context.Context, p *blas.Product) error {
	// Parts would each be rounded, or add the bias.
	if longer := max(p.M, p.N); p.K >= 2*leastTerms && !tensor.Halves.Has(p.DType) && p.Bias == nil {
		if parts := min(p.K/max(leastTerms, 32*longer), 64); parts > 1 && min(p.M, p.N) > 1 && longer <= 256 {
			return multiplyInParts(ctx, *p, parts)
		}
	}
	return runProduct(ctx, p, parallel.Threads())
}

// leastTerms is the fewest that are worth a part of their own.
const leastTerms = 4096

// multiplyInParts shares out the terms of a product whose result is too small to be shared out.
func multiplyInParts(ctx context.Context, whole blas.Product, parts int) error {
	partial, err := tensor.New(whole.DType, tensor.Shape{parts, whole.M, whole.N})
	if err != nil {
		return err
	}
	defer partial.Release()
	err = forEach(ctx, parts, whole.Work()/float64(parts), func(lo, hi, _ int) (err error) {
		for i := lo; i < hi && err == nil; i++ {
			p := whole.Terms(whole.K*i/parts, whole.K*(i+1)/parts)
			p.C.Data = item(partial, i).data
			err = p.Run(ctx, 1)
		}
		return err
	})
	if err != nil {
		return err
	}
	sum, err := ops.Apply(ctx, "Sum", nil, partial.Retain(), tensor.Of[int32](nil, 0))
	if err == nil {
		copy(whole.C.Data, sum.Bytes())
		sum.Release()
	}
	return err
}

func stepsEvenly(stack tensor.Shape, count int) bool {
	return stack.Size() == count || stack.Size() == 1
}

// multiplyVectors computes a stack of rows times columns, if OpenBLAS's dot products can.
func multiplyVectors(ctx context.Context, first blas.Product, count int) (done bool, err error) {
	if !blas.Native.Has(first.DType) || first.K > blas.MaxDotLength || first.B.Form == blas.Adjoint {
		return false, nil
	}
	library, _ := blas.Load()
	if library == nil {
		return false, nil
	}
	size := first.DType.Size()
	step := func(m blas.Matrix) int { return first.K * size % len(m.Data) } // 0 if there is one vector
	xStep, yStep := step(first.A), step(first.B)
	return true, forEach(ctx, count, float64(16*first.K+256), func(lo, hi, _ int) error {
		library.RunDots(&blas.Dots{
			DType: first.DType, Length: first.K, ConjugateX: first.A.Form == blas.Adjoint,
			X: first.A.Data[lo*xStep:], XStep: xStep, Y: first.B.Data[lo*yStep:], YStep: yStep,
			Out: first.C.Data[lo*size : hi*size],
		})
		return nil
	})
}
