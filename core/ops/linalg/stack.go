package linalg

import (
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// forEach calls body on ranges that cover a stack of count matrices, each of
// which costs work. Threads go to the stack if it can occupy them, and else to
// body. The error is that of the first range that fails.
func forEach(ctx context.Context, count int, work float64, body func(lo, hi, threads int) error) error {
	threads := parallel.Threads()
	if work >= 16*blas.ThreadWork && count < 4*threads && count%threads != 0 {
		return body(0, count, threads)
	}
	var failure struct {
		sync.Mutex
		at  int
		err error
	}
	grain := int(max(blas.ThreadWork/work, 1))
	parallel.For(count, grain, func(lo, hi int) {
		for ; lo < hi; lo += grain {
			err := ctx.Err()
			if err == nil {
				err = body(lo, min(lo+grain, hi), 1)
			}
			if err != nil {
				failure.Lock()
				defer failure.Unlock()
				if failure.err == nil || lo < failure.at {
					failure.at, failure.err = lo, err
				}
				return
			}
		}
	})
	return failure.err
}

// broadcastIndex returns the element of shape part that element i of whole repeats.
func broadcastIndex(i int, whole, part tensor.Shape) int {
	index, stride := 0, 1
	for d := 1; d <= len(part); d++ {
		n := whole[len(whole)-d]
		if part[len(part)-d] == n {
			index += i % n * stride
			stride *= n
		}
		i /= n
	}
	return index
}
