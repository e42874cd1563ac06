package blas

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Routine is a BLAS or LAPACK routine, in any precision.
type Routine int

// The routines, by their names for real numbers.
const (
	gemm Routine = iota
	gemv
	syrk
	Trsm
	Potrf
	Getrf
	Getrs
	Geqrf
	Orgqr
	Gesdd
	Syevd
	Geev
	routineCount
)

// routineNames holds each routine's real and complex name.
var routineNames = [routineCount][2]string{
	gemm: {"gemm", "gemm"}, gemv: {"gemv", "gemv"}, syrk: {"syrk", "syrk"}, Trsm: {"trsm", "trsm"},
	Potrf: {"potrf", "potrf"}, Getrf: {"getrf", "getrf"}, Getrs: {"getrs", "getrs"},
	Geqrf: {"geqrf", "geqrf"}, Orgqr: {"orgqr", "ungqr"}, Gesdd: {"gesdd", "gesdd"},
	Syevd: {"syevd", "heevd"}, Geev: {"geev", "geev"},
}

// Native holds the dtypes that BLAS and LAPACK compute in.
const Native = 1<<tensor.Float32 | 1<<tensor.Float64 | tensor.Complexes

var precisions = [32]uint8{tensor.Float32: 0, tensor.Float64: 1, tensor.Complex64: 2, tensor.Complex128: 3}

// Arg is an argument of a Fortran routine. Its layout is tw_blas_arg's.
type Arg struct {
	value  [2]uint64
	scalar uint64
}

// Int passes an integer. One that Fortran cannot hold panics with a
// ResourceExhausted status, which becomes the kernel's error.
func Int(n int) Arg {
	if n > math.MaxInt32 {
		panic(status.Errorf(status.ResourceExhausted, "the matrix is too large for LAPACK, whose sizes have 32 bits"))
	}
	return Arg{value: [2]uint64{uint64(n)}, scalar: 1}
}

// Char passes a letter.
func Char(letter byte) Arg { return Int(int(letter)) }

// One passes 1 in a Native dtype.
func One(dtype tensor.DType) Arg {
	if dtype == tensor.Float32 || dtype == tensor.Complex64 {
		return Arg{value: [2]uint64{uint64(math.Float32bits(1))}, scalar: 1}
	}
	return Arg{value: [2]uint64{math.Float64bits(1)}, scalar: 1}
}

// Array passes memory of a tensor that the caller owns until the call returns.
func Array(data []byte) Arg {
	return Arg{value: [2]uint64{uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data))))}}
}

// Int returns what a routine left in an integer argument.
func (a Arg) Int() int { return int(int32(a.value[0])) }

// Call runs a routine in a Native dtype, and leaves its scalar results in args.
// threads is a wish: a call that overlaps others uses as many as they do.
func (l *Library) Call(routine Routine, dtype tensor.DType, threads int, args ...Arg) {
	invoke(l.routines[routine][precisions[dtype]], args, threads)
}
