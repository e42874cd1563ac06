// Package worker serves clients: gRPC and our links on one port, with a session for each client.
package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/tensorwire/tensorwire/core/accel"
	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/status"
)

// Config is a worker's settings.
type Config struct {
	// Listen is host:port. Beyond loopback it needs credentials with TLS, or Insecure.
	Listen string
	// Advertise is the address that other workers should dial, if not the one that the client uses.
	// Port 0 stands for the one that the worker listens on.
	Advertise string
	Devices   int
	// Accelerators, unless nil, are offered after so many CPU devices.
	Accelerators *accel.Set
	Credentials  *auth.Credentials
	// Insecure lets anyone in if there are no credentials. Otherwise only our own user is served then.
	Insecure bool
	// DataDir, unless empty, is the one directory whose files clients may use.
	DataDir string
	// Adapter, unless nil, serves a second protocol, to whose clients Job and Task name the worker.
	Adapter Adapter
	Job     string
	Task    int
	Log     *slog.Logger
}

// Server is a running worker.
type Server struct {
	config      Config
	log         *slog.Logger
	incarnation uint64
	started     time.Time
	base        context.Context // carries what kernels may use of this host
	root        *files.Root

	listener, local net.Listener
	grpc            *grpc.Server
	grpcConns       *connQueue
	published       publishedStore
	totals          totals

	mu       sync.Mutex
	sessions map[string]*session // nil once stopped
}

// Start listens and serves in the background until Stop.
func Start(config Config) (_ *Server, err error) {
	var seed [8]byte
	_, _ = rand.Read(seed[:]) // it never fails
	s := &Server{
		config: config, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), started: time.Now(),
		incarnation: binary.LittleEndian.Uint64(seed[:]) | 1, base: context.Background(), sessions: map[string]*session{},
	}
	s.config.Devices, s.config.Log, s.config.Adapter = max(config.Devices, 1), s.log, cmp.Or[Adapter](config.Adapter, noAdapter{})
	if config.DataDir != "" {
		if s.root, err = files.OpenRoot(config.DataDir); err != nil {
			return nil, status.Invalidf("cannot use the data directory: %v", err)
		}
		s.base = files.WithRoot(s.base, s.root)
	}
	if s.listener, err = listen(config); err != nil {
		return nil, err
	}
	if host, found := strings.CutSuffix(config.Advertise, ":0"); found {
		s.config.Advertise = host + s.Address()[strings.LastIndex(s.Address(), ":"):]
	}
	// Without it, processes of this host use TCP like any other.
	if s.local, err = new(net.ListenConfig).Listen(s.base, "unix", "@tensorwire-"+rand.Text()); err == nil {
		go s.accept(s.local)
	}
	s.grpcConns = newConnQueue(s.listener.Addr())
	s.grpc = s.newGRPCServer()
	go s.grpc.Serve(s.grpcConns) //nolint:errcheck // it ends only by Stop
	go s.accept(s.listener)
	return s, nil
}

func listen(config Config) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, status.Invalidf("cannot listen on %q: %v", config.Listen, err)
	}
	if !address.IP.IsLoopback() && !config.Credentials.HasTLS() && !config.Insecure {
		return nil, status.Errorf(status.FailedPrecondition,
			"refusing to listen on %s, beyond loopback, without a token and TLS: "+
				"run `tensorwire credentials DIR` and pass --credentials DIR, or pass --insecure", config.Listen)
	}
	network := "tcp"
	if address.IP.To4() != nil {
		network = "tcp4"
	}
	return net.ListenTCP(network, address)
}

// Address returns the address that the worker listens on.
func (s *Server) Address() string { return s.listener.Addr().String() }

func (s *Server) allSessions() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.sessions))
}

// ErrStopping fails the work of a worker that is stopped.
var ErrStopping = status.Errorf(status.Unavailable, "the worker is stopping")

// Stop closes every connection, cancels all work and frees every tensor.
func (s *Server) Stop() error {
	err := s.listener.Close()
	if s.local != nil {
		err = errors.Join(err, s.local.Close())
	}
	s.grpc.Stop()
	s.mu.Lock()
	sessions := s.sessions
	s.sessions = nil
	s.mu.Unlock()
	for _, session := range sessions {
		session.close(ErrStopping)
	}
	s.config.Adapter.Close(ErrStopping)
	s.published.clear()
	if s.root != nil {
		err = errors.Join(err, s.root.Close())
	}
	return err
}
