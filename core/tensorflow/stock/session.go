package stock

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// maxPending bounds the unfinished items that a caller may have on one worker before it waits.
const maxPending = 1 << 12

// session implements remote.Session and exec.Puller. It is up, or down while the
// worker is out of reach, when its tensors may still be there, or it has ended.
type session struct {
	worker    *Worker
	task      string
	listed    []*tfpb.DeviceAttributes // the first is the host's CPU
	contextID uint64
	created   atomic.Bool
	view      atomic.Uint64
	ended     atomic.Pointer[status.Error]
	// ctx ends with the session.
	ctx  context.Context
	stop context.CancelFunc
	wake chan struct{}

	// These belong to the sender.
	addresses  map[string]string // by task, as the worker knows them
	registered map[string]bool
	lastOpID   int64

	// mu is never held while a Completion is called.
	mu         sync.Mutex
	down       error
	values     map[uint64]*value
	pending    map[uint64]*item
	full       chan struct{} // closed when half of maxPending is free
	queue      []*item       // those that wait for the sender alone
	cleanups   pendingCleanups
	steps      map[uint64]*step
	signatures map[signatureKey]*signature
	bound      map[any]*boundComponent
	lastName   int
}

func newSession(w *Worker, listed []*tfpb.DeviceAttributes) *session {
	s := &session{
		worker: w, task: w.task.String(), listed: listed, contextID: rand.Uint64() | 1, wake: make(chan struct{}, 1),
		addresses: map[string]string{w.task.String(): w.address}, registered: map[string]bool{},
		values: map[uint64]*value{}, pending: map[uint64]*item{}, steps: map[uint64]*step{},
		signatures: map[signatureKey]*signature{}, bound: map[any]*boundComponent{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	go s.sendQueue()
	return s
}

func (s *session) Task() string { return s.task }

func (s *session) host() string { return s.listed[0].GetName() }

func (s *session) AsPeer() *wirepb.Peer {
	peer := &wirepb.Peer{Task: s.task, Address: s.worker.address, Stock: &wirepb.Peer_Stock{
		FirstStep: s.worker.firstStep, Incarnations: map[string]uint64{},
	}}
	for _, d := range s.listed {
		peer.Stock.Incarnations[d.GetName()] = d.GetIncarnation()
	}
	return peer
}

func (s *session) Err() error {
	if err := s.ended.Load(); err != nil {
		return copyError(err)
	}
	return nil
}

// copyError copies an error, since the client counts one value as one event.
func copyError(err error) error { return status.At(err, "", "", 0) }

func (s *session) Request(request *wirepb.Request, done func(*wirepb.Response, error)) {
	what := "answer this request"
	switch request.GetKind().(type) {
	case *wirepb.Request_List_:
		done(&wirepb.Response{}, nil)
		return
	case *wirepb.Request_Stats_:
		what = "give stats"
	case *wirepb.Request_Publish_, *wirepb.Request_Lookup_, *wirepb.Request_Unpublish:
		what = "keep published values"
	}
	done(nil, s.worker.errorf(status.Unimplemented, "runs stock TensorFlow, which cannot %s", what))
}

func (s *session) up() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down == nil
}

// room returns nil if more work may be issued, and otherwise a channel to wait on.
func (s *session) room() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down != nil || len(s.pending) < maxPending {
		return nil
	}
	if s.full == nil {
		s.full = make(chan struct{})
	}
	return s.full
}

func (s *session) makeRoomLocked() {
	if s.full != nil && len(s.pending) <= maxPending/2 {
		close(s.full)
		s.full = nil
	}
}

func (s *session) Cancel(err error) { s.failAll(err, nil) }

// failAll reports the unfinished items as failed. They still pass through the sender,
// which keeps each variable's order. Unless down is nil, later items fail with that.
func (s *session) failAll(err, down error) {
	s.mu.Lock()
	if down != nil && (s.down == nil || s.ended.Load() != nil) {
		s.down = down
	}
	unfinished := make([]*item, 0, len(s.pending))
	for _, it := range s.pending {
		unfinished = append(unfinished, it)
	}
	slices.SortFunc(unfinished, func(a, b *item) int { return int(a.id - b.id) })
	for _, it := range unfinished {
		s.failLocked(it, err)
	}
	clear(s.pending)
	s.makeRoomLocked()
	s.mu.Unlock()
	if down != nil {
		s.worker.options.Broken(s, nil, err)
	}
	for _, it := range unfinished {
		it.done.Complete(nil, err)
	}
}

// back reports whether the session can go on now that its worker answers.
func (s *session) back() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended.Load() != nil {
		return false
	}
	s.down = nil
	s.wakeSender()
	return true
}

// end fails the session's tensors with err, and its unfinished work with unfinished.
func (s *session) end(err, unfinished error) {
	if s.ended.CompareAndSwap(nil, status.Convert(err)) {
		s.failAll(unfinished, err)
		s.stop()
	}
}
