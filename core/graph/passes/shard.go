package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
)

// Meshes tells Shard of the devices.
type Meshes interface {
	// Named returns the mesh that has the name, or nil.
	Named(name device.Name) *shard.Mesh
	// Name gives that of a device that a mesh lists.
	Name(id int) device.Name
}

// Spread says how a value lies. Its zero value is a plain tensor's.
type Spread struct {
	Mesh   *shard.Mesh
	Layout *shard.Layout
}

// LayoutChange is a shard.Change with the node that causes it.
type LayoutChange struct {
	shard.Change
	Op     string
	Site   int64
	InLoop bool
}

// Sharded is a function that knows no mesh. In place of an argument
// or a result on one, it has a value on each of the mesh's devices.
type Sharded struct {
	Function *graph.Function
	Results  []Spread
	Changes  []LayoutChange
}

// spreadValue has a value on each device of its mesh, or is one plain value.
type spreadValue struct {
	Spread
	values []graph.Value
}

func plain(v graph.Value) spreadValue { return spreadValue{values: []graph.Value{v}} }

func flatten(values []spreadValue) []graph.Value {
	return slices.Concat(lists.Map(values, func(v spreadValue) []graph.Value { return v.values })...)
}

type sharder struct {
	meshes  Meshes
	changes []LayoutChange
	loops   int // around the nodes that are being added
}

// Shard traces f again, with the steps of shard.Make in place of each op on a mesh.
func Shard(f *graph.Function, args []Spread, meshes Meshes) (_ *Sharded, err error) {
	defer status.Recover(&err)
	s, b := &sharder{meshes: meshes}, graph.NewBuilder(f.Name)
	given := make([]spreadValue, len(args))
	for i, spread := range args {
		given[i] = argument(b, f.Args[i].Out[0], spread)
	}
	results := s.inline(b, f, given)
	for i, v := range results {
		if v.Mesh != nil && !v.values[0].IsResource() { // a piece may be the argument, or a constant, of another device
			results[i].values = slices.Clone(v.values)
			for j, id := range v.Mesh.Devices {
				results[i].values[j] = status.Must(b.Op(identity(), v.values[j:j+1], graph.At{Scope: meshes.Name(id)}))[0]
			}
		}
	}
	closure := status.Must(b.Finish(flatten(results)))
	return &Sharded{closure.Function, lists.Map(results, func(v spreadValue) Spread { return v.Spread }), s.changes}, nil
}

func identity() *ops.Op { return status.Must(ops.Bind("Identity", nil)) }

func argument(b *graph.Builder, spec ops.Spec, spread Spread) spreadValue {
	leaves := []ops.Spec{spec}
	if spread.Mesh != nil {
		leaves = spread.Layout.Leaves()
	}
	return spreadValue{spread, lists.Map(leaves, func(leaf ops.Spec) graph.Value { return status.Must(b.Arg(leaf)) })}
}

// inline adds the nodes of f to b, and returns its results.
func (s *sharder) inline(b *graph.Builder, f *graph.Function, args []spreadValue) []spreadValue {
	made := make([][]spreadValue, len(f.Graph.Nodes))
	find := func(v graph.Value) spreadValue { return made[v.Node.ID][v.Index] }
	for _, n := range f.Graph.Nodes {
		in, at := lists.Map(n.In, find), graph.At{Scope: n.Scope, Site: n.Site}
		switch {
		case n.Kind == graph.Arg:
			made[n.ID] = args[n.Slot.Index:][:1]
		case n.Kind == graph.Call:
			made[n.ID] = s.inline(b, n.Callees[0], in)
		case n.Kind == graph.If:
			made[n.ID] = s.branch(b, n, in)
		case n.Kind == graph.While:
			made[n.ID] = s.loop(b, n, in)
		case n.Kind == graph.Const && n.Op.Kernel == nil:
			made[n.ID] = []spreadValue{plain(status.Must(b.Const(n.Out[0].Value, at)))}
		case n.Kind == graph.Member:
			member := status.Must(b.Member(in[0].values[0], n.Op.Attrs.Int("index"), at))
			member.Node.Out[0].Shape, made[n.ID] = n.Out[0].Shape, []spreadValue{plain(member)}
		case n.Kind == graph.Pack:
			made[n.ID] = []spreadValue{plain(status.Must(b.Pack(s.gatherAll(b, n, in), at)))}
		default:
			var with *spreadValue
			if n.With.Node != nil {
				with = new(find(n.With))
			}
			made[n.ID] = s.op(b, n, in, with)
		}
	}
	return lists.Map(f.Graph.Results, func(r graph.Result) spreadValue { return find(r.Value) })
}

// meshOf returns the mesh that a node runs on, if any, by the rule of device.Anchor.
func (s *sharder) meshOf(n *graph.Node, in []spreadValue, with *spreadValue) *shard.Mesh {
	i, bound := device.Anchor(in, func(v spreadValue) device.Input[*shard.Mesh] {
		input := device.Input[*shard.Mesh]{Device: v.Mesh, Bound: v.values[0].IsResource()}
		if v.Mesh != nil {
			input.Bytes = v.Layout.Bytes()
		}
		return input
	})
	switch {
	case bound:
		return in[i].Mesh
	case with != nil:
		return with.Mesh
	case n.Scope != device.Any:
		return s.meshes.Named(n.Scope)
	case i >= 0:
		return in[i].Mesh
	}
	return nil
}

func (s *sharder) op(b *graph.Builder, n *graph.Node, in []spreadValue, with *spreadValue) []spreadValue {
	if mesh := s.meshOf(n, in, with); mesh != nil {
		return s.plan(b, n, shard.Request{Op: n.Op, Mesh: mesh}, in)
	}
	at := graph.At{Scope: n.Scope, Site: n.Site}
	if s.meshes.Named(n.Scope) != nil {
		at.Scope = device.Any
	}
	if with != nil && with.Mesh == nil {
		at.With = with.values[0]
	}
	return lists.Map(status.Must(b.Op(n.Op, s.gatherAll(b, n, in), at)), plain)
}

func (s *sharder) gatherAll(b *graph.Builder, n *graph.Node, in []spreadValue) []graph.Value {
	return flatten(lists.Map(in, func(v spreadValue) spreadValue { return s.convert(b, n, v, Spread{}) }))
}

// convert lays v out as wanted. A plain value is made on the node's device if that is in the mesh, and otherwise on its first.
func (s *sharder) convert(b *graph.Builder, n *graph.Node, v spreadValue, wanted Spread) spreadValue {
	switch {
	case v.Spread == wanted:
		return v
	case wanted.Mesh != nil:
		return s.plan(b, n, shard.Request{Op: identity(), Mesh: wanted.Mesh, Like: wanted.Layout}, []spreadValue{v})[0]
	}
	at := max(slices.IndexFunc(v.Mesh.Devices, func(id int) bool { return s.meshes.Name(id) == n.Scope }), 0)
	one := &shard.Mesh{Devices: v.Mesh.Devices[at : at+1]}
	return plain(s.plan(b, n, shard.Request{Op: identity(), Mesh: one}, []spreadValue{v})[0].values[0])
}

// plan adds the steps of a request for the node n.
func (s *sharder) plan(b *graph.Builder, n *graph.Node, request shard.Request, in []spreadValue) []spreadValue {
	request.Inputs = lists.Map(in, func(v spreadValue) shard.Input {
		spec := v.values[0].Spec()
		return shard.Input{Spec: spec, Mesh: v.Mesh, Layout: v.Layout, Ready: spec.Value != nil}
	})
	plan, err := shard.Make(request)
	if err != nil {
		panic(status.Convert(n.Fail(err)))
	}
	for _, change := range plan.Changes {
		s.changes = append(s.changes, LayoutChange{change, n.Op.Name, n.Site, s.loops > 0})
	}
	values := make([]graph.Value, plan.Values)
	copy(values, flatten(in))
	for id := range values { // in order, so that equal functions give equal graphs
		if t := plan.Constants[id]; t != nil {
			values[id] = status.Must(b.Const(t, graph.At{Site: n.Site}))
		}
	}
	find := func(id int) graph.Value { return values[id] }
	for _, step := range plan.Steps {
		op, inputs, at := step.Op, lists.Map(step.In, find), graph.At{Site: n.Site}
		if op == nil {
			op = identity()
		}
		if step.Device == shard.Beside {
			at.With = inputs[0]
		} else {
			at.Scope = s.meshes.Name(step.Device)
		}
		for i, v := range status.Must(b.Op(op, inputs, at)) {
			values[step.Out[i]] = v
		}
	}
	return lists.Map(plan.Results, func(r shard.Result) spreadValue {
		return spreadValue{Spread{request.Mesh, r.Layout}, lists.Map(r.Values, find)}
	})
}
