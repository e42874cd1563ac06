package accel

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// ProgramOp names, in errors and profiles, the op that runs a group of a function's nodes.
const ProgramOp = "TwProgram"

// Rewrite returns a task's graph with one op in place of each group of nodes on an accelerator, and
// with a copy wherever the host needs a value of theirs. host names the task's CPU. s may be nil.
func (s *Set) Rewrite(g *graph.Graph, host string) (_ *graph.Graph, err error) {
	defer status.Recover(&err)
	w := rewriter{set: s, host: host, source: g, graph: g.Clone(), groups: map[*graph.Node]*group{}}
	w.findGroups()
	w.collapse()
	w.addCopies()
	return w.graph, nil
}

// rewriter changes a clone of a graph. Programs refer to the source's nodes, which have the same IDs.
type rewriter struct {
	set           *Set
	host          string
	source, graph *graph.Graph
	groups        map[*graph.Node]*group // by the source's node
}

// group is nodes that become one.
type group struct {
	members []*graph.Node
	node    *graph.Node
	// args and results are values of the source, and resultOf the places of the latter.
	args, results []graph.Value
	resultOf      map[graph.Value]int
}

func (w *rewriter) device(n *graph.Node) *Device {
	if s := w.set; s == nil || n.Device.Type != s.Type || n.Device.Index >= len(s.Devices) {
		panic(status.Convert(n.Fail(status.Errorf(status.NotFound, "the worker has no such device"))))
	}
	return w.set.Devices[n.Device.Index]
}

func (w *rewriter) findGroups() {
	numbered := map[int]*group{}
	for _, n := range w.source.Nodes {
		if !n.Device.Accelerator() || n.Group == 0 && n.Kind != graph.Compute {
			continue
		}
		if n.Group == 0 || numbered[n.Group] == nil {
			numbered[n.Group] = &group{node: like(n, nil), resultOf: map[graph.Value]int{}}
		}
		each := numbered[n.Group]
		if w.groups[n], each.members = each, append(each.members, n); n.Kind == graph.Compute {
			each.node.Function, each.node.Site = n.Function, n.Site
		}
	}
}

// like returns a node with no op yet that is on n's device, and reports errors as n does.
func like(n *graph.Node, in []graph.Value, out ...ops.Spec) *graph.Node {
	return &graph.Node{Kind: graph.Compute, In: in, Out: out, Name: n.Name, Function: n.Function, Site: n.Site, Device: n.Device, Scope: n.Scope}
}

// valueOf returns the value of the new graph that stands for one of the source.
func (w *rewriter) valueOf(v graph.Value) graph.Value {
	each := w.groups[v.Node]
	if each == nil {
		return graph.Value{Node: w.graph.Nodes[v.Node.ID], Index: v.Index}
	}
	if _, listed := each.resultOf[v]; !listed {
		each.resultOf[v], each.results, each.node.Out = len(each.results), append(each.results, v), append(each.node.Out, v.Spec())
	}
	return graph.Value{Node: each.node, Index: each.resultOf[v]}
}

func (w *rewriter) nodeOf(n *graph.Node) *graph.Node {
	if each := w.groups[n]; each != nil {
		return each.node
	}
	return w.graph.Nodes[n.ID]
}

func (w *rewriter) collapse() {
	type use struct {
		*group
		graph.Value
	}
	taken := map[use]bool{}
	for _, n := range w.source.Nodes {
		each, twin := w.groups[n], w.nodeOf(n)
		if each == nil {
			twin.In, twin.After = lists.Map(n.In, w.valueOf), lists.Map(n.After, w.nodeOf)
			continue
		}
		after := slices.Clone(n.After)
		for _, v := range n.In {
			switch {
			case w.groups[v.Node] == each || taken[use{each, v}]:
			case v.Node.Kind == graph.Const:
				after = append(after, v.Node)
			default:
				taken[use{each, v}], each.args, twin.In = true, append(each.args, v), append(twin.In, w.valueOf(v))
			}
		}
		for _, before := range after {
			// A constant that waits for nothing is always live.
			if w.groups[before] != each && (before.Kind != graph.Const || len(before.After) > 0) {
				twin.After = append(twin.After, w.nodeOf(before))
			}
		}
	}
	for i, r := range w.source.Results {
		w.graph.Results[i].Value = w.valueOf(r.Value)
	}
	for _, n := range w.source.Nodes {
		if each := w.groups[n]; each != nil && each.node.Op == nil {
			program := status.Must(newProgram(w.device(n), each.members, each.args, each.results))
			each.node.Op = w.programOp(program, each.node)
		}
	}
	w.graph.SetNodes(sorted(lists.Map(w.source.Nodes, w.nodeOf)))
}

// sorted lists each of the nodes once, and after those that it depends on.
func sorted(nodes []*graph.Node) (order []*graph.Node) {
	seen := make(map[*graph.Node]bool, len(nodes))
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, v := range n.In {
			if v.Node.Kind != graph.NextIteration {
				visit(v.Node)
			}
		}
		for _, before := range n.After {
			visit(before)
		}
		order = append(order, n)
	}
	// The arguments keep their order.
	for _, n := range nodes {
		if n.Kind == graph.Arg {
			visit(n)
		}
	}
	for _, n := range nodes {
		visit(n)
	}
	return order
}

func (w *rewriter) programOp(p *Program, n *graph.Node) *ops.Op {
	host, function, site := w.host, n.Function, n.Site
	return ops.Opaque(ProgramOp, dtypes(n.Out), func(c *ops.Call) error {
		r := &run{ctx: c.Context, name: c.Device, host: host, label: ProgramOp, function: function, site: site}
		results, err := r.program(p, c.Args)
		copy(c.Results, results)
		return err
	})
}

func dtypes(specs []ops.Spec) []tensor.DType {
	return lists.Map(specs, func(s ops.Spec) tensor.DType { return s.DType })
}
