package eager

import (
	"encoding/binary"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// maxPrograms bounds the cache of fused ops, which is emptied when it is full.
const maxPrograms = 1 << 12

// issueBacklogLocked issues an op for each group of deferred ones that leads to a value that someone has.
func (c *Context) issueBacklogLocked() {
	b := &c.backlog
	if len(b.standIns) == 0 {
		return
	}
	defer b.active.Store(false)
	b.timer.Stop()
	standIns, uses := b.standIns, map[*Handle]int32{}
	b.standIns, b.round = nil, b.round+1
	for _, h := range standIns {
		for _, input := range h.deferred.inputs {
			uses[input]++
		}
	}
	groups := fuse.Groups(lists.Map(standIns, func(h *Handle) *fuse.Node[*Handle] {
		d := h.deferred
		return &fuse.Node[*Handle]{Op: d.op, In: d.inputs, Out: h, Spec: h.spec, Place: h.device, Kept: h.extra.Load() > uses[h]}
	}))
	// From here on only its users and its group keep a value, so that the last of them may overwrite it.
	for _, g := range groups {
		g.Last().Out.Retain()
	}
	ReleaseAll(standIns)
	for _, g := range groups {
		c.issueGroup(g)
		g.Last().Out.Release()
	}
}

func (c *Context) issueGroup(g fuse.Group[*Handle]) {
	h := g.Last().Out
	op, inputs, err := c.fused(g)
	for _, n := range g {
		n.Out.deferred.releaseInputs()
	}
	if err != nil {
		ReleaseAll(inputs)
		c.failDeferred(h, err)
		return
	}
	c.issueFor(h, op, inputs)
}

// fused returns the op that does a group's work, and its inputs, which are owned even after an error.
func (c *Context) fused(g fuse.Group[*Handle]) (op *ops.Op, inputs []*Handle, err error) {
	defer status.Recover(&err)
	p := g.Compile(func(h *Handle) fuse.Operand[*Handle] {
		if d := h.deferred; h.waitsLocked() && d.slice != nil && h.device == g.Last().Out.device && d.readInPlace(c.backlog.round) {
			return fuse.Operand[*Handle]{Source: d.inputs[0], Shape: h.spec.Shape, Slice: d.slice}
		}
		return fuse.Operand[*Handle]{Source: status.Must(c.resultLocked(h)), Shape: h.Spec().Shape}
	})
	if len(g) == 1 && !p.HasSlices {
		return g[0].Op, lists.Map(g[0].In, func(h *Handle) *Handle { return status.Must(c.resultLocked(h)).Retain() }), nil
	}
	inputs = lists.Map(p.Sources, (*Handle).Retain)
	for _, parameter := range p.Parameters() {
		inputs = append(inputs, status.Must(c.vector(parameter)))
	}
	return status.Must(c.backlog.opLocked(&p.Sliced)), inputs, nil
}

func (d *deferred) readInPlace(round int) bool {
	if d.round != round {
		d.round, d.reads = round, d.reads+1
	}
	return d.reads <= maxSliceReads
}

// opLocked gives equal programs the same op, by which workers and plans know it.
func (b *backlog) opLocked(program *elementwise.Sliced) (*ops.Op, error) {
	key := append(make([]byte, 0, 256), byte(len(program.Reads)))
	for _, r := range program.Reads {
		key = append(key, byte(r.Source))
	}
	for _, step := range program.Steps {
		key = append(append(key, step.Op...), 0, byte(step.Result))
		for _, operand := range step.Operands {
			key = binary.AppendUvarint(key, uint64(operand))
		}
	}
	if op := b.programs[string(key)]; op != nil {
		return op, nil
	}
	op, err := ops.Bind(elementwise.SlicedOp, program.Attrs())
	if b.programs == nil || len(b.programs) >= maxPrograms {
		b.programs = map[string]*ops.Op{}
	}
	b.programs[string(key)] = op
	return op, err
}

// issueFor gives a stand-in its result. It takes over the inputs.
func (c *Context) issueFor(h *Handle, op *ops.Op, inputs []*Handle) {
	d := h.deferred
	r := &Request{Caller: Caller{Site: d.site, group: &group{op: d.op.Name}}, Op: op, Inputs: inputs, Device: h.device}
	for i, input := range inputs {
		if input.soleOwner() && input.device == h.device {
			r.spare.add(i)
		}
	}
	given := r.spare
	out, err := c.executeRecovering(r)
	for i, input := range inputs {
		if !given.has(i) || r.spare.has(i) {
			input.Release()
		}
	}
	if err != nil {
		renamed := *status.Convert(err)
		renamed.Op = d.op.Name
		c.failDeferred(h, &renamed)
		return
	}
	d.result = out[0]
}

// executeRecovering is Execute for a goroutine that may be the timer's.
func (c *Context) executeRecovering(r *Request) (_ []*Handle, err error) {
	defer status.Recover(&err)
	return c.Execute(r, nil)
}

// failDeferred keeps an error that Execute would have returned for each use of h, and logs a root cause.
func (c *Context) failDeferred(h *Handle, err error) {
	d := h.deferred
	if d.err = err; status.Convert(err).Origin == 0 {
		id := c.newIDs(1)
		d.err = status.From(status.At(err, d.op.Name, h.device.text, d.site), id)
		if cluster := h.device.Cluster; cluster == nil || cluster.Err() == nil {
			c.errors.note(id, d.err)
		}
	}
}

func (c *Context) vector(values []int) (*Handle, error) {
	t, err := tensor.New(tensor.Int64, tensor.Shape{len(values)})
	if err != nil {
		return nil, err
	}
	copy(tensor.Data[int](t), values)
	return c.Local(t), nil
}
