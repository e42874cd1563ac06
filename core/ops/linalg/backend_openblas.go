package linalg

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

type openBLAS struct {
	library *blas.Library
	scratch *scratch
	dtype   tensor.DType
	threads int
}

func (m matrix) arg() blas.Arg {
	if len(m.data) == 0 {
		return blas.Int(0) // never read, but not null either
	}
	return blas.Array(m.data)
}

func (m matrix) lead() blas.Arg { return blas.Int(max(m.rows, 1)) }

func swapsArg(swaps []int32) blas.Arg {
	return blas.Array(unsafe.Slice((*byte)(unsafe.Pointer(&swaps[0])), 4*len(swaps)))
}

func letter(condition bool, yes, no byte) blas.Arg {
	if condition {
		return blas.Char(yes)
	}
	return blas.Char(no)
}

// call appends LAPACK's info argument, and reports whether it came back 0.
func (o *openBLAS) call(routine blas.Routine, args ...blas.Arg) bool {
	args = append(args, blas.Int(0))
	o.library.Call(routine, o.dtype, o.threads, args...)
	return args[len(args)-1].Int() == 0
}

// callWithWork calls a routine whose arguments are before, a work array, its
// length and after. A first call asks for the best length. least is about the
// shortest one, which LAPACK would work out in 32 bits without a check.
func (o *openBLAS) callWithWork(routine blas.Routine, least int, before []blas.Arg, after ...blas.Arg) bool {
	blas.Int(least)
	answer := o.scratch.matrix(o.dtype, 1, 1)
	args := append(append(before, answer.arg(), blas.Int(-1)), after...)
	o.call(routine, args...)
	// The answer may have been rounded to single precision.
	length := max(int(math.Ceil(real(answer.at(0, 0))*(1+0x1p-22))), least, 1)
	args[len(before)+1] = blas.Int(length)
	args[len(before)] = o.scratch.matrix(o.dtype, length, 1).arg()
	return o.call(routine, args...)
}

func (o *openBLAS) reals(n int) blas.Arg { return o.scratch.matrix(o.dtype.Real(), n, 1).arg() }
func (o *openBLAS) ints(n int) blas.Arg  { return o.scratch.matrix(tensor.Int32, n, 1).arg() }

func (o *openBLAS) cholesky(a matrix) bool {
	return o.call(blas.Potrf, blas.Char('L'), a.lead(), a.arg(), a.lead())
}

func (o *openBLAS) lu(a matrix, swaps []int32) bool {
	return o.call(blas.Getrf, a.lead(), a.lead(), a.arg(), a.lead(), swapsArg(swaps))
}

func (o *openBLAS) solveLU(a matrix, swaps []int32, b matrix) {
	o.call(blas.Getrs, blas.Char('N'), a.lead(), blas.Int(b.columns), a.arg(), a.lead(), swapsArg(swaps), b.arg(), b.lead())
}

func (o *openBLAS) solveTriangular(a, b matrix, lower, adjoint bool) {
	o.library.Call(blas.Trsm, o.dtype, o.threads, blas.Char('L'), letter(lower, 'L', 'U'), letter(adjoint, 'C', 'N'),
		blas.Char('N'), b.lead(), blas.Int(b.columns), blas.One(o.dtype), a.arg(), a.lead(), b.arg(), b.lead())
}

func (o *openBLAS) qr(a, q matrix) {
	k := min(a.rows, a.columns)
	scales := o.scratch.matrix(o.dtype, k, 1).arg()
	o.callWithWork(blas.Geqrf, a.columns, []blas.Arg{a.lead(), blas.Int(a.columns), a.arg(), a.lead(), scales})
	if q.data == nil {
		return
	}
	clear(q.data[copy(q.data, a.data):])
	o.callWithWork(blas.Orgqr, q.columns, []blas.Arg{q.lead(), blas.Int(q.columns), blas.Int(k), q.arg(), q.lead(), scales})
}

func (o *openBLAS) svd(a, s, u, vh matrix) bool {
	short, long := min(a.rows, a.columns), max(a.rows, a.columns)
	job, least, reals := blas.Char('N'), 10*short, 7*short
	if u.data != nil {
		job = letter(u.columns == a.rows && vh.rows == a.columns, 'A', 'S')
		least, reals = 4*short*short+7*short, short*max(5*short+7, 2*long+2*short+1)
	}
	before := []blas.Arg{job, a.lead(), blas.Int(a.columns), a.arg(), a.lead(), s.arg(), u.arg(), u.lead(), vh.arg(), vh.lead()}
	if a.isComplex() {
		blas.Int(reals)
		return o.callWithWork(blas.Gesdd, least, before, o.reals(reals), o.ints(8*short))
	}
	return o.callWithWork(blas.Gesdd, least, before, o.ints(8*short))
}

func (o *openBLAS) eigh(a, values matrix, vectors, upper bool) bool {
	n := a.rows
	least, ints := 2*n+1, 3+5*n
	if vectors {
		least = 2*n*n + 6*n + 1
	}
	before := []blas.Arg{letter(vectors, 'V', 'N'), letter(upper, 'U', 'L'), a.lead(), a.arg(), a.lead(), values.arg()}
	if a.isComplex() {
		return o.callWithWork(blas.Syevd, least/2, before, o.reals(least), blas.Int(least), o.ints(ints), blas.Int(ints))
	}
	return o.callWithWork(blas.Syevd, least, before, o.ints(ints), blas.Int(ints))
}

func (o *openBLAS) eig(a, values, vectors matrix) bool {
	before := []blas.Arg{blas.Char('N'), letter(vectors.data != nil, 'V', 'N'), a.lead(), a.arg(), a.lead(), values.arg()}
	var after []blas.Arg
	if a.isComplex() {
		after = append(after, o.reals(2*a.rows))
	} else {
		before = append(before, blas.Array(values.data[len(values.data)/2:]))
	}
	var left matrix
	return o.callWithWork(blas.Geev, 4*a.rows, append(before, left.arg(), left.lead(), vectors.arg(), vectors.lead()), after...)
}
