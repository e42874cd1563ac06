package pybridge

import (
	"cmp"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// family is what a function's trace shares with those of its branches and loops.
type family struct {
	values  []traced       // Python names a value by its place here
	cluster *eager.Cluster // nil until a worker is involved
	onMesh  bool
}

// location is the number of the device where a traced value will be, or those of a packed one's members.
type location struct {
	device  int64
	members []int64
}

type traced struct {
	graph.Value
	location
}

// anchor foretells where the placer puts a node of these inputs, for which a device may be requested.
func anchor(inputs []traced, requested int64) location {
	i, bound := device.Anchor(inputs, func(v traced) device.Input[int64] {
		d, _ := client.Device(int(v.device))
		return device.Input[int64]{Device: v.device, Bytes: v.Spec().Bytes(), Bound: v.IsResource() || v.members != nil, Mesh: d.IsMesh()}
	})
	if bound || i >= 0 && requested < 0 {
		return inputs[i].location
	}
	return location{device: max(requested, 0)}
}

// trace belongs to one Python thread at a time.
type trace struct {
	*family
	builder *graph.Builder
	inputs  []function.Input
	// These are set once it is finished.
	closure graph.Closure
	results []traced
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
	f.cluster = cmp.Or(f.cluster, cluster)
	return nil
}

func (f *family) device(id int64) (*eager.Device, error) {
	d, err := client.Device(int(id))
	if err != nil {
		return nil, err
	}
	f.onMesh = f.onMesh || d.IsMesh()
	return d, f.join(d.Cluster)
}

func (f *family) names(ids []int64) (device.Set, error) {
	devices, err := lists.TryMap(ids, f.device)
	return lists.Map(devices, func(d *eager.Device) device.Name { return d.Name }), err
}

func (f *family) load(places []int64) []traced {
	return lists.Map(places, func(place int64) traced { return f.values[place] })
}

func inGraph(values []traced) []graph.Value {
	return lists.Map(values, func(v traced) graph.Value { return v.Value })
}

// Value describes a value of a trace.
type Value struct {
	Place  int
	DType  tensor.DType
	Shape  tensor.Shape
	Device int64
}

// extend adds to a trace, and describes the new values.
func extend(id int64, add func(*trace) ([]traced, error)) ([]Value, error) {
	t, err := traceOf(id)
	if err != nil {
		return nil, err
	}
	values, err := add(t)
	if err != nil {
		return nil, err
	}
	return lists.Map(values, func(v traced) Value {
		t.values = append(t.values, v)
		return Value{len(t.values) - 1, v.Spec().DType, v.Spec().Shape, v.device}
	}), nil
}

func (l location) one(v graph.Value, err error) ([]traced, error) { return []traced{{v, l}}, err }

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
	return extend(id, func(t *trace) ([]traced, error) {
		names, err := t.names(devices)
		if err != nil {
			return nil, err
		}
		spec := ops.Spec{DType: tensor.DType(dtype), Shape: shape}
		input, where := function.Input{Device: names[0]}, location{device: devices[0]}
		switch kind {
		case "variable":
			held := spec
			spec = ops.Spec{DType: tensor.Resource, Holds: &held}
		case "packed":
			input.Members, where.members = names, devices
		}
		arg, err := t.builder.Arg(spec)
		if err == nil {
			t.inputs = append(t.inputs, input)
		}
		return where.one(arg, err)
	})
}

// TraceConstant waits for a tensor, and adds a copy of its value.
func TraceConstant(id, source, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]traced, error) {
		value, err := fetch(source, site)
		if err != nil {
			return nil, err
		}
		defer value.Release()
		return location{}.one(t.builder.Const(value, graph.At{Site: site}))
	})
}

// TraceOp adds an op, which runs beside its first input, or else on device, or
// with a negative one where its inputs are.
func TraceOp(id, op int64, inputs []int64, device int64, beside bool, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]traced, error) {
		values := t.load(inputs)
		at := graph.At{Site: site}
		if beside {
			at.With, device = values[0].Value, values[0].device
		} else if device >= 0 {
			where, err := t.device(device)
			if err != nil {
				return nil, status.At(err, signature(op).Name, "", site)
			}
			at.Scope = where.Name
		}
		outputs, err := t.builder.Op(signature(op), inGraph(values), at)
		return lists.Map(outputs, func(v graph.Value) traced { return traced{v, anchor(values, device)} }), err
	})
}

// TracePack makes one packed value of several.
func TracePack(id int64, members []int64, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]traced, error) {
		values := t.load(members)
		where := location{members: lists.Map(values, func(v traced) int64 { return v.device })}
		return where.one(t.builder.Pack(inGraph(values), graph.At{Site: site}))
	})
}

// TraceMember selects a member of a packed value, whose shape may be better known than the whole's.
func TraceMember(id, packed, index int64, shape tensor.Shape, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) ([]traced, error) {
		whole := t.values[packed]
		member, err := t.builder.Member(whole.Value, int(index), graph.At{Site: site})
		if err == nil {
			member.Node.Out[0].Shape = shape
		}
		return location{device: whole.members[index]}.one(member, err)
	})
}

// TraceControl adds a "call" of one finished trace, a "cond" of two branches
// whose first input chooses, or a "while" of a condition and a body.
func TraceControl(id int64, kind string, callees, inputs []int64, site int64) (_ []Value, err error) {
	defer guard(&err)
	return extend(id, func(t *trace) (outputs []traced, _ error) {
		parts, err := lists.TryMap(callees, t.callee)
		if err != nil {
			return nil, err
		}
		first, last, given := parts[0], parts[len(parts)-1], t.load(inputs)
		values, at := inGraph(given), graph.At{Site: site}
		switch kind {
		case "cond":
			values, err = t.builder.Cond(values[0], first.closure, last.closure, values[1:], at)
		case "while":
			values, err = t.builder.While(first.closure, last.closure, values, at)
		default:
			values, err = t.builder.Call(first.closure, values, at)
		}
		for i, v := range values {
			where := last.results[i].location
			switch kind {
			case "cond":
				where = anchor([]traced{first.results[i], last.results[i]}, -1)
			case "while":
				where.device = cmp.Or(where.device, given[i].device)
			}
			outputs = append(outputs, traced{v, where})
		}
		return outputs, err
	})
}

func (t *trace) callee(id int64) (*trace, error) {
	callee, err := traceOf(id)
	if err != nil {
		return nil, err
	}
	t.onMesh = t.onMesh || callee.onMesh
	return callee, t.join(callee.cluster)
}

// TraceFinish gives a trace its results. It can then be called, instantiated or read.
func TraceFinish(id int64, results []int64) (_ graph.Effects, err error) {
	defer guard(&err)
	t, err := traceOf(id)
	if err != nil {
		return graph.Effects{}, err
	}
	t.results = t.load(results)
	if t.closure, err = t.builder.Finish(inGraph(t.results)); err != nil {
		return graph.Effects{}, err
	}
	return t.closure.Effects, nil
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
