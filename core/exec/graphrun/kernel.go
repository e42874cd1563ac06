package graphrun

import (
	"context"
	"time"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func (r *run) compute(i int32, s *step) {
	call := r.call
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
	r.startHeavy(event{step: i, call: r.detach()}, !r.borrowed)
}

func (r *run) runKernel(s *step, call *ops.Call) error {
	if r.monitor.Profile == nil {
		return call.Run()
	}
	// An accelerator's op records what it does, since that may be several things.
	if recorder := r.monitor.Profile.Load(); recorder != nil && !s.node.Device.Accelerator() {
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
	case err != nil && s.node.Device.Accelerator() && status.Convert(err).Op != "": // it names one of the nodes that this stands for
		r.fail(err)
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
