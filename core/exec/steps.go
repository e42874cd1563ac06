package exec

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
)

// Route carries a step's values to another process.
type Route interface {
	// Push takes over value, also when it fails, and does not block.
	Push(step uint64, edge rendezvous.Edge, value rendezvous.Value) error
}

// Puller is a Route to a process that keeps what it sends until it is asked for it.
type Puller interface {
	// Pull calls deliver exactly once, at the latest when ctx ends.
	Pull(ctx context.Context, step uint64, edge rendezvous.Edge, deliver func(rendezvous.Value, error))
}

// Routes maps task names to routes. It is not changed once a step holds it.
type Routes map[string]Route

// Step is one process's part in a copy or a function call. It implements
// rendezvous.Rendezvous: an edge to a task among its routes leaves the process.
type Step struct {
	id    uint64
	table rendezvous.Table
	owner *Steps

	// These are set when the step is declared.
	routes Routes
	ctx    context.Context
	cancel context.CancelCauseFunc

	// runner is set for a call, before job is.
	runner Runner
	// job is the one that has this as its Step, once it is submitted.
	job atomic.Pointer[Job]
	// kernels counts those that Compute is running.
	kernels atomic.Int32
	// pulled is set once it has asked a Puller for a value.
	pulled atomic.Bool
}

// Steps holds one client's open steps in this process. Step ids rise, so a
// value for an unknown step is either early, and kept, or late, and dropped.
// The zero value is ready.
type Steps struct {
	// Profile is told of each value that leaves the process or arrives.
	Profile profile.Tap

	mu    sync.Mutex
	open  map[uint64]*Step
	early map[uint64]*Step
	// earlyOrder lists early's steps, so that declaring one does not visit the rest.
	earlyOrder oldestFirst[*Step]
	latest     uint64
}

var errStepOver = status.Errorf(status.Aborted, "the step is over")

// Declare opens a step, whose id must be above all earlier ones. The caller ends it.
func (s *Steps) Declare(ctx context.Context, id uint64, routes Routes) *Step {
	s.mu.Lock()
	step := s.early[id]
	if step == nil {
		step = &Step{id: id, owner: s}
	}
	skipped := slices.DeleteFunc(s.passLocked(id), func(other *Step) bool { return other == step })
	if repeated := s.open[id]; repeated != nil {
		skipped = append(skipped, repeated)
	}
	step.routes = routes
	step.ctx, step.cancel = context.WithCancelCause(ctx)
	if s.open == nil {
		s.open = map[uint64]*Step{}
	}
	s.open[id] = step
	s.mu.Unlock()
	for _, other := range skipped {
		other.table.Abort(errStepOver)
	}
	return step
}

// passLocked notes that no step up to id is still to come, and returns those that had early values.
func (s *Steps) passLocked(id uint64) (passed []*Step) {
	for s.latest = max(s.latest, id); s.earlyOrder.reaches(id); {
		step := s.earlyOrder.take()
		delete(s.early, step.id)
		passed = append(passed, step)
	}
	return passed
}

// Deliver takes over a value from another process, or fails the step with the
// error that kept the value from arriving.
func (s *Steps) Deliver(id uint64, key rendezvous.Key, value rendezvous.Value, err error) {
	if recorder := s.Profile.Load(); recorder != nil {
		recorder.Arrived(id, key, value)
	}
	s.mu.Lock()
	step := s.open[id]
	if step == nil && id > s.latest {
		if step = s.early[id]; step == nil {
			if s.early == nil {
				s.early = map[uint64]*Step{}
			}
			step = &Step{id: id, owner: s}
			s.early[id] = step
			s.earlyOrder.add(id, step)
		}
	}
	s.mu.Unlock()
	switch {
	case step == nil:
		value.Release()
	case err != nil:
		step.table.Abort(err)
	default:
		if j := step.job.Load(); j != nil {
			j.claim.arriving.Store(false)
		}
		_ = step.table.Send(rendezvous.Edge{Key: key}, value) // it fails only if the step has
	}
}

// Abort fails a step. One that has not been declared never will be, nor any before it.
func (s *Steps) Abort(id uint64, err error) {
	s.mu.Lock()
	step, skipped := s.open[id], s.passLocked(id)
	s.mu.Unlock()
	if step != nil {
		step.Abort(err)
	}
	for _, other := range skipped {
		other.table.Abort(err)
	}
}

// AbortAll fails every open step. Values that came early are for later ones, and stay.
func (s *Steps) AbortAll(err error) {
	s.mu.Lock()
	open := slices.Collect(maps.Values(s.open))
	s.mu.Unlock()
	for _, step := range open {
		step.Abort(err)
	}
}

// Close fails every step, and drops whatever came early or arrives later.
func (s *Steps) Close(err error) {
	s.Abort(math.MaxUint64, err)
	s.AbortAll(err)
}

// Len counts the steps that hold state.
func (s *Steps) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open) + len(s.early)
}

// Context ends, with the cause, when the step is aborted.
func (s *Step) Context() context.Context { return s.ctx }

// Abort fails the step's receives and ends its context.
func (s *Step) Abort(err error) {
	s.cancel(err)
	s.table.Abort(err)
}

// End frees the step's state.
func (s *Step) End() {
	s.owner.mu.Lock()
	if s.owner.open[s.id] == s {
		delete(s.owner.open, s.id)
	}
	s.owner.mu.Unlock()
	s.Abort(errStepOver)
}

// TaskOf returns the task part of a full device name.
func TaskOf(device string) string {
	if i := strings.LastIndex(device, "/device:"); i >= 0 {
		return device[:i]
	}
	return device
}

// Send implements rendezvous.Rendezvous.
func (s *Step) Send(edge rendezvous.Edge, value rendezvous.Value) error {
	if s.ctx.Err() != nil {
		value.Release()
		return context.Cause(s.ctx)
	}
	if route := s.routes[TaskOf(edge.To)]; route != nil {
		if recorder := s.owner.Profile.Load(); recorder != nil {
			recorder.Sent(s.id, edge, value)
		}
		if _, pulled := route.(Puller); !pulled {
			value = s.whileSent(value)
		}
		return route.Push(s.id, edge, value)
	}
	if TaskOf(edge.To) != TaskOf(edge.From) {
		value.Release()
		return status.Errorf(status.FailedPrecondition, "no route from %s to %s", edge.From, edge.To)
	}
	return s.table.Send(edge, value)
}

// Recv implements rendezvous.Rendezvous.
func (s *Step) Recv(edge rendezvous.Edge, deliver func(rendezvous.Value, error)) {
	if puller, ok := s.routes[TaskOf(edge.From)].(Puller); ok {
		s.pulled.Store(true)
		puller.Pull(s.ctx, s.id, edge, deliver)
		return
	}
	s.table.Recv(edge, deliver)
}
