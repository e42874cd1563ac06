package native_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
	. "github.com/tensorwire/tensorwire/tests/workertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	task      = device.Name{Job: "worker", Index: device.Unset}
	errClosed = status.Errorf(status.FailedPrecondition, "closed")
)

// client issues items to one worker, with rising ids.
type client struct {
	remote.Worker
	t      *testing.T
	server *Worker
	broken atomic.Int32

	mu     sync.Mutex
	lastID uint64
}

func dial(t *testing.T, failureTimeout, lease time.Duration) *client {
	CheckFreed(t)
	c := &client{t: t, server: Start(t)}
	c.Worker = Must(native.Dial(t.Context(), c.server.Address(), task, remote.Options{
		FailureTimeout: failureTimeout, Lease: lease, Steps: new(exec.Steps),
		Broken: func(_, _ remote.Session, _ error) { c.broken.Add(1) },
	}))
	t.Cleanup(func() { c.Close(errClosed) })
	return c
}

// outcome is a Completion, which panics if it is called twice.
type outcome struct {
	id     uint64
	done   chan struct{}
	shapes []tensor.Shape
	err    error
}

func (o *outcome) Complete(shapes []tensor.Shape, err error) {
	o.shapes, o.err = shapes, err
	close(o.done)
}

func (o *outcome) handle() remote.Input { return remote.Input{ID: o.id} }

func (c *client) issue(name string, attrs ops.Attrs, item remote.Item) *outcome {
	session, op := Must(c.Session(Wait)), Must(ops.Bind(name, attrs))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	o := &outcome{id: c.lastID, done: make(chan struct{})}
	item.ID, item.Done, item.WantShapes = o.id, o, true
	session.Execute(&remote.Execution{Item: item, Op: op})
	for _, input := range item.Inputs {
		input.Value.Release()
	}
	return o
}

// op issues one with one output, and takes over the inputs' values.
func (c *client) op(name string, inputs ...remote.Input) *outcome {
	return c.issue(name, nil, remote.Item{Inputs: inputs, Outputs: 1})
}

func zeros(size int) remote.Input {
	return remote.Input{Value: Must(tensor.Zeros(tensor.Int64, tensor.Shape{size}))}
}

func (c *client) gated() (*outcome, *Gate) {
	gate := NewGate()
	o := c.op(GateOp, zeros(1), remote.Input{Value: tensor.Of(nil, gate.ID)})
	c.await(gate.Reached)
	return o, gate
}

func (c *client) await(event <-chan struct{}) {
	c.t.Helper()
	if err := Wait(event); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) expect(o *outcome, code status.Code, words string) *outcome {
	c.t.Helper()
	c.await(o.done)
	expectError(c.t, o.err, code, words)
	return o
}

func expectError(t *testing.T, err error, code status.Code, words string) {
	t.Helper()
	if status.CodeOf(err) != code || err != nil && !strings.Contains(err.Error(), words) {
		t.Errorf("want code %v with %q, got code %v: %v", code, words, status.CodeOf(err), err)
	}
}

func (c *client) count(name string) (n int64) {
	done := make(chan struct{})
	request := &wirepb.Request{Kind: &wirepb.Request_Stats_{Stats: &wirepb.Request_Stats{Drain: true}}}
	c.Current().Request(request, func(response *wirepb.Response, _ error) {
		n = response.GetStats()[name]
		close(done)
	})
	c.await(done)
	return n
}

func TestEachItemRunsOnceAndGetsItsOwnAnswerThroughCuts(t *testing.T) {
	const callers, rounds = 4, 100
	c := dial(t, time.Minute, time.Hour)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			var outcomes []*outcome
			for round := range rounds {
				if outcomes = append(outcomes, c.op("Neg", zeros(caller*rounds+round))); round%25 == caller {
					c.server.Cut()
				}
			}
			for round, o := range outcomes {
				if err := Wait(o.done); err != nil || o.err != nil || !slices.Equal(o.shapes[0], tensor.Shape{caller*rounds + round}) {
					t.Errorf("item %d ended with %v, %v, %v", o.id, o.shapes, o.err, err)
					return
				}
				c.Current().Release(o.id)
			}
		})
	}
	group.Wait()
	if run, live := c.count("ops_run"), c.count("live_tensors"); run != callers*rounds || live != 0 || c.broken.Load() != 0 {
		t.Errorf("%d ops ran, %d tensors are left, and it broke %d times", run, live, c.broken.Load())
	}
}

func TestAnItemThatCannotBeSentStillReleasesWhatItConsumes(t *testing.T) {
	c := dial(t, time.Minute, time.Hour)
	x := c.op("Neg", zeros(1))
	huge := remote.Input{Value: Must(tensor.New(tensor.Uint8, tensor.Shape{wire.MaxItem}))}
	c.expect(c.op("AddV2", remote.Input{ID: x.id, Consume: true}, huge), status.ResourceExhausted, "over the limit")
	if live := c.count("live_tensors"); live != 0 {
		t.Errorf("%d tensors are left", live)
	}
}

func TestAWriteThatFailedWhileTheWorkerWasLostFailsLaterReads(t *testing.T) {
	c := dial(t, time.Second, time.Hour)
	int64s := ops.Attrs{"dtype": tensor.Int64}
	v := c.issue("VarHandleOp", int64s, remote.Item{Outputs: 1})
	write := func() *outcome {
		return c.issue("AssignVariableOp", int64s, remote.Item{Inputs: []remote.Input{v.handle(), zeros(1)}, Writes: []uint64{v.id}})
	}
	read := func() *outcome {
		return c.issue("ReadVariableOp", int64s, remote.Item{Inputs: []remote.Input{v.handle()}, Outputs: 1})
	}
	c.expect(write(), status.OK, "")
	held, gate := c.gated()
	c.server.SetOffline(true)
	c.expect(held, status.Unavailable, "has not answered for 1s")
	c.expect(write(), status.Unavailable, "has not answered")
	if c.broken.Load() != 1 || c.Current().Err() != nil {
		t.Errorf("it broke %d times, and ended with %v", c.broken.Load(), c.Current().Err())
	}
	c.server.SetOffline(false)
	c.await(gate.Cancelled)
	c.expect(read(), status.Unavailable, "has not answered")
	write()
	c.expect(read(), status.OK, "")
}

func TestASessionEndsForGoodAndAnotherFollows(t *testing.T) {
	for words, event := range map[string]struct {
		code   status.Code
		lease  time.Duration
		happen func(*client, *Gate)
	}{
		"has restarted": {status.Unavailable, time.Hour, func(c *client, _ *Gate) { c.server.Restart() }},
		"was killed":    {status.Unavailable, time.Hour, func(c *client, _ *Gate) { c.Exited("was killed"); c.server.Restart() }},
		"its lease": {status.FailedPrecondition, time.Second, func(c *client, gate *Gate) {
			c.server.SetOffline(true)
			c.await(gate.Cancelled)
			c.server.SetOffline(false)
		}},
	} {
		t.Run(words, func(t *testing.T) {
			c := dial(t, time.Minute, event.lease)
			first := c.Current()
			held, gate := c.gated()
			event.happen(c, gate)
			c.expect(held, event.code, words)
			expectError(t, first.Err(), event.code, words)
			c.expect(c.op("Neg", zeros(1)), status.OK, "")
			c.expect(c.op("Neg", held.handle()), status.FailedPrecondition, "has no tensor")
		})
	}
}

func TestCloseCancelsUnfinishedWorkAndFreesTheWorker(t *testing.T) {
	c := dial(t, time.Minute, time.Hour)
	held, gate := c.gated()
	c.Close(errClosed)
	c.expect(held, status.Cancelled, "closed before this finished")
	c.await(gate.Cancelled)
	c.expect(c.op("Neg", zeros(1)), status.FailedPrecondition, "closed")
	Eventually(t, "the worker forgets the client", func() bool { return len(c.server.Server().Status().GetClients()) == 0 })
}

func TestDialTellsAnotherProtocolFromNoAnswer(t *testing.T) {
	listener, other := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), grpc.NewServer()
	go other.Serve(listener)
	defer other.Stop()
	_, err := native.Dial(t.Context(), listener.Addr().String(), task, remote.Options{})
	expectError(t, err, status.Unimplemented, "")

	silent := Start(t)
	silent.SetOffline(true)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = native.Dial(ctx, silent.Address(), task, remote.Options{})
	expectError(t, err, status.Unavailable, "")
}
