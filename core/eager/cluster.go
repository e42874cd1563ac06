package eager

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// Cluster is a set of workers that can send tensors to each other.
type Cluster struct {
	ctx       *Context
	options   remote.Options
	closed    atomic.Bool
	functions *function.Runtime
	dialers   []remote.Dialer
	// unfinished lists all nodes, and durable those that write published variables.
	unfinished, durable exec.Tracker
	history             *history

	mu      sync.Mutex
	members []*Member
	steps   map[uint64]*stepNode
}

// Member is a worker and its devices.
type Member struct {
	remote.Worker
	Task    device.Name
	Devices []*Device
}

var errClosed = status.Errorf(status.FailedPrecondition, "the cluster is closed")

// NewCluster returns an open cluster with no workers yet. Each will be offered to the dialers in turn.
func (c *Context) NewCluster(options remote.Options, dialers ...remote.Dialer) *Cluster {
	cluster := &Cluster{ctx: c, options: options, dialers: dialers, steps: map[uint64]*stepNode{}}
	cluster.functions = function.New((*registrar)(cluster))
	cluster.history = newHistory(cluster)
	cluster.options.Steps, cluster.options.Changed = &c.steps, cluster.history.sessionChanged
	cluster.options.Broken = func(a, b remote.Session, err error) {
		cluster.history.broken(a, b, err)
		cluster.failSteps(a, b, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clusters = append(c.clusters, cluster)
	return cluster
}

// Err is nil while the cluster is open.
func (cl *Cluster) Err() error {
	if cl.closed.Load() {
		return errClosed
	}
	return nil
}

// Members returns the workers, in the order that they were added. The slice never changes.
func (cl *Cluster) Members() []*Member {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.members
}

// Names returns the names of the workers' devices.
func (cl *Cluster) Names() device.Set {
	var names device.Set
	for _, member := range cl.Members() {
		names = append(names, member.Worker.Devices()...)
	}
	return names
}

// DeviceNamed returns the device with a full name, or nil.
func (cl *Cluster) DeviceNamed(name device.Name) *Device {
	for _, member := range cl.Members() {
		for _, d := range member.Devices {
			if d.Name == name {
				return d
			}
		}
	}
	return nil
}

// add takes over a connected worker.
func (cl *Cluster) add(task device.Name, worker remote.Worker) {
	member := &Member{Worker: worker, Task: task}
	c := cl.ctx
	c.mu.Lock()
	devices := *c.devices.Load()
	for i, name := range worker.Devices() {
		d := &Device{ID: len(devices), Name: name, Cluster: cl, text: name.String(), worker: worker, can: worker.Capabilities(), index: i}
		devices, member.Devices = append(devices, d), append(member.Devices, d)
	}
	c.devices.Store(&devices)
	c.mu.Unlock()
	cl.mu.Lock()
	cl.members = append(cl.members, member)
	cl.mu.Unlock()
	c.joinProfile(member)
	cl.history.workersChanged()
	if err := cl.Err(); err != nil {
		worker.Close(err)
	}
}

// Member returns the worker at an address.
func (cl *Cluster) Member(address string) (*Member, error) {
	members := cl.Members()
	addresses := make([]string, len(members))
	for i, member := range members {
		if addresses[i] = member.Address(); addresses[i] == address {
			return member, nil
		}
	}
	return nil, status.Errorf(status.NotFound, "the cluster has no worker at %q, only at %q", address, addresses)
}

// Remove disconnects a worker, which fails its unfinished work and its tensors. HandOver should come first.
func (cl *Cluster) Remove(member *Member) {
	cl.ctx.IssueDeferred()
	cl.mu.Lock()
	cl.members = slices.DeleteFunc(slices.Clone(cl.members), func(m *Member) bool { return m == member })
	cl.mu.Unlock()
	cl.ctx.leaveProfile(member)
	member.Close(status.Errorf(status.Unavailable, "worker %v at %s was removed from the cluster", member.Task, member.Address()))
}

// Cancel fails all unfinished work.
func (cl *Cluster) Cancel() {
	cl.ctx.IssueDeferred()
	err := status.Errorf(status.Cancelled, "cancelled by cluster.cancel()")
	cl.history.cancel(err)
	cl.ctx.issue.Lock()
	defer cl.ctx.issue.Unlock()
	cl.failSteps(nil, nil, err)
	for _, member := range cl.Members() {
		member.Current().Cancel(err)
	}
}

// Close finishes the writes to published variables, unless wait gives up, and fails all other work.
func (cl *Cluster) Close(wait exec.Waiter) error {
	cl.ctx.IssueDeferred()
	err := wait(cl.durable.Drained())
	if cl.closed.Swap(true) {
		return err
	}
	c := cl.ctx
	c.mu.Lock()
	c.clusters = slices.DeleteFunc(slices.Clone(c.clusters), func(other *Cluster) bool { return other == cl })
	c.mu.Unlock()
	cl.failSteps(nil, nil, remote.ErrCancelledByClose)
	var closing sync.WaitGroup
	for _, member := range cl.Members() {
		closing.Go(func() {
			c.leaveProfile(member)
			member.Close(errClosed)
		})
	}
	closing.Wait()
	return err
}

func (cl *Cluster) addStep(n *stepNode) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.steps[n.id] = n
}

func (cl *Cluster) removeStep(n *stepNode) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	delete(cl.steps, n.id)
}

// failSteps fails, oldest first, the steps that involve the given sessions; nil matches any.
func (cl *Cluster) failSteps(a, b remote.Session, err error) {
	cl.mu.Lock()
	steps := maps.Clone(cl.steps)
	cl.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(steps)) {
		n := steps[id]
		if (a == nil || slices.Contains(n.sessions, a)) && (b == nil || slices.Contains(n.sessions, b)) {
			n.fail(err)
		}
	}
}
