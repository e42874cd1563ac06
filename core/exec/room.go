package exec

import (
	"container/heap"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// Work that needs no more than smallNeed never waits: a client can queue only so much of it.
	smallNeed = 1 << 10
	// After stallTime without progress, work that does not depend on the oldest may pass it.
	stallTime = 50 * time.Millisecond
	// graceTime is how long the oldest work waits for memory that younger work or the client may free.
	graceTime = 500 * time.Millisecond
	// maxTaken bounds the list of what is ahead, which beside an endless loop is never cleared.
	maxTaken = 1 << 12
)

// room makes work that runs ahead wait for memory, so that a program fits if it would step by step.
//
// The oldest unfinished work always goes ahead. Younger work may take a quarter of the free memory,
// and then waits its turn. Work whose allocation fails waits until memory is freed, and fails only
// when it is the oldest. So work waits only for older work, here or on another worker, and waits
// cannot form a circle. A value that this process has sent counts as unfinished until it has arrived.
// The disk of a worker that spills is not counted as free, so running ahead does not fill it.
type room struct {
	executor *Executor
	// reserved sums the needs of admitted, unfinished jobs, and looping those of calls that may never end.
	reserved, looping atomic.Int64
	// kernels counts those that run for calls without loops. computed is set as one starts or ends.
	kernels  atomic.Int32
	computed atomic.Bool
	watched  atomic.Bool // a goroutine runs watch
	changed  chan struct{}

	// mu is taken under a link's lock, and never held while a waiter resumes.
	mu      sync.Mutex
	waiters oldestFirst[*waiter]
	// taken lists what work took while it was not the oldest, and ahead is its sum.
	taken oldestFirst[int64]
	ahead int64
	// sending lists the values on their way out, and whether each has arrived.
	sending oldestFirst[*bool]
	// gaveUp is when work last waited in vain.
	gaveUp time.Time
}

// claim is what the room knows of a job.
type claim struct {
	reserved, spent atomic.Int64
	// started is set once Start is called, and arriving while a value for it is being read.
	started, arriving atomic.Bool
	// urgent is set when the job may pass older work. It is guarded by the room's mutex.
	urgent bool
	// admitted and retry belong to whoever runs the job.
	admitted bool
	retry    *waiter
}

// A waiter is a job, or a kernel or an incoming value of one, that lacks memory.
type waiter struct {
	job  *Job
	kind waiterKind
	need int64
	// resume must not block.
	resume func()

	// short is set once an allocation has failed. It is tried again when tensors hold less than
	// live, and a last time when there is nothing left to wait for.
	short, last bool
	live        int64
	since       time.Time
}

type waiterKind int

const (
	wholeJob waiterKind = iota
	kernel
	arrival
)

// farFromLimit reports whether memory is so far from the limit that nothing need be counted.
func (r *room) farFromLimit(need int64) bool {
	limit := tensor.Capacity()
	return need <= smallNeed || limit == 0 || tensor.LiveBytes()+r.reserved.Load()+need <= limit/16
}

// oldestLocked returns the place of the oldest unfinished work, and forgets what is no longer ahead.
func (r *room) oldestLocked() uint64 {
	oldest := uint64(math.MaxUint64)
	if j := r.executor.unfinished.oldestJob(); j != nil {
		oldest = j.order
	}
	for len(r.sending) > 0 && *r.sending[0].value {
		r.sending.take()
	}
	if len(r.sending) > 0 {
		oldest = min(oldest, r.sending[0].order)
	}
	// The next job's place holds what came early for it.
	for r.taken.reaches(min(oldest, r.executor.submitted.Load())) {
		r.ahead -= r.taken.take()
	}
	return oldest
}

func (r *room) noteTakenLocked(order uint64, bytes int64) {
	if r.ahead += bytes; len(r.taken) < maxTaken {
		r.taken.add(order, bytes)
	} else {
		last := &r.taken[maxTaken-1] // a leaf of the heap, whose place may rise
		last.order, last.value = max(last.order, order), last.value+bytes
	}
	r.oldestLocked()
}

// fitsAheadLocked reports whether work that is not the oldest may take so much.
func (r *room) fitsAheadLocked(need int64) bool {
	live := tensor.LiveBytes()
	return 3*min(r.ahead, live)+2*r.reserved.Load()+4*need <= tensor.Capacity()-live
}

// admit reports whether w may go on now. Otherwise it will be resumed.
func (r *room) admit(w *waiter) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	admitted := r.tryAdmitLocked(w)
	if !admitted {
		r.enqueueLocked(w)
	}
	return admitted
}

func (r *room) tryAdmit(w *waiter) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tryAdmitLocked(w)
}

func (r *room) tryAdmitLocked(w *waiter) bool {
	order := w.job.order
	admitted := order <= r.oldestLocked() || w.job.claim.urgent || !r.waiters.reaches(order) && r.fitsAheadLocked(w.need)
	if admitted {
		r.grantLocked(w)
	}
	return admitted
}

func (r *room) grantLocked(w *waiter) {
	if w.kind == wholeJob {
		w.job.reserve(w.need)
	} else {
		r.noteTakenLocked(w.job.order, w.need)
	}
}

// retry reports whether w, whose allocation has failed, will be resumed. Otherwise it must fail.
func (r *room) retry(w *waiter) bool {
	if w.last {
		return false
	}
	if !w.short {
		w.short, w.live = true, math.MaxInt64
	}
	w.live, w.since = min(w.live, tensor.HeldBytes()), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enqueueLocked(w)
	return true
}

func (r *room) enqueueLocked(w *waiter) {
	r.waiters.add(w.job.order, w)
	if !r.watched.Swap(true) {
		go r.watch()
	} else if r.waiters[0].value == w {
		r.wakeWatcher()
	}
}

// wakeWatcher says that a waiter's turn may have come.
func (r *room) wakeWatcher() {
	if r.watched.Load() {
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
}

// watch resumes waiters until there are none. Memory is freed in too many places to be told of
// each, so it also looks by itself, the less often the longer nothing happens.
func (r *room) watch() {
	var oldest uint64
	var moved, computed, swept time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, stallTime) {
		r.mu.Lock()
		if len(r.waiters) == 0 {
			r.watched.Store(false)
			r.mu.Unlock()
			return
		}
		now := time.Now()
		if present := r.oldestLocked(); present != oldest {
			oldest, moved = present, now
		}
		if r.computed.Swap(false) {
			computed = now
		}
		stalled := min(now.Sub(moved), now.Sub(computed)) >= stallTime
		var due []*waiter
		if r.dueLocked(r.waiters[0].value, oldest, moved) {
			due = append(due, r.waiters.take())
		} else if now.Sub(swept) >= stallTime || stalled && pause < stallTime/8 {
			if stalled && r.idle() {
				r.markUrgentLocked()
			}
			due, swept = r.sweepLocked(oldest, moved), now
		}
		for _, w := range due {
			if !w.short && !w.job.abandoned() {
				r.grantLocked(w)
			}
		}
		r.mu.Unlock()

		for _, w := range due {
			w.resume()
		}
		if len(due) > 0 {
			if pause = time.Millisecond / 2; !due[0].short {
				continue
			}
		}
		select {
		case <-r.changed:
		case <-time.After(pause):
		}
	}
}

// sweepLocked takes out the waiters that are due wherever they stand in line.
func (r *room) sweepLocked(oldest uint64, moved time.Time) (due []*waiter) {
	r.waiters = slices.DeleteFunc(r.waiters, func(p placed[*waiter]) bool {
		w := p.value
		if (w.short || w.job.claim.urgent || w.job.abandoned()) && r.dueLocked(w, oldest, moved) {
			due = append(due, w)
			return true
		}
		return false
	})
	heap.Init(&r.waiters)
	return due
}

// dueLocked reports whether w's wait is over. moved is when the oldest work became that.
func (r *room) dueLocked(w *waiter, oldest uint64, moved time.Time) bool {
	j := w.job
	switch {
	case j.abandoned():
		return true
	case !w.short:
		return j.order <= oldest || j.claim.urgent || r.fitsAheadLocked(w.need)
	case tensor.HeldBytes() < w.live:
		return true
	case j.order > oldest || !r.idle() || j.Step != nil && j.Step.kernels.Load() > 0:
		return false
	case w.kind == kernel && r.sending.reaches(j.order): // what its own call has sent
		return false
	}
	others := w.kind == arrival || len(r.sending) > 0 || r.reserved.Load() > j.claim.reserved.Load()
	// A line of work that does not fit waits once, not once for each.
	hopeless := time.Since(r.gaveUp) < stallTime && len(r.sending) == 0
	if w.last = !others || hopeless || min(time.Since(w.since), time.Since(moved)) >= graceTime; w.last && others {
		r.gaveUp = time.Now()
	}
	return w.last
}

// idle reports whether no kernel runs, but for those of loops.
func (r *room) idle() bool {
	e := r.executor
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.runners == 0 && r.kernels.Load() == 0
}
