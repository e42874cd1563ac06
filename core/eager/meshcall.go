package eager

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
)

// maxInstances bounds the layouts of its arguments that a MeshFunction keeps an instance for.
const maxInstances = 16

// MeshFunction is a function that uses a mesh. It is instantiated for
// the layouts of each call's arguments, and is safe to share.
type MeshFunction struct {
	ctx      *Context
	function *graph.Function
	cluster  *Cluster
	options  function.Options

	mu        sync.Mutex
	instances []*meshInstance // the last used is last
}

type meshInstance struct {
	*Function
	key     string
	hosts   *hosts
	call    *callMethod
	changes []passes.LayoutChange
	results []meshResult
	extra   atomic.Int32 // owners beyond the list
}

// meshResult has no mesh for a plain or packed one.
type meshResult struct {
	mesh   *Device
	layout *keyedLayout
}

// meshes implements passes.Meshes.
type meshes struct {
	ctx   *Context
	hosts *hosts
}

func (m meshes) Name(id int) device.Name { return m.hosts.of((*m.ctx.devices.Load())[id]).Name }

func (m meshes) Named(name device.Name) *shard.Mesh {
	if d := m.ctx.MeshNamed(name); d != nil {
		return d.mesh
	}
	return nil
}

// OnMesh is Instantiate for a function whose arguments or scopes may be meshes. The caller releases the result.
func (c *Context) OnMesh(f *graph.Function, cluster *Cluster, options function.Options) *MeshFunction {
	return &MeshFunction{ctx: c, function: f, cluster: cluster, options: options}
}

// shard returns the function on the pieces of arguments with such layouts, and the options for it.
func (f *MeshFunction) shard(layouts []*keyedLayout, hosts *hosts) (*passes.Sharded, function.Options, error) {
	options, spreads := f.options, make([]passes.Spread, len(layouts))
	if mesh := f.ctx.MeshNamed(options.Default); mesh != nil {
		options.Default = hosts.of(mesh.members[0]).Name
	}
	options.Inputs = nil
	for i, input := range f.options.Inputs {
		mesh := f.ctx.MeshNamed(input.Device)
		if mesh == nil {
			options.Inputs = append(options.Inputs, input)
			continue
		}
		spreads[i] = passes.Spread{Mesh: mesh.mesh, Layout: layouts[i].Layout}
		for _, d := range mesh.members {
			options.Inputs = append(options.Inputs, function.Input{Device: hosts.of(d).Name})
		}
	}
	sharded, err := passes.Shard(f.function, spreads, meshes{f.ctx, hosts})
	return sharded, options, err
}

// layoutsOf waits for the sizes of the arguments' pieces. An argument that is on no mesh has nil.
func (f *MeshFunction) layoutsOf(caller Caller, args [][]*Handle) ([]*keyedLayout, error) {
	layouts := make([]*keyedLayout, len(args))
	for i, input := range f.options.Inputs {
		mesh := f.ctx.MeshNamed(input.Device)
		if mesh == nil {
			continue
		}
		if len(args[i]) != 1 || args[i][0].device != mesh {
			return nil, status.Invalidf("argument %d of %s must be on %v", i, f.function.Name, mesh)
		}
		if err := args[i][0].awaitShape(caller.Wait); err != nil {
			return nil, err
		}
		layouts[i] = args[i][0].sharded.current()
	}
	return layouts, nil
}

// Explain plans a call with these arguments, but registers nothing.
func (f *MeshFunction) Explain(caller Caller, args [][]*Handle) (*function.Explanation, error) {
	layouts, err := f.layoutsOf(caller, args)
	if err != nil {
		return nil, err
	}
	sharded, options, err := f.shard(layouts, f.cluster.history.hosts.Load())
	if err != nil {
		return nil, err
	}
	e, err := f.ctx.Explain(sharded.Function, f.cluster, options)
	if err != nil {
		return nil, err
	}
	e.Stages[0].Pass = "shard"
	e.Stages = slices.Insert(e.Stages, 0, function.Stage{Pass: "trace", Listing: graph.List(f.function.Graph)})
	e.Changes = lists.Map(sharded.Changes, func(c passes.LayoutChange) function.LayoutChange {
		return function.LayoutChange{Kind: c.Kind, Op: c.Op, Bytes: c.Bytes, Site: c.Site, InLoop: c.InLoop}
	})
	return e, nil
}

// instance returns one for such arguments on such hosts, which the caller releases.
func (f *MeshFunction) instance(layouts []*keyedLayout, hosts *hosts, wait exec.Waiter) (*meshInstance, error) {
	var key []byte
	for _, layout := range layouts {
		if layout != nil {
			key = layout.AppendKey(key)
		}
	}
	f.mu.Lock()
	if i := slices.IndexFunc(f.instances, func(known *meshInstance) bool { return known.key == string(key) && known.hosts == hosts }); i >= 0 {
		defer f.mu.Unlock()
		known := f.instances[i]
		f.instances = append(slices.Delete(f.instances, i, i+1), known)
		known.extra.Add(1)
		return known, nil
	}
	f.mu.Unlock()

	sharded, options, err := f.shard(layouts, hosts)
	if err != nil {
		return nil, err
	}
	made := &meshInstance{key: string(key), hosts: hosts, changes: sharded.Changes, results: make([]meshResult, len(sharded.Results))}
	if made.Function, err = f.ctx.Instantiate(sharded.Function, f.cluster, options, wait); err != nil {
		return nil, err
	}
	devices := *f.ctx.devices.Load()
	for i, result := range sharded.Results {
		if result.Mesh != nil {
			made.results[i] = meshResult{devices[slices.IndexFunc(devices, func(d *Device) bool { return d.mesh == result.Mesh })], keyed(result.Layout)}
		}
	}
	made.call = f.methodOf(made, layouts)
	made.extra.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instances = append(f.instances, made)
	for len(f.instances) > maxInstances || f.instances[0].hosts != hosts {
		f.instances[0].release()
		f.instances = slices.Delete(f.instances, 0, 1)
	}
	return made, nil
}

func (m *meshInstance) release() {
	if m.extra.Add(-1) < 0 {
		m.Release()
	}
}

// Call is Function.Call.
func (f *MeshFunction) Call(caller Caller, args [][]*Handle, synchronous bool) ([][]*Handle, error) {
	layouts, err := f.layoutsOf(caller, args)
	if err != nil {
		return nil, err
	}
	past, inputs := f.cluster.history, slices.Concat(args...)
	for left := past.newPatience(); ; {
		if err := past.prepare(caller.Wait, nil, inputs, false); err != nil {
			return nil, status.At(err, f.function.Name, "", caller.Site)
		}
		epoch := past.epoch.Load()
		instance, err := f.instance(layouts, past.hosts.Load(), caller.Wait)
		if isLoss(err) && past.epoch.Load() != epoch && left.more() {
			continue
		} else if err != nil {
			return nil, err
		}
		results, err := f.callInstance(caller, instance, inputs, epoch, synchronous)
		if instance.release(); !errors.Is(err, errMoved) {
			return results, err
		}
	}
}

func (f *MeshFunction) callInstance(caller Caller, instance *meshInstance, inputs []*Handle, epoch uint64, synchronous bool) ([][]*Handle, error) {
	call := f.cluster.history.newCall(caller, instance, inputs, epoch)
	defer call.release()
	if call.misplacesVariable() {
		return nil, errMoved
	}
	caller.group = &call.recipe.group
	_, ended, err := instance.start(caller, instance.call.arguments(call.values), synchronous, call)
	if err != nil {
		return nil, err
	}
	if recorder := f.ctx.Recorder(); recorder != nil {
		for _, change := range instance.changes {
			recorder.Moved(profile.Series{Kind: profile.Layout, Name: change.Kind, Function: change.Op, Site: change.Site}, func() int { return change.Bytes })
		}
	}
	if ended != nil {
		defer ended.Release()
		if err = ended.Wait(caller.Wait); isLoss(err) && !caller.group.exposed {
			err = call.awaitRedone(caller)
		}
		if err != nil {
			ReleaseAll(slices.Concat(call.results...))
			return nil, err
		}
	}
	return call.results, nil
}

// byResult calls each with the members or pieces of every result, which a call gives in a row.
func (m *meshInstance) byResult(flat [][]*Handle, each func(result meshResult, handles []*Handle)) {
	for _, result := range m.results {
		if result.mesh == nil {
			each(result, flat[0])
			flat = flat[1:]
			continue
		}
		count := len(result.mesh.members)
		each(result, slices.Concat(flat[:count]...))
		flat = flat[count:]
	}
}

// Release is Function.Release.
func (f *MeshFunction) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, instance := range f.instances {
		instance.release()
	}
	f.instances = nil
}
