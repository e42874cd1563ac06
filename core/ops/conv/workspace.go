package conv

import (
	"context"
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

// workspace is one thread's scratch. Its size is bounded, whatever the operands.
type workspace struct {
	rows, terms, sums, panel, left, part []uint64
	runs                                 []run
	band                                 band
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// withWorkspaces does n tasks in parallel, or as many as it can before ctx ends.
func withWorkspaces(ctx context.Context, n, grain int, task func(w *workspace, i int)) {
	parallel.For(n, grain, func(lo, hi int) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for i := lo; i < hi && ctx.Err() == nil; i++ {
			task(w, i)
		}
	})
}

// listRows returns count offsets from the first on, and repeats the last for a tile that overhangs.
func (w *workspace) listRows(rows *walk, first, count int) []int {
	offsets := sized[int](&w.rows, roundUp(count, tileRows))
	rows.list(offsets[:count], first, &w.runs)
	for i := count; i < len(offsets); i++ {
		offsets[i] = offsets[count-1]
	}
	return offsets
}

// sized returns n elements of a part of a workspace, aligned to a cache line.
func sized[T float | int | int32](part *[]uint64, n int) []T {
	const word, line = 8, 64
	if words := ceilDiv(n*int(unsafe.Sizeof(T(0))), word); len(*part) < words {
		grown := make([]uint64, words+words/4+line/word)
		*part = grown[-uintptr(address(grown))%line/word:]
	}
	return unsafe.Slice((*T)(address(*part)), n)
}

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }
