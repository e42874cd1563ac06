package eager

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// maxSpread is the elements up to which computing a smaller value again for each costs less than an op.
const maxSpread = 512

// issueBacklogLocked issues an op for each group of deferred ones that leads to a value that someone has.
func (c *Context) issueBacklogLocked() {
	b := &c.backlog
	if len(b.standIns) == 0 {
		return
	}
	defer b.active.Store(false)
	standIns, nodes := b.standIns, b.nodes[:0]
	b.standIns, b.storing, b.round = standIns[:0], false, b.round+1
	for _, h := range standIns {
		d := h.deferred
		for i, input := range d.In {
			if from := input.deferred; input.waits() && from.listed {
				if from.uses++; !from.isWindow {
					d.From[i] = &from.Node
				}
			}
		}
	}
	for _, h := range standIns {
		d := h.deferred
		if d.Kept = h.extra.Load() > d.uses; !d.isWindow {
			d.Spreads = h.device.mesh == nil && d.Spec.Shape.Size() <= maxSpread
			nodes = append(nodes, &d.Node)
		} else if d.Kept {
			_, _ = c.resultLocked(h) // it keeps its error
		}
	}
	groups := fuse.Groups(nodes)
	// From here on only its users and its group keep a value, so that the last of them may overwrite it.
	for _, g := range groups {
		g.Last().Out.Retain()
	}
	ReleaseAll(standIns)
	for _, g := range groups {
		c.issueGroup(g)
		g.Last().Out.Release()
	}
	clear(standIns)
	clear(nodes)
	b.nodes = nodes
}

func (c *Context) issueGroup(g fuse.Group[*Handle]) {
	h := g.Last().Out
	var target *Handle
	if d := h.deferred; d.target != nil {
		target, d.target = d.target, nil
	}
	op, inputs, err := c.fused(g, target)
	for _, n := range g {
		n.Out.deferred.releaseInputs()
	}
	if err != nil {
		ReleaseAll(inputs)
		c.failDeferred(h, target, err)
		return
	}
	if target != nil {
		target.Release() // it is the first input
	}
	c.issueFor(h, op, inputs, target != nil)
}

// fused returns the op that does a group's work, and its inputs, which are owned even after an error.
func (c *Context) fused(g fuse.Group[*Handle], target *Handle) (op *ops.Op, inputs []*Handle, err error) {
	defer status.Recover(&err)
	h, b, inPlace := g.Last().Out, &c.backlog, false
	for _, n := range g {
		for i, input := range n.In {
			if d := input.deferred; n.From[i] != nil || !input.waits() {
				continue
			} else if input.device == h.device && d.readInPlace(b.round) {
				inPlace = true
			} else {
				status.Must(c.resultLocked(input))
			}
		}
	}
	switch {
	case len(g) == 1 && !inPlace && target == nil:
		results := lists.Map(g[0].In, func(h *Handle) *Handle { return status.Must(c.resultLocked(h)) })
		return g[0].Op, lists.Map(results, (*Handle).Retain), nil
	case h.device.mesh != nil:
		p := g.Compile(func(h *Handle) fuse.Operand[*Handle] {
			if d := h.deferred; h.waits() {
				return fuse.Operand[*Handle]{Source: d.In[0], Shape: h.spec.Shape, Slice: d.slice}
			}
			return fuse.Operand[*Handle]{Source: status.Must(c.resultLocked(h)), Shape: h.Spec().Shape}
		})
		inputs = lists.Map(p.Sources, (*Handle).Retain)
		for _, parameter := range p.Parameters() {
			inputs = append(inputs, status.Must(c.vector(parameter)))
		}
		return status.Must(b.ops.Sliced(&p.Sliced)), inputs, nil
	case target != nil:
		b.program.BeginStore(target, &h.deferred.window)
	default:
		b.program.Begin(h.spec.Shape)
	}
	b.program.Add(g, func(h *Handle) (*Handle, index.Window) {
		if d := h.deferred; h.waits() {
			return d.In[0], d.window
		}
		result := status.Must(c.resultLocked(h))
		return result, index.Window{Shape: result.Spec().Shape}
	})
	return c.windowedLocked(h)
}

// windowedLocked is fused for the backlog's program, which gives h. The op must be issued before the next is begun.
func (c *Context) windowedLocked(h *Handle) (*ops.Op, []*Handle, error) {
	p := &c.backlog.program
	op, err := p.Op(&c.backlog.ops, h.spec.DType)
	if err != nil {
		return nil, nil, err
	}
	windows, err := c.parameters(p.Numbers, h.device)
	if err != nil {
		return nil, nil, err
	}
	inputs := make([]*Handle, 0, len(p.Sources)+1)
	for _, source := range p.Sources {
		inputs = append(inputs, source.Retain())
	}
	return op, append(inputs, windows), nil
}

func (d *deferred) readInPlace(round int) bool {
	if d.round != round {
		d.round, d.reads = round, d.reads+1
	}
	return d.reads <= maxSliceReads
}

// issueSliceLocked gives a slice or a window that waits its result.
func (c *Context) issueSliceLocked(h *Handle) {
	d := h.deferred
	op, inputs, err := d.Op, slices.Clone(d.In), error(nil)
	if op == nil {
		c.backlog.program.Begin(h.spec.Shape)
		c.backlog.program.Read(d.In[0], d.window)
		op, inputs, err = c.windowedLocked(h)
	} else {
		d.In = nil
	}
	if d.releaseInputs(); err != nil {
		c.failDeferred(h, nil, err)
		return
	}
	c.issueFor(h, op, inputs, false)
}

// issueFor gives a stand-in its result. It takes over the inputs.
func (c *Context) issueFor(h *Handle, op *ops.Op, inputs []*Handle, inPlace bool) {
	d, r := h.deferred, &c.backlog.request
	*r = Request{Caller: Caller{Site: d.site, group: &group{op: d.name()}}, Op: op, Inputs: inputs, Device: h.device, Consume: inPlace}
	for i, input := range inputs {
		if input.soleOwner() && input.device == h.device && (i > 0 || !inPlace) {
			r.spare.add(i)
		}
	}
	given := r.spare
	var space [1]*Handle
	out, err := c.executeRecovering(r, space[:0])
	var target *Handle
	for i, input := range inputs {
		if i == 0 && inPlace {
			target = input
		} else if !given.has(i) || r.spare.has(i) {
			input.Release()
		}
	}
	if r.Inputs = nil; err != nil {
		c.failDeferred(h, target, renamed(err, d.name()))
		return
	}
	d.result = out[0]
}

func renamed(err error, op string) error {
	e := *status.Convert(err)
	e.Op = op
	return &e
}

// executeRecovering is Execute for a goroutine that may be the timer's.
func (c *Context) executeRecovering(r *Request, out []*Handle) (_ []*Handle, err error) {
	defer status.Recover(&err)
	return c.Execute(r, out)
}

var assign = status.Must(ops.Bind("TwAssign", nil))

// failDeferred keeps an error that Execute would have returned for each use of h, and logs a root cause.
// For a write it takes over the target, whose elements the result keeps beside the error.
func (c *Context) failDeferred(h, target *Handle, err error) {
	d := h.deferred
	if d.err = err; status.Convert(err).Origin == 0 {
		id := c.newIDs(1)
		d.err = status.From(status.At(err, d.name(), h.device.text, d.site), id)
		if cluster := h.device.Cluster; cluster == nil || cluster.Err() == nil {
			c.errors.note(id, d.err)
		}
	}
	if target == nil {
		return
	}
	failed := newHandle(c.CPU, h.spec)
	defer failed.Release()
	failed.future.Complete(nil, d.err)
	r := &Request{Caller: Caller{Site: d.site}, Op: assign, Inputs: []*Handle{target, failed}, Device: h.device, Consume: true}
	if out, err := c.executeRecovering(r, nil); err == nil {
		d.result, d.err = out[0], nil
	} else {
		target.Release()
	}
}

// parameters is vector for one op on a device. The values must not change until that is issued.
func (c *Context) parameters(values []int, d *Device) (*Handle, error) {
	if d.Cluster == nil {
		return c.vector(values)
	}
	// Borrowed memory travels inside the op, and leaves no mirror.
	data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*tensor.Int64.Size())
	t, err := tensor.Borrow(tensor.Int64, tensor.Shape{len(values)}, data, nil)
	if err != nil {
		return nil, err
	}
	return c.Local(t), nil
}

func (c *Context) vector(values []int) (*Handle, error) {
	t, err := tensor.New(tensor.Int64, tensor.Shape{len(values)})
	if err != nil {
		return nil, err
	}
	copy(tensor.Data[int](t), values)
	return c.Local(t), nil
}
