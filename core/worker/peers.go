package worker

import (
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// peers holds a session's links with other workers. Values flow from the one that dials.
type peers struct {
	mu       sync.Mutex
	err      error // set once closed
	outbound map[*peerRoute]*link.Dialed
	inbound  map[uint64]*link.Accepted
	// sent and received count for the links that are gone.
	sent, received int64
}

func (p *peers) close(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = cause
	for _, l := range p.outbound {
		l.Close(cause)
	}
	for _, l := range p.inbound {
		l.Close(cause)
	}
}

func (p *peers) bytes() (sent, received int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sent, received = p.sent, p.received
	for _, l := range p.outbound {
		sent += l.BytesSent.Load()
	}
	for _, l := range p.inbound {
		received += l.BytesReceived.Load()
	}
	return sent, received
}

func (s *session) addPeer(d *wire.Decoder) {
	peer := new(wirepb.Peer)
	if d.Message(peer); d.Err() == nil {
		s.routes = maps.Clone(s.routes)
		if s.routes[peer.GetTask()] = s.foreign.Route(peer); s.routes[peer.GetTask()] == nil {
			s.routes[peer.GetTask()] = &peerRoute{session: s, peer: peer}
		}
	}
}

// peerRoute leads to the same client's session on another worker, and dials it when first used.
type peerRoute struct {
	session *session
	peer    *wirepb.Peer
	// pushing is held for reading from taking the link until the value is queued on it.
	pushing sync.RWMutex
	used    atomic.Bool
}

// Push implements exec.Route.
func (r *peerRoute) Push(step uint64, edge rendezvous.Edge, value rendezvous.Value) error {
	r.pushing.RLock()
	defer r.pushing.RUnlock()
	r.used.Store(true)
	l, err := r.link()
	if err != nil {
		value.Release()
		return err
	}
	if err := l.Push(step, edge, value); err != nil {
		return err
	}
	return l.Err() // if it closed meanwhile, no one else reports this value as lost
}

func (r *peerRoute) link() (*link.Dialed, error) {
	s := r.session
	p := &s.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.outbound[r]; l != nil || p.err != nil {
		return l, p.err
	}
	var l *link.Dialed
	handler := new(peerHandler)
	l = link.Dial(handler, link.Target{
		Address: r.peer.GetAddress(), Credentials: s.server.config.Credentials, SharedMemory: s.sharedMemory,
		Hello:   &wirepb.Hello{Session: r.peer.GetSession(), PeerLink: rand.Uint64() | 1, Open: &wirepb.OpenSession{}},
		Timeout: s.timeout, Heartbeat: link.HeartbeatFor(s.timeout, inboundTimeouts*s.timeout),
		Back:  func() {},
		Lost:  func(err error) { r.giveUp(l, err) },
		Ended: func(err error) { r.giveUp(l, err) },
	})
	if p.outbound == nil {
		p.outbound = map[*peerRoute]*link.Dialed{}
	}
	p.outbound[r], handler.link = l, l.Link
	l.Start()
	go r.closeWhenIdle(l)
	return l, nil
}

// closeWhenIdle closes a link that has carried nothing for a failure timeout. Otherwise the
// heartbeats and rings of idle workers would grow with the square of their number.
func (r *peerRoute) closeWhenIdle(l *link.Dialed) {
	ticker := time.NewTicker(r.session.timeout)
	defer ticker.Stop()
	for {
		select {
		case <-l.Closed():
			return
		case <-ticker.C:
		}
		if !r.used.Swap(false) && r.pushing.TryLock() {
			if l.Settled() {
				r.giveUp(l, nil)
			}
			r.pushing.Unlock()
		}
	}
}

// giveUp closes a link, so that the next value dials anew. The receivers of
// values that it may have lost would wait for ever, so the client is told.
func (r *peerRoute) giveUp(l *link.Dialed, cause error) {
	s := r.session
	s.peers.mu.Lock()
	if s.peers.outbound[r] == l {
		delete(s.peers.outbound, r)
		s.peers.sent += l.BytesSent.Load()
	}
	s.peers.mu.Unlock()
	code, reason := status.Unavailable, "it does not answer"
	if cause != nil {
		reason = cause.Error()
	}
	if refusal, ok := cause.(*link.Refusal); ok && status.CodeOf(refusal.Err) == status.Unauthenticated { //nolint:errorlint // never wrapped
		code = status.Unauthenticated
	}
	err := status.Errorf(code, "worker %v cannot reach worker %s at %s: %s",
		s.home.TaskName(), r.peer.GetTask(), r.peer.GetAddress(), reason)
	if l.Close(err) {
		b := wire.AppendBytes(wire.AppendBytes(append(s.client.Begin(), byte(wire.PeerLost)), r.peer.GetTask()), r.peer.GetSession())
		s.client.End(wire.AppendError(b, err), link.Now)
	}
}

// inboundTimeouts is how many failure timeouts a silent inbound link is kept, long after its dialer gave up.
const inboundTimeouts = 4

func (s *session) inboundLink(hello *wirepb.Hello) (*link.Accepted, error) {
	p, id := &s.peers, hello.GetPeerLink()
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.inbound[id]; l != nil {
		return l, nil
	}
	if p.err != nil || hello.GetOpen() == nil {
		return nil, status.Errorf(status.NotFound, "the link is unknown there")
	}
	handler := &peerHandler{session: s}
	l := &link.Accepted{Link: link.New(handler, s.timeout)}
	handler.link = l.Link
	if p.inbound == nil {
		p.inbound = map[uint64]*link.Accepted{}
	}
	p.inbound[id] = l
	go func() {
		l.Silent(inboundTimeouts * s.timeout)
		l.Close(status.Errorf(status.Unavailable, "the other worker fell silent"))
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.inbound, id)
		p.received += l.BytesReceived.Load()
	}()
	return l, nil
}

// peerHandler takes values from another worker. The dialer's has no session, and takes nothing.
type peerHandler struct {
	session *session
	link    *link.Link
}

func (h *peerHandler) Items(batch []byte) error {
	d := wire.NewDecoder(batch)
	for d.More() {
		switch kind := wire.Kind(d.Byte()); {
		case kind == wire.Value && h.session != nil:
			h.link.DeliverValue(&d, &h.session.steps)
		case kind == wire.Keep || kind == wire.Resume || kind == wire.Repaid:
			h.link.HandleItem(kind, &d)
		default:
			d.Fail("only values pass between workers")
		}
	}
	return d.Err()
}

func (h *peerHandler) Place(
	label []byte, dtype tensor.DType, shape tensor.Shape, allocate tensor.Allocator,
) (*tensor.Tensor, exec.Later, error) {
	if h.session == nil {
		return nil, nil, status.Invalidf("values flow from the worker that dials")
	}
	return h.session.Place(label, dtype, shape, allocate)
}

func (h *peerHandler) Bulk(label []byte, t *tensor.Tensor, err error) {
	if h.session == nil {
		t.Release()
		return
	}
	h.session.Bulk(label, t, err)
}
