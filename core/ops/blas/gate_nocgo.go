//go:build !cgo

package blas

import (
	"errors"
	"unsafe"
)

func dlopen(string) (unsafe.Pointer, error)       { return nil, errors.New("built without cgo") }
func dlsym(unsafe.Pointer, string) unsafe.Pointer { return nil }
func adopt(unsafe.Pointer)                        {}
func invoke(unsafe.Pointer, []Arg, int)           {}
func invokeAside(unsafe.Pointer, []Arg)           {}
func invokeDots(unsafe.Pointer, *Dots)            {}
