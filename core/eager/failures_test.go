package eager_test

import (
	"sync"
	"testing"
	"time"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

func TestCancelStopsUnfinishedWorkAndKeepsTheRest(t *testing.T) {
	c := connect(t, setup{})
	kept, v := c.copy(c.full(small, 1), c.w0), c.variable(c.w0)
	held, gate := c.gated(c.w0, c.full(1, 1))
	callGate := NewGate()
	unfinished := []*eager.Handle{held, c.copy(held, c.w1), c.copy(held, c.CPU), c.call(c.pipeline(small, true), c.full(small, 1), callGate.ID)}
	c.await(callGate.Reached)
	c.expect(kept, small, 1)
	c.op(nil, "AssignAddVariableOp", v, held)
	c.cluster.Cancel()
	c.await(gate.Cancelled)
	c.await(callGate.Cancelled)
	for _, h := range append(unfinished, c.read(v)) {
		c.expectFailure(h, status.Cancelled, "cluster.cancel()")
	}
	c.expect(c.op(c.w1, "Neg", kept), small, -1)
}

func TestALostWorkerFailsItsWorkAndComesBackWithItsTensors(t *testing.T) {
	c := connect(t, setup{failureTimeout: time.Second})
	kept, apart := c.copy(c.full(small, 1), c.w0), c.copy(c.full(small, 2), c.w1)
	held, gate := c.gated(c.w0, kept)
	far := c.op(c.w1, "Neg", held)
	c.expect(kept, small, 1)
	c.workers[0].SetOffline(true)
	c.await(held.Done())
	c.expectFailure(far, status.Unavailable, "has not answered")
	c.expect(apart, small, 2)
	c.workers[0].SetOffline(false)
	c.await(gate.Cancelled)
	c.expect(c.op(c.w1, "Neg", kept), small, -1)
}

func TestARestartedWorkerIsGivenMirrorsAndFunctionsAgain(t *testing.T) {
	c := connect(t, setup{})
	x, f := c.full(large, 1), c.pipeline(large, false)
	c.expect(c.call(f, x, 0), large, -2)
	old := c.op(c.w0, "Neg", x)
	held, _ := c.gated(c.w0, old)
	c.expect(old, large, -1)
	c.workers[0].Restart()
	c.await(held.Done())
	c.expectFailure(held, status.Unavailable, "has restarted")
	c.expectFailure(c.op(c.w1, "Neg", old), status.Unavailable, "has restarted")
	c.expect(c.call(f, x, 0), large, -2)
}

func TestAnInterruptedWaitLeavesTheWorkRunning(t *testing.T) {
	c := connect(t, setup{})
	held, gate := c.gated(c.w0, c.full(large, 1))
	_, err := c.Fetch(eager.Caller{Wait: func(<-chan struct{}) error { return status.Errorf(status.Cancelled, "Ctrl-C") }}, held)
	expectError(t, err, status.Cancelled, "Ctrl-C")
	gate.Open(nil)
	c.expect(held, large, 1)
}

// Whatever happens beside them, callers get the right answer or that event's error, and never hang.
func TestCallersSurviveWhatHappensToTheCluster(t *testing.T) {
	for name, event := range map[string]struct {
		happen func(*client)
		codes  []status.Code
	}{
		"cancel":  {func(c *client) { c.cluster.Cancel() }, []status.Code{status.Cancelled}},
		"restart": {func(c *client) { c.workers[0].Restart() }, []status.Code{status.Unavailable}},
		"remove":  {func(c *client) { c.cluster.Remove(c.cluster.Members()[0]) }, []status.Code{status.Unavailable}},
		"close":   {func(c *client) { _ = c.cluster.Close(Wait) }, []status.Code{status.Cancelled, status.FailedPrecondition}},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, setup{})
			f, shared := c.pipeline(large, false), c.full(large, 1)
			var callers, running sync.WaitGroup
			happened := make(chan struct{})
			for range 4 {
				running.Add(1)
				callers.Go(func() {
					started := sync.OnceFunc(running.Done)
					for last := false; !last; started() {
						select {
						case <-happened:
							last = true
						default:
						}
						got, err := c.roundTrip(f, shared)
						if code := status.CodeOf(err); err == nil && got[large-1] != 2 || err != nil && code != event.codes[0] && code != event.codes[len(event.codes)-1] {
							t.Errorf("got %v, or code %v: %v", got[:min(len(got), 4)], code, err)
						}
					}
				})
			}
			running.Wait()
			event.happen(c)
			close(happened)
			callers.Wait()
		})
	}
}

// roundTrip returns f(-x) by way of an op, a copy and a call, or the first error.
func (c *client) roundTrip(f *eager.Function, x *eager.Handle) ([]int64, error) {
	negated, err := c.Execute(&eager.Request{Caller: c.caller, Op: Must(ops.Bind("Neg", nil)), Inputs: []*eager.Handle{x}, Device: c.w1}, nil)
	if err != nil {
		return nil, err
	}
	defer eager.ReleaseAll(negated)
	results, err := f.Call(c.caller, [][]*eager.Handle{negated, {c.local(nil, 0)}}, false)
	if err != nil {
		return nil, err
	}
	defer eager.ReleaseAll(results[0])
	return c.fetch(results[0][0])
}
