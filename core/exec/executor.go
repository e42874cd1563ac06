package exec

import (
	"container/heap"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/exec/graphrun"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
)

// Executor schedules jobs. Ready jobs start oldest first, a few at a time; a
// quick one that is ready when submitted runs on the submitter's goroutine. Where
// memory is tight, they also wait for it: see room.
type Executor struct {
	// OpsRun counts the kernels that were started.
	OpsRun atomic.Int64
	// Profile is told of each kernel.
	Profile profile.Tap

	base       context.Context
	epoch      atomic.Pointer[epoch]
	submitted  atomic.Uint64
	unfinished Tracker
	chainMu    sync.Mutex
	room       room
	lane       lane

	mu       sync.Mutex
	ready    jobHeap
	starved  []*Job // short of memory, until another job ends
	runners  int
	running  int
	finished uint64
}

// epoch is the context of all the work between two calls of Cancel.
type epoch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// NewExecutor returns an executor whose kernels see base's values. It holds no
// goroutine while idle, so it needs no closing.
func NewExecutor(base context.Context) *Executor {
	e := new(Executor)
	e.room.executor, e.room.changed = e, make(chan struct{}, 1)
	e.base = graphrun.WithMonitor(base, graphrun.Monitor{Ops: &e.OpsRun, Profile: &e.Profile})
	e.epoch.Store(e.newEpoch())
	return e
}

func (e *Executor) newEpoch() *epoch {
	ctx, cancel := context.WithCancelCause(e.base)
	return &epoch{ctx, cancel}
}

// Context returns the context that the next Cancel ends.
func (e *Executor) Context() context.Context { return e.epoch.Load().ctx }

// Cancel fails with cause the submitted jobs that have not started, as their
// inputs come, and asks running ones to stop. Later jobs run as usual.
func (e *Executor) Cancel(cause error) { e.epoch.Swap(e.newEpoch()).cancel(cause) }

// Unfinished lists the jobs that outlived their Submit.
func (e *Executor) Unfinished() *Tracker { return &e.unfinished }

// Submit takes over j. It never waits for other work. It reports
// whether j has ended and nothing refers to it, so that its memory may serve again.
func (e *Executor) Submit(j *Job) (free bool) {
	j.executor, j.ctx, j.order = e, e.Context(), e.submitted.Add(1)
	j.missing.Store(1)
	if j.Step != nil {
		j.Step.job.Store(j)
	}
	for _, input := range j.Inputs {
		if !input.IsDone() {
			j.await(input)
		}
	}
	if len(j.Uses) > 0 {
		e.joinChains(j)
	}
	if j.On != nil {
		e.lane.enter(j)
	} else if j.missing.Load() == 1 && j.attempt(true, true) == handled {
		return !j.tracked && j.Step == nil && len(j.Uses) == 0
	}
	e.track(j)
	j.futureDone()
	return false
}

func (e *Executor) track(j *Job) {
	if !j.tracked {
		j.tracked, j.entry.job = true, j
		e.unfinished.Add(&j.entry)
	}
}

// RunKernel runs a prepared call, issued from site, on the caller's goroutine.
func (e *Executor) RunKernel(call *ops.Call, site int64) error {
	e.OpsRun.Add(1)
	if recorder := e.Profile.Load(); recorder != nil {
		defer recorder.Span(profile.Series{Kind: profile.Op, Name: call.Name, Device: call.Device, Site: site}, time.Now())
	}
	return call.Run()
}

func (e *Executor) schedule(j *Job) {
	e.mu.Lock()
	heap.Push(&e.ready, j)
	// Two at least, so that one long kernel does not hold up all else. A runner
	// that is between jobs will take this one, so it needs no other.
	start := e.runners < max(2, parallel.Threads()) && len(e.ready) > e.runners-e.running
	if start {
		e.runners++
	}
	e.mu.Unlock()
	if start {
		go e.run()
	}
}

func (e *Executor) run() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.ready) > 0 {
		j := heap.Pop(&e.ready).(*Job)
		e.running++
		finishedBefore := e.finished
		e.mu.Unlock()
		result := j.attempt(false, true)
		e.mu.Lock()
		if result == shortOfMemory && e.running == 1 && e.finished == finishedBefore {
			e.mu.Unlock()
			result = j.attempt(false, false) // nothing is left that could free memory
			e.mu.Lock()
		}
		e.running--
		if result == shortOfMemory {
			e.starved = append(e.starved, j)
			if e.running > 0 {
				continue
			}
		} else {
			e.finished++
		}
		for _, waiting := range e.starved {
			heap.Push(&e.ready, waiting)
		}
		e.starved = nil
	}
	e.runners--
}

type jobHeap []*Job

func (h jobHeap) Len() int           { return len(h) }
func (h jobHeap) Less(i, j int) bool { return h[i].order < h[j].order }
func (h jobHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *jobHeap) Push(j any)        { *h = append(*h, j.(*Job)) }

func (h *jobHeap) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return j
}
