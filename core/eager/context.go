// Package eager is the client: it places each op, moves its inputs there, and
// returns handles at once. Everything here is safe for concurrent use.
package eager

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/link"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
)

// Device is this process, a device of a cluster, or a mesh of those.
type Device struct {
	// ID is 0 for this process, and is never reused.
	ID   int
	Name device.Name
	// Cluster is nil for this process.
	Cluster *Cluster

	text   string
	worker remote.Worker
	can    device.Capabilities
	index  int // among the worker's devices

	// A mesh has these, and no worker.
	mesh    *shard.Mesh
	members []*Device
	// history is the cluster's, if arrays on the mesh outlive its workers.
	history *history
}

func (d *Device) String() string { return d.text }

// sharesMemory compares two devices of one worker.
func (d *Device) sharesMemory(other *Device) bool {
	return d == other || !d.Name.Accelerator() && !other.Name.Accelerator()
}

// Context is one process's view of its clusters.
type Context struct {
	// CPU is this process.
	CPU *Device
	// Overfill lets work join a worker's queue even if that is full. It is
	// for the few items that must follow an interrupt, which ends all waiting.
	Overfill atomic.Bool

	executor  *exec.Executor
	steps     exec.Steps
	functions *function.Runtime // those that need no cluster
	errors    errorLog
	profile   atomic.Pointer[Profile] // the active one
	lastID    atomic.Uint64
	// issue is held from taking an id for remote work until its items are
	// queued, so that every worker sees ids rise. Nothing waits while holding it.
	issue sync.Mutex
	// writing is shared while work that may write a variable is issued, and ReadTogether
	// holds it alone. It comes before issue, and nothing waits while holding it either.
	writing sync.RWMutex
	// meshOrder is held while work on a mesh's variables is issued. It comes before writing.
	meshOrder sync.Mutex
	plans     planCache
	backlog   backlog
	// historySpan is as SetHistorySpan describes it.
	historySpan atomic.Int64
	notices     notices

	mu       sync.Mutex
	devices  atomic.Pointer[[]*Device] // by ID; replaced under mu
	clusters []*Cluster                // the open ones; replaced, never changed
}

// NewContext returns a context with no clusters.
func NewContext() *Context {
	c := &Context{
		CPU:       &Device{Name: device.Client, text: device.Client.String()},
		executor:  exec.NewExecutor(context.Background()),
		functions: function.New(nil),
	}
	c.devices.Store(&[]*Device{c.CPU})
	c.DeferFrom(defaultMinDeferred)
	c.SetHistorySpan(defaultHistorySpan)
	return c
}

// newIDs reserves n ids, at least one, and returns the first.
func (c *Context) newIDs(n int) uint64 {
	count := uint64(max(n, 1))
	return c.lastID.Add(count) - count + 1
}

// Device returns the device with the given ID.
func (c *Context) Device(id int) (*Device, error) {
	devices := *c.devices.Load()
	if id < 0 || id >= len(devices) {
		return nil, status.Errorf(status.NotFound, "no device has the number %d", id)
	}
	return devices[id], nil
}

func (c *Context) openClusters() []*Cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clusters
}

// Expect sends what has gathered for any worker, and polls a moment for the
// answers that would close done. A Waiter should call it before it blocks.
func (c *Context) Expect(done <-chan struct{}) {
	link.Flush()
	link.Spin(done)
}

// Attend lets a thread that issues op after op read the answers itself. The caller holds no lock.
func (c *Context) Attend() { link.Attend() }

// Resolve finds the device that a full or partial name means, in the given
// cluster or, if that is nil, in whichever open one has it.
func (c *Context) Resolve(text string, within *Cluster) (*Device, error) {
	if text == "cpu" || text == c.CPU.text {
		return c.CPU, nil
	}
	clusters := []*Cluster{within}
	if within == nil {
		clusters = c.openClusters()
	}
	all := device.Set{}
	for _, cluster := range clusters {
		all = append(all, cluster.Names()...)
	}
	spec, err := device.Parse(text)
	if err != nil || spec == device.Any {
		return nil, status.Invalidf("%q is not a device name; the devices are %s", text, listWithCPU(all))
	}
	var found *Device
	for _, cluster := range clusters {
		name, err := cluster.Names().Resolve(spec, device.Any)
		switch {
		case status.CodeOf(err) == status.NotFound:
		case err != nil:
			return nil, err
		case found != nil:
			return nil, status.Invalidf("%q names a device in several open clusters; use cluster.device(name)", text)
		default:
			found = cluster.DeviceNamed(name)
		}
	}
	if found != nil {
		return found, nil
	}
	if spec.Matches(device.Client) {
		return c.CPU, nil
	}
	return nil, status.Invalidf("no device matches %q; the devices are %s", text, listWithCPU(all))
}

func listWithCPU(devices device.Set) string {
	if len(devices) == 0 {
		return `"cpu" alone, since no cluster is open`
	}
	return `"cpu", ` + devices.String()
}

// Sync waits for all the work issued so far, then returns the earliest error
// that no one has seen, and counts the others as seen.
func (c *Context) Sync(wait exec.Waiter) error {
	if err := c.drain(wait); err != nil {
		return err
	}
	return c.errors.takeEarliest()
}

// SyncSite waits like Sync, but returns only an unseen error of work issued from site.
func (c *Context) SyncSite(wait exec.Waiter, site int64) error {
	if err := c.drain(wait); err != nil {
		return err
	}
	return c.errors.from(site)
}

func (c *Context) drain(wait exec.Waiter) error {
	c.IssueDeferred()
	drained := []<-chan struct{}{c.executor.Unfinished().Drained()}
	for _, cluster := range c.openClusters() {
		drained = append(drained, cluster.unfinished.Drained())
	}
	for _, done := range drained {
		if err := wait(done); err != nil {
			return err
		}
	}
	for _, cluster := range c.openClusters() {
		if err := cluster.history.finishWork(wait); err != nil {
			return err
		}
	}
	return nil
}

// TakeUnseen is Sync without the wait.
func (c *Context) TakeUnseen() error {
	c.IssueDeferred()
	return c.errors.takeEarliest()
}

// ForgetLosses counts as seen what lost workers did to the work issued from site, which the caller has done again.
func (c *Context) ForgetLosses(site int64) {
	c.errors.forgetAll(func(e *status.Error) bool { return e.Site == site && isLoss(e) })
}

// Seen notes that the user was shown err.
func (c *Context) Seen(err error) {
	origin := status.Convert(err).Origin
	if c.errors.forget(origin); isLoss(err) {
		for _, cluster := range c.openClusters() {
			cluster.history.seen(origin)
		}
	}
}
