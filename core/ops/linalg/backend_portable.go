package linalg

import (
	gonumblas "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// portable runs gonum's LAPACK, which has only row-major float64 matrices.
type portable struct{ scratch *scratch }

var goLAPACK gonum.Implementation

func (p portable) floats(n int) []float64 {
	return blas.View[float64](p.scratch.matrix(tensor.Float64, n, 1).data)
}

func (p portable) like(m matrix) []float64 { return p.floats(m.rows * m.columns) }

func (p portable) rowMajor(m matrix) []float64 {
	values := p.like(m)
	for i := range values {
		values[i] = real(m.at(i/m.columns, i%m.columns))
	}
	return values
}

func (m matrix) setRowMajor(values []float64) {
	for i, v := range values {
		m.set(i/m.columns, i%m.columns, complex(v, 0))
	}
}

// withWork asks a routine how long its work array should be, and then runs it.
func (p portable) withWork(routine func(work []float64, length int)) {
	var answer [1]float64
	routine(answer[:], -1)
	routine(p.floats(int(answer[0])), int(answer[0]))
}

func (p portable) cholesky(a matrix) bool {
	x := p.rowMajor(a)
	defer a.setRowMajor(x)
	return goLAPACK.Dpotrf(gonumblas.Lower, a.rows, x, a.rows)
}

func (p portable) lu(a matrix, swaps []int32) bool {
	x, pivots := p.rowMajor(a), make([]int, a.rows)
	ok := goLAPACK.Dgetrf(a.rows, a.rows, x, a.rows, pivots)
	a.setRowMajor(x)
	for i, pivot := range pivots {
		swaps[i] = int32(pivot + 1)
	}
	return ok
}

func (p portable) solveLU(a matrix, swaps []int32, b matrix) {
	y, pivots := p.rowMajor(b), make([]int, a.rows)
	for i, swap := range swaps {
		pivots[i] = int(swap - 1)
	}
	goLAPACK.Dgetrs(gonumblas.NoTrans, a.rows, b.columns, p.rowMajor(a), a.rows, pivots, y, b.columns)
	b.setRowMajor(y)
}

func (p portable) solveTriangular(a, b matrix, lower, adjoint bool) {
	y, triangle, form := p.rowMajor(b), gonumblas.Upper, gonumblas.NoTrans
	if lower {
		triangle = gonumblas.Lower
	}
	if adjoint {
		form = gonumblas.Trans
	}
	blas64.Implementation().Dtrsm(gonumblas.Left, triangle, form, gonumblas.NonUnit,
		b.rows, b.columns, 1, p.rowMajor(a), a.rows, y, b.columns)
	b.setRowMajor(y)
}

func (p portable) qr(a, q matrix) {
	x, scales := p.rowMajor(a), p.floats(min(a.rows, a.columns))
	p.withWork(func(work []float64, length int) {
		goLAPACK.Dgeqrf(a.rows, a.columns, x, a.columns, scales, work, length)
	})
	if a.setRowMajor(x); q.data == nil {
		return
	}
	clear(q.data)
	y := p.rowMajor(q)
	for i := range q.rows {
		copy(y[i*q.columns:], x[i*a.columns:][:len(scales)])
	}
	p.withWork(func(work []float64, length int) {
		goLAPACK.Dorgqr(q.rows, q.columns, len(scales), y, q.columns, scales, work, length)
	})
	q.setRowMajor(y)
}

func (p portable) svd(a, s, u, vh matrix) (converged bool) {
	job := lapack.SVDStore
	if u.data == nil {
		job = lapack.SVDNone
	} else if u.columns == a.rows && vh.rows == a.columns {
		job = lapack.SVDAll
	}
	x, values, left, right := p.rowMajor(a), p.like(s), p.like(u), p.like(vh)
	p.withWork(func(work []float64, length int) {
		converged = goLAPACK.Dgesvd(job, job, a.rows, a.columns, x, a.columns, values,
			left, max(u.columns, 1), right, a.columns, work, length)
	})
	s.setRowMajor(values)
	u.setRowMajor(left)
	vh.setRowMajor(right)
	return converged
}

func (p portable) eigh(a, values matrix, vectors, upper bool) (converged bool) {
	job, triangle := lapack.EVNone, gonumblas.Lower
	if upper {
		triangle = gonumblas.Upper
	}
	if vectors {
		job = lapack.EVCompute
	}
	x, w := p.rowMajor(a), p.like(values)
	p.withWork(func(work []float64, length int) {
		converged = goLAPACK.Dsyev(job, triangle, a.rows, x, a.rows, w, work, length)
	})
	a.setRowMajor(x)
	values.setRowMajor(w)
	return converged
}

func (p portable) eig(a, values, vectors matrix) (converged bool) {
	job := lapack.RightEVNone
	if vectors.data != nil {
		job = lapack.RightEVCompute
	}
	n := a.rows
	x, re, im, v := p.rowMajor(a), p.floats(n), p.floats(n), p.like(vectors)
	p.withWork(func(work []float64, length int) {
		converged = goLAPACK.Dgeev(lapack.LeftEVNone, job, n, x, n, re, im, nil, 1, v, n, work, length) == 0
	})
	for i := range n {
		values.set(i, 0, complex(re[i], 0))
		values.set(i, 1, complex(im[i], 0))
	}
	vectors.setRowMajor(v)
	return converged
}
