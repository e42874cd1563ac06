// Package pybridge is the API that gopy exports as tensorwire._bridge.
//
// Long-lived objects are named by integers. Arguments and results are numbers, strings, slices,
// maps and structs, which _c/values.go converts. A function that can fail starts with
// `defer guard(&err)`, and Python gets its error as an exception. Every wait notices Ctrl-C.
//
// The functions marked //export run for every op. The C code calls them directly, with the
// prototypes of _c/tensor.h, and a negative result says that TakeFailure has an error.
package pybridge

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/all" // registers the ops
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/status"
)

var client = eager.NewContext()

// ballast is never touched, so it takes no memory. It spaces out the collections
// of a nearly empty heap, which otherwise take a fifth of a small op's time.
var ballast []byte //nolint:unused // only its size matters

// Start names the thread that handles signals, and the OpenBLAS to load when it is first needed.
func Start(mainThread int64, openBLAS string) {
	ballast = make([]byte, 8<<20)
	signalThread.Store(mainThread)
	if openBLAS != "" {
		blas.SetLibraryPath(openBLAS)
	}
}

// OpNames lists the registered ops.
func OpNames() []string { return ops.Names() }

// failures holds, by thread, the error of the call that has just returned. gopy passes on only its text.
var failures sync.Map

// fail keeps err for TakeFailure, and returns -1.
func fail(err error) int64 {
	if status.CodeOf(err) != interrupted { // then Python has its exception already
		failures.Store(unix.Gettid(), err)
	}
	return -1
}

// TakeFailure returns the error of this thread's last call, once, and counts it as seen.
func TakeFailure() *status.Error {
	kept, _ := failures.LoadAndDelete(unix.Gettid())
	err, ok := kept.(error)
	if !ok {
		err = status.Errorf(status.Internal, "an error was lost")
	}
	client.Seen(err)
	return status.Convert(err)
}

// guard, when deferred, turns a panic into the function's error, and keeps that for TakeFailure.
func guard(err *error) {
	if r := recover(); r != nil {
		*err = status.FromPanic(r)
	}
	if *err != nil {
		fail(*err)
	}
}

// guardNumber is guard for a function that C calls.
func guardNumber(result *int64) {
	if r := recover(); r != nil {
		*result = fail(status.FromPanic(r))
	}
}

// registry names long-lived objects by positive numbers that are never reused.
type registry[T any] struct {
	mu    sync.Mutex
	items map[int64]T
	last  int64
}

func (r *registry[T]) add(item T) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.items == nil {
		r.items = map[int64]T{}
	}
	r.last++
	r.items[r.last] = item
	return r.last
}

func (r *registry[T]) get(id int64) (T, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	item, ok := r.items[id]
	return item, ok
}

func (r *registry[T]) remove(id int64) (T, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	item, ok := r.items[id]
	delete(r.items, id)
	return item, ok
}
