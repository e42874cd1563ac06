package blas

/*
#cgo linux LDFLAGS: -ldl -lpthread
#cgo noescape tw_blas_call
#cgo nocallback tw_blas_call
#cgo noescape tw_blas_start
#cgo nocallback tw_blas_start
#include <stdlib.h>
#include "gate.h"
*/
import "C"

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func dlopen(path string) (unsafe.Pointer, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var reason [512]C.char
	if handle := C.tw_blas_open(cPath, &reason[0], C.int(len(reason))); handle != nil {
		return handle, nil
	}
	return nil, errors.New(C.GoString(&reason[0]))
}

func dlsym(handle unsafe.Pointer, name string) unsafe.Pointer {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.tw_blas_symbol(handle, cName)
}

func adopt(setThreads unsafe.Pointer) { C.tw_blas_adopt(setThreads) }

func invoke(routine unsafe.Pointer, args []Arg, threads int) {
	check(syscall.Errno(C.tw_blas_call(routine, (*C.tw_blas_arg)(unsafe.Pointer(&args[0])), C.int(len(args)), C.int(threads))))
}

// check panics with a status, which becomes the kernel's error, if a call could not be made.
func check(failure syscall.Errno) {
	if failure != 0 {
		panic(status.Errorf(status.ResourceExhausted, "cannot start a thread for OpenBLAS: %v", failure))
	}
}

// invokeAside is invoke, for a long call that returns nothing in args, on a thread that Go does not
// know. While a thread of its own is in C, Go's monitor wakes some sixty times, which on a busy
// virtual machine costs the call over a millisecond.
func invokeAside(routine unsafe.Pointer, args []Arg) {
	if done, signal, err := os.Pipe(); err == nil {
		defer done.Close()
		defer signal.Close()
		if C.tw_blas_start(routine, (*C.tw_blas_arg)(unsafe.Pointer(&args[0])), C.int(len(args)), C.int(signal.Fd())) == 0 {
			var failure [1]byte
			_, _ = done.Read(failure[:]) // both ends stay open, so it cannot fail
			check(syscall.Errno(failure[0]))
			return
		}
	}
	invoke(routine, args, 1)
}

func invokeDots(routine unsafe.Pointer, d *Dots) {
	var isComplex C.int
	if tensor.Complexes.Has(d.DType) {
		isComplex = 1
	}
	address := func(data []byte) *C.char { return (*C.char)(unsafe.Pointer(&data[0])) }
	size := d.DType.Size()
	C.tw_blas_dots(routine, isComplex, C.int(size), C.int(d.Length), C.int64_t(len(d.Out)/size),
		address(d.X), C.int64_t(d.XStep), address(d.Y), C.int64_t(d.YStep), address(d.Out))
}
