package pybridge

/*
#include <stdint.h>

// Weak for the reason given in wait.go.
extern int PyGILState_Ensure(void) __attribute__((weak));
extern void PyGILState_Release(int) __attribute__((weak));
extern void *PyObject_CallFunction(void *, const char *, ...) __attribute__((weak));
extern void PyErr_Fetch(void **, void **, void **) __attribute__((weak));
extern void PyErr_Restore(void *, void *, void *) __attribute__((weak));
extern void Py_DecRef(void *) __attribute__((weak));

// call_raised leaves set the exception that was there before, or else the call's own.
static int call_raised(int64_t callable, int argument) {
	int state = PyGILState_Ensure();
	void *type, *value, *traceback;
	PyErr_Fetch(&type, &value, &traceback);
	void *result = PyObject_CallFunction((void *)callable, "i", argument);
	Py_DecRef(result);
	if (type) PyErr_Restore(type, value, traceback);
	PyGILState_Release(state);
	return !result;
}
*/
import "C"

import (
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/remote/link"
)

var progressCallback atomic.Int64

// OnProgress takes the address of a Python function that lives for ever. While the main
// thread waits long, or waits as large tensors move, it is called now and then with 1, and at the end with 0.
func OnProgress(callback int64) { progressCallback.Store(callback) }

var noticeCallback atomic.Int64

// OnNotice is OnProgress for a function that is called, by a thread that waits, when TakeNotices has lines.
func OnNotice(callback int64) { noticeCallback.Store(callback) }

// TakeNotices returns, once, the lines that say what became of lost workers' shards.
func TakeNotices() []string { return client.TakeNotices() }

// noticeRaised has the notices logged, if there are any, and reports whether that raised.
func noticeRaised() bool {
	return client.HasNotices() && noticeCallback.Load() != 0 && C.call_raised(C.int64_t(noticeCallback.Load()), 0) != 0
}

// Transfers returns the counts of the uploads, and of the downloads.
func Transfers() []link.Progress {
	up, down := client.Progress()
	return []link.Progress{up, down}
}

// Unfinished counts the work that workers have yet to finish.
func Unfinished() int64 { return int64(client.Unfinished()) }

// longWait is in updates, of which a wait makes one in each signalInterval.
const longWait = 25

// progressBars is one wait's use of the callback.
type progressBars struct {
	open    bool
	updates int
}

// updateRaised reports whether the callback raised, as it does when Ctrl-C comes while it runs.
func (b *progressBars) updateRaised() bool {
	callback := progressCallback.Load()
	if b.updates++; !b.open && callback != 0 {
		up, down := client.Progress()
		b.open = up.Left+down.Left > 0 || b.updates >= longWait
	}
	return b.open && C.call_raised(C.int64_t(callback), 1) != 0
}

func (b *progressBars) close() {
	if b.open {
		C.call_raised(C.int64_t(progressCallback.Load()), 0)
	}
}
