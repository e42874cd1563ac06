package lower

import (
	"fmt"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops/linalg"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// StableHLO has these two of LAPACK's routines, and compilers bring their own code for them.
func init() {
	hlo.RegisterOne(cholesky, "Cholesky")
	hlo.RegisterOne(solveTriangular, "MatrixTriangularSolve")
}

// firstBadMatrix returns the number of the first matrix of a stack in which something does not hold, or else their count.
func firstBadMatrix(c *hlo.Call, holds *hlo.Value) *hlo.Value {
	return firstFalse(c, holds.Reduce(hlo.Axes(holds.Rank()-2, holds.Rank()), holds.Like(1), (*hlo.Value).And))
}

// requireMatrices makes the op fail for matrix first of the first input, if there is such a one and it is to blame.
func requireMatrices(c *hlo.Call, first, blameless *hlo.Value, fault string) {
	attrs, stack := c.Attrs, c.In[0].Shape[:c.In[0].Rank()-2]
	c.Require(first.Is(hlo.EQ, c.Int(stack.Size())).Or(blameless), first, func(i int64) error { return linalg.BadMatrix(attrs, stack, int(i), fault) })
}

func finiteElements(x *hlo.Value) *hlo.Value {
	if tensor.Complexes.Has(x.DType) {
		re, im := x.Parts()
		return finiteElements(re).And(finiteElements(im))
	}
	return x.Builder().Emit("is_finite", hlo.Type{DType: tensor.Bool, Shape: x.Shape}, "", x)
}

func cholesky(c *hlo.Call) *hlo.Value {
	a := c.In[0]
	if a.Bytes() == 0 {
		return a
	}
	lower, offDiagonal := diagonals(c, a).Is(hlo.LE, c.Int(0)), diagonals(c, a).Is(hlo.NE, c.Int(0))
	a = lower.Pick(a, a.Like(0))
	notFinite := firstBadMatrix(c, finiteElements(a))
	if tensor.Complexes.Has(a.DType) {
		re, im := a.Parts()
		a = hlo.Complex(re, offDiagonal.Pick(im, im.Like(0)))
	}
	factor := lower.Pick(c.Emit("cholesky", a.Type, "lower = true", a), a.Like(0))
	notDefinite := firstBadMatrix(c, finiteElements(factor).And(offDiagonal.Or(factor.Is(hlo.NE, a.Like(0)))))
	requireMatrices(c, notFinite, notFinite.Is(hlo.GT, notDefinite), linalg.NotFinite)
	requireMatrices(c, notDefinite, lower.Like(0), linalg.NotDefinite)
	return factor
}

func solveTriangular(c *hlo.Call) *hlo.Value {
	a, out := c.In[0], c.Out(0)
	if out.Bytes() == 0 {
		return c.Zeros(out)
	}
	regular := diagonals(c, a).Is(hlo.NE, c.Int(0)).Or(a.Is(hlo.NE, a.Like(0)))
	requireMatrices(c, firstBadMatrix(c, regular), regular.Like(0), linalg.Singular)
	transpose, last := "NO_TRANSPOSE", out.Rank()-1
	if c.Attrs.Bool("adjoint") {
		a, transpose = conjugated(a), "TRANSPOSE"
	}
	attrs := fmt.Sprintf("left_side = true, lower = %v, unit_diagonal = false, transpose_a = #stablehlo<transpose %s>", c.Attrs.Bool("lower"), transpose)
	return c.Emit("triangular_solve", out, attrs, a.Broadcast(resized(out.Shape, last, out.Shape[last-1])), c.In[1].Broadcast(out.Shape))
}
