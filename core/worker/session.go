package worker

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// session is one client's context. No other client can name its handles.
type session struct {
	server *Server
	id     string
	from   string
	// devices holds this worker's names in the client's cluster, and home the first, parsed.
	devices      []string
	home         device.Name
	accelerators map[string]*accel.Eager // by name
	timeout      time.Duration
	sharedMemory bool

	client   *link.Accepted
	executor *exec.Executor
	steps    exec.Steps
	peers    peers
	foreign  ForeignPeers
	// handedOver is set once the client has answered that the worker may leave.
	handedOver atomic.Bool

	// launching is set by an item that starts work for an accelerator.
	launching atomic.Bool

	// mu is held while a batch is handled. Finishing a job never needs it.
	mu         sync.Mutex
	closed     bool
	handles    map[uint64]*exec.Future
	signatures []signature
	components map[string]*function.Component
	routes     exec.Routes
	// spare is an item that has ended. Without it, collecting items would take a fifth of a small op's time.
	spare *item
	// chains holds the chains of published variables, which several handles may name.
	chains map[any]*exec.Chain
}

func newSession(server *Server, hello *wirepb.Hello, from net.Addr) (*session, error) {
	open := hello.GetOpen()
	task, err := device.Parse(open.GetTask())
	if err != nil {
		return nil, err
	}
	s := &session{
		server: server, id: string(hello.GetSession()), from: from.String(), sharedMemory: open.GetSharedMemory(),
		timeout: millis(hello.GetTimeoutMillis()), executor: exec.NewExecutor(server.base),
		handles: map[uint64]*exec.Future{}, components: map[string]*function.Component{}, chains: map[any]*exec.Chain{},
	}
	if _, local := from.(*net.UnixAddr); local {
		s.from = "this host"
	}
	s.home = device.Name{Replica: device.Unset, Task: device.Unset, Type: "CPU"}.Over(task)
	for name := s.home; name.Index < server.config.Devices; name.Index++ {
		s.devices = append(s.devices, name.String())
	}
	s.addAccelerators()
	s.foreign = server.config.Adapter.NewPeers(s.home.TaskName().String())
	s.client = &link.Accepted{Link: link.New(s, s.timeout)}
	s.routes = exec.Routes{device.Client.TaskName().String(): s.client}
	server.log.Info("client connected", "from", s.from, "task", open.GetTask())
	go func() {
		if s.client.Silent(millis(open.GetLeaseMillis())) {
			s.close(status.Errorf(status.FailedPrecondition, "the client's lease ended"))
		} else {
			s.close(s.client.Err())
		}
	}()
	return s, nil
}

// millis keeps a duration from the wire positive and far from overflow.
func millis(n int64) time.Duration { return time.Duration(min(max(n, 1), 1<<41)) * time.Millisecond }

// free cancels the session's work and drops all that it holds. The client's link stays open.
func (s *session) free(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freeLocked(cause)
}

func (s *session) freeLocked(cause error) {
	if s.closed {
		return
	}
	s.closed = true
	s.server.mu.Lock()
	delete(s.server.sessions, s.id)
	s.server.mu.Unlock()
	s.server.totals.retire(s)
	s.executor.Cancel(cause)
	s.steps.Close(cause)
	s.peers.close(cause)
	s.foreign.Close(cause)
	for _, future := range s.handles {
		future.Release()
	}
	s.handles, s.components, s.chains = nil, nil, nil
	s.server.log.Info("client left", "from", s.from, "reason", cause.Error())
}

func (s *session) close(cause error) {
	s.free(cause)
	s.client.Close(cause)
}
