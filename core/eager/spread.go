package eager

import (
	"errors"
	"slices"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// executeGathered runs an op on one device, to which it first copies the inputs that are on meshes.
func (c *Context) executeGathered(r *Request, where *Device, out []*Handle) ([]*Handle, error) {
	plain := *r
	plain.Inputs, plain.Device = slices.Clone(r.Inputs), where
	for i, h := range r.Inputs {
		if h.sharded != nil {
			whole, err := c.copy(r.Caller, h, where)
			if err != nil {
				return nil, status.At(err, r.Op.Name, where.text, r.Site)
			}
			defer whole.Release()
			plain.Inputs[i] = whole
		}
	}
	return c.Execute(&plain, out)
}

// executePlanned is Execute for a mesh, or for a copy from one.
func (c *Context) executePlanned(r *Request, where *Device, out []*Handle) ([]*Handle, error) {
	if where.Cluster != nil && where.Cluster.Err() != nil {
		return nil, where.Cluster.Err()
	}
	for _, h := range r.Inputs {
		if err := h.awaitShape(r.Wait); err != nil {
			return nil, err
		}
	}
	past := historyOf(where, r.Inputs)
	if r.Consume && r.Op.Name == "TwClearError" {
		if err := checkRestorable(r.Caller, r.Inputs[0]); err != nil {
			return nil, err
		}
	} else if past != nil && r.Op.Name == variable.MarkOp && len(r.Inputs) == 1 {
		// It must not clear a loss, which would leave a piece without some of its writes.
		if failure, err := c.awaitVariable(r.Caller, r.Inputs[0]); failure == nil || err != nil {
			return out, err
		}
	}
	if slices.ContainsFunc(r.Inputs, holdsIndices) { // which the shape rule checks, and a plan does not see
		call := ops.Call{Op: r.Op, In: lists.Map(r.Inputs, (*Handle).Spec)}
		if err := call.Infer(); err != nil {
			return nil, err
		}
	}
	inputs := r.Inputs
	p, err := c.planFor(r.Op, inputs, where, r.Consume)
	if err == nil && len(p.Wants) > 0 {
		inputs = slices.Clone(inputs)
		for _, i := range p.Wants {
			value, err := c.Fetch(r.Caller, inputs[i])
			if err == nil {
				inputs[i] = c.Local(value)
				defer inputs[i].Release()
			} else if inputs[i].tracked() && isLoss(err) || !inputs[i].IsDone() || inputs[i].Err() == nil {
				return nil, err
			}
		}
		p, err = c.planFor(r.Op, inputs, where, r.Consume)
	}
	if err != nil {
		return nil, err
	}
	for {
		if past != nil && r.Wait != nil {
			if err := past.prepare(r.Wait, where, inputs, r.Op.Name == assignOp); err != nil {
				return nil, err
			}
		}
		if issued, err := c.issuePlan(r, p, inputs, where, past, out); !errors.Is(err, errMoved) {
			return issued, err
		}
	}
}

func holdsIndices(h *Handle) bool {
	return tensor.Indices.Has(h.DType()) && h.value() != nil && !shard.IsParameter(h.Spec())
}

// checkRestorable refuses an array that a failed write has changed in part.
func checkRestorable(caller Caller, h *Handle) error {
	if err := h.settle(caller.Wait); err != nil {
		return err
	}
	if err := h.Err(); err != nil && h.sharded.written && slices.ContainsFunc(h.sharded.list(), func(piece *Handle) bool { return piece.written && piece.Err() == nil }) {
		return status.Errorf(status.FailedPrecondition, "the old elements are gone, since the write reached some shards before it failed: %v", err)
	}
	return nil
}

// planRun holds the values of a plan that is being issued. It owns the inputs' pieces, and those that steps gave.
type planRun struct {
	ctx     *Context
	caller  Caller
	devices []*Device
	// hosts applies to every device but target, which the caller has named.
	hosts   *hosts
	target  *Device
	values  []*Handle
	owned   []bool
	request Request
	scratch []*Handle
	// lastUses is the plan's if the run has taken over an input, and spare is for the step that is being issued.
	lastUses []*shard.Step
	spare    inputSet
	// uploads lists the latest copies of blocks that were cut from a tensor in this process.
	uploads []upload
}

type upload struct {
	done  <-chan struct{}
	bytes int
}

// maxUploading bounds the blocks that are cut before they can be sent, which would otherwise add up to a whole copy.
const maxUploading = 16 << 20

// issuePlan returns errMoved, and has done nothing, if a variable must first be moved. past may be nil.
func (c *Context) issuePlan(r *Request, p *plan, inputs []*Handle, where *Device, past *history, out []*Handle) ([]*Handle, error) {
	run := c.newRun(r.Caller, p, where)
	name := r.Op.Name
	if r.Wait == nil { // deferred ops go by the name of the last
		name = r.group.op
	}
	var epoch uint64
	if past != nil {
		epoch, run.hosts = past.epoch.Load(), past.hosts.Load()
	}
	// A variable's pieces must all see its accesses in one order, and Ctrl-C must not part them.
	if len(inputs) > 0 && inputs[0].DType() == tensor.Resource && !r.ordered {
		if err := run.stopWaiting(where); err != nil {
			return nil, err
		}
		c.meshOrder.Lock()
		defer c.meshOrder.Unlock()
		if run.hosts.misplacesVariable(inputs) {
			return nil, errMoved
		}
	}

	var made *recipe
	if where.history != nil {
		made = past.planRecipe(name, r, p, inputs)
		run.caller.group = &made.group
		run.values = past.begin(made, inputs, run.values)
		defer past.abandon(made)
	} else {
		run.caller.group = &group{op: name, gathers: p.Gathers, history: past, exposed: !r.persistent}
		run.values = past.retainValues(run.values, inputs)
	}
	run.start(p)
	defer run.release()
	for i, h := range inputs {
		if h.sharded == nil {
			continue
		}
		for value := p.starts[i]; value < p.starts[i+1]; value++ {
			run.owned[value] = true
		}
		if epoch = min(epoch, h.sharded.checked.Load()); r.spare.has(i) {
			h.Release()
			r.spare.remove(i)
			run.lastUses = p.lastUses
		}
	}
	for i := range p.Steps {
		if err := run.issue(&p.Steps[i]); err != nil {
			return nil, err
		}
	}
	if recorder := c.Recorder(); recorder != nil {
		run.record(recorder, p)
	}
	first := len(out)
	out, err := run.results(p, r.Consume, inputs, out)
	if err == nil && made != nil {
		past.finish(made, epoch, out[first:], p.writtenAmong(inputs))
	}
	return out, err
}

func (c *Context) newRun(caller Caller, p *plan, target *Device) planRun {
	return planRun{ctx: c, caller: caller, devices: *c.devices.Load(), target: target, values: make([]*Handle, 0, p.Values), owned: make([]bool, p.Values)}
}

// start follows the appending of the inputs' values.
func (run *planRun) start(p *plan) {
	run.values = run.values[:p.Values]
	for _, constant := range p.constants {
		run.values[constant.value] = constant.handle
	}
}

// device returns the one that does the work of the plan's device with that number.
func (run *planRun) device(id int) *Device {
	if d := run.devices[id]; d != run.target {
		return run.hosts.of(d)
	}
	return run.target
}

// results appends the outputs, once the steps are issued. With inPlace it takes over the first input, unless it fails.
func (run *planRun) results(p *plan, inPlace bool, inputs, out []*Handle) ([]*Handle, error) {
	if inPlace {
		if err := run.stopWaiting(run.target); err != nil {
			return nil, err
		}
		inputs[0].Release()
		pieces := make([]*Handle, len(p.Writes))
		for i := range pieces {
			pieces[i] = run.write(p, i)
		}
		h := shardedWith(run.target, p.layouts[0], pieces)
		h.sharded.written = true
		return append(out, h), nil
	}
	for i, result := range p.Results {
		if run.target.mesh != nil {
			out = append(out, shardedWith(run.target, p.layouts[i], lists.Map(result.Values, func(value int) *Handle { return run.values[value].Retain() })))
			continue
		}
		// The plan may have taken for the target's a piece that another device stands in for.
		whole, err := run.ctx.copy(run.caller, run.values[result.Values[0]], run.target)
		if err != nil {
			return nil, err
		}
		out = append(out, whole)
	}
	return out, nil
}

// record counts the plan's changes of layout, with the sizes that its copies turn out to have.
func (run *planRun) record(recorder *profile.Recorder, p *plan) {
	for _, change := range p.Changes {
		var copies []*Handle
		for _, s := range p.Steps {
			if s.Kind == change.Kind {
				copies = append(copies, run.values[s.Out[0]])
			}
		}
		series := profile.Series{Kind: profile.Layout, Name: change.Kind, Function: run.caller.group.op, Site: run.caller.Site}
		recorder.Moved(series, func() (bytes int) {
			for _, h := range copies {
				bytes += h.sizedSpec().Bytes()
			}
			return bytes
		})
	}
}

// stopWaiting waits for room at each device of a mesh, after which nothing interrupts the run.
func (run *planRun) stopWaiting(mesh *Device) error {
	for _, d := range mesh.members {
		if _, err := run.hosts.of(d).session(run.caller.Wait); err != nil {
			return err
		}
	}
	run.caller.Wait = run.ctx.waitToTheEnd
	return nil
}

func (c *Context) waitToTheEnd(done <-chan struct{}) error {
	c.Expect(done)
	<-done
	return nil
}

func (run *planRun) release() {
	for value, owned := range run.owned {
		if owned {
			run.values[value].Release()
		}
	}
}

func (run *planRun) execute(op *ops.Op, in []int, device int, consume bool) ([]*Handle, error) {
	r := &run.request
	*r = Request{Caller: run.caller, Op: op, Inputs: r.Inputs[:0], Consume: consume, spare: run.spare}
	for _, value := range in {
		r.Inputs = append(r.Inputs, run.values[value])
	}
	if r.Device = run.device(max(device, 0)); device == shard.Beside {
		r.Device = r.Inputs[0].device
	}
	outputs, err := run.ctx.Execute(r, run.scratch[:0])
	if run.scratch = outputs; err != nil {
		renamed := *status.Convert(err)
		renamed.Op = run.caller.group.op
		return nil, &renamed
	}
	return outputs, nil
}

func (run *planRun) issue(s *shard.Step) (err error) {
	var outputs []*Handle
	if s.Op != nil && run.lastUses != nil {
		outputs, err = run.executeSparing(s)
	} else if s.Op != nil {
		outputs, err = run.execute(s.Op, s.In, s.Device, s.Overwrites)
	} else if value := run.values[s.In[0]].value(); value != nil && len(value.Bytes()) <= maxInline {
		outputs, err = run.execute(identity(), s.In, s.Device, false)
	} else {
		outputs = []*Handle{nil}
		outputs[0], err = run.ctx.copy(run.caller, run.values[s.In[0]], run.device(s.Device))
		if err == nil && run.caller.Wait != nil && run.owned[s.In[0]] && value != nil && outputs[0].device.Cluster != nil {
			if err = run.pace(outputs[0]); err != nil {
				outputs[0].Release()
			}
		}
	}
	if err != nil {
		return err
	}
	if s.Overwrites {
		run.owned[s.In[0]] = false
	}
	for i, value := range s.Out {
		run.values[value], run.owned[value] = outputs[i], true
	}
	run.releaseLast(s)
	return nil
}

func (run *planRun) releaseLast(s *shard.Step) {
	for _, value := range s.Last {
		if run.owned[value] {
			run.values[value].Release()
			run.owned[value] = false
		}
	}
}

// executeSparing lets a step take over the values that nothing else needs.
func (run *planRun) executeSparing(s *shard.Step) ([]*Handle, error) {
	var spare inputSet
	for i, value := range s.In {
		once := slices.Index(s.In, value) == i && !slices.Contains(s.In[i+1:], value)
		if once && run.owned[value] && run.lastUses[value] == s && run.values[value].soleOwner() && (i > 0 || !s.Overwrites) {
			spare.add(i)
		}
	}
	run.spare = spare
	outputs, err := run.execute(s.Op, s.In, s.Device, s.Overwrites)
	run.spare = 0
	for i, value := range s.In {
		if spare.has(i) && !run.request.spare.has(i) {
			run.owned[value] = false
		}
	}
	return outputs, err
}

// pace notes an upload, and waits for earlier ones if there are too many.
func (run *planRun) pace(copied *Handle) error {
	run.uploads = append(run.uploads, upload{copied.Done(), copied.spec.Bytes()})
	bytes := 0
	for _, each := range run.uploads {
		bytes += each.bytes
	}
	for ; bytes > maxUploading && len(run.uploads) > 1; run.uploads = run.uploads[1:] {
		if err := run.caller.Wait(run.uploads[0].done); err != nil {
			return err
		}
		bytes -= run.uploads[0].bytes
	}
	return nil
}

// write issues the plan's op in place on a piece of its first input, and returns what takes that piece's place.
func (run *planRun) write(p *plan, position int) *Handle {
	piece, w := run.values[position], &p.Writes[position]
	if w.Op == nil {
		return piece.Retain()
	}
	run.owned[position] = false
	outputs, err := run.execute(w.Op, w.In, w.Device, true)
	if err == nil {
		return outputs[0]
	}
	failed := newHandle(piece.device, piece.spec)
	failed.session, failed.id = piece.session, piece.id // it takes over the piece's value
	failed.written = true
	failed.future.Complete(nil, err)
	return failed
}
