// Package remote is what a client needs of a worker. Package native provides
// it for our own workers, and a Dialer brings in any other kind.
//
// The client numbers handles and steps with one rising counter, and issues
// items to each session in that order. So a worker can tell an id that has not
// come yet from one that is gone.
package remote

import (
	"context"
	"time"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote/auth"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/wirepb"
)

// ErrCancelledByClose fails the work that was unfinished when its cluster was closed.
var ErrCancelledByClose = status.Errorf(status.Cancelled, "the cluster was closed before this finished")

// Options are a cluster's settings.
type Options struct {
	Credentials *auth.Credentials
	// FailureTimeout is how long a worker may be silent, and Lease how long it
	// keeps a silent client's tensors.
	FailureTimeout, Lease time.Duration
	SharedMemory          bool
	// Steps receives the values that workers send to the client.
	Steps *exec.Steps
	// Broken is told that values between two sessions may have been lost. With
	// a nil second session, it is those between the first and anyone.
	Broken func(a, b Session, err error)
	// Changed, if set, is told that a Watched session is in reach again, or that its worker is leaving. It must not block.
	Changed func(Watched)
}

// Dialer connects to a worker, which takes the given task name for this client.
// A server that does not speak the dialer's protocol gives an Unimplemented error.
type Dialer func(ctx context.Context, address string, task device.Name, options Options) (Worker, error)

// Worker is a task of a cluster, over all its restarts.
type Worker interface {
	Address() string
	Devices() device.Set
	Capabilities() device.Capabilities
	// Session returns the session to issue work to, once it has room for more.
	// If the worker is unreachable, that work fails. Only wait's errors are returned.
	Session(wait exec.Waiter) (Session, error)
	// Current returns the latest session, whatever its state.
	Current() Session
	// Exited says that the process is known to have ended.
	Exited(reason string)
	// Close fails the worker's tensors and all its work with err; if that is a
	// FailedPrecondition, unfinished work gets ErrCancelledByClose.
	Close(err error)
}

// Session is this client's context in one incarnation of a worker. Its methods
// do not block. A Completion is called exactly once, perhaps before they return.
type Session interface {
	// Task returns the worker's task name.
	Task() string
	// AsPeer tells other workers how to reach this session.
	AsPeer() *wirepb.Peer
	// Err is nil until the session's tensors are gone for good.
	Err() error
	Execute(e *Execution)
	// Send and Receive are the halves of a copy, which is a step with one edge.
	Send(t *Transfer, source Input)
	Receive(t *Transfer)
	// Call starts a component, and first registers it if this session lacks it.
	Call(c *Call)
	Register(c *function.Component, done func(error))
	Deregister(c *function.Component)
	// BeginStep precedes the items of a step among these sessions, this one included.
	// EndStep follows when all of its parts have succeeded, or after Abort.
	BeginStep(step uint64, among []Session)
	EndStep(step uint64, among []Session)
	// Abort fails a step whose items were issued.
	Abort(step uint64, err error)
	// Release drops a handle; work that was issued before still has its value.
	Release(id uint64)
	// Cancel fails all unfinished work with err.
	Cancel(err error)
	// Request issues a rare item.
	Request(request *wirepb.Request, done func(*wirepb.Response, error))
	// Route carries a step's values from the client.
	exec.Route
}

// Watched is a Session that tells whether its worker can be counted on. Arrays on a mesh of such workers outlive them.
type Watched interface {
	Session
	// Down says why the worker is out of reach or the session has ended, or is nil.
	Down() error
	// Leaving reports whether the worker has said that it will stop. It does so once it is told HandedOver.
	Leaving() bool
	HandedOver()
}

// Completion hears how an item ended. shapes is nil unless they were asked for.
type Completion interface {
	Complete(shapes []tensor.Shape, err error)
}

// Input is a handle of the session, a small value, or the error in a value's place.
type Input struct {
	ID uint64
	// Consume releases the handle as the item takes it, so that it may be overwritten.
	Consume bool
	// Value is read during the call that is given it.
	Value *tensor.Tensor
	Err   error
}

// Item is what an op and a call have in common.
type Item struct {
	// ID names the item. Its outputs have the ids from there on.
	ID         uint64
	Site       int64
	Inputs     []Input
	Outputs    int
	WantShapes bool
	// InPlace is as for an exec.Job.
	InPlace bool
	// Writes lists the variables that the item changes.
	Writes []uint64
	Done   Completion
}

// Execution is one op. It is not kept beyond the call that is given it.
type Execution struct {
	Item
	Op *ops.Op
	// Device indexes the worker's Devices.
	Device int
	// Inferred describes the inputs and outputs.
	Inferred *ops.Call
}

// Call is one worker's share of a function call; its ID is the step's.
type Call struct {
	Item
	// Name is the function's, for errors.
	Name      string
	Component *function.Component
	// Peers lists the sessions that the component exchanges values with.
	Peers []Session
}

// CopyName stands for the op in a copy's errors.
const CopyName = "Copy"

// Transfer is half of a copy. The receiver's handle has the step's id.
type Transfer struct {
	Step uint64
	Site int64
	Edge rendezvous.Edge
	// Spec describes what is copied.
	Spec ops.Spec
	// Peer is the other half's session, or nil for the client.
	Peer       Session
	WantShapes bool
	Done       Completion
}
