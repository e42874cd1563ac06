package pybridge

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/status"
)

// callable is an instantiated function, with where its arguments are.
type callable struct {
	instantiated
	inputs []function.Input
}

type instantiated interface {
	Call(caller eager.Caller, args [][]*eager.Handle, synchronous bool) ([][]*eager.Handle, error)
	Release()
}

var functions registry[callable]

// group cuts a list of handles into arguments, of which a packed one takes several.
func (f callable) group(handles []*eager.Handle) [][]*eager.Handle {
	args := make([][]*eager.Handle, len(f.inputs))
	for i, input := range f.inputs {
		members := max(len(input.Members), 1)
		args[i], handles = handles[:members], handles[members:]
	}
	return args
}

// planning returns a finished trace and the options for running it with a default device.
func planning(id, home int64) (*trace, function.Options, error) {
	t, err := traceOf(id)
	if err != nil {
		return nil, function.Options{}, err
	}
	where, err := t.device(home)
	if err != nil {
		return nil, function.Options{}, err
	}
	return t, function.Options{Default: where.Name, Inputs: t.inputs}, nil
}

// Instance is an instantiated function's number, and what went wrong in optimising it.
type Instance struct {
	Number   int64
	Warnings []string
}

// Instantiate places, partitions and registers a finished trace, whose default device is home.
func Instantiate(id, home int64) (_ Instance, err error) {
	defer guard(&err)
	t, options, err := planning(id, home)
	if err != nil {
		return Instance{}, err
	}
	if t.onMesh {
		return Instance{Number: functions.add(callable{client.OnMesh(t.closure.Function, t.cluster, options), t.inputs})}, nil
	}
	f, err := client.Instantiate(t.closure.Function, t.cluster, options, wait)
	if err != nil {
		return Instance{}, err
	}
	return Instance{functions.add(callable{f, t.inputs}), f.Instance.Warnings}, nil
}

// Explain returns the plan that Instantiate would make. A function that
// uses a mesh needs the arguments of a call, as for Call.
func Explain(id, home int64, arguments []int64) (_ *function.Explanation, err error) {
	defer guard(&err)
	t, options, err := planning(id, home)
	if err != nil {
		return nil, err
	}
	if !t.onMesh {
		return client.Explain(t.closure.Function, t.cluster, options)
	}
	if len(arguments) < len(t.inputs) {
		return nil, status.Errorf(status.FailedPrecondition, "a function on a mesh has no plan for traced arguments")
	}
	handles, err := loadAll(nil, arguments)
	if err != nil {
		return nil, err
	}
	defer eager.ReleaseAll(handles)
	return client.OnMesh(t.closure.Function, t.cluster, options).Explain(caller(0), callable{inputs: t.inputs}.group(handles))
}

// Call starts a function, and with synchronous waits until it has ended.
// The members of a packed argument or result are in a row.
func Call(id int64, arguments []int64, synchronous bool, site int64) (_ []int64, err error) {
	defer guard(&err)
	f, ok := functions.get(id)
	if !ok {
		return nil, status.Errorf(status.Internal, "the function was released")
	}
	handles, err := loadAll(make([]*eager.Handle, 0, len(arguments)), arguments)
	if err != nil {
		return nil, err
	}
	defer eager.ReleaseAll(handles)
	results, err := f.Call(caller(site), f.group(handles), synchronous)
	return storeAll(slices.Concat(results...)), err
}

// ReleaseFunction drops a function. Its calls go on.
func ReleaseFunction(id int64) {
	if f, ok := functions.remove(id); ok {
		f.Release()
	}
}
