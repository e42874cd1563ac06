package eager

import (
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
)

// history is what lets the arrays and variables on a cluster's meshes outlive its workers.
//
// Each op or call leaves a recipe, which names versions and not handles, and so holds no memory of a
// worker. A repair (repair.go) works out which pieces are needed, and issues their steps again.
// Checkpoints (checkpoint.go) copy pieces to other workers, after which their recipes can go.
type history struct {
	cluster *Cluster
	// span is as SetHistorySpan describes it.
	span float32

	// epoch rises whenever a piece may have come to need repair, and failures when a loss has failed any work.
	epoch, failures atomic.Uint64
	hosts           atomic.Pointer[hosts]
	roster          roster
	// chores lists the goroutines that repair, and that wait for copies.
	chores exec.Tracker
	repairs
	// due is set when it is time to consider a checkpoint.
	due atomic.Bool

	// mu comes after the context's writing lock and before its issue lock. Nothing waits, or writes a variable, while holding it.
	mu      sync.Mutex
	live    []*sharded
	serial  uint64 // of the latest recipe
	recipes int
	// uploads counts by key the recipes that hold a plain tensor, and uploadBytes sums those tensors.
	uploads     map[any]int
	uploadBytes int
	// copied has the versions that own copies.
	copied map[*version]struct{}
	checkpoints
}

// version is the elements of an array, or those of a variable between two writes. It is guarded by the history's mutex.
type version struct {
	// recipe is nil if the version cannot be computed again, and gap then says why.
	recipe *recipe
	// live is the array or variable whose present elements these are, if any.
	live   *sharded
	mesh   *Device
	layout *keyedLayout
	copies *copies
	burden burden
	// owners counts live, and the recipes that take the version.
	owners int32
	gap    gap
}

// recipe is one op or call. Its versions own it.
type recipe struct {
	// group is that of the first attempt.
	group   group
	method  method
	inputs  []ingredient
	outputs []*version // the results on meshes, and then the variables that it writes
	site    int64
	serial  uint64
	owners  int32
	// gap, if set, is that of the outputs, which then do not keep the recipe.
	gap gap
	// trial is nil until a repair has looked at the recipe, and belongs to repairs.
	trial *trial

	first       version
	inputSpace  [2]ingredient
	outputSpace [1]*version
}

// ingredient is an input of a recipe, which owns it. Both fields are nil if its value does not matter.
type ingredient struct {
	version *version
	plain   *Handle
}

// method is how a recipe's outputs follow from its inputs. In both directions a mask has an entry for each piece, or is nil.
type method interface {
	about() *traits
	// needs fills in the job's masks of inputs from those of its outputs.
	needs(j *job)
	// redo takes over the pieces of the inputs, and returns owned pieces of the outputs, at least those that are wanted.
	redo(p *replay, j *job, caller Caller, inputs [][]*Handle) ([][]*Handle, error)
}

// trial is what is known of the later attempts at a recipe.
type trial struct {
	latest *group
	// victims has the sessions that were lost in a row while it was unfinished.
	victims []remote.Watched
}

// gap says why a version has no recipe.
type gap uint8

const (
	gapUpload gap = iota + 1
	gapOnce
	gapCleared
	gapUnset
	gapCopied
	gapTooLong
)

var gapReasons = [...]string{
	gapUpload:  "it comes from an upload, or from a tensor on one device, that was too large to keep or was loaded from a file here, and has no other copy; tw.persist would have made one",
	gapOnce:    "it comes from work that cannot be done twice, and has no other copy; tw.persist would have made one",
	gapCleared: "its elements were brought back by clear_error, and have no other copy; tw.persist would have made one",
	gapUnset:   "it had no value yet",
	gapCopied:  "its history ends at a checkpoint, and every worker that had a copy of that is lost; tw.persist with more copies would have saved it",
	gapTooLong: "its history grew too long to keep, and no other worker had memory to spare for a copy; tw.persist would have made one all the same",
}

func newHistory(cluster *Cluster) *history {
	h := &history{cluster: cluster, span: float32(cluster.ctx.historySpan.Load()), uploads: map[any]int{}, copied: map[*version]struct{}{}}
	h.nextLook = h.span
	return h
}

// historyOf returns the history that work on these concerns, or nil.
func historyOf(where *Device, inputs []*Handle) *history {
	if where.history != nil {
		return where.history
	}
	for _, h := range inputs {
		if h.tracked() {
			return h.sharded.history
		}
	}
	return nil
}

// chore runs work in the background. Sync waits for it.
func (h *history) chore(work func()) {
	entry := new(exec.Entry)
	h.chores.Add(entry)
	go func() {
		defer h.chores.Remove(entry)
		work()
	}()
}

// becomeLocked makes v, which it gives an owner, the present version of s.
func (h *history) becomeLocked(s *sharded, v *version) {
	old := s.version
	if s.version, v.live = v, s; old == nil {
		s.slot, h.live = int32(len(h.live)), append(h.live, s)
	} else {
		h.retireLocked(old)
	}
	v.owners++
}

// forget is told that s is released. No repair touches it afterwards.
func (h *history) forget(s *sharded) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := len(h.live) - 1
	moved := h.live[last]
	h.live[s.slot], moved.slot = moved, s.slot
	h.live[last], h.live = nil, h.live[:last]
	h.retireLocked(s.version)
	s.version = nil
}

func (h *history) retireLocked(v *version) {
	if v.live = nil; v.owners > 1 && v.copies != nil {
		h.tidySoonLocked(v)
	}
	if h.releaseVersionLocked(v) {
		h.cutLocked(v, 0)
	}
}

// releaseVersionLocked reports whether that was the last owner. The caller then cuts the version.
func (h *history) releaseVersionLocked(v *version) bool {
	if v.owners--; v.owners > 0 {
		return false
	}
	if v.copies != nil {
		h.discardCopiesLocked(v)
	}
	return true
}

// cutLocked takes away a version's recipe.
func (h *history) cutLocked(v *version, why gap) {
	r := v.recipe
	if v.recipe, v.gap = nil, why; r != nil {
		h.releaseRecipeLocked(r)
	}
}

func (h *history) releaseRecipeLocked(r *recipe) {
	var space [8]*recipe
	for stack := append(space[:0], r); len(stack) > 0; {
		r, stack = stack[len(stack)-1], stack[:len(stack)-1]
		if r.owners--; r.owners > 0 {
			continue
		}
		for _, in := range r.inputs {
			if v := in.version; in.plain != nil {
				h.releasePlainLocked(in.plain)
			} else if v != nil && h.releaseVersionLocked(v) && v.recipe != nil {
				stack, v.recipe = append(stack, v.recipe), nil
			}
		}
		clear(r.inputs)
		r.method, r.trial = nil, nil
		h.recipes--
	}
}
