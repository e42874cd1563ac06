package eager

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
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
type meshes Context

func (c *meshes) Name(id int) device.Name { return (*c.devices.Load())[id].Name }

func (c *meshes) Named(name device.Name) *shard.Mesh {
	if d := (*Context)(c).MeshNamed(name); d != nil {
		return d.mesh
	}
	return nil
}

// OnMesh is Instantiate for a function whose arguments or scopes may be meshes. The caller releases the result.
func (c *Context) OnMesh(f *graph.Function, cluster *Cluster, options function.Options) *MeshFunction {
	if mesh := c.MeshNamed(options.Default); mesh != nil {
		options.Default = mesh.members[0].Name
	}
	return &MeshFunction{ctx: c, function: f, cluster: cluster, options: options}
}

// shard returns the function on the pieces of such arguments, and the options for it.
func (f *MeshFunction) shard(args [][]*Handle) (*passes.Sharded, function.Options, error) {
	options, spreads := f.options, make([]passes.Spread, len(args))
	options.Inputs = nil
	for i, input := range f.options.Inputs {
		mesh := f.ctx.MeshNamed(input.Device)
		if mesh == nil {
			options.Inputs = append(options.Inputs, input)
			continue
		}
		if len(args[i]) != 1 || args[i][0].device != mesh {
			return nil, options, status.Invalidf("argument %d of %s must be on %v", i, f.function.Name, mesh)
		}
		spreads[i] = passes.Spread{Mesh: mesh.mesh, Layout: args[i][0].sharded.current().Layout}
		for _, d := range mesh.members {
			options.Inputs = append(options.Inputs, function.Input{Device: d.Name})
		}
	}
	sharded, err := passes.Shard(f.function, spreads, (*meshes)(f.ctx))
	return sharded, options, err
}

// layoutsOf waits for the sizes of the arguments' pieces. Its key is the same only for equal layouts.
func layoutsOf(caller Caller, args [][]*Handle) (key []byte, err error) {
	for _, arg := range args {
		if h := arg[0]; h.sharded != nil {
			if err := h.awaitShape(caller.Wait); err != nil {
				return nil, err
			}
			key = h.sharded.current().AppendKey(key)
		}
	}
	return key, nil
}

// Explain plans a call with these arguments, but registers nothing.
func (f *MeshFunction) Explain(caller Caller, args [][]*Handle) (*function.Explanation, error) {
	if _, err := layoutsOf(caller, args); err != nil {
		return nil, err
	}
	sharded, options, err := f.shard(args)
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

// instance returns one for such arguments, which the caller releases.
func (f *MeshFunction) instance(caller Caller, args [][]*Handle) (*meshInstance, error) {
	key, err := layoutsOf(caller, args)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	if i := slices.IndexFunc(f.instances, func(known *meshInstance) bool { return known.key == string(key) }); i >= 0 {
		defer f.mu.Unlock()
		known := f.instances[i]
		f.instances = append(slices.Delete(f.instances, i, i+1), known)
		known.extra.Add(1)
		return known, nil
	}
	f.mu.Unlock()

	sharded, options, err := f.shard(args)
	if err != nil {
		return nil, err
	}
	made := &meshInstance{key: string(key), changes: sharded.Changes, results: make([]meshResult, len(sharded.Results))}
	if made.Function, err = f.ctx.Instantiate(sharded.Function, f.cluster, options, caller.Wait); err != nil {
		return nil, err
	}
	made.onMesh = true
	devices := *f.ctx.devices.Load()
	for i, result := range sharded.Results {
		if result.Mesh != nil {
			made.results[i] = meshResult{devices[slices.IndexFunc(devices, func(d *Device) bool { return d.mesh == result.Mesh })], keyed(result.Layout)}
		}
	}
	made.extra.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.instances = append(f.instances, made); len(f.instances) > maxInstances {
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
	instance, err := f.instance(caller, args)
	if err != nil {
		return nil, err
	}
	defer instance.release()
	var flat [][]*Handle
	for _, arg := range args {
		if arg[0].sharded == nil {
			flat = append(flat, arg)
		} else {
			flat = slices.AppendSeq(flat, slices.Chunk(arg[0].sharded.pieces, 1))
		}
	}
	if flat, err = instance.Call(caller, flat, synchronous); err != nil {
		return nil, err
	}
	if recorder := f.ctx.Recorder(); recorder != nil {
		for _, change := range instance.changes {
			recorder.Moved(profile.Series{Kind: profile.Layout, Name: change.Kind, Function: change.Op, Site: change.Site}, func() int { return change.Bytes })
		}
	}
	results := make([][]*Handle, len(instance.results))
	for i, result := range instance.results {
		if result.mesh == nil {
			results[i], flat = flat[0], flat[1:]
			continue
		}
		count := len(result.mesh.members)
		results[i], flat = []*Handle{shardedWith(result.mesh, result.layout, slices.Concat(flat[:count]...))}, flat[count:]
	}
	return results, nil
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
