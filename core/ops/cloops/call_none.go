//go:build !(cgo && amd64)

package cloops

import "unsafe"

func available() []*Set { return nil }

// With no Set, nothing can reach these.

func callLoop(_ *Loop, _ int, _, _, _, _ unsafe.Pointer) {}

func callProgram(*Program, unsafe.Pointer, int, int, Mode) {}

func callFold(_ Fold, _, _, _ []byte, _, _, _ int) {}
