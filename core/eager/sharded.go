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
	// pieces owns a handle on each device.
	pieces []*Handle
	// layout is replaced once, if sizes depend on data.
	layout atomic.Pointer[keyedLayout]
	// written says that an op in place made it.
	written bool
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

// shardedWith takes over the pieces.
func shardedWith(mesh *Device, layout *keyedLayout, pieces []*Handle) *Handle {
	both := &struct {
		Handle
		sharded
	}{Handle: Handle{device: mesh, spec: layout.Spec}}
	both.pieces, both.Handle.sharded = pieces, &both.sharded
	both.layout.Store(layout)
	return &both.Handle
}

// current returns the layout, with the sizes that are known now.
func (s *sharded) current() *keyedLayout {
	layout := s.layout.Load()
	if layout.key == nil {
		leaves := lists.Map(s.pieces, (*Handle).Spec)
		if !slices.ContainsFunc(leaves, func(spec ops.Spec) bool { return !spec.Shape.Known() }) {
			layout = keyed(layout.WithLeaves(leaves))
			s.layout.Store(layout)
		}
	}
	return layout
}

func (s *sharded) isDone() bool {
	return !slices.ContainsFunc(s.pieces, func(piece *Handle) bool { return !piece.IsDone() })
}

func (s *sharded) done() <-chan struct{} {
	if s.isDone() {
		return exec.Closed
	}
	each, all := lists.Map(s.pieces, (*Handle).Done), make(chan struct{})
	go func() {
		for _, done := range each {
			<-done
		}
		close(all)
	}()
	return all
}

func (s *sharded) err() error {
	for _, piece := range s.pieces {
		if err := piece.Err(); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until h is done, and returns only why the wait gave up.
func (h *Handle) settle(wait exec.Waiter) error {
	if h.sharded == nil {
		if h.future.IsDone() {
			return nil
		}
		return wait(h.Done())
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
	return lists.Map(h.sharded.pieces, (*Handle).Retain)
}

// Axes gives for each axis of h's mesh the axis of h that it splits, or shard.Whole.
func (h *Handle) Axes() []int {
	if h.sharded == nil {
		return nil
	}
	return h.sharded.layout.Load().Axes()
}

// appendValues appends the handles that stand for h in a plan, which it does not retain.
func (h *Handle) appendValues(values []*Handle) []*Handle {
	if h.sharded == nil {
		return append(values, h)
	}
	return append(values, h.sharded.pieces...)
}
