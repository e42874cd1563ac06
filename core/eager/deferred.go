package eager

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// defaultMinDeferred is the elements below which values stay in cache anyway.
	defaultMinDeferred = 1 << 17
	maxDeferred        = 64
	// Deferred ops are issued when none has joined them for a pause. While their
	// device is busy they lose little by waiting, so then it takes busyPauses.
	pause      = 2 * time.Millisecond
	busyPauses = 100
	// A slice that is less than this part of its base is cheap to copy, and would keep much alive.
	leastSlice = 4
	// A slice with shorter runs than leastRun is copied sooner than it is read in place.
	leastRun = 64
	// maxSliceReads is how often a slice is read in place before a dense copy is thought to pay.
	maxSliceReads = 2
)

// deferred is what a stand-in has in place of a value: a large elementwise op or slice that has not
// been issued. By the time that it is, the program has often dropped the values that led to it, which
// then need never be in memory. A stand-in's Spec and Device are those of the value. Beyond that
// it may only be released, or given to Defer or Issued.
//
// The fields are guarded by the backlog's mutex, but for the last owner.
type deferred struct {
	op     *ops.Op
	site   int64
	inputs []*Handle // owned until it is issued
	// A slice waits until its value is asked for. reads counts the rounds of issuing that have read it.
	slice        *fuse.Slice
	reads, round int
	// Once it is issued it has an owned result, or an error.
	result *Handle
	err    error
	// checked is as for an array on a mesh.
	checked atomic.Uint64
}

func (d *deferred) releaseInputs() {
	ReleaseAll(d.inputs)
	d.inputs = nil
}

func (d *deferred) release() {
	if d.releaseInputs(); d.result != nil {
		d.result.Release()
	}
}

// backlog holds the deferred elementwise ops.
type backlog struct {
	// minSize is the fewest elements of an op that is deferred.
	minSize atomic.Int64
	// active is set from when an op is deferred until all have been issued.
	active atomic.Bool

	// mu comes before the context's other locks. Nothing waits for other work while holding it.
	mu       sync.Mutex
	standIns []*Handle // owned, in order
	round    int
	timer    *time.Timer
	pauses   int // since the last op joined
	programs map[string]*ops.Op
}

// DeferFrom sets the fewest elements of an op that is deferred, and returns what that was.
func (c *Context) DeferFrom(elements int64) int64 { return c.backlog.minSize.Swap(elements) }

// IsStandIn reports whether h came from Defer.
func (h *Handle) IsStandIn() bool { return h.deferred != nil }

// MayDefer reports whether an op on these inputs concerns deferred ones, or may be one. Unless it
// Overtakes, it must then go to Defer, or follow IssueDeferred and Issued.
func (c *Context) MayDefer(inputs []*Handle) bool {
	least := int(c.backlog.minSize.Load())
	for _, h := range inputs {
		if h.deferred != nil || h.spec.Shape.Size() >= least {
			return true
		}
	}
	return c.backlog.active.Load()
}

// Overtakes reports whether an op may go to Execute before the deferred ones. It must have no
// effect, give little, and keep their device busy, as the deviation in (x - mean) / x.std(0) does.
func (c *Context) Overtakes(r *Request) bool {
	b := &c.backlog
	if !b.active.Load() || r.Op.Stateful || slices.ContainsFunc(r.Inputs, (*Handle).IsStandIn) {
		return false
	}
	call := ops.Call{Op: r.Op, In: lists.Map(r.Inputs, (*Handle).Spec)}
	large := func(out ops.Spec) bool { return !out.Shape.Known() || out.Shape.Size() >= int(b.minSize.Load()) }
	if call.Infer() != nil || slices.ContainsFunc(call.Out, large) {
		return false
	}
	where := c.likelyPlace(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	return !slices.ContainsFunc(b.standIns, func(h *Handle) bool { return h.device != where })
}

// Defer returns an owned stand-in for the one output of an op that may be fused with later ones.
// For any other op, or one that is wrong, it returns nil. The inputs may be stand-ins.
func (c *Context) Defer(r *Request) (*Handle, error) {
	if !fuse.MayJoin(r.Op) {
		return nil, nil
	}
	where := c.deferrableOn(r)
	if where == nil {
		return nil, nil
	}
	call, least := ops.Call{Op: r.Op, In: lists.Map(r.Inputs, (*Handle).Spec)}, int(c.backlog.minSize.Load())
	if call.Infer() != nil || len(call.Out) != 1 || call.Out[0].Shape.Size() < least {
		return nil, nil //nolint:nilerr // Execute reports it
	}
	d := &deferred{op: r.Op, site: r.Site, slice: fuse.SliceOf(&call)}
	readsInPlace := d.slice != nil && r.Inputs[0].device == where &&
		d.slice.Run >= min(leastRun, least) && call.Out[0].Bytes() >= call.In[0].Bytes()/leastSlice
	if !readsInPlace && !fuse.Elementwise(&call) {
		return nil, nil
	}
	checked, err := c.readyToDefer(r, where)
	if err == nil {
		err = c.awaitRoom(r, where)
	}
	if err != nil {
		return nil, status.At(err, r.Op.Name, where.text, r.Site)
	}
	d.checked.Store(checked)
	b := &c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.standIns) >= maxDeferred || d.slice != nil && r.Inputs[0].waitsLocked() {
		c.issueBacklogLocked()
	}
	for _, h := range r.Inputs {
		if h.deferred != nil && (d.slice != nil || !h.waitsLocked()) {
			if h, err = c.resultLocked(h); err != nil {
				d.releaseInputs()
				return nil, err
			}
		}
		d.inputs = append(d.inputs, h.Retain())
	}
	h := newHandle(where, call.Out[0])
	if h.deferred = d; d.slice == nil {
		c.addLocked(h.Retain())
	}
	return h, nil
}

func (h *Handle) waitsLocked() bool { return h.deferred != nil && h.deferred.inputs != nil }

// likelyPlace is place for inputs that are on at most one device besides this process's.
func (c *Context) likelyPlace(r *Request) *Device {
	if r.Device != nil {
		return r.Device
	}
	if i := slices.IndexFunc(r.Inputs, func(h *Handle) bool { return h.device != c.CPU }); i >= 0 {
		return r.Inputs[i].device
	}
	return c.CPU
}

// deferrableOn returns the op's device if issuing it there later can neither wait nor read other elements.
func (c *Context) deferrableOn(r *Request) *Device {
	where := c.likelyPlace(r)
	for _, h := range r.Inputs {
		near := h.device == where || h.value() != nil && h.spec.Bytes() <= maxCopied
		if !near || h.borrowed() || h.sharded != nil && h.sharded.current().key == nil {
			return nil
		}
	}
	if !c.TakesShortcuts() || !where.fuses() {
		return nil
	}
	return where
}

func (d *Device) fuses() bool {
	if d.mesh != nil {
		return !slices.ContainsFunc(d.members, func(member *Device) bool { return !member.fuses() })
	}
	return d.Cluster == nil || d.can.FusedOps && !d.Name.Accelerator()
}

// readyToDefer does the repairs that issuing an op would, and returns the epoch for which its inputs are checked.
func (c *Context) readyToDefer(r *Request, where *Device) (uint64, error) {
	if where.history == nil {
		return 0, nil
	}
	epoch := where.history.epoch.Load()
	for _, h := range r.Inputs {
		if h.deferred == nil || h.deferred.checked.Load() == epoch {
			continue
		}
		issued, err := c.Issued(h)
		if err == nil {
			err = where.history.ready(r.Wait, issued)
			issued.Release()
		}
		if err != nil {
			return 0, err
		}
		h.deferred.checked.Store(epoch)
	}
	if err := where.history.ready(r.Wait, r.Inputs...); err != nil {
		return 0, err
	}
	return epoch, where.history.bound(r.Wait)
}

// awaitRoom does the waiting that issuing an op on d would.
func (c *Context) awaitRoom(r *Request, d *Device) (err error) {
	switch {
	case d.mesh != nil:
		for i := 0; err == nil && i < len(d.members); i++ {
			_, err = d.Cluster.history.hosts.Load().of(d.members[i]).session(r.Wait)
		}
	case d.Cluster != nil:
		_, err = d.session(r.Wait)
	default:
		if room := c.executor.Unfinished().Room(maxLocalJobs); room != nil {
			err = r.Wait(room)
		}
	}
	return err
}

func (c *Context) addLocked(h *Handle) {
	b := &c.backlog
	if b.standIns, b.pauses = append(b.standIns, h), 0; b.active.Swap(true) {
		return
	}
	if b.timer == nil {
		b.timer = time.AfterFunc(pause, c.issueAfterPause)
	} else {
		b.timer.Reset(pause)
	}
}

func (c *Context) issueAfterPause() {
	b := &c.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.standIns) == 0 {
		return
	}
	idle := slices.ContainsFunc(b.standIns, func(h *Handle) bool {
		if cluster := h.device.Cluster; cluster != nil {
			return cluster.unfinished.Len() == 0
		}
		return c.executor.Unfinished().Len() == 0
	})
	if b.pauses++; b.pauses > 1 && idle || b.pauses > busyPauses {
		c.issueBacklogLocked()
	} else {
		b.timer.Reset(pause)
	}
}

// IssueDeferred issues the deferred elementwise ops. It must precede other work, so
// that work keeps its order, and a write need not copy what only they have yet to read.
func (c *Context) IssueDeferred() {
	if c.backlog.active.Load() {
		c.issueBacklog()
	}
}

func (c *Context) issueBacklog() {
	c.backlog.mu.Lock()
	defer c.backlog.mu.Unlock()
	c.issueBacklogLocked()
}

// Issued returns an owned handle to the value of a stand-in.
func (c *Context) Issued(h *Handle) (*Handle, error) {
	c.backlog.mu.Lock()
	defer c.backlog.mu.Unlock()
	c.issueBacklogLocked()
	result, err := c.resultLocked(h)
	if err != nil {
		return nil, err
	}
	return result.Retain(), nil
}

// resultLocked returns h, or the result that it owns if it is a stand-in. That must be a slice, or issued.
func (c *Context) resultLocked(h *Handle) (*Handle, error) {
	d := h.deferred
	if d == nil {
		return h, nil
	}
	if d.inputs != nil {
		inputs := d.inputs
		d.inputs = nil
		c.issueFor(h, d.op, inputs)
	}
	return d.result, d.err
}
