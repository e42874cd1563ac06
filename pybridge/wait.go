package pybridge

/*
// Weak, so that this package also links into programs without Python, such as its tests.
extern int PyGILState_Ensure(void) __attribute__((weak));
extern void PyGILState_Release(int) __attribute__((weak));
extern int PyErr_CheckSignals(void) __attribute__((weak));

static int handler_raised(void) {
	if (!PyErr_CheckSignals) return 0;
	int state = PyGILState_Ensure();
	int raised = PyErr_CheckSignals();
	PyGILState_Release(state);
	return raised;
}
*/
import "C"

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/status"
)

// interrupted is the code of a wait that a signal handler ended. The handler's
// exception is then set, and is raised when the call returns to Python.
const interrupted status.Code = -1

var errInterrupted = status.Errorf(interrupted, "interrupted")

// signalInterval bounds how long Ctrl-C goes unnoticed.
const signalInterval = 40 * time.Millisecond

var signalThread atomic.Int64

// wait is the exec.Waiter of a call from Python, on whose thread it must run.
func wait(done <-chan struct{}) error { return waitAt(0, done, nil) }

// waitAt names the source line that waits, for a profile.
func waitAt(site int64, done <-chan struct{}, deadline <-chan time.Time) error {
	err := block(site, done, deadline)
	if err == nil && noticeRaised() {
		return errInterrupted
	}
	return err
}

func block(site int64, done <-chan struct{}, deadline <-chan time.Time) error {
	select {
	case <-done:
		return nil
	default:
	}
	if recorder := client.Recorder(); recorder != nil {
		defer recorder.Span(profile.Series{Kind: profile.Wait, Site: site}, time.Now())
	}
	client.Expect(done)
	select {
	case <-done:
		return nil
	default:
	}
	var bars progressBars
	defer bars.close()
	slice := time.NewTimer(signalInterval)
	defer slice.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-deadline:
			return status.Errorf(status.DeadlineExceeded, "the wait timed out; the work goes on")
		case <-slice.C:
			if int64(unix.Gettid()) != signalThread.Load() {
				continue
			}
			if C.handler_raised() != 0 || bars.updateRaised() || noticeRaised() {
				return errInterrupted
			}
			slice.Reset(signalInterval)
		}
	}
}

// waitAtMost returns a Waiter with a timeout in seconds; a negative one means none.
func waitAtMost(seconds float64) exec.Waiter {
	if seconds < 0 {
		return wait
	}
	deadline := time.Now().Add(duration(seconds))
	return func(done <-chan struct{}) error { return waitAt(0, done, time.After(time.Until(deadline))) }
}

func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}

func caller(site int64) eager.Caller {
	if client.Recorder() != nil {
		return eager.Caller{Site: site, Wait: func(done <-chan struct{}) error { return waitAt(site, done, nil) }}
	}
	return eager.Caller{Site: site, Wait: wait}
}

// Sync waits for all issued work, and fails with the earliest error that no one has seen.
func Sync() (err error) {
	defer guard(&err)
	return client.Sync(wait)
}
