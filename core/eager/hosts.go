package eager

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

const (
	// redialWait is how long a survey waits to learn that a lost worker is back, and redialPause how long it then leaves a silent one.
	redialWait, redialPause = 100 * time.Millisecond, 2 * time.Second
	// A worker that others cannot reach twice within complaintTimeouts does no work of meshes for shunTimeouts. Both count failure timeouts.
	complaintTimeouts, shunTimeouts = 4, 30
)

// hosts says which devices stand in for those of meshes whose workers are lost or leaving. A mesh keeps its positions
// and layouts, so sums keep their order. It is immutable, and nil if every device does its own work.
type hosts struct{ standIns map[*Device]*Device }

func (p *hosts) of(d *Device) *Device {
	if p == nil {
		return d
	}
	return cmp.Or(p.standIns[d], d)
}

// roster is what a history knows of the workers, which it names by task.
type roster struct {
	// losses counts the workers that were lost. changes counts all news of workers, and surveyed those that the hosts reflect.
	losses            atomic.Uint32
	changes, surveyed atomic.Uint64
	// hostless is set while some device has no host that is in reach.
	hostless atomic.Bool
	// memoryLimit is the least of the workers', or 0 until one has told.
	memoryLimit atomic.Int64

	// mu comes after all other locks.
	mu sync.Mutex
	// devices lists those of meshes, and firstMesh has for each the first that it was in.
	devices   []*Device
	firstMesh map[*Device]*Device
	tasks     map[string]*taskState
	latest    loss
}

type taskState struct {
	// absent is set from a loss until the worker is seen again, and removing once it is to be disconnected.
	absent, removing bool
	// news is what the log has yet to say.
	news                             string
	complained, shunnedUntil, silent time.Time
}

type loss struct {
	victim remote.Watched // nil if it was removed
	err    error
	at     time.Time
}

// with calls use under the mutex.
func (r *roster) with(task string, use func(*taskState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		r.tasks = map[string]*taskState{}
	}
	if r.tasks[task] == nil {
		r.tasks[task] = new(taskState)
	}
	use(r.tasks[task])
}

func (r *roster) state(d *Device) (state taskState) {
	r.with(d.worker.Current().Task(), func(t *taskState) { state = *t })
	return state
}

func (r *roster) latestLoss() loss {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

func (d *Device) watched() remote.Watched {
	session, _ := d.worker.Current().(remote.Watched)
	return session
}

func (d *Device) inReach() bool { return d.watched() != nil && d.watched().Down() == nil }

func (h *history) shuns(d *Device) bool { return time.Now().Before(h.roster.state(d).shunnedUntil) }

// countsOn reports whether a device may be given work and copies.
func (h *history) countsOn(d *Device) bool {
	return d.inReach() && !d.watched().Leaving() && !h.roster.state(d).removing && !h.shuns(d)
}

// addMesh gives a new mesh the history, if its workers allow one.
func (h *history) addMesh(mesh *Device) {
	if h.span == 0 || slices.ContainsFunc(mesh.members, func(d *Device) bool { return d.watched() == nil }) {
		return
	}
	mesh.history = h
	r := &h.roster
	r.mu.Lock()
	if r.firstMesh == nil {
		r.firstMesh = map[*Device]*Device{}
	}
	known := len(r.devices)
	for _, d := range mesh.members {
		if r.firstMesh[d] == nil {
			r.firstMesh[d], r.devices = mesh, append(r.devices, d)
		}
	}
	added := r.devices[known:]
	r.mu.Unlock()
	for _, d := range added {
		d.worker.Current().Request(&wirepb.Request{Kind: &wirepb.Request_Stats_{Stats: &wirepb.Request_Stats{}}}, r.noteLimit)
	}
	if slices.ContainsFunc(added, func(d *Device) bool { return !h.countsOn(d) }) {
		h.workersChanged()
	}
}

func (r *roster) noteLimit(response *wirepb.Response, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if limit := response.GetStats()["memory_limit"]; limit > 0 {
		r.memoryLimit.Store(min(limit, cmp.Or(r.memoryLimit.Load(), limit)))
	}
}

// broken is the cluster's remote.Options.Broken, before any work fails.
func (h *history) broken(a, b remote.Session, err error) {
	victim, ok := a.(remote.Watched)
	if !ok || h.cluster.Err() != nil {
		return
	}
	if b != nil {
		h.complain(b)
		return
	}
	r := &h.roster
	r.with(a.Task(), func(t *taskState) {
		if t.complained, t.shunnedUntil = (time.Time{}), (time.Time{}); t.absent {
			return
		}
		if t.absent = true; t.removing || victim.Leaving() {
			victim = nil
		} else {
			t.news = status.Convert(err).Msg
		}
		r.latest = loss{victim, err, time.Now()}
		r.losses.Add(1)
		h.origin.Store(h.cluster.ctx.newIDs(1))
	})
	h.failures.Add(1)
	h.workersChanged()
}

// complain notes that another worker cannot reach this one.
func (h *history) complain(about remote.Session) {
	if watched, ok := about.(remote.Watched); ok && watched.Down() != nil {
		return // that says nothing of a worker that has started again since
	}
	timeout, shunned := h.cluster.options.FailureTimeout, false
	h.roster.with(about.Task(), func(t *taskState) {
		switch since := time.Since(t.complained); {
		case t.absent || since < timeout/2: // the same outage
		case since < complaintTimeouts*timeout:
			t.shunnedUntil, t.news, shunned = time.Now().Add(shunTimeouts*timeout), "worker "+about.Task()+" cannot be reached by the others", true
		default:
			t.complained = time.Now()
		}
	})
	if shunned {
		h.workersChanged()
		time.AfterFunc(shunTimeouts*timeout, h.workersChanged)
	}
}

// sessionChanged is the cluster's remote.Options.Changed.
func (h *history) sessionChanged(s remote.Watched) {
	if h.workersChanged(); s.Leaving() {
		go h.seeOff(s)
	}
}

// victimSince returns the latest session that was lost, if the count of losses has risen.
func (h *history) victimSince(losses uint32) remote.Watched {
	if h.roster.losses.Load() == losses {
		return nil
	}
	return h.roster.latestLoss().victim
}

// workersChanged has the hosts chosen again, and starts the repairs that should not wait for a use.
func (h *history) workersChanged() {
	r := &h.roster
	r.mu.Lock()
	used := len(r.devices) > 0
	r.mu.Unlock()
	if !used || h.cluster.Err() != nil {
		return
	}
	r.changes.Add(1)
	if h.epoch.Add(1); !h.mendDue.Swap(true) {
		h.chore(func() {
			h.mendDue.Store(false)
			_ = h.repairNow(errand{}) // whoever needs what it could not repair is told
		})
	}
}

// awaitHosts returns once the hosts are up to date, and those of the mesh, unless it is nil, are in reach.
func (h *history) awaitHosts(wait exec.Waiter, mesh *Device) error {
	r := &h.roster
	if r.surveyed.Load() == r.changes.Load() && (!r.hostless.Load() || mesh == nil || h.hosts.Load().reach(mesh)) {
		return nil
	}
	failure, err := h.repair(wait, errand{mesh: mesh})
	return cmp.Or(err, failure)
}

func (p *hosts) reach(mesh *Device) bool {
	return !slices.ContainsFunc(mesh.members, func(d *Device) bool { return !p.of(d).inReach() })
}

// survey chooses the hosts. It is a part of a repair.
func (h *history) survey() *hosts {
	r, old := &h.roster, h.hosts.Load()
	changes := r.changes.Load()
	if changes == r.surveyed.Load() && old == nil && !r.hostless.Load() {
		return nil
	}
	r.mu.Lock()
	devices, firstMesh := r.devices, maps.Clone(r.firstMesh)
	r.mu.Unlock()
	var all []*Device
	for _, member := range h.cluster.Members() {
		if member.Devices[0].watched() != nil {
			h.redial(member.Devices[0])
			all = append(all, member.Devices...)
		}
	}
	next, hostless := &hosts{map[*Device]*Device{}}, false
	for _, d := range devices {
		if h.countsOn(d) {
			continue
		}
		host := next.leastBusy(d, firstMesh[d], old, all, h.countsOn)
		if host == nil && !d.inReach() {
			host = next.leastBusy(d, firstMesh[d], old, all, (*Device).inReach)
			hostless = hostless || host == nil
		}
		if host != nil {
			next.standIns[d] = host
		}
	}
	switch {
	case len(next.standIns) == 0:
		next = nil
	case old != nil && maps.Equal(old.standIns, next.standIns):
		next = old
	}
	if h.hosts.Store(next); next != old {
		h.epoch.Add(1)
	}
	r.hostless.Store(hostless)
	r.surveyed.Store(changes)
	h.announce(devices, next)
	return next
}

// redial gives a lost worker a moment to show that it is back, so that nothing moves in vain.
func (h *history) redial(d *Device) {
	silent := false
	ended := d.worker.Current().Err() != nil // then nothing dials the worker until it is asked for a session
	if ended || !d.inReach() && time.Since(h.roster.state(d).silent) > redialPause {
		_, err := d.worker.Session(within(redialWait))
		silent = err != nil
	}
	losses, back := h.roster.losses.Load(), d.inReach()
	h.roster.with(d.worker.Current().Task(), func(t *taskState) {
		if t.absent = t.absent && (!back || losses != h.roster.losses.Load()); silent {
			t.silent = time.Now()
		}
	})
}

// leastBusy returns the device, of d's type and so of its arithmetic, that has the fewest positions in d's mesh. Of
// equals it prefers the present stand-in, and then the next after d, which has the copies of its checkpoints.
func (p *hosts) leastBusy(d, mesh *Device, old *hosts, all []*Device, allowed func(*Device) bool) (best *Device) {
	busy := slices.Concat(mesh.members, slices.Collect(maps.Values(p.standIns)))
	var least []int
	for _, c := range all {
		if c.Name.Type != d.Name.Type || !allowed(c) {
			continue
		}
		score := []int{0, 0, 1, (c.ID - d.ID + math.MaxInt32) % math.MaxInt32}
		for _, other := range busy {
			if other == c {
				score[0]++
			} else if other.worker == c.worker {
				score[1]++
			}
		}
		if old.of(d) == c {
			score[2] = 0
		}
		if best == nil || slices.Compare(score, least) < 0 {
			best, least = c, score
		}
	}
	return best
}

// announce logs a line for each worker that has gone since the last survey, if anything is on a mesh.
func (h *history) announce(devices []*Device, hosts *hosts) {
	h.mu.Lock()
	matters := len(h.live) > 0
	h.mu.Unlock()
	for _, d := range devices {
		var news string
		h.roster.with(d.worker.Current().Task(), func(t *taskState) { news, t.news = t.news, "" })
		if news == "" || !matters {
			continue
		}
		sequel := "its shards are restored on " + hosts.of(d).worker.Current().Task()
		if !hosts.of(d).inReach() {
			sequel = "no worker is left to restore its shards on"
		}
		news, _, _ = strings.Cut(news, ";")
		h.cluster.ctx.notices.add(fmt.Sprintf("%s; %s", news, sequel))
	}
}
