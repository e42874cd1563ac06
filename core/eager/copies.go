package eager

import (
	"cmp"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// copies is the values that a version owns on workers, for as long as any array or recipe needs it.
type copies struct {
	held []pieceCopy
	// wanted is the number of workers that should have each piece. With any the version is anchored, and
	// needs no recipe once they do. Without, the copies are those of pieces that are being moved.
	wanted int
	// charged is what it counts for in the history's keptBytes.
	charged int
}

type pieceCopy struct {
	position int
	value    *Handle
}

func (v *version) anchored() bool { return v.copies != nil && v.copies.wanted > 0 }

// addCopyLocked takes over value.
func (h *history) addCopyLocked(v *version, position int, value *Handle) {
	if v.copies == nil {
		v.copies, h.copied[v] = new(copies), struct{}{}
	}
	v.copies.held = append(v.copies.held, pieceCopy{position, value})
}

func (h *history) dropCopiesLocked(v *version, drops func(pieceCopy) bool) {
	v.copies.held = slices.DeleteFunc(v.copies.held, func(c pieceCopy) bool {
		dropped := drops(c)
		if dropped {
			c.value.Release()
		}
		return dropped
	})
	if len(v.copies.held) == 0 {
		h.keptBytes -= v.copies.charged
		v.copies = nil
		delete(h.copied, v)
	}
}

func (h *history) discardCopiesLocked(v *version) {
	h.dropCopiesLocked(v, func(pieceCopy) bool { return true })
}

// anchoring is a version whose copies are on their way.
type anchoring struct {
	version *version
	copies  *copies
	values  []*Handle // not owned
	charge  int
}

// anchorLocked starts to put each piece of a live value on so many workers. For a variable the caller holds meshOrder too.
func (h *history) anchorLocked(s *sharded, wanted int) (anchoring, error) {
	v := s.version
	if v.layout = s.layoutOf(s.pieces); !v.anchored() {
		values := s.pieces
		if s.isVariable() {
			var err error
			if values, err = h.probeLocked(s); err != nil {
				return anchoring{}, err
			}
			defer ReleaseAll(values)
		}
		for position, value := range values {
			h.addCopyLocked(v, position, value.Retain())
		}
	}
	v.copies.wanted, v.burden = max(v.copies.wanted, wanted), burden{pins: float32(heldBy(v.layout).Bytes())}
	a := anchoring{version: v, copies: v.copies, values: lists.Map(v.copies.held, func(c pieceCopy) *Handle { return c.value })}
	a.values = append(a.values, h.secureLocked(v)...)
	return a, nil
}

// complete waits for the copies, and then cuts the version's history. It returns the error of one that failed.
func (h *history) complete(a anchoring) error {
	for _, value := range a.values {
		<-value.Done()
	}
	err := firstError(a.values, func(value *Handle) error { return cmp.Or(value.failure(), lossOf(value)) })
	h.mu.Lock()
	defer h.mu.Unlock()
	switch v := a.version; {
	case v.copies != a.copies:
	case err == nil:
		h.keptBytes += a.charge - v.copies.charged
		v.copies.charged = a.charge
		h.cutLocked(v, gapCopied)
	case v.recipe != nil:
		h.discardCopiesLocked(v)
	default:
		h.dropCopiesLocked(v, func(c pieceCopy) bool { return c.value.failure() != nil })
	}
	return err
}

// secureLocked starts the copies that an anchored version lacks, and returns them, unowned. It drops those that it no longer needs.
func (h *history) secureLocked(v *version) (started []*Handle) {
	twins, hosts, wanted := v.layout.Twins(), h.hosts.Load(), v.copies.wanted
	caller := Caller{Site: QuietSite, group: &group{aside: true}}
	sound := func(value *Handle) bool { return value.failure() == nil && lossOf(value) == nil }
	replaced := make([]bool, len(twins))
	for position, twin := range twins {
		if twin != position {
			continue
		}
		var source *Handle
		var holders []remote.Worker
		for _, c := range v.copies.held {
			if twins[c.position] != twin || !sound(c.value) {
				continue
			}
			if source == nil || c.value.IsDone() {
				source = c.value
			}
			if d := c.value.device; h.countsOn(d) && !slices.Contains(holders, d.worker) {
				holders = append(holders, d.worker)
			}
		}
		replaced[twin] = source != nil
		for source != nil && len(holders) < wanted {
			to := h.nextHolder(v.mesh, position, hosts, holders)
			if to == nil {
				break
			}
			holders = append(holders, to.worker)
			if s := v.live; s != nil && !s.isVariable() && s.pieces[position].device.worker == to.worker && sound(s.pieces[position]) {
				source, to = s.pieces[position], s.pieces[position].device
			}
			value, err := h.cluster.ctx.copy(caller, source, to)
			if err != nil {
				break
			}
			h.addCopyLocked(v, position, value)
			started = append(started, value)
		}
	}
	// A copy that is out of reach may come back, so it stays while there is no other.
	h.dropCopiesLocked(v, func(c pieceCopy) bool {
		return !sound(c.value) && (replaced[twins[c.position]] || c.value.Err() != nil)
	})
	return started
}

// nextHolder returns a device for one more copy of a piece, on a worker that has none, or nil. It is the
// worker's first unless that is of the mesh's type, so that copies leave an accelerator's memory alone.
func (h *history) nextHolder(mesh *Device, position int, hosts *hosts, holders []remote.Worker) *Device {
	members := h.cluster.Members()
	choices := lists.Map(slices.Concat(mesh.members[position:], mesh.members[:position]), hosts.of)
	for _, member := range members {
		choices = append(choices, member.Devices[0])
	}
	for _, d := range choices {
		if slices.Contains(holders, d.worker) || !h.countsOn(d) {
			continue
		}
		for _, member := range members {
			if member.Worker == d.worker && member.Devices[0].Name.Type != d.Name.Type {
				return member.Devices[0]
			}
		}
		return d
	}
	return nil
}

// secureAll replaces the copies that lost and leaving workers had.
func (h *history) secureAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	var started []*Handle
	for v := range h.copied {
		if v.anchored() {
			started = append(started, h.secureLocked(v)...)
		}
	}
	if len(started) > 0 {
		h.chore(func() {
			for _, value := range started {
				<-value.Done()
			}
		})
	}
}

// Persist returns once so many workers have each piece of an array, or of a variable's present value, on a mesh.
// Until it and all that was computed from it are dropped, a copy that is lost is made again.
func (c *Context) Persist(caller Caller, x *Handle, count int) error {
	if !x.tracked() {
		return status.Invalidf("only an array on a mesh of Tensorwire's workers can be persisted, and this one is on %v", x.device)
	}
	h, s := x.sharded.history, x.sharded
	workers := map[remote.Worker]bool{}
	for _, d := range x.device.members {
		workers[d.worker] = true
	}
	for _, member := range h.cluster.Members() {
		workers[member.Worker] = true
	}
	if count < 1 || count > len(workers) {
		return status.Invalidf("copies must be from 1 to the number of workers, which is %d, not %d", len(workers), count)
	}
	for left := h.newPatience(); ; {
		var failure, err error
		if s.isVariable() {
			failure, err = c.awaitVariable(caller, x)
		} else if err = h.ready(caller.Wait, x); err == nil {
			failure, err = s.await(caller.Wait)
		}
		var a anchoring
		if err = cmp.Or(err, failure); err == nil {
			h.inOrder(func() { a, err = h.anchorLocked(s, count) })
		}
		if err != nil {
			return err
		}
		done := make(chan struct{})
		h.chore(func() {
			defer close(done)
			failure = h.complete(a)
		})
		if err := caller.Wait(done); err != nil {
			return err
		}
		if !isLoss(failure) || !left.more() {
			return failure
		}
	}
}
