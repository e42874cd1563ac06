package parallel

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Waking a thread takes as long as a model's smaller kernels. So a helper that has finished polls
// for further work for lingerTime, and a caller polls as long for its last pieces.
const (
	lingerTime = 150 * time.Microsecond
	// Other goroutines get the poller's thread after every turnTries.
	turnTries = 32
)

var (
	// lingering counts the helpers that poll offers and have not been promised any.
	lingering atomic.Int32
	offers    = make(chan func(), 1024)
)

// claim takes one off lingering, unless that is 0.
func claim() bool {
	for {
		if n := lingering.Load(); n == 0 || lingering.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

// startHelper runs work on another goroutine.
func startHelper(work func()) {
	if claim() {
		offers <- work
	} else {
		go help(work)
	}
}

func help(work func()) {
	for work != nil {
		work()
		if work = nil; int(lingering.Load()) >= Threads()-1 {
			return
		}
		lingering.Add(1)
		offered := func() bool {
			select {
			case work = <-offers:
			default:
			}
			return work != nil
		}
		if !poll(offered) && !claim() {
			work = <-offers // it is on its way
		}
	}
}

// poll reports whether done holds within lingerTime. It yields its core between tries.
func poll(done func() bool) bool {
	for start, tries := time.Now(), 1; !done(); tries++ {
		if time.Since(start) > lingerTime {
			return false
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if tries%turnTries == 0 {
			runtime.Gosched()
		}
	}
	return true
}
