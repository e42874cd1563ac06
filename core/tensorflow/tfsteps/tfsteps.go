// Package tfsteps keeps the values that a process sends by TensorFlow's
// protocol until their receivers pull them with RecvTensor.
//
// That call names a step but no context, so one Table serves the whole
// process, and it often comes before whatever opens the step. A step that
// nobody has opened exists only while such calls wait for it.
package tfsteps

import (
	"context"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
)

// maxEarly bounds the receives that wait for steps which are not open.
var maxEarly = 1 << 14

// ErrOver fails whatever still uses a step that was closed.
var ErrOver = status.Errorf(status.Aborted, "the step is over")

// Table holds a process's steps. The zero value is ready.
type Table struct {
	mu    sync.Mutex
	steps map[int64]*Step
	early int
}

// Step holds the values sent in one step, by rendezvous key. Each key is a
// queue: a send satisfies one receive, and either may come first.
type Step struct {
	table *Table
	id    int64

	// The rest is guarded by table.mu.
	holders int
	early   int // how many of the waiting receives count towards table.early
	parked  lists.Queues[string, outcome]
	waiting lists.Queues[string, chan outcome]
	err     error
}

type outcome struct {
	value rendezvous.Value
	err   error
}

func (t *Table) stepLocked(id int64) *Step {
	s := t.steps[id]
	if s == nil {
		s = &Step{table: t, id: id}
		if t.steps == nil {
			t.steps = map[int64]*Step{}
		}
		t.steps[id] = s
	}
	return s
}

// Open returns the step, which the caller must Close. Several may hold one.
func (t *Table) Open(id int64) *Step {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.stepLocked(id)
	s.holders++
	t.early, s.early = t.early-s.early, 0
	return s
}

// Len counts the steps that hold state.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.steps)
}

// Receive waits for the next value under a key, and the caller owns it. A
// receive that ends with ctx leaves the value for a later one.
func (t *Table) Receive(ctx context.Context, id int64, key string) (rendezvous.Value, error) {
	s, ready, result := t.await(id, key)
	if ready != nil {
		select {
		case result = <-ready:
		case <-ctx.Done():
			if s.withdraw(key, ready) {
				return nil, context.Cause(ctx)
			}
			result = <-ready
		}
	}
	return result.value, result.err
}

// await returns either the outcome, or the channel that it will come on.
func (t *Table) await(id int64, key string) (*Step, chan outcome, outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.steps[id]; (s == nil || s.holders == 0) && t.early >= maxEarly {
		return nil, nil, outcome{err: status.Errorf(status.ResourceExhausted,
			"%d requests are waiting for tensors of steps that have not begun", t.early)}
	}
	s := t.stepLocked(id)
	if s.err != nil {
		return s, nil, outcome{err: s.err}
	}
	if result, ok := s.parked.Pop(key); ok {
		return s, nil, result
	}
	if s.holders == 0 {
		t.early, s.early = t.early+1, s.early+1
	}
	ready := make(chan outcome, 1)
	s.waiting.Push(key, ready)
	return s, ready, outcome{}
}

// withdraw reports whether the receive was still waiting.
func (s *Step) withdraw(key string, ready chan outcome) bool {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(s.waiting[key], ready)
	if i < 0 {
		return false
	}
	if s.waiting[key] = slices.Delete(s.waiting[key], i, i+1); len(s.waiting[key]) == 0 {
		delete(s.waiting, key)
	}
	if s.holders == 0 {
		if t.early, s.early = t.early-1, s.early-1; s.early == 0 {
			delete(t.steps, s.id)
		}
	}
	return true
}

// Park takes over value, also when it fails, and keeps it for one receive of the key.
func (s *Step) Park(key string, value rendezvous.Value) error {
	err := s.offer(key, outcome{value: value})
	if err != nil {
		value.Release()
	}
	return err
}

// Fail makes one receive of the key fail with err, and leaves the step's other keys alone.
func (s *Step) Fail(key string, err error) {
	_ = s.offer(key, outcome{err: err}) // in an aborted step it fails anyway
}

func (s *Step) offer(key string, result outcome) error {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if ready, ok := s.waiting.Pop(key); ok {
		ready <- result
	} else {
		s.parked.Push(key, result)
	}
	return nil
}

// Abort frees what is parked, and until the step is closed fails every
// receive and Park with err. Only the first call counts.
func (s *Step) Abort(err error) {
	s.table.mu.Lock()
	parked := s.abortLocked(err)
	s.table.mu.Unlock()
	release(parked)
}

// Close undoes one Open. The last aborts the step with ErrOver and forgets it.
func (s *Step) Close() {
	var parked map[string][]outcome
	s.table.mu.Lock()
	if s.holders--; s.holders == 0 {
		delete(s.table.steps, s.id)
		parked = s.abortLocked(ErrOver)
	}
	s.table.mu.Unlock()
	release(parked)
}

func (s *Step) abortLocked(err error) (parked map[string][]outcome) {
	if s.err != nil {
		return nil
	}
	for _, queue := range s.waiting {
		for _, ready := range queue {
			ready <- outcome{err: err}
		}
	}
	parked, s.parked, s.waiting, s.err = s.parked, nil, nil, err
	return parked
}

func release(parked map[string][]outcome) {
	for _, queue := range parked {
		for _, result := range queue {
			result.value.Release()
		}
	}
}
