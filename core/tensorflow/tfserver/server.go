// Package tfserver serves TensorFlow's EagerService and WorkerService, so that
// stock TensorFlow clients and workers can use a Tensorwire worker.
//
// A stock client says nothing of the order among its effects but the order of
// its requests. So each request's items are finished in turn before it is
// answered, a handle that is not there yet never will be, and the first
// failure is the call's status. Separate calls run concurrently.
package tfserver

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfsteps"
	"github.com/tensorwire/tensorwire/core/worker"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// Server is the two services, and a worker.Adapter.
type Server struct {
	tfgrpc.UnimplementedEagerServiceServer
	config worker.Host
	steps  tfsteps.Table // what RecvTensor serves
	// named holds the variables with a shared name, which outlive their contexts.
	named variable.Directory

	mu       sync.Mutex
	sessions map[uint64]*session // by context id; nil once closed
}

// New returns the adapter for one worker.
func New() *Server { return &Server{sessions: map[uint64]*session{}} }

// Close cancels all work and frees every tensor.
func (srv *Server) Close(cause error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	for _, s := range srv.sessions {
		srv.dropLocked(s, cause)
	}
	srv.sessions = nil
	srv.named.Close()
}

// Clients describes the open contexts.
func (srv *Server) Clients() (clients []*wirepb.ClientStatus) {
	srv.mu.Lock()
	sessions := slices.Collect(maps.Values(srv.sessions))
	srv.mu.Unlock()
	for _, s := range sessions {
		tensors, bytes := s.handles.usage()
		clients = append(clients, &wirepb.ClientStatus{
			Address: s.from + " (TensorFlow)", Connected: true, LiveTensors: tensors, LiveBytes: bytes, OpsRun: s.executor.OpsRun.Load(),
		})
	}
	return clients
}

// session finds a context, and renews it.
func (srv *Server) session(id uint64) (*session, error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	s := srv.sessions[id]
	if s == nil {
		return nil, status.Errorf(status.Aborted,
			"Unable to find a context_id matching the specified one (%d): it expired or was closed, or the worker restarted", id)
	}
	s.renew()
	return s, nil
}

func (srv *Server) dropLocked(s *session, cause error) {
	if srv.sessions[s.id] == s {
		delete(srv.sessions, s.id)
		s.close(cause)
		srv.config.Log.Info("TensorFlow client left", "from", s.from, "reason", cause.Error())
	}
}

// CreateContext opens a context, in place of one with the same id unless that has a later view.
func (srv *Server) CreateContext(ctx context.Context, request *tfpb.CreateContextRequest) (*tfpb.CreateContextResponse, error) {
	server := request.GetServerDef()
	home := device.Name{Job: server.GetJobName(), Replica: int(server.GetReplica()), Task: int(server.GetTaskIndex()), Type: "CPU"}
	cluster, err := newCluster(&srv.config, home, server, request.GetClusterDeviceAttributes())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	id := request.GetContextId()
	if srv.sessions == nil {
		return nil, tfrpc.ToGRPC(worker.ErrStopping)
	}
	if old := srv.sessions[id]; old != nil && request.GetContextViewId() < old.view {
		return nil, tfrpc.ToGRPC(status.Invalidf("context %d is at view %d, which is after %d", id, old.view, request.GetContextViewId()))
	}
	for _, old := range srv.sessions {
		if old.id == id || request.GetClearExistingContexts() {
			srv.dropLocked(old, status.Errorf(status.Aborted, "the context was replaced"))
		}
	}
	s := newSession(ctx, srv, request, cluster)
	srv.sessions[id] = s
	srv.config.Log.Info("TensorFlow client connected", "from", s.from, "task", home.TaskName().String())
	return &tfpb.CreateContextResponse{DeviceAttributes: srv.describe(home)}, nil
}

// UpdateContext advances a context's view, and perhaps changes its cluster.
func (srv *Server) UpdateContext(_ context.Context, request *tfpb.UpdateContextRequest) (*tfpb.UpdateContextResponse, error) {
	s, err := srv.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	var next *cluster
	if len(request.GetClusterDeviceAttributes()) > 0 {
		if next, err = newCluster(&srv.config, s.home, request.GetServerDef(), request.GetClusterDeviceAttributes()); err != nil {
			return nil, tfrpc.ToGRPC(err)
		}
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if view := request.GetContextViewId(); view != s.view+1 {
		return nil, tfrpc.ToGRPC(status.Invalidf("context %d is at view %d, so it cannot advance to %d", s.id, s.view, view))
	}
	s.view++
	if next != nil {
		s.cluster.Store(next)
		s.functions.forgetPlans()
	}
	return &tfpb.UpdateContextResponse{DeviceAttributes: srv.describe(s.home)}, nil
}

// KeepAlive renews a context.
func (srv *Server) KeepAlive(_ context.Context, request *tfpb.KeepAliveRequest) (*tfpb.KeepAliveResponse, error) {
	s, err := srv.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return &tfpb.KeepAliveResponse{ContextViewId: s.view}, nil
}

// CloseContext drops a context. A client that finds a worker restarted closes
// the old view after it has created the new one, so an older view is ignored.
func (srv *Server) CloseContext(_ context.Context, request *tfpb.CloseContextRequest) (*tfpb.CloseContextResponse, error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if s := srv.sessions[request.GetContextId()]; s != nil && request.GetContextViewId() >= s.view {
		srv.dropLocked(s, status.Errorf(status.Aborted, "the context was closed"))
	}
	return &tfpb.CloseContextResponse{}, nil
}

// Enqueue finishes the items in order, and stops at the first that fails.
func (srv *Server) Enqueue(ctx context.Context, request *tfpb.EnqueueRequest) (*tfpb.EnqueueResponse, error) {
	response, err := srv.enqueue(ctx, request, (*session).finish)
	return response, tfrpc.ToGRPC(err)
}

// WaitQueueDone waits for the work that the context has begun.
func (srv *Server) WaitQueueDone(ctx context.Context, request *tfpb.WaitQueueDoneRequest) (*tfpb.WaitQueueDoneResponse, error) {
	s, err := srv.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	select {
	case <-s.executor.Unfinished().Drained():
		return &tfpb.WaitQueueDoneResponse{}, nil
	case <-ctx.Done():
		return nil, tfrpc.ToGRPC(ctx.Err())
	}
}

// RunComponentFunction runs this task's part of a function that another has partitioned.
func (srv *Server) RunComponentFunction(
	ctx context.Context, request *tfpb.RunComponentFunctionRequest,
) (*tfpb.RunComponentFunctionResponse, error) {
	s, err := srv.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	reply, err := s.runComponent(ctx, request.GetOperation(), request.GetOutputNum())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	return &tfpb.RunComponentFunctionResponse{Shape: reply.GetShape(), Tensor: reply.GetTensor()}, nil
}
