package worker

import (
	"cmp"
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfsteps"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// stockPeers holds a session's dealings with stock TensorFlow workers, which
// pull what they receive. A value may wait for that after our part of its step
// has ended, so the client says how long to hold a step.
type stockPeers struct {
	mu    sync.Mutex
	err   error // set once closed
	held  map[int64]*tfsteps.Step
	conns map[string]*tfrpc.Conn // by address
}

func (p *stockPeers) hold(table *tfsteps.Table, request *wirepb.Request_Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch step := p.held[request.GetStep()]; {
	case step != nil && request.GetOver():
		delete(p.held, request.GetStep())
		step.Close()
	case step == nil && !request.GetOver():
		if p.held == nil {
			p.held = map[int64]*tfsteps.Step{}
		}
		p.held[request.GetStep()] = table.Open(request.GetStep())
	}
}

// dropSteps frees whatever waits to be pulled.
func (p *stockPeers) dropSteps() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, step := range p.held {
		step.Close()
	}
	p.held = nil
}

func (p *stockPeers) close(cause error) {
	p.dropSteps()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = cause
	for _, conn := range p.conns {
		conn.Close()
	}
}

func (p *stockPeers) dial(address string) (*tfrpc.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[address]; conn != nil || p.err != nil {
		return conn, p.err
	}
	conn, err := tfrpc.Dial(address, nil) // it has no use for our token
	if err == nil {
		if p.conns == nil {
			p.conns = map[string]*tfrpc.Conn{}
		}
		p.conns[address] = conn
	}
	return conn, err
}

// stockRoute leads to a stock TensorFlow worker of the client's cluster.
type stockRoute struct {
	session *session
	peer    *wirepb.Peer
}

func (r *stockRoute) stepID(step uint64) int64 { return r.peer.GetStock().GetFirstStep() + int64(step) }

// Push implements exec.Route.
func (r *stockRoute) Push(step uint64, edge rendezvous.Edge, value rendezvous.Value) error {
	p := &r.session.stockPeers
	p.mu.Lock()
	held := p.held[r.stepID(step)]
	p.mu.Unlock()
	var err error
	if held == nil {
		err = tfsteps.ErrOver
	} else if value != nil {
		err = tfrpc.CheckSize(len(value.Bytes()))
	}
	if err != nil {
		value.Release()
		return err
	}
	edge.Name, edge.Incarnation = cmp.Or(edge.Name, tfrpc.CopyName), r.session.server.incarnation
	return held.Park(tfrpc.FormatKey(edge), value)
}

// Pull implements exec.Puller.
func (r *stockRoute) Pull(ctx context.Context, step uint64, edge rendezvous.Edge, deliver func(rendezvous.Value, error)) {
	conn, err := r.session.stockPeers.dial(r.peer.GetAddress())
	if err != nil {
		deliver(nil, err)
		return
	}
	edge.Name, edge.Incarnation = cmp.Or(edge.Name, tfrpc.CopyName), r.peer.GetStock().GetIncarnations()[edge.From]
	go func() {
		value, err := conn.RecvTensor(ctx, r.stepID(step), edge, tfcodec.Codec{})
		if status.CodeOf(err) == status.Unavailable && ctx.Err() == nil {
			err = status.Prefixf(err, "worker %v cannot reach worker %s at %s", r.session.home.TaskName(), r.peer.GetTask(), r.peer.GetAddress())
		}
		deliver(value, err)
	}()
}
