package graphrun

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A borrowed goroutine does about 100 µs of work: this many units, of which a
// step costs one, and a kernel a few more and one for each KiB that it touches.
const (
	turn       = 1000
	kernelCost = 3
)

// run is one execution of a program. One that succeeded is used again.
type run struct {
	*Program
	ctx       context.Context
	transport rendezvous.Rendezvous
	done      func([]*tensor.Tensor, error)
	monitor   Monitor
	receivers []func(rendezvous.Value, error) // by step, made when first needed

	// Only the driver touches these.
	progress  []progress
	slots     []*tensor.Tensor // owned
	loops     []loopState      // by frame
	ready     readySet
	urgent    []int32 // ready transfers, which go first
	turning   []int32 // frames whose iteration is over, in the order they ended
	call      *ops.Call
	heavy     heavyOps
	receiving int
	kernels   int64
	budget    int
	borrowed  bool // the driver's goroutine
	err       error
	unwatch   func() bool
	spare     []event

	hasEvents atomic.Bool
	inbox     struct {
		sync.Mutex
		events         []event
		driven, closed bool
	}
}

// event is news for the driver: a step's end, or with noStep the context's end or a shortage of memory.
type event struct {
	step  int32
	value *tensor.Tensor // what a Recv got
	call  *ops.Call      // what a kernel made
	err   error
}

// Run starts the program with a tensor for each Arg node, in the graph's order.
// It takes over those tensors, but not the slice. It calls done exactly once,
// perhaps before it returns and on any goroutine, with owned results or with
// the first error; by then the run holds no tensor. Once ctx ends it stops with
// context.Cause(ctx). An error from the rendezvous is passed on as it is.
func (p *Program) Run(
	ctx context.Context, transport rendezvous.Rendezvous, args []*tensor.Tensor, done func([]*tensor.Tensor, error),
) {
	if err := p.checkStart(ctx, args); err != nil {
		for _, t := range args {
			t.Release()
		}
		done(nil, err)
		return
	}
	r, _ := p.idle.Get().(*run)
	if r == nil {
		r = &run{
			Program: p, progress: make([]progress, len(p.steps)), loops: make([]loopState, len(p.frames)),
			slots: make([]*tensor.Tensor, int(p.inputs)+len(p.results)), ready: newReadySet(len(p.steps)), call: new(ops.Call),
		}
	}
	r.ctx, r.transport, r.done, r.monitor = ctx, transport, done, monitorOf(ctx)
	r.inbox.driven, r.inbox.closed = true, false
	copy(r.progress, p.initial[:p.frames[0].endStep])
	r.loops[0].busy = len(p.roots)
	for i, arg := range slices.Backward(p.args) {
		r.pass(&p.steps[arg], args[i])
	}
	for _, root := range p.roots {
		r.makeReady(root)
	}
	r.drive(true)
}

func (p *Program) checkStart(ctx context.Context, args []*tensor.Tensor) error {
	if len(args) != len(p.args) {
		return status.Invalidf("the function takes %d arguments, not %d", len(p.args), len(args))
	}
	for i, t := range args {
		arg := p.steps[p.args[i]].node
		if t == nil || t.DType() != arg.Out[0].DType {
			return arg.Fail(status.Errorf(status.DType, "argument %d must be a %v tensor", arg.Slot.Index, arg.Out[0].DType))
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return nil
}

// post hands e to the driver, and drives if nobody does.
func (r *run) post(e event, borrowed bool) {
	if r.deliver(e) {
		r.drive(borrowed)
	}
}

// deliver hands e to the driver, and reports whether the caller has become that.
func (r *run) deliver(e event) bool {
	r.inbox.Lock()
	if r.inbox.closed {
		r.inbox.Unlock()
		e.value.Release()
		return false
	}
	if r.inbox.driven {
		r.inbox.events = append(r.inbox.events, e)
		r.hasEvents.Store(true)
		r.inbox.Unlock()
		return false
	}
	r.inbox.driven = true
	r.inbox.Unlock()
	r.handle(e)
	return true
}

func (r *run) drive(borrowed bool) {
	for r.budget, r.borrowed = turn, borrowed; ; r.budget-- {
		if r.heavy.own.call != nil {
			if !r.runOwn() {
				return
			}
			r.borrowed = false
		}
		if r.hasEvents.Load() {
			r.readInbox()
		}
		working := r.err == nil && r.ready.count+len(r.urgent)+len(r.turning) > 0 && !r.saturated()
		switch last := len(r.urgent) - 1; {
		case working && r.budget <= 0:
			r.watch()
			if borrowed {
				go r.drive(false)
				return
			}
			r.budget = turn
		case working && last >= 0:
			next := r.urgent[last]
			r.urgent = r.urgent[:last]
			r.execute(next)
		case working && r.ready.count > 0:
			r.execute(r.ready.take())
		case working:
			// Only now, so that a long loop holds up nothing else.
			next := r.turning[0]
			r.turning = slices.Delete(r.turning, 0, 1)
			r.nextIteration(next)
		case r.heavy.running == 0 && (r.err != nil || r.receiving == 0):
			r.finish()
			return
		case r.stopDriving():
			return
		}
	}
}

// stopDriving does so unless the inbox has events.
func (r *run) stopDriving() bool {
	r.watch()
	r.inbox.Lock()
	defer r.inbox.Unlock()
	r.inbox.driven = len(r.inbox.events) > 0
	return !r.inbox.driven
}

// watch arranges to hear of the context's end. A run that never waits saves the cost.
func (r *run) watch() {
	if r.unwatch == nil && r.ctx.Done() != nil {
		ctx := r.ctx
		r.unwatch = context.AfterFunc(ctx, func() { r.post(event{step: noStep, err: context.Cause(ctx)}, false) })
	}
}

func (r *run) readInbox() {
	r.inbox.Lock()
	events := r.inbox.events
	r.inbox.events = r.spare
	r.hasEvents.Store(false)
	r.inbox.Unlock()
	for _, e := range events {
		r.handle(e)
	}
	clear(events)
	r.spare = events[:0]
}

func (r *run) handle(e event) {
	switch {
	case e.call != nil:
		r.endHeavy(e)
	case e.err != nil:
		e.value.Release()
		r.fail(e.err)
	case e.step == noStep:
		r.heavy.short = true
	default:
		r.receiving--
		s := &r.steps[e.step]
		r.emit(s.outputs[0], e.value)
		r.signal(s, r.progress[e.step].dead)
		r.retire(s.frame)
	}
}

func (r *run) fail(err error) {
	if r.err == nil {
		r.err = err
		r.heavy.stop(err)
	}
}

func (r *run) finish() {
	r.inbox.Lock()
	late := r.inbox.events
	r.inbox.events, r.inbox.closed = late[:0], true
	r.hasEvents.Store(false)
	r.inbox.Unlock()
	for _, e := range late {
		e.value.Release()
	}
	var results []*tensor.Tensor
	if r.err == nil {
		results, r.err = r.collect()
	}
	tensor.ReleaseAll(r.slots)
	for i := range r.loops {
		r.loops[i].release()
	}
	r.heavy.stop(context.Canceled)
	if r.monitor.Ops != nil {
		r.monitor.Ops.Add(r.kernels)
	}
	done, err := r.done, r.err
	// After a failure, or once the context has ended, news may still come.
	if unheard := r.unwatch == nil || r.unwatch(); unheard && err == nil {
		r.ctx, r.call.Context, r.transport, r.done, r.unwatch = nil, nil, nil, nil, nil
		r.monitor, r.kernels = Monitor{}, 0
		r.idle.Put(r)
	}
	done(results, err)
}

func (r *run) collect() ([]*tensor.Tensor, error) {
	if r.loops[0].busy > 0 {
		return nil, status.Invalidf("the function cannot finish: a loop waits for a value that will never enter it")
	}
	results := make([]*tensor.Tensor, len(r.results))
	for i, t := range r.slots[r.inputs:] {
		var err error
		if t == nil {
			err = r.results[i].Node.Fail(status.Invalidf("is a result, but lies on a branch that was not taken"))
		} else {
			results[i], err = t.Keep()
		}
		if err != nil {
			tensor.ReleaseAll(results)
			return nil, err
		}
	}
	return results, nil
}

func (r *run) receive(i int32, s *step) {
	if r.receivers == nil {
		r.receivers = make([]func(rendezvous.Value, error), len(r.steps))
	}
	if r.receivers[i] == nil {
		r.receivers[i] = func(value rendezvous.Value, err error) { r.post(event{step: i, value: value, err: err}, true) }
	}
	r.receiving++
	r.transport.Recv(r.edgeOf(s), r.receivers[i])
}

func (r *run) edgeOf(s *step) rendezvous.Edge {
	edge, loop := *s.edge, &r.loops[s.frame]
	edge.Frame, edge.Iteration = loop.id, loop.iteration
	return edge
}

// transfer starts a Send or Recv, which happen even when they are dead.
func (r *run) transfer(i int32, s *step, dead bool) {
	if r.transport == nil {
		r.fail(s.node.Fail(status.Errorf(status.FailedPrecondition, "is not part of a call that spans tasks")))
		return
	}
	if s.kind == graph.Recv {
		r.receive(i, s)
		return
	}
	value := r.take(s.first)
	if dead {
		value.Release()
		value = nil
	}
	if err := r.transport.Send(r.edgeOf(s), value); err != nil {
		r.fail(err)
	}
	r.signal(s, dead)
	r.retire(s.frame)
}
