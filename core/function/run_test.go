package function_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec/graphrun"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func pass(context.Context, int64) error { return nil }

func untilCancelled(ctx context.Context, _ int64) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestTrivialFunctions(t *testing.T) {
	checkLeaks(t)
	empty := instantiate(trace("empty").done(), inputsOn())
	expect(t, must(call(t.Context(), empty)))
	if len(empty.Components) != 0 {
		t.Errorf("an empty function has %d components", len(empty.Components))
	}

	b := trace("echo")
	x := b.arg()
	y := b.on(w1).op("Neg", x)
	expect(t, must(call(t.Context(), instantiate(b.done(x, y, x, y), inputsOn(w0)), scalar(4))), 4, -4, 4, -4)
}

func TestCallsInFlightShareNothing(t *testing.T) {
	checkLeaks(t)
	b := trace("zigzag")
	x := b.arg()
	for range 5 {
		x = b.on(w0).op("AddV2", b.on(w1).op("AddV2", x, b.num(1)), b.num(10))
	}
	in := instantiate(b.done(x), inputsOn(w0))
	var group sync.WaitGroup
	for i := range int64(200) {
		group.Go(func() { expect(t, must(call(t.Context(), in, scalar(i))), i+55) })
	}
	group.Wait()
}

func TestFailureStopsTheOthersAndNamesItsCause(t *testing.T) {
	checkLeaks(t)
	b := trace("doomed")
	x := b.arg()
	b.on(w2).hook(x, untilCancelled)
	b.on(w1).hook(x, untilCancelled)
	failing := b.on(w1)
	failing.at.Site = 77
	y := failing.hook(x, func(context.Context, int64) error { return status.Errorf(status.OutOfRange, "too far") })
	_, err := call(t.Context(), instantiate(b.done(b.on(w0).op("Neg", y)), inputsOn(w0)), scalar(1))
	expectError(t, err, status.OutOfRange, "TestHook on w1", "function doomed", "node TestHook_3", "too far")
	if site := status.Convert(err).Site; site != 77 {
		t.Errorf("the site is %d", site)
	}
}

func TestCancellingStopsAnEndlessLoopWhichHoldsUpNothingElse(t *testing.T) {
	for _, where := range []device.Name{w0, w1} {
		checkLeaks(t)
		ctx, cancel := context.WithCancelCause(t.Context())
		cause := errors.New("enough")
		b := trace("endless")
		x := b.arg()
		last := b.repeat(b.num(1<<62), func(b tracer, s values) values {
			return values{b.on(w0).op("Neg", b.on(where).op("Neg", s[1]))}
		}, x)
		echoed := b.on(w0).op("Neg", b.on(w2).op("Neg", b.op("Neg", x)))
		b.hook(echoed, func(context.Context, int64) error { cancel(cause); return nil })
		in := instantiate(b.done(last...), inputsOn(w0))
		if _, err := call(ctx, in, scalar(1)); !errors.Is(err, cause) || !in.HasLoop {
			t.Errorf("got %v; HasLoop is %v", err, in.HasLoop)
		}
	}
}

func TestNoWorkerRunsFarAheadInALoop(t *testing.T) {
	checkLeaks(t)
	const iterations = 300
	var consumed atomic.Int64
	b := trace("producer")
	b.repeat(b.arg(), func(b tracer, s values) values {
		b.on(w1).hook(s[0], func(context.Context, int64) error { consumed.Add(1); return nil })
		b.on(w0).hook(s[0], func(_ context.Context, i int64) error {
			if lead := i - consumed.Load(); lead > 2 {
				return status.Invalidf("%d iterations ahead", lead)
			}
			return nil
		})
		return nil
	})
	in := instantiate(b.done(), inputsOn(w0))
	if from := in.Components[0].ReceivesFrom; len(from) != 1 {
		t.Errorf("the task with the condition hears from %v", from)
	}
	expect(t, must(call(t.Context(), in, scalar(iterations))))
	expect(t, []int64{consumed.Load()}, iterations)
}

func TestSlowOpsRunSideBySide(t *testing.T) {
	meeting := make(chan struct{})
	b := trace("meet")
	x := b.arg()
	b.hook(x, func(context.Context, int64) error { meeting <- struct{}{}; return nil })
	b.hook(x, func(context.Context, int64) error { <-meeting; return nil })
	expect(t, must(call(t.Context(), instantiate(b.done(), inputsOn(w0)), scalar(1))))
}

func TestLargeOpsReuseBuffersAndAreFusedAndCounted(t *testing.T) {
	checkLeaks(t)
	const size = 1 << 17
	b := trace("large")
	x := b.arg(size)
	shared := b.op("AddV2", x, b.num(3))
	y := b.op("Sub", b.op("Mul", shared, shared), b.op("Neg", shared))
	c := instantiate(b.done(b.op("StopGradient", y)), inputsOn(w0)).Components[0]

	var count atomic.Int64
	var tap profile.Tap
	tap.Store(profile.NewRecorder(1))
	ctx := graphrun.WithMonitor(t.Context(), graphrun.Monitor{Ops: &count, Profile: &tap})
	arg := must(tensor.Zeros(tensor.Int64, tensor.Shape{size}))
	address, ended := &arg.Bytes()[0], make(chan []*tensor.Tensor, 1)
	c.Run(ctx, nil, []*tensor.Tensor{arg}, func(results []*tensor.Tensor, _ error) { ended <- results })
	result := (<-ended)[0]
	defer result.Release()
	expect(t, tensor.Data[int64](result)[size-1:], 12)
	seen := tap.Load().Finish().GetSeries()
	if &result.Bytes()[0] != address || count.Load() != 2 || seen[0].GetName() != "TwFused" {
		t.Errorf("ran %d ops, %v; the buffer was reused: %v", count.Load(), seen, &result.Bytes()[0] == address)
	}
}

func TestManyLargeOpsAllRun(t *testing.T) {
	checkLeaks(t)
	const size = 1 << 16
	b := trace("wide")
	x := b.arg(size)
	var results values
	var want []int64
	for i := range int64(300) {
		results, want = append(results, b.op("Sum", b.op("AddV2", x, b.num(i)), b.num(0))), append(want, i*size)
	}
	arg := must(tensor.Zeros(tensor.Int64, tensor.Shape{size}))
	expect(t, must(call(t.Context(), instantiate(b.done(results...), inputsOn(w0)), arg)), want...)
}

func TestResultsAreNeverBorrowed(t *testing.T) {
	b := trace("echo")
	in := instantiate(b.done(b.arg()), inputsOn(client))
	args := function.Values{{must(tensor.Borrow(tensor.Int64, nil, make([]byte, 8), func() {}))}}
	defer args.Release()
	results := must(in.Call(t.Context(), args))
	defer results.Release()
	if results[0][0].Borrowed() {
		t.Error("the result aliases borrowed memory")
	}
}

func TestPackedValues(t *testing.T) {
	checkLeaks(t)
	b := trace("packed")
	v, p, plain := b.variable(), b.arg(), b.arg()
	member := func(b tracer, v value, i int) value { return must(b.Member(v, i, b.at)) }
	grown := b.repeat(b.num(3), func(b tracer, s values) values {
		b.op("AssignAddVariableOp", v, s[1])
		return values{b.op("AddV2", s[1], plain)}
	}, p)[0]
	b.op("AssignAddVariableOp", member(b, v, 0), b.read(member(b, v, 1)))
	swapped := must(b.Pack(values{b.on(w0).op("Neg", member(b, p, 1)), b.on(w1).op("Neg", p)}, b.at))
	both := function.Input{Members: device.Set{w0, w1}}
	in := instantiate(b.done(grown, b.read(v), swapped), function.Options{Devices: cluster, Inputs: []function.Input{both, both, {Device: w2}}})
	got := must(callPacked(t.Context(), in, function.Values{
		{newVariable(scalar(0)), newVariable(scalar(0))}, {scalar(1), scalar(2)}, {scalar(10)},
	}))
	expect(t, got, 31, 32, 33+36, 36, -2, -2)
}

func TestComponentsSayWhatTheyDoWithVariables(t *testing.T) {
	b := trace("accesses")
	read, updated, assigned, readFirst, perhaps := b.variable(), b.variable(), b.variable(), b.variable(), b.variable()
	x := b.read(read)
	b.op("AssignAddVariableOp", updated, x)
	must(b.Call(b.closure(nil, func(b tracer, _ values) values {
		b.op("AssignVariableOp", assigned, x)
		return values{b.read(assigned)}
	}), nil, b.at))
	b.op("AssignVariableOp", readFirst, b.read(readFirst))
	b.cond(b.op("Less", x, x), func(b tracer, _ values) values {
		b.op("AssignVariableOp", perhaps, x)
		return nil
	}, func(tracer, values) values { return nil })
	in := instantiate(b.done(), inputsOn(w0, w1, w1, w1, w1))
	want := []ops.Access{ops.Read, ops.Update, ops.Overwrite, ops.Update, ops.Update}
	for i, c := range in.Components {
		for _, arg := range c.Args {
			if arg.Access != want[arg.Index] {
				t.Errorf("argument %d has access %d, want %d", arg.Index, arg.Access, want[arg.Index])
			}
		}
		if len(c.Args) != []int{1, 4}[i] || c.HasEffects != (i == 1) {
			t.Errorf("component %d takes %v, and HasEffects is %v", i, c.Args, c.HasEffects)
		}
	}
}

func TestWrongArgumentsAreRefused(t *testing.T) {
	checkLeaks(t)
	b := trace("negate")
	in := instantiate(b.done(b.op("Neg", b.arg())), inputsOn(w0))
	_, err := call(t.Context(), in, scalar(1), scalar(2))
	expectError(t, err, status.InvalidArgument, "takes 1 arguments, not 2")
	_, err = call(t.Context(), in, tensor.Of[float32](nil, 1))
	expectError(t, err, status.DType, "argument 0")
}

func TestAWriteAfterAReadCopiesNoVariable(t *testing.T) {
	checkLeaks(t)
	parallel.SetThreads(1)
	defer parallel.SetThreads(0)
	const size = 1 << 17
	b := trace("cache")
	v := must(b.Arg(ops.Spec{DType: tensor.Resource, Holds: &ops.Spec{DType: tensor.Int64, Shape: tensor.Shape{size}}}))
	before := b.read(v)
	total := b.op("Sum", b.op("Mul", b.op("Cumsum", before, b.num(0)), before), b.num(0))
	b.op("ResourceScatterAdd", v, b.num(size-1), b.num(3))
	in := instantiate(b.done(total), inputsOn(w0))

	first := must(tensor.Zeros(tensor.Int64, tensor.Shape{size}))
	address, handle := &first.Bytes()[0], newVariable(first)
	defer handle.Release()
	for i := range int64(3) {
		expect(t, must(call(t.Context(), in, handle.Retain())), 9*i*i)
		now := must(must(variable.Of(handle)).Read())
		if &now.Bytes()[0] != address {
			t.Errorf("call %d copied the variable", i)
		}
		now.Release()
	}
}
