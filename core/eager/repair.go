package eager

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/status"
)

const (
	// calmWait is how long a repair waits for a loss to fail all the work that it will. What is
	// still pending then is taken to be sound, and at worst there is another round.
	calmWait = 50 * time.Millisecond
	// maxRounds bounds the repairs in a row that fail although no worker is lost meanwhile.
	maxRounds = 8
	// hostPoll is the pause between looks for a worker when none is left.
	hostPoll = 20 * time.Millisecond
)

// repairs is the part of a history that runs them, one at a time.
type repairs struct {
	// mendDue is set while a repair that no one waits for has yet to begin.
	mendDue atomic.Bool
	// calmAt is the count of failures when a repair last let them settle, and finishedAt when Sync last saw to them.
	calmAt, finishedAt atomic.Uint64
	// origin is that of the errors which the latest loss causes, and shown the latest one that is logged or seen.
	origin, shown atomic.Uint64
	cancelled     atomic.Pointer[status.Error]

	// repairing comes before meshOrder, and guards the rest.
	repairing sync.Mutex
	// scannedAt is the epoch at which all that is live was last looked at, and securedAt the count of changes when all copies were.
	scannedAt, securedAt uint64
}

// errand is what a repair is asked for. It also takes up the work that was interrupted, and restores
// what has nothing but its copies. A finished array that can be computed again waits until it is needed.
type errand struct {
	needed []*sharded
	// mesh, if set, must have hosts.
	mesh *Device
	// also, if set, picks more to repair where that is possible. It is called under the history's mutex.
	also func(*sharded) bool
}

var (
	errNoHost    = errors.New("no worker is left")
	errUnsettled = status.Errorf(status.Unavailable, "the workers keep failing")
)

// patience ends a loop of repairs that get nowhere.
type patience struct {
	history *history
	losses  uint32
	rounds  int
}

func (h *history) newPatience() patience { return patience{history: h} }

func (p *patience) more() bool {
	if losses := p.history.roster.losses.Load(); losses != p.losses {
		p.losses, p.rounds = losses, 0
	}
	p.rounds++
	return p.rounds <= maxRounds
}

// own returns a loss as the error that the user gets. Those that have one cause count as one.
func (h *history) own(err error) error {
	h.origin.CompareAndSwap(0, h.cluster.ctx.newIDs(1))
	return withOrigin(err, h.origin.Load())
}

// report logs an error from own, unless the user has heard of its cause.
func (h *history) report(err error) {
	if origin := status.Convert(err).Origin; h.shown.Swap(origin) != origin {
		h.cluster.ctx.errors.note(origin, err)
	}
}

func (h *history) seen(origin uint64) {
	if origin == h.origin.Load() {
		h.shown.Store(origin)
	}
}

// repair returns once the work is issued, with why that is impossible, and wait's error. The repair outlasts the wait.
func (h *history) repair(wait exec.Waiter, e errand) (failure, err error) {
	var outcome error
	done := make(chan struct{})
	h.chore(func() {
		defer close(done)
		outcome = h.repairNow(e)
	})
	if err := wait(done); err != nil {
		return nil, err
	}
	return outcome, nil
}

func (h *history) repairNow(e errand) error {
	cancelled := h.cancelled.Load()
	for left := h.newPatience(); ; {
		failure, err := h.attempt(e, cancelled)
		switch latest := h.roster.latestLoss(); {
		case errors.Is(failure, errNoHost) && time.Since(latest.at) < h.cluster.options.FailureTimeout:
			time.Sleep(hostPoll)
		case errors.Is(failure, errNoHost):
			cause := status.Convert(cmp.Or(latest.err, errUnsettled))
			return h.own(status.Errorf(status.Unavailable, "the mesh has no worker left: %s", cause.Msg))
		case !isLoss(err):
			return cmp.Or(err, failure)
		case !left.more():
			if len(e.needed) == 0 { // it was not this errand's work that failed
				return failure
			}
			return h.own(err)
		default:
			e.also = nil
		}
	}
}

// attempt returns why the errand cannot be done, and what went wrong as the work was issued.
func (h *history) attempt(e errand, cancelled *status.Error) (failure, err error) {
	defer status.Recover(&err)
	h.repairing.Lock()
	defer h.repairing.Unlock()
	p := &replay{history: h, ctx: h.cluster.ctx, cancelled: cancelled, probes: map[*version][]*Handle{}}
	if err := p.stopped(); err != nil {
		return nil, err
	}
	defer p.release()
	if p.hosts = h.survey(); e.mesh != nil && !p.hosts.reach(e.mesh) {
		return errNoHost, nil
	}
	if h.failures.Load() != h.calmAt.Load() {
		drained := h.cluster.unfinished.Drained()
		p.ctx.Expect(drained)
		_ = within(calmWait)(drained)
		h.calmAt.Store(h.failures.Load())
	}

	var needed, others []*sharded
	h.inOrder(func() { needed, others = p.choose(e) })
	briefly := within(2 * calmWait)
	for _, values := range p.probes {
		for _, value := range values {
			_ = value.settle(briefly)
		}
	}
	h.inOrder(func() { failure = p.diagnose(needed, others) })
	err = p.run()
	if changes := h.roster.surveyed.Load(); changes != h.securedAt {
		h.securedAt = changes
		h.secureAll()
	}
	return failure, err
}

// choose returns what is damaged of the errand's values and of others, and probes the variables among them.
func (p *replay) choose(e errand) (needed, others []*sharded) {
	h := p.history
	for _, s := range e.needed {
		if s.damagedLocked(p.hosts) {
			needed = append(needed, s)
		}
	}
	if epoch := h.epoch.Load(); epoch != h.scannedAt || e.also != nil {
		h.scannedAt = epoch
		for _, s := range h.live {
			irreplaceable := s.isVariable() || s.version.recipe == nil && s.version.copies == nil
			if (s.interruptedLocked() || irreplaceable && s.lostLocked() || e.also != nil && e.also(s)) && s.damagedLocked(p.hosts) {
				others = append(others, s)
			}
		}
	}
	for _, s := range slices.Concat(needed, others) {
		p.valuesOf(s.version)
	}
	return needed, others
}

// diagnose sets the replay's demand, and returns why the needed values are left out of it, if they are.
func (p *replay) diagnose(needed, others []*sharded) (failure error) {
	strict := true
	d := p.demandFor(needed, strict)
	if d.failure != nil {
		strict = false
		if d = p.demandFor(needed, strict); d.failure != nil {
			failure, others, needed = d.failure, slices.Concat(others, needed), nil
		}
	}
	if len(others) > 0 {
		if d = p.demandFor(slices.Concat(needed, others), strict); d.failure != nil {
			d = p.demandFor(slices.Concat(needed, d.viable(others)), strict)
		}
	}
	p.commit(d)
	return failure
}

// finishWork follows a wait for the cluster's work. It waits until what a loss interrupted is done again, and logs it if it cannot be.
func (h *history) finishWork(wait exec.Waiter) error {
	if h.tidyDue.Load() {
		h.tidy()
	}
	for left := h.newPatience(); ; {
		// A repair starts to copy as it ends.
		for range 2 {
			if err := wait(h.chores.Drained()); err != nil {
				return err
			}
		}
		if h.failures.Load() == h.finishedAt.Load() {
			return nil
		}
		if err := wait(h.cluster.unfinished.Drained()); err != nil {
			return err
		}
		failures := h.failures.Load()
		h.mu.Lock()
		needed := slices.DeleteFunc(slices.Clone(h.live), func(s *sharded) bool { return !s.interruptedLocked() })
		h.mu.Unlock()
		if len(needed) == 0 {
			h.finishedAt.Store(failures)
			continue
		}
		failure, err := h.repair(wait, errand{needed: needed})
		if err == nil {
			err = wait(h.cluster.unfinished.Drained())
		}
		if err != nil {
			return err
		}
		if failure == nil && !left.more() {
			failure = h.own(cmp.Or(h.roster.latestLoss().err, errUnsettled))
		}
		if failure != nil {
			if h.finishedAt.Store(h.failures.Load()); isLoss(failure) {
				h.report(failure)
			}
			return nil
		}
	}
}

// cancel ends the repairs that have begun, and fails the arrays whose work a loss has interrupted.
func (h *history) cancel(err error) {
	h.cancelled.Store(status.Convert(status.At(err, "", "", 0)))
	if h.failures.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.live {
		if s.isVariable() || s.redone != nil || !s.interruptedLocked() {
			continue
		}
		s.pieces = slices.Clone(s.pieces)
		for i, piece := range s.pieces {
			if isLoss(piece.failure()) {
				s.pieces[i] = newHandle(piece.device, piece.spec)
				s.pieces[i].session, s.pieces[i].id = piece.session, h.cluster.ctx.newIDs(1) // which names nothing there
				s.pieces[i].future.Complete(nil, err)
				piece.Release()
			}
		}
	}
}
