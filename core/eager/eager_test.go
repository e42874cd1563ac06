package eager_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

func overBothTransports(t *testing.T, test func(*testing.T, *client)) {
	t.Run("TCP", func(t *testing.T) { test(t, connect(t, setup{})) })
	t.Run("shared memory", func(t *testing.T) { test(t, connect(t, setup{sharedMemory: true})) })
}

func TestValuesOfEachSizeTakeEachRoute(t *testing.T) {
	overBothTransports(t, func(t *testing.T, c *client) {
		for _, size := range []int{0, inline, small, large} {
			onW0 := c.op(c.w0, "Neg", c.full(size, 3))
			onSibling := c.copy(onW0, c.cluster.Members()[0].Devices[1])
			onW1 := c.op(c.w1, "AddV2", onSibling, onW0)
			here := c.op(c.CPU, "Neg", onW1)
			c.expect(onW1, size, -6)
			c.expect(here, size, 6)
			c.expect(c.call(c.pipeline(size, false), here, 0), size, -12)
		}
	})
}

func TestAnOpRunsWhereMostOfItsInputIs(t *testing.T) {
	c := connect(t, setup{})
	sum := c.op(nil, "AddV2", c.copy(c.full(1, 1), c.w0), c.copy(c.full(small, 2), c.w1))
	if c.expect(sum, small, 3); sum.Device() != c.w1 {
		t.Errorf("it ran on %v", sum.Device())
	}
}

func TestAMirrorIsSentOnceAndFreedWithItsHandle(t *testing.T) {
	c := connect(t, setup{})
	x := c.full(large, 1)
	first, second := c.op(c.w0, "Neg", x), c.op(c.w0, "Square", x)
	if sent := c.count(0, "bytes_from_client"); sent != 8*large {
		t.Errorf("%d bytes were sent, not %d", sent, 8*large)
	}
	if c.release(first, second); c.count(0, "live_tensors") != 1 {
		t.Error("the mirror alone should be left")
	}
	if c.release(x); c.count(0, "live_tensors") != 0 {
		t.Error("the mirror outlives its handle")
	}
}

func TestAWaitingOpKeepsItsInputsAndHoldsUpNothingElse(t *testing.T) {
	c := connect(t, setup{})
	held, gate := c.gated(c.w0, c.full(small, 1))
	other := c.copy(c.full(small, 2), c.w0)
	sum := c.op(nil, "AddV2", held, other)
	c.expect(c.op(nil, "Neg", other), small, -2)
	c.release(held, other)
	if sum.IsDone() {
		t.Error("the sum did not wait")
	}
	gate.Open(nil)
	c.expect(sum, small, 3)
}

func TestAFailureReachesItsDependentsOnlyAndSyncOnce(t *testing.T) {
	c := connect(t, setup{})
	x := c.copy(c.full(large, 1), c.w0)
	held, gate := c.gated(c.w0, x)
	far := c.op(c.w1, "Neg", held)
	gate.Open(errGate)
	err := c.Sync(c.caller.Wait)
	if expectError(t, err, status.OutOfRange); err != nil && status.Convert(err).Site != c.caller.Site {
		t.Errorf("%v lost its site", err)
	}
	expectError(t, c.Sync(c.caller.Wait), status.OK)
	c.expectFailure(far, status.OutOfRange, "the gate says no", GateOp)
	c.expect(c.op(c.w1, "Neg", x), large, -1)
}

func TestAFailedCallIsAbortedOnEveryWorker(t *testing.T) {
	c := connect(t, setup{})
	f, gate := c.pipeline(large, true), NewGate()
	result := c.call(f, c.full(large, 1), gate.ID)
	c.await(gate.Reached)
	gate.Open(errGate)
	c.expectFailure(result, status.OutOfRange, "the gate says no", "pipeline")
	if left := c.count(0, "steps") + c.count(1, "steps"); left != 0 {
		t.Errorf("%d steps are left", left)
	}
	gate = NewGate()
	gate.Open(nil)
	c.expect(c.call(f, c.full(large, 1), gate.ID), large, -2)
}

// forgetful claims to keep nothing of a failed write, so that the client does.
type forgetful struct{ remote.Worker }

func (forgetful) Capabilities() device.Capabilities { return device.Capabilities{} }

func dialForgetful(ctx context.Context, address string, task device.Name, options remote.Options) (remote.Worker, error) {
	return forgetful{Must(native.Dial(ctx, address, task, options))}, nil
}

func TestAFailedWriteKeepsTheOldElements(t *testing.T) {
	for name, s := range map[string]setup{"on the worker": {}, "in the client": {dial: dialForgetful}} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, s)
			x := c.inPlace("AddV2", c.copy(c.full(small, 1), c.w0), c.full(1, 1))
			outOfRange, gate := c.gated(c.w0, c.local(tensor.Shape{1, 1}, small))
			x = c.inPlace("TensorScatterUpdate", x, outOfRange, c.full(1, 9))
			x = c.inPlace("AddV2", x, c.full(1, 1))
			want := int64(2) // x and the index
			gate.Open(nil)
			c.expectFailure(x, status.OutOfRange)
			if s.dial != nil {
				want += 2 // the values before the two failed writes
			}
			if live := c.count(0, "live_tensors"); live != want {
				t.Errorf("the worker has %d tensors, not %d", live, want)
			}
			c.expect(c.inPlace("TwClearError", x), small, 2)
			if live := c.count(0, "live_tensors"); live != 2 {
				t.Errorf("%d tensors are left, not 2", live)
			}
		})
	}
}

func TestAFailedWriteFailsAVariableUntilItIsAssigned(t *testing.T) {
	c := connect(t, setup{})
	for _, on := range []*eager.Device{c.CPU, c.w0} {
		v := c.variable(on)
		before := c.read(v)
		held, gate := c.gated(c.w1, c.full(1, 1))
		c.op(nil, "AssignAddVariableOp", v, held)
		after := c.read(v)
		gate.Open(errGate)
		c.expect(before, 1, 0)
		c.expectFailure(after, status.OutOfRange, "the gate says no")
		c.op(nil, "AssignVariableOp", v, c.full(1, 5))
		c.expect(c.read(v), 1, 5)
	}
}

func TestConcurrentCallersGetTheirOwnAnswers(t *testing.T) {
	const callers, rounds = 6, 15
	overBothTransports(t, func(t *testing.T, c *client) {
		f, shared, total := c.pipeline(large, false), c.full(large, 1), c.variable(c.w1)
		var group sync.WaitGroup
		for caller := range int64(callers) {
			group.Go(func() {
				on := []*eager.Device{c.w0, c.w1, c.CPU}[caller%3]
				for round := range int64(rounds) {
					n := 100*caller + round
					x := c.inPlace("AddV2", c.op(on, "Square", shared), c.full(1, n))
					c.op(nil, "AssignAddVariableOp", total, c.full(1, 1))
					result := c.call(f, x, 0)
					c.release(x)
					c.expect(result, large, -2*(n+1))
					if c.release(result); caller == 0 {
						c.workers[round%2].Cut()
					}
				}
			})
		}
		group.Wait()
		c.expect(c.read(total), 1, callers*rounds)
		expectError(t, c.Sync(c.caller.Wait), status.OK)
	})
}

func TestVariablesAreReadTogetherBetweenWrites(t *testing.T) {
	c := connect(t, setup{})
	first, second, one := c.variable(c.w0), c.variable(c.w1), c.full(1, 1)
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		add := Must(ops.Bind("AssignAddVariableOp", nil))
		for range 300 {
			c.run(eager.Request{Op: add, Inputs: []*eager.Handle{first, one}})
			c.run(eager.Request{Op: add, Inputs: []*eager.Handle{second, one}})
		}
	})
	for range 30 {
		values := Must(c.ReadTogether(c.caller, []*eager.Handle{first, second}))
		a, b := Must(c.fetch(values[0]))[0], Must(c.fetch(values[1]))[0]
		if eager.ReleaseAll(values); a != b && a != b+1 {
			t.Errorf("the variables were never %d and %d at once", a, b)
		}
	}
}

func TestDialersAreTriedUntilOneKnowsTheProtocol(t *testing.T) {
	var tried []status.Code
	failing := func(code status.Code) remote.Dialer {
		return func(context.Context, string, device.Name, remote.Options) (remote.Worker, error) {
			tried = append(tried, code)
			return nil, status.Errorf(code, "no")
		}
	}
	cluster := eager.NewContext().NewCluster(remote.Options{}, failing(status.Unimplemented), failing(status.Unavailable), failing(status.Internal))
	expectError(t, cluster.Connect([]eager.Task{{Job: "worker"}}, Timeout, Wait), status.Unavailable, "cannot connect")
	if want := []status.Code{status.Unimplemented, status.Unavailable}; fmt.Sprint(tried) != fmt.Sprint(want) {
		t.Errorf("tried %v, not %v", tried, want)
	}
}
