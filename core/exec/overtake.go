package exec

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// markUrgentLocked keeps the promise that a waiting job holds up nothing else, when the oldest waits for
// another process or loops. It marks as urgent the jobs that lead to one result: the oldest that the
// client can see and that depends on nothing stuck. Other work would only fill memory with values
// that cannot be used yet.
func (r *room) markUrgentLocked() {
	jobs := r.executor.unfinished.jobs()
	held := map[*Job]bool{}
	for _, p := range r.waiters {
		held[p.value.job] = held[p.value.job] || r.mayPassLocked(p.value)
	}
	for _, j := range jobs {
		if _, waits := held[j]; !j.loops() && (j.claim.arriving.Load() || !waits && j.betweenKernels()) {
			return
		}
	}
	stuck := map[*Job]bool{}
	for i, j := range jobs {
		mayPass, waits := held[j]
		sends := j.Step != nil && (j.Step.runner != nil || len(j.Outputs) == 0)
		dependents, seen := j.dependents()
		switch {
		case stuck[j], waits && !mayPass, !waits && j.claim.started.Load(), sends && r.sending.reaches(j.order-1):
			for _, dependent := range dependents {
				stuck[dependent] = true
			}
		case seen:
			needed := map[*Job]bool{j: true}
			j.claim.urgent = true
			for _, earlier := range slices.Backward(jobs[:i]) {
				if dependents, _ := earlier.dependents(); slices.ContainsFunc(dependents, func(d *Job) bool { return needed[d] }) {
					needed[earlier], earlier.claim.urgent = true, true
				}
			}
			return
		}
	}
}

// betweenKernels reports whether j is a running call that lacks no value, and so only a core.
func (j *Job) betweenKernels() bool {
	s := j.Step
	return j.claim.started.Load() && s != nil && s.runner != nil && !s.table.Waiting() && !s.pulled.Load()
}

// mayPassLocked refuses a call that might not leave room for those that are running. It may wait
// for another process just as they do. One without a loop does not wait for loops to end.
func (r *room) mayPassLocked(w *waiter) bool {
	if w.short || w.kind != wholeJob || w.job.Step == nil {
		return !w.short
	}
	reserved := r.reserved.Load()
	return reserved == 0 || 2*(reserved+w.need) <= tensor.Capacity()-tensor.LiveBytes() || reserved == r.looping.Load() && !w.job.loops()
}

// dependents returns the jobs that wait for j, and whether j matters apart from them.
func (j *Job) dependents() (jobs []*Job, seen bool) {
	add := func(f *Future) (otherOwners bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, w := range f.watchers {
			if dependent, ok := w.(*Job); ok {
				jobs = append(jobs, dependent)
			}
		}
		return int(f.extra) >= len(f.watchers)
	}
	for _, output := range j.Outputs {
		seen = add(output) || seen
	}
	seen = seen || len(jobs) == 0
	if j.ended != nil {
		add(j.ended)
	}
	return jobs, seen
}

func (t *Tracker) oldestJob() *Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.head == nil {
		return nil
	}
	return t.head.job // a marker never stays at the head
}

func (t *Tracker) jobs() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	jobs := make([]*Job, 0, t.count)
	for e := t.head; e != nil; e = e.next {
		if e.job != nil {
			jobs = append(jobs, e.job)
		}
	}
	return jobs
}
