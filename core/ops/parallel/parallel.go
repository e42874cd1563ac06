// Package parallel spreads a kernel's loop over this process's share of the cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var threads atomic.Int32

// SetThreads sets how many threads one kernel may use; 0 means every core.
func SetThreads(n int) { threads.Store(int32(n)) }

// Threads returns how many threads one kernel may use.
func Threads() int {
	if n := threads.Load(); n > 0 {
		return int(n)
	}
	return runtime.GOMAXPROCS(0)
}

func always() bool { return true }

// alone runs a whole loop on this thread. Over spilled memory it pauses: see tensor.Copy.
func alone(n, grain int, body func(lo, hi int)) {
	const grainsAtOnce = 64
	lo := 0
	for ; (n-lo)/grainsAtOnce > grain && tensor.SpilledBytes() > 0; lo += grainsAtOnce * grain {
		body(lo, lo+grainsAtOnce*grain)
	}
	body(lo, n)
}

// For calls body on disjoint ranges that cover [0, n), each a multiple of grain
// long except the last, and returns when all are done. grain should be some
// tens of microseconds of work. A panic in body reaches the caller.
func For(n, grain int, body func(lo, hi int)) {
	grain = max(grain, 1)
	pieces := (n + grain - 1) / grain
	borrows := pieces >= borrowPieces && lending.Load() != nil && Threads() < runtime.GOMAXPROCS(0)
	if pieces < 2 || Threads() < 2 && !borrows {
		alone(n, grain, body)
		return
	}
	var (
		next, ended atomic.Int64
		pending     sync.WaitGroup
		failure     atomic.Pointer[status.Error]
	)
	// The caller waits for pieces, not for helpers, so a helper that starts late costs nothing.
	pending.Add(pieces)
	runPiece := func(piece int) {
		defer pending.Done()
		defer ended.Add(1)
		defer func() {
			if r := recover(); r != nil {
				failure.Store(status.Convert(status.FromPanic(r)))
			}
		}()
		body(piece*grain, min((piece+1)*grain, n))
	}
	// work stops early when goOn, which it asks every few pieces, says so.
	work := func(goOn func() bool) {
		for done := 0; done%recheckPieces != 0 || goOn(); done++ {
			piece := int(next.Add(1)) - 1
			if piece >= pieces {
				return
			}
			runPiece(piece)
		}
	}
	for range min(Threads(), pieces) - 1 {
		startHelper(func() { work(always) })
	}
	if borrows {
		work(borrower(work))
	} else {
		work(always)
	}
	if !poll(func() bool { return int(ended.Load()) == pieces }) {
		pending.Wait()
	}
	if err := failure.Load(); err != nil {
		panic(err)
	}
}
