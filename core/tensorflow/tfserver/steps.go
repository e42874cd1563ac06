package tfserver

import (
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfsteps"
)

// step is this worker's part in one call of a function that spans tasks, or
// in a session's eager copies. It is a rendezvous.Rendezvous whose values
// wait in the process's table until they are pulled, from here or from afar.
type step struct {
	session *session
	id      int64
	parked  *tfsteps.Step
	// ctx ends, with the cause, when the step fails or ends.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// newStep returns a step that the caller must end, once.
func (s *session) newStep(id int64) *step {
	ctx, cancel := context.WithCancelCause(s.executor.Context())
	return &step{s, id, s.server.steps.Open(id), ctx, cancel}
}

// abort stops the step's work here, and fails the other tasks' receives with err.
func (s *step) abort(err error) {
	s.parked.Abort(err)
	s.cancel(err)
}

func (s *step) end() {
	s.parked.Close()
	s.cancel(tfsteps.ErrOver)
}

// Send implements rendezvous.Rendezvous.
func (s *step) Send(edge rendezvous.Edge, value rendezvous.Value) error {
	return s.parked.Park(tfrpc.FormatKey(edge), value)
}

// Recv implements rendezvous.Rendezvous.
func (s *step) Recv(edge rendezvous.Edge, deliver func(rendezvous.Value, error)) {
	go func() { deliver(s.receive(s.ctx, edge)) }()
}

func (s *step) receive(ctx context.Context, edge rendezvous.Edge) (_ rendezvous.Value, err error) {
	defer status.Recover(&err)
	if _, own := s.session.cluster.Load().own[edge.From]; own {
		return s.session.server.steps.Receive(ctx, s.id, tfrpc.FormatKey(edge))
	}
	from, err := parseFull(edge.From)
	if err != nil {
		return nil, err
	}
	conn, err := s.session.peer(from)
	if err != nil {
		return nil, err
	}
	value, err := conn.RecvTensor(ctx, s.id, edge, s.session.codec)
	if ctx.Err() == nil {
		err = relayed(err, from)
	}
	return value, err
}

// maxOpenSteps bounds the steps that a session's callers have not cleaned up.
const maxOpenSteps = 1 << 16

// steps holds the steps that other tasks drive, from a component's start until
// their cleanup: what it sent is often pulled after it has ended. The zero value is ready.
type steps struct {
	mu     sync.Mutex
	byID   map[int64]*step
	closed bool
}

// join returns the step, which several components may share.
func (t *steps) join(s *session, id int64) (*step, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
		return nil, errClosed
	case t.byID[id] != nil:
	case len(t.byID) >= maxOpenSteps:
		return nil, status.Errorf(status.ResourceExhausted, "%d function calls have not been cleaned up", len(t.byID))
	case t.byID == nil:
		t.byID = map[int64]*step{}
		fallthrough
	default:
		t.byID[id] = s.newStep(id)
	}
	return t.byID[id], nil
}

func (t *steps) end(id int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.byID[id]; s != nil {
		delete(t.byID, id)
		s.end()
	}
}

func (t *steps) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.byID {
		s.end()
	}
	t.byID, t.closed = nil, true
}
