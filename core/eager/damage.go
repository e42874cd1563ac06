package eager

import (
	"cmp"
	"slices"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// lossOf says how a worker's loss has failed a plain handle or taken its value, or is nil.
func lossOf(h *Handle) error {
	if err := h.failure(); err != nil {
		if isLoss(err) {
			return err
		}
		return nil
	}
	if session, ok := h.session.(remote.Watched); ok {
		return session.Down()
	}
	return nil
}

// hasBroken reports whether a plain handle has failed in a way that is no loss.
func hasBroken(h *Handle) bool {
	err := h.failure()
	return err != nil && !isLoss(err)
}

func succeeded(h *Handle) bool { return h.IsDone() && h.failure() == nil }

// voidLocked reports whether the repair of a finished piece has failed, which another may not.
func (s *sharded) voidLocked(position int) bool {
	return s.redone != nil && s.redone[position] != nil && hasBroken(s.redone[position])
}

func (s *sharded) anyLocked(holds func(position int, piece *Handle) bool) bool {
	for position, piece := range s.pieces {
		if holds(position, piece) {
			return true
		}
	}
	return false
}

// brokenLocked reports whether s has failed for good, so that there is nothing to repair.
func (s *sharded) brokenLocked() bool {
	return !s.isVariable() && s.anyLocked(func(i int, piece *Handle) bool { return hasBroken(piece) && !s.voidLocked(i) })
}

func (s *sharded) lostLocked() bool {
	return s.suspect.Load() || s.anyLocked(func(i int, piece *Handle) bool { return lossOf(piece) != nil || s.voidLocked(i) })
}

// interruptedLocked reports whether a loss has kept work on s from finishing.
func (s *sharded) interruptedLocked() bool {
	return s.suspect.Load() || s.anyLocked(func(_ int, piece *Handle) bool { return isLoss(piece.failure()) }) && !s.brokenLocked()
}

// damagedLocked reports whether a live array or variable has a piece that is lost, or that is not on its host.
func (s *sharded) damagedLocked(hosts *hosts) bool {
	misplaced := func(i int, piece *Handle) bool { return piece.device != hosts.of(s.version.mesh.members[i]) }
	return s.version != nil && (s.lostLocked() || s.anyLocked(misplaced)) && !s.brokenLocked()
}

// prepare precedes work on a device, which may be nil. With assigns the first input is a variable whose value does not matter.
func (h *history) prepare(wait exec.Waiter, where *Device, inputs []*Handle, assigns bool) error {
	if where != nil && where.history == nil {
		where = nil
	}
	if err := h.awaitHosts(wait, where); err != nil {
		return err
	}
	if assigns && inputs[0].tracked() {
		// The old value would stay if the new one failed, so it is worth a repair.
		failure, err := h.check(wait, inputs[:1])
		if err == nil && failure != nil {
			err = h.renew(inputs[0].sharded)
		}
		if inputs = inputs[1:]; err != nil {
			return err
		}
	}
	if err := h.ready(wait, inputs...); err != nil {
		return err
	}
	return h.bound(wait)
}

// ready repairs what is known to be lost or misplaced of the inputs. It only spares work that would fail:
// whatever it misses is repaired when someone waits for the result.
func (h *history) ready(wait exec.Waiter, inputs ...*Handle) error {
	failure, err := h.check(wait, inputs)
	if err != nil {
		return err
	}
	return failure
}

func (h *history) check(wait exec.Waiter, inputs []*Handle) (failure, err error) {
	epoch := h.epoch.Load()
	var unchecked []*sharded
	for _, in := range inputs {
		if in.tracked() && in.sharded.checked.Load() != epoch {
			unchecked = append(unchecked, in.sharded)
		}
	}
	if unchecked == nil {
		return nil, nil
	}
	if h.doubts(unchecked) {
		if failure, err = h.repair(wait, errand{needed: unchecked}); failure != nil || err != nil {
			return failure, err
		}
	}
	for _, s := range unchecked {
		s.checked.Store(epoch)
	}
	return nil, nil
}

// doubts reports whether any of these is damaged, or may be about to fail.
func (h *history) doubts(values []*sharded) bool {
	hosts, calm := h.hosts.Load(), h.calmAt.Load() == h.failures.Load()
	if h.roster.surveyed.Load() != h.roster.changes.Load() {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(values, func(s *sharded) bool {
		return s.damagedLocked(hosts) || !calm && s.anyLocked(func(_ int, piece *Handle) bool { return !piece.IsDone() })
	})
}

// await waits until an array is done, in spite of losses. It returns the array's error, and why it gave up.
func (s *sharded) await(wait exec.Waiter) (outcome, err error) {
	h := s.history
	left := h.newPatience()
	for first := true; ; first = false {
		h.mu.Lock()
		pieces := s.pieces
		repairs := h.failures.Load() > 0 && !s.brokenLocked() && h.cluster.Err() == nil &&
			s.anyLocked(func(i int, piece *Handle) bool { return lossOf(piece) != nil || first && s.voidLocked(i) })
		h.mu.Unlock()
		if repairs {
			if !left.more() {
				return nil, h.own(cmp.Or(firstError(pieces, lossOf), errUnsettled))
			}
			if failure, err := h.repair(wait, errand{needed: []*sharded{s}}); failure != nil || err != nil {
				return nil, cmp.Or(err, failure)
			}
			continue
		}
		for _, piece := range pieces {
			if err := piece.settle(wait); err != nil {
				return nil, err
			}
		}
		outcome = firstError(pieces, (*Handle).Err)
		if outcome == nil || h.cluster.Err() != nil || slices.ContainsFunc(pieces, hasBroken) {
			return outcome, nil
		}
	}
}

// The states of sharded.polled.
const (
	notPolled int32 = iota
	polling
	polledInVain
)

// poll reports whether a wait for an array whose pieces are done would end at once. Otherwise it starts a repair.
func (s *sharded) poll() bool {
	h := s.history
	if h.failures.Load() == 0 || h.cluster.Err() != nil {
		return true
	}
	if pieces := s.list(); firstError(pieces, lossOf) == nil || slices.ContainsFunc(pieces, hasBroken) {
		return !slices.ContainsFunc(pieces, func(piece *Handle) bool { return !piece.IsDone() })
	}
	if s.polled.CompareAndSwap(notPolled, polling) {
		go func() {
			if _, err := s.await(h.cluster.ctx.waitToTheEnd); err != nil {
				s.polled.Store(polledInVain)
			} else {
				s.polled.Store(notPolled)
			}
		}()
	}
	return s.polled.Load() == polledInVain
}

// fetchPersistently is Fetch for an array with a history.
func (c *Context) fetchPersistently(caller Caller, h *Handle) (*tensor.Tensor, error) {
	past := h.sharded.history
	caller.persistent = true
	for left := past.newPatience(); ; {
		if err := past.ready(caller.Wait, h); err != nil {
			return nil, err
		}
		caller.group = &group{history: past}
		value, err := c.fetch(caller, h)
		if !isLoss(err) {
			return value, err
		}
		if _, err := h.sharded.await(caller.Wait); err != nil {
			return nil, err
		}
		if !left.more() {
			return nil, past.own(err)
		}
	}
}

// downloadPersistently starts a copy of an array with a history to this process. Its result stays pending through a repair.
func (c *Context) downloadPersistently(caller Caller, h *Handle) (*Handle, error) {
	past := h.sharded.history
	caller.persistent = true
	first, err := c.copy(caller, h, c.CPU)
	if err != nil || succeeded(first) {
		return first, err
	}
	result := newHandle(c.CPU, first.spec)
	h.Retain()
	past.chore(func() {
		defer first.Release()
		<-first.Done()
		value, err := first.future.Result()
		if value = value.RetainIfAny(); isLoss(err) {
			if value, err = c.Fetch(Caller{Site: caller.Site, Wait: c.waitToTheEnd}, h); isLoss(err) {
				past.report(status.At(err, remote.CopyName, "", caller.Site))
			}
		}
		h.Release()
		result.future.Complete(value, err)
	})
	return result, nil
}
