package blas

/*
#cgo linux LDFLAGS: -ldl -lpthread
#cgo noescape tw_blas_call
#cgo nocallback tw_blas_call
#include <stdlib.h>
#include "gate.h"
*/
import "C"

import (
	"errors"
	"unsafe"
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
	C.tw_blas_call(routine, (*C.tw_blas_arg)(unsafe.Pointer(&args[0])), C.int(len(args)), C.int(threads))
}
