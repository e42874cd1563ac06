package eager

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// directBytes bounds the ops that run on the caller's thread, where Ctrl-C has to wait for them.
	directBytes = 32 << 20
	// maxLocalJobs bounds how far the caller runs ahead of this process's own work.
	maxLocalJobs = 1 << 14
)

// executeLocal runs an inferred call in this process.
func (c *Context) executeLocal(r *Request, call *ops.Call, out []*Handle) ([]*Handle, error) {
	if r.Consume && r.Inputs[0].writesThrough {
		return c.writeThrough(r, call, out)
	}
	ready := !slices.ContainsFunc(call.In, func(in ops.Spec) bool { return in.Value == nil })
	uses := exec.UsesOf(r.Op)
	if ready && len(uses) == 0 && call.Within(directBytes) {
		return c.runDirectly(r, call, out)
	}
	if room := c.executor.Unfinished().Room(maxLocalJobs); room != nil && r.Wait != nil {
		if err := r.Wait(room); err != nil {
			return nil, err
		}
	}
	// Borrowed memory is read before this returns: by waiting for the op if
	// that takes no other work, and otherwise by copying.
	waits := ready && !r.Op.Stateful && !r.Consume && slices.ContainsFunc(r.Inputs, (*Handle).borrowed)
	inputs, err := c.localInputs(r.Caller, r.Inputs, !waits)
	if err != nil {
		return nil, err
	}
	job := &exec.Job{
		ID: c.newIDs(1), Site: r.Site, Device: c.CPU.text, Op: r.Op, Inputs: inputs, Uses: uses, InPlace: r.Consume,
		Reporter: (*localReporter)(c),
	}
	first := len(out)
	for _, spec := range call.Out {
		h := newHandle(c.CPU, spec)
		out, job.Outputs = append(out, h), append(job.Outputs, &h.future)
	}
	if r.Consume {
		r.Inputs[0].Release()
	}
	for i := 0; r.spare != 0; i++ {
		if r.spare.has(i) {
			r.Inputs[i].Release()
			r.spare.remove(i)
		}
	}
	if len(uses) > 0 && r.Op.Access != ops.Read {
		c.writing.RLock()
		c.executor.Submit(job)
		c.writing.RUnlock()
	} else {
		c.executor.Submit(job)
	}
	if waits && len(out) > first {
		if err := r.Wait(out[first].Done()); err != nil {
			ReleaseAll(out[first:])
			return nil, err
		}
	}
	return out, nil
}

// runDirectly runs a call whose inputs all exist, with no scheduling.
func (c *Context) runDirectly(r *Request, call *ops.Call, out []*Handle) ([]*Handle, error) {
	var space [4]*tensor.Tensor
	held := space[:0]
	call.Args = call.Args[:0]
	for i, in := range call.In {
		call.Args = append(call.Args, in.Value)
		// A second owner keeps the kernel from overwriting the input.
		if given := i == 0 && r.Consume || r.spare.has(i); !given || !r.Inputs[i].soleOwner() || !r.Inputs[i].future.SoleOwner() {
			held = append(held, in.Value.Retain())
		}
	}
	call.Context, call.Device = c.executor.Context(), c.CPU.text
	err := c.executor.RunKernel(call, r.Site)
	tensor.ReleaseAll(held)
	if err != nil {
		return nil, err
	}
	for _, result := range call.Results {
		out = append(out, c.Local(result))
	}
	if r.Consume {
		r.Inputs[0].Release()
	}
	return out, nil
}

// localInputs returns owned futures of the handles' values in this process.
func (c *Context) localInputs(caller Caller, handles []*Handle, copyBorrowed bool) ([]*exec.Future, error) {
	inputs := make([]*exec.Future, 0, len(handles))
	for _, h := range handles {
		input, err := c.localInput(caller, h, copyBorrowed)
		if err != nil {
			for _, input := range inputs {
				input.Release()
			}
			return nil, err
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

func (c *Context) localInput(caller Caller, h *Handle, copyBorrowed bool) (*exec.Future, error) {
	h.used()
	switch {
	case h.session != nil:
		fetched, err := c.download(caller, h)
		if err != nil {
			return nil, err
		}
		return &fetched.future, nil
	case copyBorrowed && h.borrowed():
		value, err := h.value().Clone()
		return exec.Ready(value), err
	}
	return h.future.Retain(), nil
}

// localReporter logs the failures of this process's own ops.
type localReporter Context

func (c *localReporter) Report(j *exec.Job, _ []*tensor.Tensor, err error) {
	if err != nil && j.Site != QuietSite {
		c.errors.note(j.ID, err)
	}
}
