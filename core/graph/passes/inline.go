package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
)

// maxFanIn is the most control edges that are repeated rather than joined in a NoOp.
const maxFanIn = 8

// Inline returns f's graph with every call inlined and every If and While lowered.
func Inline(f *graph.Function) (g *graph.Graph, err error) {
	defer status.Recover(&err) // for add, which gives up at the size limit
	in := inliner{function: f.Name, out: &graph.Graph{}}
	top := &region{}
	args := lists.Map(f.Args, func(arg *graph.Node) graph.Value { return in.add(arg.Copy(), top).Value() })
	results, _ := in.expand(f, args, top, device.Any, nil)
	for i, v := range results {
		in.out.Results = append(in.out.Results, graph.Result{Value: v, Slot: f.Graph.Results[i].Slot})
	}
	return in.out, nil
}

type inliner struct {
	function string
	out      *graph.Graph
	regions  []*region // by node ID: where the node is live exactly when the region is, or nil
	loops    int
}

// region is a set of nodes that are live together: the top level, a branch, or
// a loop's condition or body. Values enter a branch as they are, and a control
// edge from the pivot holds back the nodes that use nothing else.
type region struct {
	pivot *graph.Node
	// outer is nil at the top level, and for a call in a graph that came
	// lowered, since nothing is known there about the frames around it.
	outer *region
	loop  *loop // of which this is the condition or body
}

func (in *inliner) add(n *graph.Node, r *region) *graph.Node {
	if len(in.out.Nodes) >= graph.MaxNodes {
		panic(graph.TooLarge(in.function))
	}
	in.regions = append(in.regions, r)
	return in.out.Add(n)
}

// emit adds n so that it runs exactly when r is live.
func (in *inliner) emit(n *graph.Node, r *region) *graph.Node {
	if r.pivot != nil {
		n.Conditional = true
		if !slices.ContainsFunc(n.In, func(v graph.Value) bool { return in.within(v, r) }) {
			n.After = append(n.After, r.pivot)
		}
	}
	n.After = graph.Distinct(n.After)
	return in.add(n, r)
}

func (in *inliner) within(v graph.Value, r *region) bool {
	return v.Node.Kind != graph.NextIteration && in.regions[v.Node.ID] == r
}

// constant adds a Const as far out as it can go, where it needs no pivot.
func (in *inliner) constant(n *graph.Node, r *region) graph.Value {
	switch {
	case r.outer == nil:
		return in.emit(n, r).Value()
	case r.loop != nil:
		return in.invariant(r.loop, in.constant(n, r.outer))
	}
	return in.constant(n, r.outer)
}

// derived makes n report errors as origin does.
func derived(n, origin *graph.Node) *graph.Node {
	n.Name, n.Function, n.Site = origin.Name+"/"+n.Op.Name, origin.Function, origin.Site
	return n
}

// expansion is one copy of a function's body.
type expansion struct {
	values [][]graph.Value // by the ID of the function's node
	done   [][]*graph.Node // likewise: what a control edge from that node waits for
}

// rewire returns a copy of n whose edges start in the new graph, back edges excepted.
func (e *expansion) rewire(n *graph.Node, scope device.Name) *graph.Node {
	twin := n.Copy()
	twin.Scope, twin.After = n.Scope.Over(scope), nil
	for i, v := range n.In {
		if v.Node.Kind != graph.NextIteration {
			twin.In[i] = e.values[v.Node.ID][v.Index]
		}
	}
	for _, before := range n.After {
		twin.After = append(twin.After, e.done[before.ID]...)
	}
	twin.With = graph.Value{}
	if with := n.With; with.Node != nil && with.Index < len(e.values[with.Node.ID]) {
		twin.With = e.values[with.Node.ID][with.Index]
	}
	return twin
}

// expand copies f into r. Its effects follow deps, and have happened once the nodes in done have.
func (in *inliner) expand(
	f *graph.Function, args []graph.Value, r *region, scope device.Name, deps []*graph.Node,
) (results []graph.Value, done []*graph.Node) {
	nodes := f.Graph.Nodes
	e := expansion{make([][]graph.Value, len(nodes)), make([][]*graph.Node, len(nodes))}
	for i, arg := range f.Args {
		e.values[arg.ID] = args[i : i+1]
	}
	lowered := f.Graph.Has(graph.Switch) || f.Graph.Has(graph.Enter) || f.Graph.Has(graph.Recv)
	stateful, followed := make([]bool, len(nodes)), make([]bool, len(nodes))
	for _, n := range nodes {
		if n.Kind == graph.Arg {
			continue
		}
		twin := e.rewire(n, scope)
		if stateful[n.ID] = n.Stateful(); stateful[n.ID] {
			first := true
			for _, before := range n.After {
				followed[before.ID], first = true, first && !stateful[before.ID]
			}
			if first {
				twin.After = append(twin.After, deps...)
			}
		}
		e.values[n.ID], e.done[n.ID] = in.node(twin, r, lowered)
	}
	for _, n := range nodes {
		for i, v := range n.In {
			if v.Node.Kind == graph.NextIteration && n.Kind == graph.Merge {
				e.done[n.ID][0].In[i] = e.values[v.Node.ID][0]
			}
		}
		if stateful[n.ID] && !followed[n.ID] {
			done = append(done, e.done[n.ID]...)
		}
	}
	results = lists.Map(f.Graph.Results, func(r graph.Result) graph.Value { return e.values[r.Node.ID][r.Index] })
	if !f.Stateful() {
		return results, deps
	}
	return results, graph.Distinct(done)
}

func (in *inliner) node(n *graph.Node, r *region, lowered bool) (values []graph.Value, done []*graph.Node) {
	switch {
	case n.Kind == graph.Const && len(n.After) == 0 && !n.Keep:
		return []graph.Value{in.constant(n, r)}, nil
	case len(n.Callees) == 0:
		in.emit(n, r)
		return n.Outputs(), []*graph.Node{n}
	}
	if lowered {
		r = in.anchor(n, r)
	}
	n.After = in.join(n.After, n, r)
	switch n.Kind {
	case graph.If:
		values, done = in.branch(n, r)
	case graph.While:
		values, done = in.loop(n, r)
	default:
		values, done = in.expand(n.Callees[0], n.In, r, n.Scope, n.After)
		if lowered {
			for i, v := range values {
				values[i] = in.confine(v, n, r)
			}
		}
	}
	if lowered {
		done = append(slices.Clone(done), r.pivot) // control edges carry deadness
	}
	return values, in.join(done, n, r)
}

// anchor returns a region that is live when, and in the frame where, n would have run.
func (in *inliner) anchor(n *graph.Node, r *region) *region {
	pivot := derived(graph.NewNode(graph.Structural("NoOp", nil), nil), n)
	pivot.Scope, pivot.After = n.Scope, slices.Clone(n.After)
	for i, v := range n.In {
		n.In[i] = in.emit(derived(graph.Forward("Identity", nil, v), n), r).Value()
		pivot.After = append(pivot.After, n.In[i].Node)
	}
	return &region{pivot: in.emit(pivot, r)}
}

// confine returns v as a value that is live exactly when r is.
func (in *inliner) confine(v graph.Value, origin *graph.Node, r *region) graph.Value {
	if in.within(v, r) {
		return v
	}
	return in.emit(derived(graph.Forward("Identity", nil, v), origin), r).Value()
}

func (in *inliner) join(nodes []*graph.Node, origin *graph.Node, r *region) []*graph.Node {
	if len(nodes) <= maxFanIn {
		return nodes
	}
	all := derived(graph.NewNode(graph.Structural("NoOp", nil), nil), origin)
	all.After = slices.Clone(nodes)
	return []*graph.Node{in.emit(all, r)}
}
