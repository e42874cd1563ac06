package graphrun

import (
	"context"
	"runtime"
	"time"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Scheduler is a transport that also decides when a run's large kernels may take their memory.
type Scheduler interface {
	// Compute calls run, which runs call, and again while that lacks memory which may yet be freed.
	Compute(ctx context.Context, call *ops.Call, run func() error) error
}

// A kernel that last took less than briefTime gains less from company than waking a thread for it costs.
const briefTime = time.Millisecond

// heavyOps tracks the kernels that run while nobody need drive. No more compute at once than the
// process has threads, since more would only take memory. Slow ops do not count, since they may
// be waiting for something.
type heavyOps struct {
	running, computing int
	queued             []event
	// own is a kernel that the driver is about to run on its own goroutine.
	own event
	// short is set once a kernel has lacked memory, which any other step might free.
	short bool
	// ctx, which Slow ops and those that wait for memory watch, also ends when the run fails.
	ctx    context.Context
	cancel context.CancelCauseFunc
	spare  []*ops.Call
}

func (h *heavyOps) stop(cause error) {
	if h.cancel != nil {
		h.cancel(cause)
	}
	h.ctx, h.cancel, h.queued, h.short = nil, nil, nil, false
}

// mostComputing is at least 2 where a long kernel could hold up another task.
func (r *run) mostComputing() int {
	switch {
	case r.heavy.short:
		return max(runtime.GOMAXPROCS(0), 2)
	case r.transfers:
		return max(parallel.Threads(), 2)
	}
	return parallel.Threads()
}

// saturated reports whether the ready steps had better wait for a kernel's end than run ahead.
func (r *run) saturated() bool {
	h := &r.heavy
	return h.computing > 0 && !h.short && !r.transfers && h.computing >= r.mostComputing()
}

// detach returns the driver's prepared call, and leaves it another.
func (r *run) detach() *ops.Call {
	h, call := &r.heavy, r.call
	if last := len(h.spare) - 1; last >= 0 {
		r.call, h.spare = h.spare[last], h.spare[:last]
	} else {
		r.call = new(ops.Call)
	}
	return call
}

// startHeavy starts or queues a kernel. With mayStay, it may leave it to the driver.
func (r *run) startHeavy(e event, mayStay bool) {
	h := &r.heavy
	if _, scheduled := r.transport.(Scheduler); h.ctx == nil && (e.call.Slow || scheduled) {
		h.ctx, h.cancel = context.WithCancelCause(r.ctx)
	}
	switch {
	case e.call.Slow:
		e.call.Context, mayStay = h.ctx, false
	case h.computing > 0 && h.computing >= r.mostComputing():
		h.queued = append(h.queued, e)
		return
	default:
		h.computing++
	}
	h.running++
	if mayStay && !h.short && (r.brief[e.step].Load() || r.ready.count+len(r.turning) == 0 || r.saturated()) {
		h.own = e
	} else {
		r.launch(e)
	}
}

func (r *run) launch(e event) {
	ctx := r.heavy.ctx
	go func() { r.post(r.runHeavy(ctx, e), false) }()
}

// runOwn steps down as the driver for a kernel's time, and reports whether it is the driver again.
func (r *run) runOwn() bool {
	e, ctx := r.heavy.own, r.heavy.ctx
	if r.heavy.own = (event{}); !r.stopDriving() {
		r.launch(e)
		return true
	}
	return r.deliver(r.runHeavy(ctx, e))
}

// runHeavy returns the news of the kernel's end. Its caller is not the driver.
func (r *run) runHeavy(ctx context.Context, e event) event {
	step, call := e.step, e.call
	run := func() error {
		start := time.Now()
		err := r.runKernel(&r.steps[step], call)
		if r.brief[step].Store(time.Since(start) < briefTime); tensor.IsShortage(err) {
			r.post(event{step: noStep}, true)
		}
		return err
	}
	if scheduler, scheduled := r.transport.(Scheduler); scheduled {
		e.err = scheduler.Compute(ctx, call, run)
	} else {
		e.err = run()
	}
	return e
}

func (r *run) endHeavy(e event) {
	h, slow := &r.heavy, e.call.Slow
	if h.running--; !slow {
		h.computing--
	}
	r.endKernel(&r.steps[e.step], e.call, e.err)
	e.call.Context, h.spare = nil, append(h.spare, e.call)
	if len(h.queued) > 0 && !slow {
		next := h.queued[0]
		h.queued = h.queued[1:]
		r.startHeavy(next, false)
	}
}
