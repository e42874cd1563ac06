package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// withIdle gives the test one thread of four, and so many idle cores.
func withIdle(t *testing.T, idle int) {
	t.Helper()
	before := runtime.GOMAXPROCS(4)
	SetThreads(1)
	BorrowFrom(func() int { return idle })
	t.Cleanup(func() {
		runtime.GOMAXPROCS(before)
		SetThreads(0)
		lending.Store(nil)
	})
}

func TestIdleCoresAreBorrowed(t *testing.T) {
	withIdle(t, 3)
	var together sync.WaitGroup
	together.Add(4)
	var seen [100]atomic.Int32
	For(len(seen), 1, func(lo, _ int) {
		seen[lo].Add(1)
		if lo < 4 { // which only four threads at once get past
			together.Done()
			together.Wait()
		}
	})
	for i := range seen {
		if n := seen[i].Load(); n != 1 {
			t.Errorf("piece %d ran %d times", i, n)
		}
	}
}

func TestBusyCoresAreNot(t *testing.T) {
	withIdle(t, 0)
	next := 0 // the race detector would see a second thread
	For(1000, 1, func(lo, hi int) {
		if lo != next {
			t.Errorf("piece %d ran when %d was due", lo, next)
		}
		runtime.Gosched()
		next = hi
	})
}

func TestLoopsInQuickSuccessionEachGetTheirHelpers(t *testing.T) {
	SetThreads(3)
	defer SetThreads(0)
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for range 50 {
				var together sync.WaitGroup
				together.Add(3)
				For(3, 1, func(_, _ int) { // which only three threads at once get past
					together.Done()
					together.Wait()
				})
			}
		})
	}
	callers.Wait()
}
