package worker

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// Adapter lets clients and workers of another protocol use one worker.
type Adapter interface {
	// NewServer returns the worker's gRPC server, with the adapter's services on it.
	NewServer(host Host, options ...grpc.ServerOption) *grpc.Server
	Clients() []*wirepb.ClientStatus
	// NewPeers is called for each session of our own protocol, with the worker's name in it.
	NewPeers(task string) ForeignPeers
	// Close cancels all work and frees every tensor.
	Close(cause error)
}

// Host is what an Adapter knows of its worker.
type Host struct {
	Config
	Incarnation uint64
	// Base carries what kernels may use of this machine.
	Base context.Context
}

// ForeignPeers holds one session's dealings with the workers of an Adapter's protocol.
type ForeignPeers interface {
	// Route returns nil for a peer of any other protocol.
	Route(peer *wirepb.Peer) exec.Route
	Hold(request *wirepb.Request_Hold)
	// DropSteps ends every Hold.
	DropSteps()
	Close(cause error)
}

// noAdapter is the Adapter, and the ForeignPeers, of a worker that speaks only our protocol.
type noAdapter struct{}

func (noAdapter) NewServer(_ Host, o ...grpc.ServerOption) *grpc.Server { return grpc.NewServer(o...) }
func (noAdapter) Clients() []*wirepb.ClientStatus                       { return nil }
func (noAdapter) NewPeers(string) ForeignPeers                          { return noAdapter{} }
func (noAdapter) Route(*wirepb.Peer) exec.Route                         { return nil }
func (noAdapter) Hold(*wirepb.Request_Hold)                             {}
func (noAdapter) DropSteps()                                            {}
func (noAdapter) Close(error)                                           {}
