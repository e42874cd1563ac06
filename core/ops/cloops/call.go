//go:build cgo && amd64

package cloops

/*
#cgo CFLAGS: -O3 -std=c11 -g0 -fno-stack-protector
#cgo noescape call_loop
#cgo nocallback call_loop
#cgo noescape call_program
#cgo nocallback call_program
#cgo noescape call_fold
#cgo nocallback call_fold

#include "cloops.h"

static void call_loop(uintptr_t runner, const struct tw_step *step, ptrdiff_t n, char *out, char *x, char *y, char *z) {
	if (!step->widen && n % TW_UNIT == 0) {
		((tw_loop *)step->run)(n, out, x, y, z, 0);
		return;
	}
	_Alignas(64) char scratch[(2 * TW_OPERANDS + 1) * TW_BLOCK];
	struct tw_input inputs[] = {{(uintptr_t)x, 0, step->widths[0]}, {(uintptr_t)y, 0, step->widths[1]}, {(uintptr_t)z, 0, step->widths[2]}};
	((tw_runner *)runner)(step, 1, inputs, step->arity, out, n, 1, TW_CACHED, scratch);
}

static void call_program(uintptr_t runner, const struct tw_step *steps, int count, const struct tw_input *inputs, int given,
	char *out, ptrdiff_t n, ptrdiff_t rows, int mode, char *scratch) {
	((tw_runner *)runner)(steps, count, inputs, given, out, n, rows, mode, scratch + -(uintptr_t)scratch % 64);
}

static void call_fold(uintptr_t fold, char *out, char *x, char *y, ptrdiff_t count, ptrdiff_t n, ptrdiff_t stride) {
	((tw_fold *)fold)(out, x, y, count, n, stride);
}

static const struct tw_entry *entries(int wide) { return wide ? tw_avx512 : tw_avx2; }
*/
import "C"

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// The Go types have the layouts of C's, and so pass as those.
var (
	_ = [1]int{}[unsafe.Sizeof(step{})-C.sizeof_struct_tw_step]
	_ = [1]int{}[unsafe.Sizeof(input{})-C.sizeof_struct_tw_input]
	_ = [1]int{}[Unit-C.TW_UNIT]
	_ = [1]int{}[blockBytes-C.TW_BLOCK]
	_ = [1]int{}[Most-C.TW_MOST]
)

func available() (sets []*Set) {
	// Every CPU with these two also converts float16.
	if x := &cpu.X86; x.HasAVX2 && x.HasFMA {
		if sets = append(sets, load("AVX2", 0)); x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL {
			sets = append(sets, load("AVX-512", 1))
		}
	}
	return sets
}

func load(name string, wide C.int) *Set {
	code := make(map[string]uintptr, 512)
	for entry := C.entries(wide); entry.name != nil; entry = (*C.struct_tw_entry)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		code[C.GoString(entry.name)] = uintptr(unsafe.Pointer(entry.code))
	}
	return newSet(name, code)
}

func callLoop(l *Loop, n int, out, x, y, z unsafe.Pointer) {
	C.call_loop(C.uintptr_t(l.runner), (*C.struct_tw_step)(unsafe.Pointer(&l.step)), C.ptrdiff_t(n), (*C.char)(out), (*C.char)(x), (*C.char)(y), (*C.char)(z))
}

func callProgram(p *Program, out unsafe.Pointer, n, rows int, mode Mode) {
	C.call_program(C.uintptr_t(p.runner), (*C.struct_tw_step)(unsafe.Pointer(&p.steps)), C.int(p.count),
		(*C.struct_tw_input)(unsafe.Pointer(&p.inputs)), C.int(p.given), (*C.char)(out), C.ptrdiff_t(n), C.ptrdiff_t(rows), C.int(mode), chars(p.scratch))
}

func callFold(f Fold, out, x, y []byte, count, n, stride int) {
	C.call_fold(C.uintptr_t(f), chars(out), chars(x), chars(y), C.ptrdiff_t(count), C.ptrdiff_t(n), C.ptrdiff_t(stride))
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }
