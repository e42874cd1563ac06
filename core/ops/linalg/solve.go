package linalg

import (
	"math"
	"math/cmplx"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	registerFactorisation(ops.Def{Name: "Cholesky", Inputs: "input:T", Outputs: "output:T", Shape: squareShape, Kernel: cholesky})
	registerFactorisation(ops.Def{
		Name: "MatrixInverse", Inputs: "input:T", Outputs: "output:T", Defaults: ops.Attrs{"adjoint": false},
		Shape: squareShape, Kernel: solve,
	})
	registerFactorisation(ops.Def{
		Name: "MatrixSolve", Inputs: "matrix:T, rhs:T", Outputs: "output:T", Defaults: ops.Attrs{"adjoint": false},
		Shape: solveShape, Axes: solveAxes, Kernel: solve,
	})
	registerFactorisation(ops.Def{
		Name: "MatrixTriangularSolve", Inputs: "matrix:T, rhs:T", Outputs: "output:T",
		Defaults: ops.Attrs{"lower": true, "adjoint": false}, Shape: solveShape, Axes: solveAxes, Kernel: solveTriangular,
	})
	registerFactorisation(ops.Def{
		Name: "MatrixDeterminant", Inputs: "input:T", Outputs: "output:T", Shape: determinantShape, Kernel: determinants,
	})
	registerFactorisation(ops.Def{
		Name: "LogMatrixDeterminant", Inputs: "input:T", Outputs: "sign:T, log_abs_determinant:T",
		Shape: determinantShape, Kernel: determinants,
	})
}

func squareShape(c *ops.Call) error {
	stack, n, err := squareMatrices(c.In[0].Shape)
	c.Out[0].Shape = stacked(stack, n, n)
	return err
}

func solveShape(c *ops.Call) error {
	stackA, n, err := squareMatrices(c.In[0].Shape)
	if err != nil {
		return err
	}
	stackB, rows, columns, err := matrices(c.In[1].Shape)
	if err != nil {
		return err
	}
	stack, err := tensor.Broadcast(stackA, stackB)
	if err != nil || differ(n, rows) {
		return status.Invalidf("a right-hand side of shape %v does not fit a matrix of shape %v", c.In[1].Shape, c.In[0].Shape)
	}
	c.Out[0].Shape = stacked(stack, max(n, rows), columns)
	return nil
}

// solveAxes lets the right-hand sides be solved for apart.
func solveAxes(c *ops.Call) *ops.Axes {
	axes, rows := ops.Elementwise(c), len(c.Out[0].Shape)-2
	axes.In[0] = axes.In[0][:len(axes.In[0])-2]
	axes.Out[0][rows] = ops.Whole // and so for the right-hand side, which shares the list
	return axes
}

func determinantShape(c *ops.Call) error {
	stack, _, err := squareMatrices(c.In[0].Shape)
	for i := range c.Out {
		c.Out[i].Shape = stacked(stack)
	}
	return err
}

func cholesky(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	stack, _, _ := split(out.Shape(), false)
	return forEachMatrix(c, stack, func(i int, b backend, s *scratch) error {
		a := s.load(c.Args[0], i)
		a.keepLower()
		if !a.finite() {
			return BadMatrix(c.Attrs, stack, i, NotFinite)
		}
		if !b.cholesky(a) {
			return BadMatrix(c.Attrs, stack, i, NotDefinite)
		}
		store(out, i, a)
		return nil
	})
}

func (s *scratch) swaps(n int) []int32 { return blas.View[int32](s.matrix(tensor.Int32, n, 1).data) }

// indexIn returns which of t's matrices stands at index i of a stack that t's broadcasts to.
func indexIn(t *tensor.Tensor, stack tensor.Shape, i int) (own tensor.Shape, index int) {
	own, _, _ = split(t.Shape(), false)
	return own, broadcastIndex(i, stack, own)
}

// solve solves for input 1, or else for the identity.
func solve(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	stack, n, _ := split(out.Shape(), false)
	adjoint := c.Attrs.Bool("adjoint")
	return forEachMatrix(c, stack, func(i int, b backend, s *scratch) error {
		stackA, indexA := indexIn(c.Args[0], stack, i)
		var a, x matrix
		if adjoint {
			a = s.matrix(out.DType(), n, n)
			copy(a.data, item(c.Args[0], indexA).data)
			a.conjugate()
		} else {
			a = s.load(c.Args[0], indexA)
		}
		swaps := s.swaps(n)
		// A NaN can pass for a missing pivot. It goes on into the result, as it does elsewhere.
		if !b.lu(a, swaps) && item(c.Args[0], indexA).finite() {
			return BadMatrix(c.Attrs, stackA, indexA, Singular)
		}
		if len(c.Args) == 2 {
			_, indexB := indexIn(c.Args[1], stack, i)
			x = s.load(c.Args[1], indexB)
		} else {
			x = s.matrix(out.DType(), n, n)
			x.setIdentity()
		}
		b.solveLU(a, swaps, x)
		store(out, i, x)
		return nil
	})
}

func solveTriangular(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	stack, n, _ := split(out.Shape(), false)
	lower, adjoint := c.Attrs.Bool("lower"), c.Attrs.Bool("adjoint")
	return forEachMatrix(c, stack, func(i int, b backend, s *scratch) error {
		stackA, indexA := indexIn(c.Args[0], stack, i)
		_, indexB := indexIn(c.Args[1], stack, i)
		a, x := s.load(c.Args[0], indexA), s.load(c.Args[1], indexB)
		for j := range n {
			if a.at(j, j) == 0 {
				return BadMatrix(c.Attrs, stackA, indexA, Singular)
			}
		}
		b.solveTriangular(a, x, lower, adjoint)
		store(out, i, x)
		return nil
	})
}

// determinant is sign·fraction·2^exponent, which cannot overflow half-way.
type determinant struct {
	sign     complex128
	fraction float64
	exponent int
}

func determinantOfLU(a matrix, swaps []int32) determinant {
	d := determinant{sign: 1, fraction: 1}
	for j, swap := range swaps {
		pivot := a.at(j, j)
		if int(swap) != j+1 {
			pivot = -pivot
		}
		size := cmplx.Abs(pivot)
		if a.isComplex() {
			d.sign *= complex(real(pivot)/size, imag(pivot)/size)
		} else if real(pivot) < 0 {
			d.sign = -d.sign
		}
		fraction, exponent := math.Frexp(size)
		var carry int
		d.fraction, carry = math.Frexp(d.fraction * fraction)
		d.exponent += exponent + carry
	}
	return d
}

func determinants(c *ops.Call) error {
	if err := allocAll(c); err != nil || c.Results[0].Size() == 0 {
		return err
	}
	stack, n, _ := split(c.Args[0].Shape(), false)
	set := func(output, i int, z complex128) {
		t := c.Results[output]
		matrix{t.Bytes(), t.DType(), t.Size(), 1}.set(i, 0, z)
	}
	return forEachMatrix(c, stack, func(i int, b backend, s *scratch) error {
		var d determinant
		if a, swaps := s.load(c.Args[0], i), s.swaps(n); n == 0 || b.lu(a, swaps) {
			d = determinantOfLU(a, swaps)
		} else if !item(c.Args[0], i).finite() {
			d = determinant{sign: 1, fraction: math.NaN()}
		}
		if len(c.Results) == 1 {
			scale := func(part float64) float64 { return math.Ldexp(part*d.fraction, d.exponent) }
			set(0, i, complex(scale(real(d.sign)), scale(imag(d.sign))))
		} else {
			set(0, i, d.sign)
			set(1, i, complex(math.Log(d.fraction)+float64(d.exponent)*math.Ln2, 0))
		}
		return nil
	})
}
