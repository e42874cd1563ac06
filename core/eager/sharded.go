package eager

import (
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/shard"
)

// sharded is what a handle on a mesh has in place of a value.
type sharded struct {
	// pieces owns a handle for each device. With a history it is guarded by that's
	// mutex, and a repair replaces the slice, which itself never changes.
	pieces []*Handle
	// layout is replaced once, if sizes depend on data.
	layout atomic.Pointer[keyedLayout]
	// written says that an op in place made it.
	written bool

	// history is the mesh's. Without one the rest is unused.
	history *history
	// checked is the history's epoch at which no piece was known to need repair.
	checked atomic.Uint64
	// suspect is set on a variable when a loss has failed an access, and so perhaps its pieces.
	suspect atomic.Bool
	// polled says how the repair that IsDone started is doing.
	polled atomic.Int32

	// These are guarded by the history's mutex. version is nil once the handle is released.
	slot    int32 // in the history's list of what is live
	version *version
	// redone has for each device the value that a repair put in place of a finished piece, or nil. It owns none.
	redone []*Handle
}

// keyedLayout has no key while a size is unknown.
type keyedLayout struct {
	*shard.Layout
	key []byte
}

func keyed(layout *shard.Layout) *keyedLayout {
	if !layout.Known() {
		return &keyedLayout{Layout: layout}
	}
	return &keyedLayout{layout, layout.AppendKey(nil)}
}

func newSharded(mesh *Device, layout *shard.Layout, pieces []*Handle) *Handle {
	return shardedWith(mesh, keyed(layout), pieces)
}

// shardedWith takes over the pieces. If the mesh has a history, the result must be given to its finish.
func shardedWith(mesh *Device, layout *keyedLayout, pieces []*Handle) *Handle {
	both := &struct {
		Handle
		sharded
	}{Handle: Handle{device: mesh, spec: layout.Spec}}
	both.pieces, both.Handle.sharded = pieces, &both.sharded
	both.history = mesh.history
	both.layout.Store(layout)
	return &both.Handle
}

// tracked reports whether h is on a mesh that has a history.
func (h *Handle) tracked() bool { return h.sharded != nil && h.sharded.history != nil }

// list returns the present pieces, for their states. Only an owner may give one to an op.
func (s *sharded) list() []*Handle {
	if s.history != nil {
		s.history.mu.Lock()
		defer s.history.mu.Unlock()
	}
	return s.pieces
}

// retain returns an owned handle to a piece.
func (s *sharded) retain(position int) *Handle {
	if s.history != nil {
		s.history.mu.Lock()
		defer s.history.mu.Unlock()
	}
	return s.pieces[position].Retain()
}

func (s *sharded) release() {
	if s.history != nil {
		s.history.forget(s)
	}
	ReleaseAll(s.pieces)
}

// current returns the layout, with the sizes that are known now.
func (s *sharded) current() *keyedLayout {
	if layout := s.layout.Load(); layout.key != nil {
		return layout
	}
	return s.layoutOf(s.list())
}

func (s *sharded) layoutOf(pieces []*Handle) *keyedLayout {
	layout := s.layout.Load()
	if layout.key == nil {
		leaves := lists.Map(pieces, (*Handle).Spec)
		if !slices.ContainsFunc(leaves, func(spec ops.Spec) bool { return !spec.Shape.Known() }) {
			layout = keyed(layout.WithLeaves(leaves))
			s.layout.Store(layout)
		}
	}
	return layout
}

func (s *sharded) isDone() bool {
	return !slices.ContainsFunc(s.list(), func(piece *Handle) bool { return !piece.IsDone() }) && (s.history == nil || s.poll())
}

func (s *sharded) err() error { return firstError(s.list(), (*Handle).Err) }

// firstError prefers an error that is not a loss, since no repair would change it.
func firstError(pieces []*Handle, of func(*Handle) error) (first error) {
	for _, piece := range pieces {
		if err := of(piece); err != nil && !isLoss(err) {
			return err
		} else if first == nil {
			first = err
		}
	}
	return first
}

// settle waits until h is done, and returns only why the wait, or a repair, gave up.
func (h *Handle) settle(wait exec.Waiter) error {
	if h.sharded == nil {
		if h.future.IsDone() {
			return nil
		}
		return wait(h.Done())
	}
	if h.tracked() {
		_, err := h.sharded.await(wait)
		return err
	}
	for _, piece := range h.sharded.pieces {
		if err := piece.settle(wait); err != nil {
			return err
		}
	}
	return nil
}

// awaitShape waits until h has failed, or its sizes and those of its pieces are known.
func (h *Handle) awaitShape(wait exec.Waiter) error {
	if h.sharded == nil && h.Spec().Shape.Known() || h.sharded != nil && h.sharded.current().key != nil {
		return nil
	}
	return h.settle(wait)
}

// Pieces returns owned handles to what each device of h's mesh has, or to h itself.
func (h *Handle) Pieces() []*Handle {
	if h.sharded == nil {
		return []*Handle{h.Retain()}
	}
	return lists.Map(ops.Labels(len(h.device.members)), h.sharded.retain)
}

// Repair starts to make again what lost workers had of h, unless that is impossible. It returns only wait's errors.
func (h *Handle) Repair(wait exec.Waiter) error {
	if h.tracked() {
		if err := h.sharded.history.ready(wait, h); !isLoss(err) {
			return err
		}
	}
	return nil
}

// Axes gives for each axis of h's mesh the axis of h that it splits, or shard.Whole.
func (h *Handle) Axes() []int {
	if h.sharded == nil {
		return nil
	}
	return h.sharded.layout.Load().Axes()
}

// retainValues appends the handles that stand for the inputs in a plan, and retains those
// that are pieces. If any input has a history, the caller holds its mutex.
func retainValues(values, inputs []*Handle) []*Handle {
	for _, h := range inputs {
		if h.sharded == nil {
			values = append(values, h)
			continue
		}
		for _, piece := range h.sharded.pieces {
			values = append(values, piece.Retain())
		}
	}
	return values
}

// width is the number of values that stand for h in a plan.
func (h *Handle) width() int { return max(len(h.device.members), 1) }
