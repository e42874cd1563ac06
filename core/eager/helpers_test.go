package eager_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These many int64 values travel inside an op, in the control lane, and in the bulk lane.
const inline, small, large = 4, 1 << 9, 1 << 13

var errGate = status.Errorf(status.OutOfRange, "the gate says no")

// client is a context with a cluster of two workers. Its handles are released when the test ends.
type client struct {
	*eager.Context
	t       *testing.T
	caller  eager.Caller
	cluster *eager.Cluster
	workers [2]*Worker
	w0, w1  *eager.Device

	mu    sync.Mutex
	owned map[*eager.Handle]int
}

// setup changes how connect connects.
type setup struct {
	sharedMemory   bool
	failureTimeout time.Duration
	dial           remote.Dialer
}

func connect(t *testing.T, s setup) *client {
	CheckFreed(t)
	c := &client{Context: eager.NewContext(), t: t, workers: [2]*Worker{Start(t), Start(t)}, owned: map[*eager.Handle]int{}}
	c.caller = eager.Caller{Site: 7, Wait: func(done <-chan struct{}) error {
		c.Expect(done)
		return Wait(done)
	}}
	options := remote.Options{FailureTimeout: time.Minute, Lease: time.Hour, SharedMemory: s.sharedMemory}
	if s.failureTimeout != 0 {
		options.FailureTimeout = s.failureTimeout
	}
	if s.dial == nil {
		s.dial = native.Dial
	}
	c.cluster = c.NewCluster(options, s.dial)
	t.Cleanup(func() {
		for h, count := range c.owned {
			eager.ReleaseAll(slices.Repeat([]*eager.Handle{h}, count))
		}
		_ = c.cluster.Close(Wait)
	})
	var tasks []eager.Task
	for i, w := range c.workers {
		if tasks = append(tasks, eager.Task{Job: "worker", Index: i, Address: w.Address()}); s.sharedMemory {
			tasks[i].Address = w.Server().Address()
		}
	}
	if err := c.cluster.Connect(tasks, Timeout, Wait); err != nil {
		t.Fatal(err)
	}
	c.w0, c.w1 = c.cluster.Members()[0].Devices[0], c.cluster.Members()[1].Devices[0]
	return c
}

func (c *client) own(h *eager.Handle, change int) *eager.Handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owned[h] += change
	return h
}

func (c *client) release(handles ...*eager.Handle) {
	for _, h := range handles {
		c.own(h, -1).Release()
	}
}

func (c *client) local(shape tensor.Shape, values ...int64) *eager.Handle {
	return c.own(c.Local(tensor.Of(shape, values...)), 1)
}

// full returns a local vector of one value.
func (c *client) full(size int, value int64) *eager.Handle {
	return c.local(tensor.Shape{size}, slices.Repeat([]int64{value}, size)...)
}

func (c *client) copy(h *eager.Handle, to *eager.Device) *eager.Handle {
	return c.own(Must(c.Copy(c.caller, h, to)), 1)
}

func (c *client) run(r eager.Request) *eager.Handle {
	r.Caller = c.caller
	out := Must(c.Execute(&r, nil))
	if r.Consume {
		c.own(r.Inputs[0], -1)
	}
	if len(out) == 0 {
		return nil
	}
	return c.own(out[0], 1)
}

// op runs on a device, or by the inputs if that is nil.
func (c *client) op(on *eager.Device, name string, inputs ...*eager.Handle) *eager.Handle {
	return c.run(eager.Request{Op: Must(ops.Bind(name, nil)), Inputs: inputs, Device: on})
}

// inPlace takes over the first input.
func (c *client) inPlace(name string, inputs ...*eager.Handle) *eager.Handle {
	return c.run(eager.Request{Op: Must(ops.Bind(name, nil)), Inputs: inputs, Consume: true})
}

// gated returns h's value behind a gate on a device, once the op has reached it.
func (c *client) gated(on *eager.Device, h *eager.Handle) (*eager.Handle, *Gate) {
	gate := NewGate()
	held := c.op(on, GateOp, h, c.local(nil, gate.ID))
	c.await(gate.Reached)
	return held, gate
}

func (c *client) await(event <-chan struct{}) {
	c.t.Helper()
	if err := c.caller.Wait(event); err != nil {
		c.t.Fatal(err)
	}
}

// variable returns one that holds a vector of one zero.
func (c *client) variable(on *eager.Device) *eager.Handle {
	v := c.run(eager.Request{Op: Must(ops.Bind("VarHandleOp", ops.Attrs{"dtype": tensor.Int64, "shape": tensor.Shape{1}})), Device: on})
	c.op(nil, "AssignVariableOp", v, c.full(1, 0))
	return v
}

func (c *client) read(v *eager.Handle) *eager.Handle {
	return c.run(eager.Request{Op: Must(ops.Bind("ReadVariableOp", ops.Attrs{"dtype": tensor.Int64})), Inputs: []*eager.Handle{v}})
}

func (c *client) fetch(h *eager.Handle) ([]int64, error) {
	value, err := c.Fetch(c.caller, h)
	if err != nil {
		return nil, err
	}
	defer value.Release()
	return slices.Clone(tensor.Data[int64](value)), nil
}

// expect checks that h is a vector of one value.
func (c *client) expect(h *eager.Handle, size int, value int64) {
	c.t.Helper()
	if got, err := c.fetch(h); err != nil || !slices.Equal(got, slices.Repeat([]int64{value}, size)) {
		c.t.Errorf("want %d times %d, got %d values: %v..., %v", size, value, len(got), got[:min(len(got), 4)], err)
	}
}

func (c *client) expectFailure(h *eager.Handle, code status.Code, words ...string) {
	c.t.Helper()
	_, err := c.fetch(h)
	expectError(c.t, err, code, words...)
}

func expectError(t *testing.T, err error, code status.Code, words ...string) {
	t.Helper()
	if status.CodeOf(err) != code || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("want code %v with %q, got code %v: %v", code, words, status.CodeOf(err), err)
	}
}

// count returns one of a worker's counts, once all work has ended.
func (c *client) count(worker int, name string) int64 {
	return Must(c.cluster.Stats(c.caller.Wait))[worker].Counts[name]
}

// pipeline returns (x, gate) -> 2 * -x, negated on w0 and doubled on w1. Unless gated, it ignores the gate.
func (c *client) pipeline(size int, gated bool) *eager.Function {
	b := graph.NewBuilder("pipeline")
	op := func(on *eager.Device, name string, in ...graph.Value) graph.Value {
		return Must(b.Op(Must(ops.Bind(name, nil)), in, graph.At{Scope: on.Name}))[0]
	}
	x, gate := Must(b.Arg(ops.Spec{DType: tensor.Int64, Shape: tensor.Shape{size}})), Must(b.Arg(ops.Spec{DType: tensor.Int64}))
	if x = op(c.w0, "Neg", x); gated {
		x = op(c.w0, GateOp, x, gate)
	}
	f := Must(b.Finish([]graph.Value{op(c.w1, "AddV2", x, x)})).Function
	options := function.Options{Inputs: []function.Input{{Device: c.CPU.Name}, {Device: c.CPU.Name}}}
	instance := Must(c.Instantiate(f, c.cluster, options, c.caller.Wait))
	c.t.Cleanup(instance.Release)
	return instance
}

func (c *client) call(f *eager.Function, x *eager.Handle, gate int64) *eager.Handle {
	return c.own(Must(f.Call(c.caller, [][]*eager.Handle{{x}, {c.local(nil, gate)}}, false))[0][0], 1)
}
