package pybridge

import (
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/eager"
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

// attr is an attribute as Python writes it: a kind, and one value or a list.
type attr struct {
	Kind   string
	List   bool
	Values []string
}

// Signature binds an op to attributes, given as JSON, and returns its number.
// resultDTypes, unless it is "?", describes an op that we may not define.
func Signature(name, attrs, resultDTypes string) int64 {
	return number(func() (int64, error) {
		op, err := bind(name, attrs, resultDTypes)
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
	})
}

// OpIsStateful reports whether a bound op has effects, reads what may change, or draws.
func OpIsStateful(id int64) bool { return signature(id).Stateful }

// OpDraws reports whether a bound op may give other random numbers each time that it runs.
func OpDraws(id int64) bool { return signature(id).Draws }

// OpHasNoGradient reports whether the dtypes of a registered op rule a gradient out.
func OpHasNoGradient(name string) bool { return ops.Lookup(name).HasNoGradient() }

func bind(name, encoded, resultDTypes string) (*ops.Op, error) {
	var written map[string]attr
	if err := json.Unmarshal([]byte(encoded), &written); err != nil {
		return nil, err
	}
	attrs := ops.Attrs{}
	for key, a := range written {
		var err error
		if attrs[key], err = a.value(); err != nil {
			return nil, status.Invalidf("attribute %s of %s: %v", key, name, err)
		}
	}
	if ops.Lookup(name) != nil {
		return ops.Bind(name, attrs)
	}
	if resultDTypes == "?" {
		return nil, status.Errorf(status.NotFound,
			"Tensorwire has no op named %q; to send it to a worker that has, pass result_dtypes", name)
	}
	codes, err := parseInts[int](resultDTypes)
	results := make([]tensor.DType, len(codes))
	for i, code := range codes {
		results[i] = tensor.DType(code)
	}
	return ops.Foreign(name, attrs, results), err
}

func (a attr) value() (any, error) {
	switch a.Kind {
	case "int":
		return convert(a, func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
	case "float":
		return convert(a, func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })
	case "bool":
		return convert(a, strconv.ParseBool)
	case "dtype":
		return convert(a, func(s string) (tensor.DType, error) {
			code, err := strconv.ParseUint(s, 10, 8)
			return tensor.DType(code), err
		})
	case "shape":
		return convert(a, func(s string) (tensor.Shape, error) { return parseInts[int](s) })
	case "tensor":
		return convert(a, tensorAttr)
	}
	return convert(a, func(s string) (string, error) { return s, nil })
}

func tensorAttr(number string) (*tensor.Tensor, error) {
	id, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return nil, err
	}
	return using(id, func(h *eager.Handle) (*tensor.Tensor, error) {
		value, err := client.Fetch(caller(0), h)
		if err != nil {
			return nil, err
		}
		return tensor.Collected(value), nil
	})
}

func convert[T any](a attr, parse func(string) (T, error)) (any, error) {
	values := make([]T, len(a.Values))
	for i, text := range a.Values {
		var err error
		if values[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	if a.List {
		return values, nil
	}
	return values[0], nil
}
