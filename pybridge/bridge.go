// Package pybridge is the flat API that gopy exports as tensorwire._bridge.
//
// Everything is named by an integer. A function that returns an integer
// reports a failure as a negative number, and one that returns text as "!"
// and that number; TakeError turns the number into the error. No panic leaves
// this package, and every wait notices Ctrl-C.
package pybridge

import (
	"encoding/json"
	"strconv"
	"strings"
	"sync"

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

// OpNames lists the registered ops, separated by commas.
func OpNames() string { return strings.Join(ops.Names(), ",") }

var failures registry[error]

// failure returns the negative number that stands for err.
func failure(err error) int64 {
	if status.CodeOf(err) == interrupted {
		return -1 // Python has its exception already, and never reads this
	}
	return -1 - failures.add(err)
}

// TakeError returns a failure as JSON, once, and counts it as seen.
func TakeError(number int64) string {
	err, ok := failures.remove(-1 - number)
	if !ok {
		err = status.Errorf(status.Internal, "error %d was lost", number)
	}
	client.Seen(err)
	text, _ := json.Marshal(status.Convert(err)) // it has only numbers and strings
	return string(text)
}

// guard, when deferred, turns a panic into the function's failure.
func guard(result *int64) {
	if r := recover(); r != nil {
		*result = failure(status.FromPanic(r))
	}
}

// number runs a function that is not on the hot path.
func number(run func() (int64, error)) (result int64) {
	defer guard(&result)
	result, err := run()
	if err != nil {
		return failure(err)
	}
	return result
}

// outcome runs a function that has no result, and returns 0 if it succeeds.
func outcome(run func() error) int64 {
	return number(func() (int64, error) { return 0, run() })
}

// text runs a function that returns text.
func text(run func() (string, error)) (result string) {
	code := outcome(func() (err error) {
		result, err = run()
		return err
	})
	if code < 0 {
		return "!" + strconv.FormatInt(code, 10)
	}
	return result
}

// document runs a function whose result goes to Python as JSON.
func document(run func() (any, error)) string {
	return text(func() (string, error) {
		value, err := run()
		if err != nil {
			return "", err
		}
		encoded, err := json.Marshal(value)
		return string(encoded), err
	})
}

// parseInts reads integers that are separated by commas.
func parseInts[T int | int64](list string) ([]T, error) {
	if list == "" {
		return nil, nil
	}
	values := make([]T, 0, strings.Count(list, ",")+1)
	for item := range strings.SplitSeq(list, ",") {
		value, err := strconv.ParseInt(item, 10, 64)
		if err != nil {
			return nil, status.Invalidf("%q is not a 64-bit integer", item)
		}
		values = append(values, T(value))
	}
	return values, nil
}

func joinInts[T int | int64](values []T) string {
	var list []byte
	for i, value := range values {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, int64(value), 10)
	}
	return string(list)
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
