package link

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Waking a sleeping thread takes longer than the answer to a small op. So one
// goroutine at a time may poll the sockets that were busy lately, for a moment,
// and handle their frames itself. It yields its core between tries.
const (
	// answerSpin is how long a caller polls for an answer, and requestSpin a worker for the next request.
	answerSpin  = 300 * time.Microsecond
	requestSpin = 100 * time.Microsecond
	// A socket is polled until it has been quiet for coolDown, and at most maxHot are.
	coolDown = 5 * time.Millisecond
	maxHot   = 8
	// After a read of this size, which may take long to handle, the other sockets' own readers take over.
	longRead = 1 << 10
)

var spinner struct {
	busy atomic.Bool
	// sockets belongs to whoever set busy.
	sockets []*socket

	mu      sync.Mutex
	joining []*socket
	any     atomic.Bool
}

// startPolling makes a socket one of those that are polled.
func (s *socket) startPolling() {
	if s.polled == nil || s.hot.Load() {
		return
	}
	spinner.mu.Lock()
	defer spinner.mu.Unlock()
	spinner.joining = slices.DeleteFunc(spinner.joining, func(other *socket) bool { return !other.alive() })
	if len(spinner.joining) < maxHot && !s.hot.Swap(true) {
		spinner.joining = append(spinner.joining, s)
		spinner.any.Store(true)
	}
}

// Spin handles arriving frames on the caller's goroutine until done is closed or a moment has passed.
func Spin(done <-chan struct{}) { spin(done, answerSpin, false) }

var multicore = runtime.NumCPU() > 1

// spin polls until done is closed, or for limit: in all, or if renewed, since the latest frame.
func spin(done <-chan struct{}, limit time.Duration, renewed bool) {
	if !multicore || spinner.busy.Swap(true) {
		return
	}
	defer spinner.busy.Store(false)
	defer armAll()
	for start := time.Now(); !isClosed(done); {
		now := time.Now()
		updatePolled(now)
		if len(spinner.sockets) == 0 || now.Sub(start) > limit {
			return
		}
		idle := true
		for _, s := range spinner.sockets {
			s.polled.arm(false)
			if s.poll(armAll) {
				s.lastPolled, idle = now, false
			}
		}
		if idle {
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		} else if renewed {
			start = time.Now()
		}
	}
}

// updatePolled brings the list of polled sockets up to date.
func updatePolled(now time.Time) {
	spinner.sockets = slices.DeleteFunc(spinner.sockets, func(s *socket) bool {
		cold := now.Sub(s.lastPolled) > coolDown
		if cold {
			s.hot.Store(false)
			s.polled.arm(true)
		}
		return cold
	})
	if !spinner.any.Load() {
		return
	}
	spinner.mu.Lock()
	defer spinner.mu.Unlock()
	for _, s := range spinner.joining {
		if s.lastPolled = now; len(spinner.sockets) < maxHot {
			spinner.sockets = append(spinner.sockets, s)
		} else {
			s.hot.Store(false)
		}
	}
	clear(spinner.joining)
	spinner.joining = spinner.joining[:0]
	spinner.any.Store(false)
}

func armAll() {
	for _, s := range spinner.sockets {
		s.polled.arm(true)
	}
}
