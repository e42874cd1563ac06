package pybridge

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// family is what a function's trace shares with those of its branches and loops.
type family struct {
	values  []graph.Value  // Python names a value by its place here
	cluster *eager.Cluster // nil until a worker is involved
}

// trace belongs to one Python thread at a time.
type trace struct {
	*family
	builder *graph.Builder
	inputs  []function.Input
	closure graph.Closure // once it is finished
}

var traces registry[*trace]

func traceOf(id int64) (*trace, error) {
	t, ok := traces.get(id)
	if !ok {
		return nil, status.Errorf(status.FailedPrecondition, "the trace has ended")
	}
	return t, nil
}

func (f *family) join(cluster *eager.Cluster) error {
	if cluster != nil && f.cluster != nil && cluster != f.cluster {
		return status.Invalidf("a function cannot mix devices of different clusters; move a tensor with to_device before the call")
	}
	if cluster != nil {
		f.cluster = cluster
	}
	return nil
}

func (f *family) device(id int64) (*eager.Device, error) {
	d, err := client.Device(int(id))
	if err != nil {
		return nil, err
	}
	return d, f.join(d.Cluster)
}

func (f *family) names(devices []int64) (names device.Set, _ error) {
	for _, id := range devices {
		d, err := f.device(id)
		if err != nil {
			return nil, err
		}
		names = append(names, d.Name)
	}
	return names, nil
}

func (f *family) load(places []int64) []graph.Value {
	return mapped(places, func(place int64) graph.Value { return f.values[place] })
}

// Value describes a value of a trace.
type Value struct {
	Place int
	DType tensor.DType
	Shape tensor.Shape
}

// extend adds to a trace, and describes the new values.
func extend(id int64, add func(*trace) ([]graph.Value, error)) ([]Value, error) {
	t, err := traceOf(id)
	if err != nil {
		return nil, err
	}
	values, err := add(t)
	if err != nil {
		return nil, err
	}
	return mapped(values, func(v graph.Value) Value {
		t.values = append(t.values, v)
		return Value{len(t.values) - 1, v.Spec().DType, v.Spec().Shape}
	}), nil
}

func one(v graph.Value, err error) ([]graph.Value, error) { return []graph.Value{v}, err }

// TraceBegin starts the trace of a function, or with a parent other than 0 that of a branch or a part of a loop.
func TraceBegin(name string, parent int64) (_ int64, err error) {
	defer guard(&err)
	if parent == 0 {
		return traces.add(&trace{family: &family{}, builder: graph.NewBuilder(name)}), nil
	}
	outer, err := traceOf(parent)
	if err != nil {
		return 0, err
	}
	return traces.add(&trace{family: outer.family, builder: outer.builder.Nested(name)}), nil
}

// TraceArgument adds the next argument, whose kind is "tensor", "variable" or
// "packed". Only the last is on several devices.
func TraceArgument(id int64, kind string, dtype int64, shape tensor.Shape, devices []int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		names, err := t.names(devices)
		if err != nil {
			return nil, err
		}
		spec := ops.Spec{DType: tensor.DType(dtype), Shape: shape}
		input := function.Input{Device: names[0]}
		switch kind {
		case "variable":
			held := spec
			spec = ops.Spec{DType: tensor.Resource, Holds: &held}
		case "packed":
			input.Members = names
		}
		arg, err := t.builder.Arg(spec)
		if err == nil {
			t.inputs = append(t.inputs, input)
		}
		return one(arg, err)
	})
}

// TraceConstant waits for a tensor, and adds a copy of its value.
func TraceConstant(id, source, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		return using(source, func(h *eager.Handle) ([]graph.Value, error) {
			value, err := client.Fetch(caller(site), h)
			if err != nil {
				return nil, err
			}
			defer value.Release()
			return one(t.builder.Const(value, graph.At{Site: site}))
		})
	})
}

// TraceOp adds an op, which runs with the value beside, or else on device, or
// else where its inputs are. A negative number stands for none.
func TraceOp(id, op int64, inputs []int64, device, beside, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		values := t.load(inputs)
		at := graph.At{Site: site}
		if beside >= 0 {
			at.With = t.values[beside]
		} else if device >= 0 {
			where, err := t.device(device)
			if err != nil {
				return nil, status.At(err, signature(op).Name, "", site)
			}
			at.Scope = where.Name
		}
		return t.builder.Op(signature(op), values, at)
	})
}

// TracePack makes one packed value of several.
func TracePack(id int64, members []int64, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		return one(t.builder.Pack(t.load(members), graph.At{Site: site}))
	})
}

// TraceMember selects a member of a packed value, whose shape may be better known than the whole's.
func TraceMember(id, packed, index int64, shape tensor.Shape, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		member, err := t.builder.Member(t.values[packed], int(index), graph.At{Site: site})
		if err == nil {
			member.Node.Out[0].Shape = shape
		}
		return one(member, err)
	})
}

// TraceControl adds a "call" of one finished trace, a "cond" of two branches
// whose first input chooses, or a "while" of a condition and a body.
func TraceControl(id int64, kind string, callees, inputs []int64, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]graph.Value, error) {
		closures, err := t.callees(callees)
		if err != nil {
			return nil, err
		}
		values := t.load(inputs)
		at := graph.At{Site: site}
		switch kind {
		case "cond":
			return t.builder.Cond(values[0], closures[0], closures[1], values[1:], at)
		case "while":
			return t.builder.While(closures[0], closures[1], values, at)
		}
		return t.builder.Call(closures[0], values, at)
	})
}

func (t *trace) callees(ids []int64) (closures []graph.Closure, _ error) {
	for _, id := range ids {
		callee, err := traceOf(id)
		if err != nil {
			return nil, err
		}
		if err := t.join(callee.cluster); err != nil {
			return nil, err
		}
		closures = append(closures, callee.closure)
	}
	return closures, nil
}

// TraceFinish gives a trace its results. It can then be called or instantiated.
func TraceFinish(id int64, results []int64) (err error) {
	defer guard(&err)
	t, err := traceOf(id)
	if err == nil {
		t.closure, err = t.builder.Finish(t.load(results))
	}
	return err
}

// TraceResolve returns the number of the device that a name means in a trace
// whose default device is home. With soft, that stands in for a name that matches nothing.
func TraceResolve(id int64, name string, home int64, soft bool) (_ int64, err error) {
	defer guard(&err)
	t, err := traceOf(id)
	if err != nil {
		return 0, err
	}
	near, err := t.device(home)
	if err != nil {
		return 0, err
	}
	d, err := client.ResolveNear(name, t.cluster, near, soft)
	if err != nil {
		return 0, err
	}
	return int64(d.ID), nil
}

// ReleaseTrace drops a trace, finished or not.
func ReleaseTrace(id int64) { traces.remove(id) }
