package function_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/all"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	client          = device.Client
	w0, w0b, w1, w2 = worker(0, 0), worker(0, 1), worker(1, 0), worker(2, 0)
	cluster         = device.Set{client, w0, w0b, w1, w2}
	nowhere         = device.Any
	short           = strings.NewReplacer(
		client.String(), "client", w0.String(), "w0", w0b.String(), "w0b", w1.String(), "w1", w2.String(), "w2")
)

func worker(task, index int) device.Name {
	return device.Name{Job: "worker", Task: task, Type: "CPU", Index: index}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type (
	value  = graph.Value
	values = []graph.Value
)

// tracer is a Builder for functions of int64 values that are known to be right.
type tracer struct {
	*graph.Builder
	at graph.At
}

func trace(name string) tracer { return tracer{Builder: graph.NewBuilder(name)} }

func (b tracer) on(d device.Name) tracer { b.at.Scope = d; return b }

func (b tracer) arg(shape ...int) value {
	return must(b.Arg(ops.Spec{DType: tensor.Int64, Shape: shape}))
}

func (b tracer) variable() value {
	return must(b.Arg(ops.Spec{DType: tensor.Resource, Holds: &ops.Spec{DType: tensor.Int64}}))
}

func (b tracer) num(n int64) value {
	t := scalar(n)
	defer t.Release()
	return must(b.Const(t, b.at))
}

func (b tracer) with(name string, attrs ops.Attrs, in ...value) value {
	if out := must(b.Op(must(ops.Bind(name, attrs)), in, b.at)); len(out) > 0 {
		return out[0]
	}
	return value{}
}

func (b tracer) op(name string, in ...value) value { return b.with(name, nil, in...) }

func (b tracer) read(v value) value {
	return b.with("ReadVariableOp", ops.Attrs{"dtype": tensor.Int64}, v)
}

// hook adds a Slow op that calls do with its scalar input, and passes that on.
func (b tracer) hook(x value, do func(context.Context, int64) error) value {
	hooks = append(hooks, do)
	return b.with("TestHook", ops.Attrs{"hook": int64(len(hooks) - 1)}, x)
}

var hooks []func(context.Context, int64) error

func init() {
	ops.Register(ops.Def{
		Name: "TestHook", Inputs: "x:T", Outputs: "y:T", Stateful: true, Slow: true, Shape: ops.SameShape,
		Required: ops.Attrs{"hook": int64(0)},
		Kernel: func(c *ops.Call) error {
			c.Results[0] = c.Args[0].Retain()
			return hooks[c.Attrs.Int("hook")](c.Context, tensor.Data[int64](c.Args[0])[0])
		},
	})
}

func (b tracer) closure(like values, body func(tracer, values) values) graph.Closure {
	inner := tracer{Builder: b.Nested("inner")}
	args := make(values, len(like))
	for i, v := range like {
		args[i] = must(inner.Arg(v.Spec()))
	}
	return must(inner.Finish(body(inner, args)))
}

func (b tracer) cond(pred value, ifTrue, ifFalse func(tracer, values) values, args ...value) values {
	return must(b.Cond(pred, b.closure(args, ifTrue), b.closure(args, ifFalse), args, b.at))
}

// repeat loops while a counter, which body gets first and does not return, is below n.
func (b tracer) repeat(n value, body func(tracer, values) values, state ...value) values {
	state = slices.Concat(values{b.num(0)}, state)
	cond := b.closure(state, func(b tracer, s values) values { return values{b.op("Less", s[0], n)} })
	next := b.closure(state, func(b tracer, s values) values {
		return slices.Concat(values{b.op("AddV2", s[0], b.num(1))}, body(b, s))
	})
	return must(b.While(cond, next, state, b.at))[1:]
}

func (b tracer) done(results ...value) *graph.Function { return must(b.Finish(results)).Function }

func inputsOn(devices ...device.Name) function.Options {
	options := function.Options{Devices: cluster}
	for _, d := range devices {
		options.Inputs = append(options.Inputs, function.Input{Device: d})
	}
	return options
}

func scalar(n int64) *tensor.Tensor { return tensor.Of(nil, n) }

func newVariable(first *tensor.Tensor) *tensor.Tensor {
	defer first.Release()
	handle := variable.New(first.DType(), first.Shape())
	must(0, must(variable.Of(handle)).Assign(first))
	return handle
}

func valueOf(handle *tensor.Tensor) int64 {
	t := must(must(variable.Of(handle)).Read())
	defer t.Release()
	return tensor.Data[int64](t)[0]
}

// instantiate returns f with components that have been through the wire.
func instantiate(f *graph.Function, options function.Options) *function.Instance {
	return overTheWire(must(function.New(nil).Instantiate(f, options)))
}

func overTheWire(in *function.Instance) *function.Instance {
	if len(in.Warnings) > 0 {
		panic(in.Warnings)
	}
	sent := *in
	sent.Components = nil
	for _, c := range in.Components {
		sent.Components = append(sent.Components, must(function.Load(must(c.Marshal()), c.Task.Over(w0), nil)))
	}
	return &sent
}

// call takes over plain arguments, and returns the first element of each result and member.
func call(ctx context.Context, in *function.Instance, args ...*tensor.Tensor) ([]int64, error) {
	var packed function.Values
	for _, t := range args {
		packed = append(packed, []*tensor.Tensor{t})
	}
	return callPacked(ctx, in, packed)
}

func callPacked(ctx context.Context, in *function.Instance, args function.Values) (numbers []int64, err error) {
	defer args.Release()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	results, err := in.Call(ctx, args)
	defer results.Release()
	for _, t := range slices.Concat(results...) {
		numbers = append(numbers, tensor.Data[int64](t)[0])
	}
	return numbers, err
}

func expect(t *testing.T, got []int64, want ...int64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func expectError(t *testing.T, err error, code status.Code, words ...string) {
	t.Helper()
	if status.CodeOf(err) != code {
		t.Fatalf("got error %v with code %d, want code %d", err, status.CodeOf(err), code)
	}
	for _, word := range words {
		if !strings.Contains(short.Replace(err.Error()), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

// checkLeaks fails the test if any tensor is left once its graphs, which hold constants, are collected.
func checkLeaks(t *testing.T) {
	t.Cleanup(func() {
		for deadline := time.Now().Add(10 * time.Second); tensor.LiveBytes() != 0; runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("%d bytes of tensors are left", tensor.LiveBytes())
			}
		}
	})
}
