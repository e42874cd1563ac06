package tfserver

import (
	"cmp"
	"context"
	"sync"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfsteps"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/core/worker"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// stockPeers holds a native session's dealings with stock TensorFlow workers, which
// pull what they receive. A value may wait for that after our part of its step
// has ended, so the client says how long to hold a step.
type stockPeers struct {
	server *Server
	task   string
	conns  tfrpc.Conns

	mu   sync.Mutex
	held map[int64]*tfsteps.Step
}

// NewPeers implements worker.Adapter.
func (srv *Server) NewPeers(task string) worker.ForeignPeers {
	return &stockPeers{server: srv, task: task, held: map[int64]*tfsteps.Step{}}
}

func (p *stockPeers) Hold(request *wirepb.Request_Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch step := p.held[request.GetStep()]; {
	case step != nil && request.GetOver():
		delete(p.held, request.GetStep())
		step.Close()
	case step == nil && !request.GetOver():
		p.held[request.GetStep()] = p.server.steps.Open(request.GetStep())
	}
}

func (p *stockPeers) DropSteps() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, step := range p.held {
		step.Close()
	}
	clear(p.held)
}

func (p *stockPeers) Close(cause error) {
	p.DropSteps()
	p.conns.Close(cause)
}

func (p *stockPeers) Route(peer *wirepb.Peer) exec.Route {
	if peer.GetStock() == nil {
		return nil
	}
	return &stockRoute{p, peer}
}

// stockRoute leads to a stock TensorFlow worker of the client's cluster.
type stockRoute struct {
	peers *stockPeers
	peer  *wirepb.Peer
}

func (r *stockRoute) stepID(step uint64) int64 { return r.peer.GetStock().GetFirstStep() + int64(step) }

// Push implements exec.Route.
func (r *stockRoute) Push(step uint64, edge rendezvous.Edge, value rendezvous.Value) error {
	p := r.peers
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
	edge.Name, edge.Incarnation = cmp.Or(edge.Name, tfrpc.CopyName), p.server.config.Incarnation
	return held.Park(tfrpc.FormatKey(edge), value)
}

// Pull implements exec.Puller.
func (r *stockRoute) Pull(ctx context.Context, step uint64, edge rendezvous.Edge, deliver func(rendezvous.Value, error)) {
	conn, err := r.peers.conns.Dial(r.peer.GetAddress(), nil) // it has no use for our token
	if err != nil {
		deliver(nil, err)
		return
	}
	edge.Name, edge.Incarnation = cmp.Or(edge.Name, tfrpc.CopyName), r.peer.GetStock().GetIncarnations()[edge.From]
	go func() {
		value, err := conn.RecvTensor(ctx, r.stepID(step), edge, tfcodec.Codec{})
		if status.CodeOf(err) == status.Unavailable && ctx.Err() == nil {
			err = status.Prefixf(err, "worker %v cannot reach worker %s at %s", r.peers.task, r.peer.GetTask(), r.peer.GetAddress())
		}
		deliver(value, err)
	}()
}
