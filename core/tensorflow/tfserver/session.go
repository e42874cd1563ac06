package tfserver

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// session is what TensorFlow calls a context: one client's state on this
// worker. Only its id, which the client draws at random, leads to it.
type session struct {
	server *Server
	id     uint64
	from   string
	// home is the worker's first device, by the client's name for it.
	home          device.Name
	softPlacement bool
	// ctx ends, with the cause, when the session does.
	ctx    context.Context
	cancel context.CancelCauseFunc

	executor  *exec.Executor
	variables variable.Scope
	isolated  variable.Directory // the anonymous variables, and named ones that are not shared
	codec     tfcodec.Codec
	cluster   atomic.Pointer[cluster]
	handles   handles
	functions functions
	seeded    seededOps
	peers     tfrpc.Conns
	steps     steps
	// copies is the step of the eager _Send and _Recv ops.
	copies *step

	// These are guarded by server.mu.
	view     uint64
	lastUsed time.Time
	expiry   *time.Timer
}

// maxKeepAlive keeps a number of seconds from the wire far from overflow.
const maxKeepAlive = 1 << 31

// newSession needs server.mu held.
func newSession(caller context.Context, srv *Server, request *tfpb.CreateContextRequest, c *cluster) *session {
	config := request.GetServerDef().GetDefaultSessionConfig()
	s := &session{
		server: srv, id: request.GetContextId(), view: request.GetContextViewId(), home: c.home,
		softPlacement: config.GetAllowSoftPlacement(),
	}
	if p, ok := peer.FromContext(caller); ok {
		s.from = p.Addr.String()
	}
	s.variables = variable.Scope{Anonymous: &s.isolated, Named: &srv.named, Container: s.home.Job}
	if config.GetIsolateSessionState() {
		s.variables.Named = &s.isolated
	}
	s.ctx, s.cancel = context.WithCancelCause(variable.WithScope(srv.config.Base, &s.variables))
	s.executor = exec.NewExecutor(s.ctx)
	s.codec = tfcodec.Codec{DecodeResource: s.decodeResource, EncodeResource: encodeResource}
	s.cluster.Store(c)
	s.functions.init(s)
	s.copies = s.newStep(int64(s.id))
	s.renew()
	if seconds := request.GetKeepAliveSecs(); seconds > 0 {
		idle := time.Duration(min(seconds, maxKeepAlive)) * time.Second
		s.expiry = time.AfterFunc(idle, func() { s.expireIfIdle(idle) })
	}
	return s
}

func (s *session) renew() { s.lastUsed = time.Now() }

// expireIfIdle is all that ever frees a client that exits: it sends no CloseContext.
func (s *session) expireIfIdle(limit time.Duration) {
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if left := limit - time.Since(s.lastUsed); left > 0 && s.ctx.Err() == nil {
		s.expiry.Reset(left)
	} else {
		s.server.dropLocked(s, status.Errorf(status.Aborted, "the context was idle for %v", limit))
	}
}

// close needs server.mu held, and does not wait. Work that is under way frees what it holds as it stops.
func (s *session) close(cause error) {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.cancel(cause)
	s.copies.end()
	s.steps.close()
	s.peers.Close(errClosed)
	s.functions.close()
	s.handles.close()
	s.isolated.Close()
}

// during returns a context for kernels that ends with the session or with the caller's.
func (s *session) during(caller context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(s.executor.Context())
	stop := context.AfterFunc(caller, func() { cancel(status.Convert(context.Cause(caller))) })
	return ctx, func() {
		stop()
		cancel(context.Canceled)
	}
}
