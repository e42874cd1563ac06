package eager

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
)

// Work is counted in bytes read and written. It is known as an op is issued, which may be long before
// it runs, and that is when a checkpoint must be decided: later the program has dropped the value.
const (
	defaultHistorySpan = 1 << 30
	// recipeWork is what any op costs, however small.
	recipeWork = 256 << 10
	// A value is worth a copy when its history cost worthRatio times its size, or holds
	// that much memory. Copies are made when the work since the last is payRatio times theirs.
	worthRatio, payRatio = 16, 256
	// A history of more than longHistory recipes is worth a copy of any size, once there are manyRecipes.
	longHistory, manyRecipes = 64, 1 << 15
	// Beyond maxRecipes, or maxUploads in bytes, histories are cut whether or not there is room for copies.
	maxRecipes, maxUploads = 1 << 16, 4 * maxKept
	// One checkpoint may take 1/memoryShare of a worker's memory, and all of them twice that.
	memoryShare = 8
	// A checkpoint of leastPinned bytes that the program has dropped is looked at after tidyDelay.
	leastPinned, tidyDelay = 1 << 20, time.Second
	defaultCopies          = 2
)

// SetHistorySpan sets, for clusters that are opened later, the work between two looks for a checkpoint,
// and returns what that was. With 0 they keep no history. It is for tests and benchmarks.
func (c *Context) SetHistorySpan(work int64) int64 { return c.historySpan.Swap(work) }

// burden estimates a version's history. The sums count twice what is reached in two ways, and may be infinite.
type burden struct {
	// work is that of the costliest chain, and pins the size of the largest checkpoint that it starts from.
	work, pins float32
	// recipes and uploads are sums: of their number, and of the bytes of plain tensors.
	recipes, uploads float32
}

// checkpoints is the part of a history that bounds it. It is guarded by the history's mutex.
type checkpoints struct {
	// These count since the last checkpoint. There is another look when recentWork reaches nextLook.
	recentWork, nextLook         float32
	recentRecipes, recentUploads int
	// keptBytes is what finished checkpoints take of each worker.
	keptBytes int
	tidyDue   atomic.Bool
}

// weighLocked counts a new recipe, and returns the burden of its outputs.
func (h *history) weighLocked(r *recipe, work float32) (b burden) {
	for _, in := range r.inputs {
		switch {
		case r.gap != 0:
		case in.version != nil:
			own := &in.version.burden
			b = burden{max(b.work, own.work), max(b.pins, own.pins), b.recipes + own.recipes, b.uploads + own.uploads}
		case in.plain != nil && in.plain.spec.Bytes() >= leastCounted:
			b.uploads += float32(in.plain.spec.Bytes())
		}
	}
	b.work, b.recipes = b.work+work+recipeWork, b.recipes+1
	h.recentWork, h.recentRecipes = h.recentWork+work+recipeWork, h.recentRecipes+1
	if h.recentWork >= h.nextLook || h.recentUploads >= maxKept {
		h.due.Store(true)
	}
	return b
}

// bound makes a checkpoint if one is due. If the history is too large all the same, it waits for checkpoints, and then cuts it.
func (h *history) bound(wait exec.Waiter) error {
	if !h.due.Load() || !h.due.Swap(false) {
		return nil
	}
	h.inOrder(h.lookLocked)
	if !h.overflows() {
		return nil
	}
	if err := h.awaitChores(wait); err != nil || !h.overflows() {
		return err
	}
	h.inOrder(func() {
		h.checkpointLocked(h.pickLocked(func(b burden, size float32) bool { return b.recipes > longHistory || b.uploads*worthRatio > size }))
	})
	if err := h.awaitChores(wait); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cutHeaviestLocked(func() bool { return h.uploadBytes > maxUploads }, func(b burden) float32 { return b.uploads })
	h.cutHeaviestLocked(func() bool { return h.recipes > h.recipeLimitLocked() }, func(b burden) float32 { return b.recipes - longHistory })
	return nil
}

// recipeLimitLocked allows for a short history of each live value.
func (h *history) recipeLimitLocked() int { return maxRecipes + 4*len(h.live) }

func (h *history) overflows() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.uploadBytes > maxUploads || h.recipes > h.recipeLimitLocked()
}

// awaitChores gives up if no work finishes for a failure timeout, since a checkpoint may be of an endless loop's result.
func (h *history) awaitChores(wait exec.Waiter) error {
	drained, over, left := h.chores.Drained(), make(chan struct{}), make(chan struct{})
	defer close(left)
	go func() {
		defer close(over)
		for before := math.MaxInt; h.cluster.unfinished.Len() < before; {
			before = h.cluster.unfinished.Len()
			select {
			case <-drained:
				return
			case <-left:
				return
			case <-time.After(h.cluster.options.FailureTimeout):
			}
		}
	}()
	return wait(over)
}

func (h *history) cutHeaviestLocked(goOn func() bool, weight func(burden) float32) {
	for _, s := range slices.SortedFunc(slices.Values(h.live), func(a, b *sharded) int {
		return cmp.Compare(weight(b.version.burden), weight(a.version.burden))
	}) {
		if v := s.version; goOn() && weight(v.burden) > 0 && v.recipe != nil && !s.lostLocked() {
			h.cutLocked(v, gapTooLong)
			v.burden = burden{}
		}
	}
}

func pinsMuch(b burden, size float32) bool { return b.pins >= max(worthRatio*size, leastPinned) }

// lookLocked copies all the values that are worth it, or none yet: those that
// change together must be cut together, or each would keep the others' histories.
func (h *history) lookLocked() {
	byCount := h.recentRecipes >= manyRecipes && h.recipes >= manyRecipes/2
	byUploads := h.recentUploads >= maxKept && h.uploadBytes >= maxKept
	picked := h.pickLocked(func(b burden, size float32) bool {
		return b.work >= max(worthRatio*size, h.span/longHistory) || pinsMuch(b, size) ||
			byCount && b.recipes > longHistory || byUploads && b.uploads > 1.5*size
	})
	size := 0
	for _, p := range picked {
		size += p.size
	}
	if h.recentUploads %= maxKept; byCount || byUploads || h.recentWork >= payRatio*float32(size) {
		h.checkpointLocked(picked)
		if h.recentWork = 0; size > 0 || h.recipes < manyRecipes/2 || byCount {
			h.recentRecipes = 0
		}
	}
	h.nextLook = h.recentWork + max(h.span, float32(len(h.live))*recipeWork/4)
}

// pick is a value for a checkpoint, which takes load bytes of each worker.
type pick struct {
	value      *sharded
	size, load int
}

// pickLocked returns the live values that are worth a copy, as far as they fit.
func (h *history) pickLocked(worth func(b burden, size float32) bool) []pick {
	return h.fittingLocked(h.live, func(v *version) bool { return worth(v.burden, float32(heldBy(v.layout).Bytes())) })
}

func (h *history) fittingLocked(values []*sharded, chosen func(*version) bool) (picked []pick) {
	workers := 0
	for _, member := range h.cluster.Members() {
		if h.countsOn(member.Devices[0]) {
			workers++
		}
	}
	if workers < defaultCopies {
		return nil
	}
	for _, s := range values {
		v := s.version
		if v.layout = s.layoutOf(s.pieces); v.anchored() || v.layout.key == nil || v.gap == gapUnset || !chosen(v) || s.lostLocked() || s.brokenLocked() {
			continue
		}
		p := pick{value: s, size: heldBy(v.layout).Bytes()}
		if p.load = p.size; v.layout.SplitAnywhere() {
			p.load = max(p.size/slices.Min(v.mesh.mesh.Shape), defaultCopies*p.size/min(workers, len(v.mesh.members)))
		}
		picked = append(picked, p)
	}
	share := int(h.roster.memoryLimit.Load() / memoryShare)
	if share == 0 {
		return picked
	}
	slices.SortStableFunc(picked, func(a, b pick) int { return a.load - b.load })
	room := min(share, 2*share-h.keptBytes)
	for i, p := range picked {
		if room -= p.load; room < 0 {
			return picked[:i]
		}
	}
	return picked
}

// checkpointLocked needs meshOrder too if a variable is picked.
func (h *history) checkpointLocked(picked []pick) {
	var started []anchoring
	for _, p := range picked {
		if a, err := h.anchorLocked(p.value, defaultCopies); err == nil {
			a.charge = p.load
			started = append(started, a)
		}
	}
	if len(started) > 0 {
		h.chore(func() {
			for _, a := range started {
				_ = h.complete(a) // then the history stays
			}
		})
	}
}

// shelterLocked makes a checkpoint of what a recipe with a gap gave. Of an upload that is only done
// where it takes no copy: if it is replicated, as a model's weights are.
func (h *history) shelterLocked(r *recipe, about *traits) {
	var values []*sharded
	for _, v := range r.outputs {
		if v.live != nil {
			values = append(values, v.live)
		}
	}
	updates := slices.ContainsFunc(about.written, func(input int) bool { return !about.ignores(input) })
	h.checkpointLocked(h.fittingLocked(values, func(v *version) bool {
		return r.gap == gapCleared || r.gap == gapOnce && !updates || !updates && !v.layout.SplitAnywhere()
	}))
}

// tidySoonLocked is told of a checkpoint that only histories need now.
func (h *history) tidySoonLocked(v *version) {
	if v.burden.pins >= leastPinned && !h.tidyDue.Swap(true) {
		time.AfterFunc(tidyDelay, h.tidy)
	}
}

// tidy cuts the histories of small values that keep large checkpoints, such as the sum of a persisted array.
func (h *history) tidy() {
	if h.tidyDue.Swap(false) && h.cluster.Err() == nil {
		h.inOrder(func() { h.checkpointLocked(h.pickLocked(pinsMuch)) })
	}
}
