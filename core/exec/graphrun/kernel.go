package graphrun

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Scheduler is a transport that also decides when a run's large kernels may take their memory.
type Scheduler interface {
	// Compute calls run, which runs call, and again while that lacks memory which may yet be freed.
	Compute(ctx context.Context, call *ops.Call, run func() error) error
}

// heavyOps tracks the kernels that run on goroutines of their own. No more
// compute at once than there are processors, since more would only take
// memory. Slow ops do not count, since they may be waiting for something.
type heavyOps struct {
	running, computing int
	queued             []event
	// ctx, which Slow ops and those that wait for memory watch, also ends when the run fails.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (h *heavyOps) stop(cause error) {
	if h.cancel != nil {
		h.cancel(cause)
	}
	h.ctx, h.cancel, h.queued = nil, nil, nil
}

func (r *run) compute(i int32, s *step) {
	call := &r.call
	call.Op, call.Context, call.Device, call.Args = s.node.Op, r.ctx, s.device, r.slots[s.first:s.end:s.end]
	if err := call.Prepare(); err != nil {
		r.fail(s.node.Fail(err))
		return
	}
	if call.Quick() {
		r.budget -= kernelCost
		for _, t := range call.Args {
			r.budget -= len(t.Bytes()) >> 10
		}
		// A kernel waits for memory on a goroutine of its own.
		if err := r.runKernel(s, call); err == nil || !tensor.IsShortage(err) {
			r.endKernel(s, call, err)
			return
		}
	}
	own := *call
	own.In, own.Out, own.Results = slices.Clone(call.In), slices.Clone(call.Out), nil
	r.startHeavy(event{step: i, call: &own})
}

func (r *run) runKernel(s *step, call *ops.Call) error {
	if r.monitor.Profile == nil {
		return call.Run()
	}
	if recorder := r.monitor.Profile.Load(); recorder != nil {
		n := s.node
		defer recorder.Span(profile.Series{Kind: profile.Op, Name: n.Op.Name, Device: s.device, Function: n.Function, Site: n.Site}, time.Now())
	}
	return call.Run()
}

func (r *run) endKernel(s *step, call *ops.Call, err error) {
	r.kernels++
	tensor.ReleaseAll(call.Args)
	if err == nil && len(call.Results) != len(s.outputs) {
		tensor.ReleaseAll(call.Results)
		err = status.Invalidf("gives %d outputs, not %d", len(call.Results), len(s.outputs))
	}
	switch {
	case err != nil && r.ctx.Err() != nil:
		r.fail(context.Cause(r.ctx))
	case err != nil:
		r.fail(s.node.Fail(err))
	default:
		r.signal(s, false)
		for k, t := range call.Results {
			r.budget -= len(t.Bytes()) >> 10
			r.emit(s.outputs[k], t)
		}
		clear(call.Results)
		r.retire(s.frame)
	}
}

func (r *run) startHeavy(e event) {
	h := &r.heavy
	scheduler, scheduled := r.transport.(Scheduler)
	if h.ctx == nil && (e.call.Slow || scheduled) {
		h.ctx, h.cancel = context.WithCancelCause(r.ctx)
	}
	switch {
	case e.call.Slow:
		e.call.Context = h.ctx
	case h.computing >= 2 && h.computing >= runtime.GOMAXPROCS(0):
		h.queued = append(h.queued, e)
		return
	default:
		h.computing++
	}
	h.running++
	ctx := h.ctx
	go func() {
		if run := func() error { return r.runKernel(&r.steps[e.step], e.call) }; scheduled {
			e.err = scheduler.Compute(ctx, e.call, run)
		} else {
			e.err = run()
		}
		r.post(e, false)
	}()
}

func (r *run) endHeavy(e event) {
	h := &r.heavy
	h.running--
	if !e.call.Slow {
		h.computing--
	}
	r.endKernel(&r.steps[e.step], e.call, e.err)
	if len(h.queued) > 0 && !e.call.Slow {
		next := h.queued[0]
		h.queued = h.queued[1:]
		r.startHeavy(next)
	}
}
