// Package stock drives stock TensorFlow workers.
//
// Such a worker runs a request's items in order and stops at the first failure.
// So the dataflow is kept here: an item is sent only when its inputs exist, and
// nothing that is sent waits for other work, except in a component function,
// which has a call of its own and can be cancelled. A copy between workers is a
// pair of those. We use no stream, because a server runs all its streams on one thread.
package stock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const (
	// maxDevices is far above any real worker's count.
	maxDevices = 1 << 10
	// goodbyeWait bounds how long closing waits for the worker to free our tensors.
	goodbyeWait = 500 * time.Millisecond
)

// Capabilities are those of a stock TensorFlow worker.
var Capabilities = device.Capabilities{ForeignOps: true}

// Worker implements remote.Worker.
type Worker struct {
	address string
	task    device.Name
	devices device.Set
	options remote.Options
	// firstStep turns the cluster's step ids into TensorFlow's, which are shared by all a worker's clients.
	firstStep int64
	conn      atomic.Pointer[tfrpc.Conn]
	current   atomic.Pointer[session]
	// ctx ends when the worker is closed.
	ctx        context.Context
	stop       context.CancelFunc
	kick       chan struct{}
	waitBudget remote.WaitBudget

	mu      sync.Mutex
	checked chan struct{} // closed when a check that begins after now has ended
}

// NewDialer returns the dialer for one cluster.
func NewDialer() remote.Dialer {
	firstStep := -1<<62 - rand.Int64N(1<<62) // negative, as TensorFlow's are for functions
	return func(ctx context.Context, address string, task device.Name, options remote.Options) (remote.Worker, error) {
		return dial(ctx, address, task, firstStep, options)
	}
}

func dial(ctx context.Context, address string, task device.Name, firstStep int64, options remote.Options) (remote.Worker, error) {
	if strings.Contains(task.Job, "-") {
		return nil, status.Invalidf("it runs stock TensorFlow, where a job's name cannot hold a hyphen")
	}
	conn, err := tfrpc.Dial(address, options.Credentials)
	if err != nil {
		return nil, err
	}
	w := &Worker{address: address, task: task, options: options, firstStep: firstStep, kick: make(chan struct{}, 1), checked: make(chan struct{})}
	listed, err := w.listDevices(ctx, conn)
	switch {
	case status.CodeOf(err) == status.Unimplemented:
		err = status.Errorf(status.Unimplemented, "it speaks gRPC, but is neither a Tensorwire worker nor a TensorFlow server")
	case err != nil && ctx.Err() != nil:
		err = status.Errorf(status.Unavailable, "it does not answer")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	for _, d := range listed {
		name, _ := device.Parse(d.GetName()) // listDevices wrote it
		w.devices = append(w.devices, name)
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.conn.Store(conn)
	w.current.Store(newSession(w, listed))
	go w.watch()
	return w, nil
}

// listDevices returns the devices under the names that this client gives them, a CPU first.
func (w *Worker) listDevices(ctx context.Context, conn *tfrpc.Conn) ([]*tfpb.DeviceAttributes, error) {
	response, err := conn.Worker.GetStatus(ctx, &tfpb.GetStatusRequest{})
	if err != nil {
		return nil, tfrpc.FromGRPC(err)
	}
	listed := response.GetDeviceAttributes()
	listed = listed[:min(len(listed), maxDevices)]
	seen := map[device.Name]bool{}
	for _, d := range listed {
		name, err := device.Parse(d.GetName())
		name.Job, name.Replica, name.Task = w.task.Job, w.task.Replica, w.task.Task
		if err != nil || !name.Full() || seen[name] {
			return nil, status.Invalidf("it lists a device as %.200q, which is not a full and distinct name", d.GetName())
		}
		seen[name], d.Name, d.DeviceType = true, name.String(), name.Type
	}
	host := slices.IndexFunc(listed, func(d *tfpb.DeviceAttributes) bool { return d.GetDeviceType() == "CPU" })
	if host < 0 {
		return nil, status.Invalidf("it lists no CPU device")
	}
	return slices.Concat(listed[host:host+1], listed[:host], listed[host+1:]), nil
}

// Address implements remote.Worker.
func (w *Worker) Address() string { return w.address }

// Devices implements remote.Worker.
func (w *Worker) Devices() device.Set { return w.devices }

// Capabilities implements remote.Worker.
func (w *Worker) Capabilities() device.Capabilities { return Capabilities }

// Current implements remote.Worker.
func (w *Worker) Current() remote.Session { return w.current.Load() }

func (w *Worker) errorf(code status.Code, format string, args ...any) error {
	return status.Errorf(code, "worker %v at %s %s", w.task, w.address, fmt.Sprintf(format, args...))
}

// Session implements remote.Worker.
func (w *Worker) Session(wait exec.Waiter) (remote.Session, error) {
	if !w.healthy() {
		if err := w.awaitCheck(wait); err != nil {
			return nil, err
		}
	}
	for {
		s := w.current.Load()
		room := s.room()
		if room == nil {
			return s, nil
		}
		if err := wait(room); err != nil {
			return nil, err
		}
	}
}

// awaitCheck gives the worker one chance to answer. So work that is issued after
// a restart goes to the new incarnation, even if the restart was not yet noticed.
func (w *Worker) awaitCheck(wait exec.Waiter) error {
	start, limit := time.Now(), w.waitBudget.Limit()
	if limit < time.Millisecond || w.ctx.Err() != nil {
		return nil
	}
	checked, over := w.recheck(), make(chan struct{})
	go func() {
		defer close(over)
		select {
		case <-checked:
		case <-time.After(limit):
		}
		if !w.healthy() {
			w.waitBudget.Spend(time.Since(start))
		}
	}()
	return wait(over)
}

// Exited implements remote.Worker.
func (w *Worker) Exited(reason string) {
	err := w.errorf(status.Unavailable, "%s; a restarted worker has none of its old tensors", reason)
	w.current.Load().end(err, err)
}

// Close implements remote.Worker.
func (w *Worker) Close(err error) {
	unfinished := err
	if status.CodeOf(err) == status.FailedPrecondition {
		unfinished = remote.ErrCancelledByClose
	}
	w.mu.Lock()
	w.stop() // from here on neither the session nor the connection is replaced
	w.mu.Unlock()
	s, conn := w.current.Load(), w.conn.Load()
	s.end(err, unfinished)
	if conn.Ready() {
		ctx, cancel := context.WithTimeout(context.Background(), goodbyeWait)
		defer cancel()
		// If this fails, the lease frees the context.
		_, _ = conn.Eager.CloseContext(ctx, &tfpb.CloseContextRequest{ContextId: s.contextID, ContextViewId: s.view.Load()})
	}
	conn.Close()
}
