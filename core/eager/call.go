package eager

import (
	"slices"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/status"
)

// Function is an instantiated function, bound to devices. It is safe to share.
type Function struct {
	Name     string
	Instance *function.Instance

	ctx     *Context
	cluster *Cluster // nil if it runs in this process alone
	shares  []share
	members []int // how many handles each result has
	ids     int   // the most results of one component
}

// share is a component, with its devices looked up.
type share struct {
	*function.Component
	home    *Device
	args    []*Device // where each is best had
	results []*Device
	uses    []exec.Use
	peers   []int // the shares on workers that it exchanges values with
}

// registrar implements function.Registrar for a cluster.
type registrar Cluster

func (r *registrar) memberFor(task device.Name) *Member {
	members := (*Cluster)(r).Members()
	if i := slices.IndexFunc(members, func(m *Member) bool { return m.Task == task }); i >= 0 {
		return members[i]
	}
	return nil
}

func (r *registrar) Register(c *function.Component) error {
	if c.Task == device.Client.TaskName() {
		return nil
	}
	member := r.memberFor(c.Task)
	if member == nil {
		return status.Errorf(status.Unavailable, "the worker was removed from the cluster")
	}
	session, err := member.Devices[0].session(exec.Forever)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	session.Register(c, func(err error) { done <- err })
	return <-done
}

func (r *registrar) Deregister(c *function.Component) {
	if member := r.memberFor(c.Task); member != nil {
		member.Current().Deregister(c)
	}
}

// planning fills in what options say of the devices, and returns the runtime that serves them.
func (c *Context) planning(cluster *Cluster, options *function.Options) (*function.Runtime, error) {
	options.Devices, options.PushClientInputs = device.Set{device.Client}, true
	if cluster == nil {
		return c.functions, nil
	}
	options.Capabilities = map[device.Name]device.Capabilities{}
	for _, member := range cluster.Members() {
		options.Devices, options.Capabilities[member.Task] = append(options.Devices, member.Worker.Devices()...), member.Capabilities()
	}
	return cluster.functions, cluster.Err()
}

// ResolveNear is Resolve in a function whose default device is home: of matches in
// several tasks it takes that in home's, and with soft it takes home if nothing matches.
func (c *Context) ResolveNear(text string, within *Cluster, home *Device, soft bool) (*Device, error) {
	found, err := c.Resolve(text, within)
	spec, unreadable := device.Parse(text)
	if err == nil || unreadable != nil || spec == device.Any {
		return found, err
	}
	if home.Cluster != nil {
		if name, err := home.Cluster.Names().Resolve(spec, home.Name); err == nil {
			return home.Cluster.DeviceNamed(name), nil
		}
	}
	matches := func(cluster *Cluster) bool {
		return (within == nil || cluster == within) && len(cluster.Names().Matching(spec)) > 0
	}
	switch {
	case home == c.CPU && spec.Matches(device.Client):
		return home, nil
	case soft && !slices.ContainsFunc(c.openClusters(), matches):
		return home, nil
	}
	return nil, err
}

// Explain plans f as Instantiate does, but registers nothing.
func (c *Context) Explain(f *graph.Function, cluster *Cluster, options function.Options) (*function.Explanation, error) {
	if _, err := c.planning(cluster, &options); err != nil {
		return nil, err
	}
	return function.Explain(f, options)
}

// Instantiate places, partitions and registers f on a cluster, or in this
// process if that is nil. It fills in what options say of the devices. The caller releases the result.
func (c *Context) Instantiate(f *graph.Function, cluster *Cluster, options function.Options, wait exec.Waiter) (*Function, error) {
	runtime, err := c.planning(cluster, &options)
	if err != nil {
		return nil, err
	}
	var instance *function.Instance
	done := make(chan struct{})
	go func() {
		defer close(done)
		instance, err = runtime.Instantiate(f, options)
	}()
	if interruption := wait(done); interruption != nil {
		go func() {
			if <-done; err == nil {
				instance.Release()
			}
		}()
		return nil, interruption
	}
	if err != nil {
		return nil, err
	}
	bound := &Function{Name: f.Name, Instance: instance, ctx: c, members: make([]int, instance.NumResults)}
	if err := bound.bind(cluster); err != nil {
		instance.Release()
		return nil, err
	}
	return bound, nil
}

func (f *Function) bind(cluster *Cluster) error {
	find := func(spec device.Name) *Device {
		if spec.Matches(device.Client) {
			return f.ctx.CPU
		}
		if matches := cluster.Names().Matching(spec); len(matches) > 0 {
			f.cluster = cluster
			return cluster.DeviceNamed(matches[0])
		}
		return nil
	}
	found := map[device.Name]*Device{} // a model has hundreds of arguments on one device
	for _, component := range f.Instance.Components {
		s := share{Component: component, home: find(component.Task), uses: component.Uses()}
		s.args = lists.Map(component.ArgUsers(), func(user device.Name) *Device {
			if found[user] == nil {
				found[user] = find(user)
			}
			return found[user]
		})
		for _, result := range component.Results {
			s.results = append(s.results, find(result.Device))
			f.members[result.Index]++
		}
		if s.home == nil || slices.Contains(s.args, nil) || slices.Contains(s.results, nil) {
			return status.Errorf(status.Unavailable, "worker %v was removed from the cluster", component.Task)
		}
		f.shares, f.ids = append(f.shares, s), max(f.ids, len(component.Results))
	}
	onWorkers := map[device.Name]int{}
	for i, s := range f.shares {
		if s.home.Cluster != nil {
			onWorkers[s.Task] = i
		}
	}
	for i, s := range f.shares {
		for _, task := range slices.Concat(s.SendsTo, s.ReceivesFrom) {
			if peer, ok := onWorkers[task]; ok {
				f.shares[i].peers = append(f.shares[i].peers, peer)
			}
		}
		slices.Sort(f.shares[i].peers)
		f.shares[i].peers = slices.Compact(f.shares[i].peers)
	}
	return nil
}

// Release gives the function up, and never blocks. Calls in flight go on, since
// workers hold a component while it runs. Stats waits for the release.
func (f *Function) Release() {
	if f.cluster == nil {
		go f.Instance.Release()
		return
	}
	release := &node{cluster: f.cluster}
	release.begin(false)
	go func() {
		defer release.end()
		f.Instance.Release()
	}()
}

// launch is one share of one call, with its inputs in place.
type launch struct {
	*share
	session remote.Session
	staged  *staging
	inputs  []*exec.Future
	outputs []*Handle
}

// Call starts the function, with one item for each worker. An argument or a
// result is one handle, or a packed value's members; the results are owned.
// If synchronous is set, it waits until the call has ended and returns its error.
func (f *Function) Call(caller Caller, args [][]*Handle, synchronous bool) ([][]*Handle, error) {
	results, ended, err := f.start(caller, args, synchronous, nil)
	if ended != nil {
		defer ended.Release()
		if err := ended.Wait(caller.Wait); err != nil {
			ReleaseAll(slices.Concat(results...))
			return nil, err
		}
	}
	return results, err
}

// ordering gives a call its place among the accesses to variables.
type ordering interface {
	// enter takes the context's writing lock and any others, unless it fails.
	enter() error
	leave(results [][]*Handle)
}

// start is Call up to the wait. If watched is set it also returns an owned handle that has the call's outcome. order may be nil.
func (f *Function) start(caller Caller, args [][]*Handle, watched bool, order ordering) (_ [][]*Handle, ended *Handle, _ error) {
	if len(args) != f.Instance.NumArgs {
		return nil, nil, status.Invalidf("%s takes %d arguments, not %d", f.Name, f.Instance.NumArgs, len(args))
	}
	launches := make([]launch, len(f.shares))
	defer func() {
		for i := range launches {
			launches[i].done()
		}
	}()
	n := &stepNode{node: node{cluster: f.cluster, site: caller.Site, name: f.Name, device: f.ctx.CPU, group: caller.group}}
	results := make([][]*Handle, len(f.members))
	for i, count := range f.members {
		results[i] = make([]*Handle, count)
	}
	var local *launch
	durable := false
	for i := range launches {
		l := &launches[i]
		l.share = &f.shares[i]
		if err := l.prepare(f.ctx, caller, args, results); err != nil {
			return nil, nil, status.At(err, f.Name, "", caller.Site)
		}
		if l.session == nil {
			local = l
		} else {
			n.sessions, n.device, durable = append(n.sessions, l.session), l.home, durable || l.staged.durable
		}
	}
	if f.Instance.HasLoop && !f.Instance.HasEffects {
		cancelWhenDropped(n, slices.Concat(results...))
	}

	if watched {
		ended = newHandle(f.ctx.CPU, ops.Spec{})
		n.addPart(&part{outputs: []*Handle{ended}, sender: true}) // it is told the outcome, and holds nothing up
	}

	var job *exec.Job
	if order == nil {
		f.ctx.writing.RLock()
	} else if err := order.enter(); err != nil {
		return nil, nil, err
	}
	f.ctx.issueStep(n, f.ids, local != nil, durable, func() {
		for i := range launches {
			if l := &launches[i]; l != local {
				l.staged.ID, l.staged.Site, l.staged.Outputs = n.id, caller.Site, len(l.outputs)
				l.staged.Done = n.remotePart(l.session, l.outputs...)
				peers := lists.Map(l.peers, func(i int) remote.Session { return launches[i].session })
				l.session.Call(&remote.Call{Item: l.staged.Item, Name: f.Name, Component: l.Component, Peers: peers})
			}
		}
		if local != nil {
			job = n.localJob(&part{outputs: local.outputs})
		}
	})
	if local != nil {
		job.Inputs, job.Uses, job.Start = local.inputs, local.uses, n.local.Running(local.Component)
		local.inputs = nil
		f.ctx.executor.Submit(job)
	}
	if order == nil {
		f.ctx.writing.RUnlock()
	} else {
		order.leave(results)
	}
	return results, ended, nil
}

// prepare brings the share's arguments to its task, and makes its results' handles.
func (l *launch) prepare(c *Context, caller Caller, args, results [][]*Handle) (err error) {
	handles := make([]*Handle, len(l.Args))
	for i, arg := range l.Args {
		members := args[arg.Index]
		if arg.Member >= len(members) || arg.Member == graph.Whole && len(members) != 1 {
			return status.Invalidf("argument %d has %d members, which is not what the function was made for", arg.Index, len(members))
		}
		handles[i] = members[max(arg.Member, 0)]
	}
	if l.home.Cluster == nil {
		if room := c.executor.Unfinished().Room(maxLocalJobs); room != nil && caller.Wait != nil {
			if err := caller.Wait(room); err != nil {
				return err
			}
		}
		l.inputs, err = c.localInputs(caller, handles, true)
	} else {
		err = l.stage(c, caller, handles)
	}
	for i, result := range l.Results {
		h := newHandle(l.results[i], result.Spec)
		l.outputs, results[result.Index][max(result.Member, 0)] = append(l.outputs, h), h
	}
	return err
}

func (l *launch) stage(c *Context, caller Caller, handles []*Handle) (err error) {
	if l.session, err = l.home.session(caller.Wait); err != nil {
		return err
	}
	l.staged = stagings.Get().(*staging)
	for i, h := range handles {
		if err := l.staged.add(c, caller, h, l.args[i], l.session); err != nil {
			return err
		}
	}
	for _, use := range l.uses {
		l.staged.noteUse(handles[use.Input], use)
	}
	l.staged.WantShapes = slices.ContainsFunc(l.Results, func(r function.Result) bool { return !r.Spec.Shape.Known() })
	return nil
}

func (l *launch) done() {
	if l.staged != nil {
		l.staged.done()
	}
	for _, input := range l.inputs {
		input.Release()
	}
}

// errDropped has an origin of its own, so that it is never logged as unseen.
var errDropped = &status.Error{Code: status.Cancelled, Msg: "the call's results were dropped", Origin: ^uint64(0)}

// cancelWhenDropped ends a call that may loop for ever once no one can see its results.
func cancelWhenDropped(n *stepNode, results []*Handle) {
	var left atomic.Int32
	left.Store(int32(len(results)))
	dropped := func() {
		if left.Add(-1) == 0 {
			n.fail(errDropped)
		}
	}
	for _, h := range results {
		h.onDrop.Store(&dropped)
	}
}
