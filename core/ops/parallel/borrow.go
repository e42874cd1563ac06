package parallel

import (
	"runtime"
	"sync/atomic"
)

const (
	// borrowPieces is the shortest loop that is worth asking for idle cores.
	borrowPieces = 16
	// recheckPieces is how many pieces a thread runs between such questions.
	recheckPieces = 4
)

var lending atomic.Pointer[func() int]

// BorrowFrom lets long loops go beyond Threads while cores are idle. idle
// counts those, and is negative when threads are waiting for one.
func BorrowFrom(idle func() int) { lending.Store(&idle) }

// borrower returns a check that starts a helper for each idle core. A helper
// leaves as soon as any thread on the host has to wait.
func borrower(work func(goOn func() bool)) func() bool {
	idle := *lending.Load()
	var helpers atomic.Int32
	return func() bool {
		if room := runtime.GOMAXPROCS(0) - Threads() - int(helpers.Load()); room > 0 {
			for range min(room, idle()) {
				helpers.Add(1)
				go func() {
					defer helpers.Add(-1)
					work(func() bool { return idle() >= 0 })
				}()
			}
		}
		return true
	}
}
