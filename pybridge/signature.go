package pybridge

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// signatures lists the ops that Python has bound to attributes. It only grows.
var signatures struct {
	sync.Mutex
	list atomic.Pointer[[]*ops.Op]
}

func signature(id int64) *ops.Op { return (*signatures.list.Load())[id] }

// signatureOf returns -1 for an op that Python has not bound.
func signatureOf(op *ops.Op) int { return slices.Index(*signatures.list.Load(), op) }

// Attr is an attribute: one value of a kind, or a list of them.
type Attr struct {
	Name string
	// Kind is "int", "bool", "dtype" or "tensor", whose values are in Ints, or else "float", "bytes" or "shape".
	Kind   string
	List   bool
	Ints   []int64
	Floats []float64
	Bytes  [][]byte
	Shapes []tensor.Shape
}

// Signature binds an op to attributes, and returns its number.
// If the op may be foreign, one that only a worker defines, results gives its outputs' dtypes.
func Signature(name string, attrs []Attr, foreign bool, results []tensor.DType) (_ int64, err error) {
	defer guard(&err)
	op, err := bind(name, attrs, foreign, results)
	if err != nil {
		return 0, err
	}
	signatures.Lock()
	defer signatures.Unlock()
	var list []*ops.Op
	if old := signatures.list.Load(); old != nil {
		list = *old
	}
	list = append(list, op)
	signatures.list.Store(&list)
	return int64(len(list) - 1), nil
}

// OpIsStateful reports whether a bound op has effects, reads what may change, or draws.
func OpIsStateful(id int64) bool { return signature(id).Stateful }

// OpDraws reports whether a bound op may give other random numbers each time that it runs.
func OpDraws(id int64) bool { return signature(id).Draws }

// OpHasNoGradient reports whether the dtypes of a registered op rule a gradient out.
func OpHasNoGradient(name string) bool { return ops.Lookup(name).HasNoGradient() }

func bind(name string, given []Attr, foreign bool, results []tensor.DType) (*ops.Op, error) {
	attrs := ops.Attrs{}
	for _, a := range given {
		var err error
		if attrs[a.Name], err = a.value(); err != nil {
			return nil, status.Invalidf("attribute %s of %s: %v", a.Name, name, err)
		}
	}
	if ops.Lookup(name) != nil {
		return ops.Bind(name, attrs)
	}
	if !foreign {
		return nil, status.Errorf(status.NotFound,
			"Tensorwire has no op named %q; to send it to a worker that has, pass result_dtypes", name)
	}
	return ops.Foreign(name, attrs, results), nil
}

func (a Attr) value() (value any, err error) {
	switch a.Kind {
	case "int":
		return oneOrAll(a, a.Ints), nil
	case "float":
		return oneOrAll(a, a.Floats), nil
	case "shape":
		return oneOrAll(a, a.Shapes), nil
	case "bool":
		return oneOrAll(a, lists.Map(a.Ints, func(n int64) bool { return n != 0 })), nil
	case "dtype":
		return oneOrAll(a, lists.Map(a.Ints, func(n int64) tensor.DType { return tensor.DType(n) })), nil
	case "tensor":
		tensors := make([]*tensor.Tensor, len(a.Ints))
		for i, number := range a.Ints {
			t, err := using(number, func(h *eager.Handle) (*tensor.Tensor, error) { return client.Fetch(caller(0), h) })
			if err != nil {
				return nil, err
			}
			tensors[i] = tensor.Collected(t)
		}
		return oneOrAll(a, tensors), nil
	}
	return oneOrAll(a, lists.Map(a.Bytes, func(b []byte) string { return string(b) })), nil
}

func oneOrAll[T any](a Attr, values []T) any {
	if a.List {
		return values
	}
	return values[0]
}
