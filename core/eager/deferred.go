package eager

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// defaultMinDeferred is the elements below which values stay in cache anyway.
	defaultMinDeferred = 1 << 17
	// On a worker fusing also saves the ops' way there, so it pays from a smaller size.
	workerShare = 32
	maxDeferred = 64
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

// deferred is what a stand-in has in place of a value: an elementwise op, a slice or a write that has not
// been issued. By the time that it is, the program has often dropped the values that led to it, which
// then need never be in memory. A stand-in's Spec and Device are those of the value. Beyond that
// it may only be released, or given to Defer, Issued or the methods that take a View.
//
// The fields are guarded by the backlog's mutex, but for the last owner.
type deferred struct {
	// Node owns its inputs until it is issued. A write has no Op, nor has a View's window.
	fuse.Node[*Handle]
	space [3]*Handle
	site  int64
	// waiting is set until it is issued. listed says that it has been in the backlog, whose ops use it so often.
	waiting atomic.Bool
	listed  bool
	uses    int32
	// A slice of the first input waits until its value is asked for. It is described as a slice
	// on a mesh, and elsewhere as a window. reads counts the rounds of issuing that have read it.
	isWindow     bool
	slice        *fuse.Slice
	window       index.Window
	reads, round int
	// A write owns the tensor whose window it fills.
	target *Handle
	// Once it is issued it has an owned result, or an error.
	result *Handle
	err    error
	// checked is as for an array on a mesh.
	checked atomic.Uint64
	standIn Handle
}

// idleStandIns spares a statement most of its allocations. So nothing may look at a stand-in that it does not own.
var idleStandIns = sync.Pool{New: func() any { return new(deferred) }}

// newStandIn returns one that has no inputs yet.
func newStandIn(where *Device, spec ops.Spec, op *ops.Op, site int64) (*Handle, *deferred) {
	d := idleStandIns.Get().(*deferred)
	h := &d.standIn
	h.device, h.spec, h.spec.Value, d.site = where, spec, nil, site
	d.Op, d.In, d.Out, d.Spec, d.Place, h.deferred = op, d.space[:0], h, h.spec, where, d
	d.waiting.Store(true)
	return h, d
}

// storeName is what the errors of a deferred write call it.
const storeName = "TensorStridedSliceUpdate"

// name is the op that an error blames.
func (d *deferred) name() string {
	switch {
	case d.Op != nil:
		return d.Op.Name
	case d.isWindow:
		return "StridedSlice"
	}
	return storeName
}

func (d *deferred) releaseInputs() {
	d.waiting.Store(false)
	ReleaseAll(d.In)
	d.In, d.space = nil, [3]*Handle{}
}

func (d *deferred) release() {
	d.releaseInputs()
	for _, h := range [...]*Handle{d.target, d.result} {
		if h != nil {
			h.Release()
		}
	}
	*d = deferred{}
	idleStandIns.Put(d)
}

// backlog holds the deferred elementwise ops, the single elements that have been picked, and a write.
type backlog struct {
	// minSize is the fewest elements of an op that is deferred for its size.
	minSize atomic.Int64
	// active is set from when an op is deferred until all have been issued.
	active atomic.Bool

	// mu comes before the context's other locks. Nothing waits for other work while holding it.
	mu       sync.Mutex
	standIns []*Handle // owned, in order
	storing  bool      // whether the last is a write
	round    int
	// The timer is left to run out, since setting it for each statement would wake a thread.
	timer  *time.Timer
	timed  bool
	pauses int // since the last op joined
	ops    fuse.Ops
	// These are memory for issuing.
	nodes   []*fuse.Node[*Handle]
	program fuse.Windowed[*Handle]
	request Request
}

// isClosed reports whether it must be issued before anything joins it.
func (b *backlog) isClosed() bool { return b.storing || len(b.standIns) >= maxDeferred }

// leastOn returns the fewest elements of an op on d that is deferred for its size.
func (b *backlog) leastOn(d *Device) int {
	least := int(b.minSize.Load())
	if d.Cluster != nil && d.mesh == nil {
		return max(least/workerShare, 1)
	}
	return least
}

// DeferFrom sets the fewest elements of an op that is deferred for its size, and returns what that was.
// Above the default, no View is taken either.
func (c *Context) DeferFrom(elements int64) int64 { return c.backlog.minSize.Swap(elements) }

// IsStandIn reports whether h came from Defer.
func (h *Handle) IsStandIn() bool { return h.deferred != nil }

// MayDefer reports whether an op on these inputs concerns deferred ones, or may be one. It must then go
// to Defer. If that declines it, it must follow IssueDeferred and Issued, unless it Overtakes.
func (c *Context) MayDefer(inputs []*Handle) bool {
	for _, h := range inputs {
		if h.deferred != nil || h.spec.Shape.Size() >= c.backlog.leastOn(h.device) {
			return true
		}
	}
	return c.backlog.active.Load()
}

// infer returns a pooled call, or nil if the op is wrong.
func infer(r *Request) *ops.Call {
	call := calls.Get().(*ops.Call)
	call.Op, call.In = r.Op, call.In[:0]
	for _, h := range r.Inputs {
		call.In = append(call.In, h.Spec())
	}
	if call.Infer() != nil {
		return nil
	}
	return call
}

// Overtakes reports whether an op may go to Execute before the deferred ones. It must have no
// effect, give little, and keep their device busy, as the deviation in (x - mean) / x.std(0) does.
func (c *Context) Overtakes(r *Request) bool {
	b := &c.backlog
	if !b.active.Load() || r.Op.Stateful || slices.ContainsFunc(r.Inputs, (*Handle).IsStandIn) {
		return false
	}
	call := infer(r)
	if call == nil {
		return false
	}
	defer calls.Put(call)
	large := func(out ops.Spec) bool { return !out.Shape.Known() || out.Shape.Size() >= int(b.minSize.Load()) }
	if slices.ContainsFunc(call.Out, large) {
		return false
	}
	where := c.likelyPlace(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.storing && !slices.ContainsFunc(b.standIns, func(h *Handle) bool { return h.device != where })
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
	call := infer(r)
	if call == nil {
		return nil, nil // Execute reports it
	}
	defer calls.Put(call)
	b := &c.backlog
	least, slice := b.leastOn(where), fuse.SliceOf(call)
	if slice == nil && where.mesh == nil && slices.ContainsFunc(r.Inputs, (*Handle).waits) {
		least = 1 // it saves an op
	}
	if len(call.Out) != 1 || call.Out[0].Shape.Size() < least {
		return nil, nil
	}
	readsInPlace := slice != nil && r.Inputs[0].device == where &&
		slice.Run >= min(leastRun, least) && call.Out[0].Bytes() >= call.In[0].Bytes()/leastSlice
	if !readsInPlace && !fuse.Elementwise(call) {
		return nil, nil
	}
	checked, err := c.readyToDefer(r, where)
	if err == nil {
		err = c.awaitRoom(r.Caller, where)
	}
	if err != nil {
		return nil, status.At(err, r.Op.Name, where.text, r.Site)
	}
	h, d := newStandIn(where, call.Out[0], r.Op, r.Site)
	if d.checked.Store(checked); slice != nil {
		d.isWindow, d.slice, d.window = true, slice, slice.Window(call.In[0].Shape, h.spec.Shape)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed() {
		c.issueBacklogLocked()
	}
	for _, input := range r.Inputs {
		if input.deferred != nil && (slice != nil || !input.waits()) {
			if slice != nil && input.waits() {
				c.issueBacklogLocked()
			}
			if input, err = c.resultLocked(input); err != nil {
				d.releaseInputs()
				return nil, err
			}
		}
		d.In = append(d.In, input.Retain())
	}
	if slice == nil {
		c.addLocked(h)
	}
	return h, nil
}

// waits reports whether h is a stand-in that has not been issued. Without the backlog's mutex, it may be by now.
func (h *Handle) waits() bool { return h.deferred != nil && h.deferred.waiting.Load() }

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
		if !h.isAtHandOn(where) {
			return nil
		}
	}
	if !c.TakesShortcuts() || !where.fuses() {
		return nil
	}
	return where
}

func (h *Handle) isAtHandOn(where *Device) bool {
	near := h.device == where || h.value() != nil && h.spec.Bytes() <= maxCopied
	return near && !h.borrowed() && (h.sharded == nil || h.sharded.current().key != nil)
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
func (c *Context) awaitRoom(r Caller, d *Device) (err error) {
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
	b.standIns, b.pauses, h.deferred.listed = append(b.standIns, h.Retain()), 0, true
	if b.active.Store(true); b.timed {
		return
	}
	b.timed = true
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
	if b.timed = false; len(b.standIns) == 0 {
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
		b.timed = true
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
	if h.waits() {
		c.issueSliceLocked(h)
	}
	return d.result, d.err
}
