package eager

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// maxBacklog bounds the old values of one tensor that unfinished writes keep on a worker without KeepsFailedWrites.
const maxBacklog = 64 << 20

// restageTarget lets an op in place reach the elements that its first input
// kept through a failed write. With clientKeeps, the client is what keeps them.
func (s *staging) restageTarget(r *Request, session remote.Session, clientKeeps bool) error {
	target := r.Inputs[0]
	if clientKeeps {
		overwrites := r.Op.Access == ops.Overwrite
		if (overwrites || target.backlog > maxBacklog) && !target.IsDone() {
			if err := r.Wait(target.Done()); err != nil {
				return err
			}
		}
		if !overwrites {
			return nil
		}
		for target.Err() != nil {
			if target = target.previous.Load(); target == nil {
				s.Inputs[0] = remote.Input{Err: r.Inputs[0].Err()}
				return nil
			}
		}
	}
	if session.Err() == nil {
		s.Inputs[0] = remote.Input{ID: target.id}
	}
	return nil
}

func (h *Handle) holdPrevious(previous *Handle) {
	h.previous.Store(previous.Retain())
	backlog := previous.spec.Bytes()
	if !previous.IsDone() {
		backlog += int(previous.backlog)
	}
	h.backlog = int32(min(backlog, maxBacklog+1))
}

func (h *Handle) releasePrevious() {
	if h.previous.Load() != nil {
		if previous := h.previous.Swap(nil); previous != nil {
			previous.Release()
		}
	}
}

// Shared is Local for borrowed memory that ops in place write to, so that its owner sees them.
func (c *Context) Shared(t *tensor.Tensor) *Handle {
	h := c.Local(t)
	h.writesThrough = true
	return h
}

// writeThrough runs an op in place on shared memory. The owner may look at any
// time after the call, so it waits for the other inputs and runs the op itself.
func (c *Context) writeThrough(r *Request, call *ops.Call, out []*Handle) ([]*Handle, error) {
	target := r.Inputs[0].value().Overwritable()
	args := []*tensor.Tensor{target}
	defer func() { tensor.ReleaseAll(args) }()
	for _, h := range r.Inputs[1:] {
		value, err := c.Fetch(r.Caller, h)
		if err == nil && value.Overlaps(target) {
			overlapping := value
			value, err = overlapping.Clone()
			overlapping.Release()
		}
		if err != nil {
			return nil, err
		}
		args = append(args, value)
	}
	call.Args, call.Context, call.Device = append(call.Args[:0], args...), c.executor.Context(), c.CPU.text
	if err := call.Prepare(); err != nil {
		return nil, err
	}
	if err := c.executor.RunKernel(call, r.Site); err != nil {
		return nil, err
	}
	result := call.Results[0]
	defer result.Release()
	if to, from := target.Bytes(), result.Bytes(); !result.Overlaps(target) {
		parallel.For(len(to), 1<<20, func(lo, hi int) { copy(to[lo:hi], from[lo:hi]) })
	}
	return append(out, r.Inputs[0]), nil
}
