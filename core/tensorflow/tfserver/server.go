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
	"log/slog"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfsteps"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// Config says what a door leads to.
type Config struct {
	// Job and Task name the worker until a context gives it a name.
	Job           string
	Task, Devices int
	// Incarnation is that of every device.
	Incarnation uint64
	// Steps is the process's table, which RecvTensor serves.
	Steps *tfsteps.Table
	// Base carries what kernels may use of this host.
	Base context.Context
	// Credentials, which may be nil, are shown to the other tasks.
	Credentials *auth.Credentials
	Log         *slog.Logger
}

// Door is the two services.
type Door struct {
	tfgrpc.UnimplementedEagerServiceServer
	config Config
	// named holds the variables with a shared name, which outlive their contexts.
	named variable.Directory

	mu       sync.Mutex
	sessions map[uint64]*session // by context id; nil once closed
}

// Register adds the services to a server that was made with ServerOptions.
func Register(server *grpc.Server, config Config) *Door {
	d := &Door{config: config, sessions: map[uint64]*session{}}
	tfgrpc.RegisterEagerServiceServer(server, d)
	server.RegisterService(workerService(d), nil)
	return d
}

var errStopping = status.Errorf(status.Unavailable, "the worker is stopping")

// Close cancels all work and frees every tensor.
func (d *Door) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.sessions {
		d.dropLocked(s, errStopping)
	}
	d.sessions = nil
	d.named.Close()
}

// Clients describes the open contexts.
func (d *Door) Clients() (clients []*wirepb.ClientStatus) {
	d.mu.Lock()
	sessions := slices.Collect(maps.Values(d.sessions))
	d.mu.Unlock()
	for _, s := range sessions {
		tensors, bytes := s.handles.usage()
		clients = append(clients, &wirepb.ClientStatus{
			Address: s.from + " (TensorFlow)", Connected: true, LiveTensors: tensors, LiveBytes: bytes, OpsRun: s.executor.OpsRun.Load(),
		})
	}
	return clients
}

// session finds a context, and renews it.
func (d *Door) session(id uint64) (*session, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.sessions[id]
	if s == nil {
		return nil, status.Errorf(status.Aborted,
			"Unable to find a context_id matching the specified one (%d): it expired or was closed, or the worker restarted", id)
	}
	s.renew()
	return s, nil
}

func (d *Door) dropLocked(s *session, cause error) {
	if d.sessions[s.id] == s {
		delete(d.sessions, s.id)
		s.close(cause)
		d.config.Log.Info("TensorFlow client left", "from", s.from, "reason", cause.Error())
	}
}

// CreateContext opens a context, in place of one with the same id unless that has a later view.
func (d *Door) CreateContext(ctx context.Context, request *tfpb.CreateContextRequest) (*tfpb.CreateContextResponse, error) {
	server := request.GetServerDef()
	home := device.Name{Job: server.GetJobName(), Replica: int(server.GetReplica()), Task: int(server.GetTaskIndex()), Type: "CPU"}
	cluster, err := newCluster(&d.config, home, server, request.GetClusterDeviceAttributes())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	id := request.GetContextId()
	if d.sessions == nil {
		return nil, tfrpc.ToGRPC(errStopping)
	}
	if old := d.sessions[id]; old != nil && request.GetContextViewId() < old.view {
		return nil, tfrpc.ToGRPC(status.Invalidf("context %d is at view %d, which is after %d", id, old.view, request.GetContextViewId()))
	}
	for _, old := range d.sessions {
		if old.id == id || request.GetClearExistingContexts() {
			d.dropLocked(old, status.Errorf(status.Aborted, "the context was replaced"))
		}
	}
	s := newSession(ctx, d, request, cluster)
	d.sessions[id] = s
	d.config.Log.Info("TensorFlow client connected", "from", s.from, "task", home.TaskName().String())
	return &tfpb.CreateContextResponse{DeviceAttributes: d.describe(home)}, nil
}

// UpdateContext advances a context's view, and perhaps changes its cluster.
func (d *Door) UpdateContext(_ context.Context, request *tfpb.UpdateContextRequest) (*tfpb.UpdateContextResponse, error) {
	s, err := d.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	var next *cluster
	if len(request.GetClusterDeviceAttributes()) > 0 {
		if next, err = newCluster(&d.config, s.home, request.GetServerDef(), request.GetClusterDeviceAttributes()); err != nil {
			return nil, tfrpc.ToGRPC(err)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if view := request.GetContextViewId(); view != s.view+1 {
		return nil, tfrpc.ToGRPC(status.Invalidf("context %d is at view %d, so it cannot advance to %d", s.id, s.view, view))
	}
	s.view++
	if next != nil {
		s.cluster.Store(next)
		s.functions.forgetPlans()
	}
	return &tfpb.UpdateContextResponse{DeviceAttributes: d.describe(s.home)}, nil
}

// KeepAlive renews a context.
func (d *Door) KeepAlive(_ context.Context, request *tfpb.KeepAliveRequest) (*tfpb.KeepAliveResponse, error) {
	s, err := d.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return &tfpb.KeepAliveResponse{ContextViewId: s.view}, nil
}

// CloseContext drops a context. A client that finds a worker restarted closes
// the old view after it has created the new one, so an older view is ignored.
func (d *Door) CloseContext(_ context.Context, request *tfpb.CloseContextRequest) (*tfpb.CloseContextResponse, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.sessions[request.GetContextId()]; s != nil && request.GetContextViewId() >= s.view {
		d.dropLocked(s, status.Errorf(status.Aborted, "the context was closed"))
	}
	return &tfpb.CloseContextResponse{}, nil
}

// Enqueue finishes the items in order, and stops at the first that fails.
func (d *Door) Enqueue(ctx context.Context, request *tfpb.EnqueueRequest) (*tfpb.EnqueueResponse, error) {
	response, err := d.enqueue(ctx, request, (*session).finish)
	return response, tfrpc.ToGRPC(err)
}

// WaitQueueDone waits for the work that the context has begun.
func (d *Door) WaitQueueDone(ctx context.Context, request *tfpb.WaitQueueDoneRequest) (*tfpb.WaitQueueDoneResponse, error) {
	s, err := d.session(request.GetContextId())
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
func (d *Door) RunComponentFunction(
	ctx context.Context, request *tfpb.RunComponentFunctionRequest,
) (*tfpb.RunComponentFunctionResponse, error) {
	s, err := d.session(request.GetContextId())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	reply, err := s.runComponent(ctx, request.GetOperation(), request.GetOutputNum())
	if err != nil {
		return nil, tfrpc.ToGRPC(err)
	}
	return &tfpb.RunComponentFunctionResponse{Shape: reply.GetShape(), Tensor: reply.GetTensor()}, nil
}
