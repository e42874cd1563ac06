package stock

import (
	"context"
	"maps"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// Soft placement lets an op for which a GPU has no kernel run on its host. TensorFlow's
// optimiser is off because it changes results: it turns not(x > y) into x <= y, which NaNs tell apart.
var config = &tfpb.ConfigProto{
	AllowSoftPlacement: true, IsolateSessionState: true,
	GraphOptions: &tfpb.GraphOptions{RewriteOptions: &tfpb.RewriterConfig{DisableMetaOptimizer: true}},
}

// invoke makes a call in the session's context. If that shows the worker or the
// context to be gone, all unfinished work has failed by the time it returns.
func invoke[Request, Response any](
	ctx context.Context, s *session, request Request,
	method func(*tfrpc.Conn) rpc[Request, Response],
) (Response, error) {
	w := s.worker
	conn := w.conn.Load()
	var trailer metadata.MD
	response, err := method(conn)(ctx, request, grpc.Trailer(&trailer))
	err = tfrpc.FromGRPC(err)
	switch code := status.CodeOf(err); {
	case err == nil || ctx.Err() != nil:
	case len(trailer) == 0 && (code == status.Unavailable || code == status.Cancelled): // the worker did not say this
		err = w.lose(conn, err)
	case contextIsGone(err):
		<-w.recheck()
	}
	return response, err
}

func (s *session) enqueue(items ...*tfpb.QueueItem) ([]*tfpb.QueueResponse, error) {
	response, err := invoke(s.ctx, s, &tfpb.EnqueueRequest{ContextId: s.contextID, Queue: items}, enqueueMethod)
	if answers := len(response.GetQueueResponse()); err == nil && answers != len(items) {
		err = s.worker.errorf(status.Internal, "gave %d answers to %d items", answers, len(items))
	}
	return response.GetQueueResponse(), err
}

type rpc[Request, Response any] = func(context.Context, Request, ...grpc.CallOption) (Response, error)

func enqueueMethod(c *tfrpc.Conn) rpc[*tfpb.EnqueueRequest, *tfpb.EnqueueResponse] {
	return c.Eager.Enqueue
}

// open creates the context if this is its first use. Only the sender calls it.
func (s *session) open() error {
	if s.created.Load() {
		return nil
	}
	request := &tfpb.CreateContextRequest{
		ContextId: s.contextID, ServerDef: s.serverDef(s.addresses), ClusterDeviceAttributes: s.listed,
		KeepAliveSecs: int64(min(math.Ceil(s.worker.options.Lease.Seconds()), math.MaxInt32)),
	}
	_, err := invoke(s.ctx, s, request, func(c *tfrpc.Conn) rpc[*tfpb.CreateContextRequest, *tfpb.CreateContextResponse] {
		return c.Eager.CreateContext
	})
	s.created.Store(err == nil)
	return err
}

// introduce tells the worker how to reach the peers that it does not know. Only the sender calls it.
func (s *session) introduce(peers []*wirepb.Peer) error {
	if !slices.ContainsFunc(peers, func(p *wirepb.Peer) bool { return s.addresses[p.GetTask()] != p.GetAddress() }) {
		return nil
	}
	addresses := maps.Clone(s.addresses)
	for _, peer := range peers {
		addresses[peer.GetTask()] = peer.GetAddress()
	}
	// Without some devices the worker would advance the view and ignore the cluster.
	request := &tfpb.UpdateContextRequest{
		ContextId: s.contextID, ContextViewId: s.view.Load() + 1, ServerDef: s.serverDef(addresses), ClusterDeviceAttributes: s.listed,
	}
	_, err := invoke(s.ctx, s, request, func(c *tfrpc.Conn) rpc[*tfpb.UpdateContextRequest, *tfpb.UpdateContextResponse] {
		return c.Eager.UpdateContext
	})
	if err == nil {
		s.addresses = addresses
		s.view.Store(request.GetContextViewId())
	}
	return err
}

func (s *session) serverDef(addresses map[string]string) *tfpb.ServerDef {
	cluster, jobs := &tfpb.ClusterDef{}, map[string]*tfpb.JobDef{}
	for _, text := range slices.Sorted(maps.Keys(addresses)) {
		task, _ := device.Parse(text) // a Name wrote it
		if jobs[task.Job] == nil {
			jobs[task.Job] = &tfpb.JobDef{Name: task.Job, Tasks: map[int32]string{}}
			cluster.Job = append(cluster.Job, jobs[task.Job])
		}
		jobs[task.Job].Tasks[int32(task.Task)] = addresses[text]
	}
	own := s.worker.task
	return &tfpb.ServerDef{Cluster: cluster, JobName: own.Job, TaskIndex: int32(own.Task), Protocol: "grpc", DefaultSessionConfig: config}
}

// renew extends the context's lease.
func (s *session) renew(ctx context.Context, conn *tfrpc.Conn) error {
	if !s.created.Load() || s.Err() != nil {
		return nil
	}
	response, err := conn.Eager.KeepAlive(ctx, &tfpb.KeepAliveRequest{ContextId: s.contextID})
	if view := s.view.Load(); response.GetContextViewId() > view { // the answer to an update was lost
		s.view.CompareAndSwap(view, response.GetContextViewId())
	}
	return tfrpc.FromGRPC(err)
}
