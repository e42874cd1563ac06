package linalg

import (
	"fmt"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// backend is the part of LAPACK that we use. Every routine but the solvers
// overwrites a; no matrix is empty, and one without data is not wanted.
type backend interface {
	// cholesky replaces a's lower triangle by its factor, if it is positive definite.
	cholesky(a matrix) (ok bool)
	// lu factors a, with row swaps counted from 1, and reports whether it is regular.
	lu(a matrix, swaps []int32) (ok bool)
	solveLU(a matrix, swaps []int32, b matrix)
	solveTriangular(a, b matrix, lower, adjoint bool)
	// qr leaves R in a's upper triangle.
	qr(a, q matrix)
	// svd gives real singular values in descending order.
	svd(a, s, u, vh matrix) (converged bool)
	// eigh reads a's lower triangle, gives real ascending values, and leaves the vectors in a.
	eigh(a, values matrix, vectors, upper bool) (converged bool)
	// eig gives, for real a, a column of real and one of imaginary parts, and
	// for each conjugate pair the first vector's real and imaginary part.
	eig(a, values, vectors matrix) (converged bool)
}

// factorWork is the least work for which OpenBLAS's own threads are woken.
const factorWork = 1 << 25

func checkBackend(dtype tensor.DType) error {
	if library, missing := blas.Load(); library == nil && tensor.Complexes.Has(dtype) {
		return status.Errorf(status.Unimplemented, "factorising %v matrices needs OpenBLAS (%v): "+
			"install scipy-openblas32 or set TENSORWIRE_OPENBLAS to the library's path", dtype, missing)
	}
	return nil
}

// backendFor takes a dtype that has passed checkBackend.
func backendFor(dtype tensor.DType, s *scratch, threads int) backend {
	if library, _ := blas.Load(); library != nil {
		return &openBLAS{library, s, dtype, threads}
	}
	return portable{s}
}

// forEachMatrix calls body for each index of a stack whose matrices are like input 0's.
// Kernels see to it that neither is empty.
func forEachMatrix(c *ops.Call, stack tensor.Shape, body func(i int, b backend, s *scratch) error) error {
	dtype := c.Args[0].DType()
	if err := checkBackend(dtype); err != nil {
		return err
	}
	_, m, n := split(c.Args[0].Shape(), false)
	_, _, rightSides := split(c.Args[len(c.Args)-1].Shape(), false)
	work := 4*float64(m)*float64(n)*float64(max(min(m, n), rightSides)) + 1<<14
	return forEach(c.Context, stack.Size(), work, func(lo, hi, threads int) error {
		if work < factorWork {
			threads = 1
		}
		s := new(scratch)
		defer s.release()
		b := backendFor(dtype, s, threads)
		for i := lo; i < hi; i++ {
			s.used = 0
			if err := c.Context.Err(); err != nil {
				return err
			}
			if err := body(i, b, s); err != nil {
				return err
			}
		}
		return nil
	})
}

// Some faults of a matrix.
const (
	Singular    = "is singular, so it has no inverse"
	NotDefinite = "is not positive definite"
	// LAPACK's iterations may print or never end on such input, so they do not see it.
	NotFinite = "contains NaN or infinity"
)

// BadMatrix is the error of an op with those attributes for matrix i of a stack.
func BadMatrix(attrs ops.Attrs, stack tensor.Shape, i int, fault string) error {
	where := ""
	if len(stack) > 0 {
		index := make(tensor.Shape, len(stack))
		for d := len(stack) - 1; d >= 0; d-- {
			index[d], i = i%stack[d], i/stack[d]
		}
		for d, start := range attrs.Shape(ops.OriginAttr) {
			if d < len(index) {
				index[d] += start
			}
		}
		where = fmt.Sprintf(" at index %v", index)
	}
	return status.Errorf(status.LinAlg, "the matrix%s %s", where, fault)
}

func allocAll(c *ops.Call) error {
	for i := range c.Out {
		if _, err := c.Alloc(i); err != nil {
			return err
		}
	}
	return nil
}

func registerFactorisation(def ops.Def) {
	def.Types = map[string]tensor.DTypeSet{"T": blas.Native, "Tout": tensor.Complexes}
	if def.Defaults == nil {
		def.Defaults = ops.Attrs{}
	}
	if def.Defaults[ops.OriginAttr] = (tensor.Shape{}); def.Axes == nil {
		def.Axes = ops.Stacked(2)
	}
	ops.Register(def)
}

func matrices(shape tensor.Shape) (stack tensor.Shape, rows, columns int, err error) {
	if len(shape) < 2 {
		return nil, 0, 0, status.Errorf(status.LinAlg, "needs a matrix or a stack of them, not shape %v", shape)
	}
	stack, rows, columns = split(shape, false)
	return stack, rows, columns, nil
}

func squareMatrices(shape tensor.Shape) (stack tensor.Shape, n int, err error) {
	stack, rows, columns, err := matrices(shape)
	if err == nil && differ(rows, columns) {
		err = status.Errorf(status.LinAlg, "needs square matrices, not shape %v", shape)
	}
	return stack, max(rows, columns), err
}
