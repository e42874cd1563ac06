package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/fuse"
)

// minFusedSize is the elements below which values stay in cache anyway, so
// that fusing would only hide the ops from profiles.
const minFusedSize = 1 << 14

// Fuse replaces groups of elementwise ops of one shape by one op that keeps
// their intermediate values out of memory.
func Fuse(g *graph.Graph) error {
	var nodes []*fuse.Node[graph.Value]
	byID := make([]*fuse.Node[graph.Value], len(g.Nodes))
	keep := func(n *graph.Node, kept bool) {
		if byID[n.ID] != nil {
			byID[n.ID].Kept = kept
		}
	}
	for _, n := range g.Nodes {
		if fusable(n) { // which is kept if nothing uses it
			byID[n.ID] = &fuse.Node[graph.Value]{Op: n.Op, In: n.In, Out: graph.Value{Node: n}, Spec: n.Out[0], Place: n.Device, Kept: true}
			nodes = append(nodes, byID[n.ID])
			for i, v := range n.In {
				byID[n.ID].From[i] = byID[v.Node.ID]
				keep(v.Node, false)
			}
		}
	}
	for _, n := range g.Nodes {
		for i := 0; byID[n.ID] == nil && i < len(n.In); i++ {
			keep(n.In[i].Node, true)
		}
		for _, before := range n.After {
			keep(before, true)
		}
	}
	for _, r := range g.Results {
		keep(r.Node, true)
	}
	remains := make([]bool, len(g.Nodes))
	for _, group := range fuse.Groups(nodes) {
		if remains[group.Last().Out.Node.ID] = true; len(group) > 1 {
			if err := collapse(group); err != nil {
				return err
			}
		}
	}
	g.SetNodes(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return byID[n.ID] != nil && !remains[n.ID] }))
	return nil
}

func fusable(n *graph.Node) bool {
	return n.Kind == graph.Compute && len(n.Out) == 1 && n.Out[0].Shape.Size() >= minFusedSize && !n.Stateful() &&
		fuse.Elementwise(&ops.Call{Op: n.Op, In: graph.Specs(n.In), Out: n.Out})
}

// collapse makes the last node do the work of all.
func collapse(group fuse.Group[graph.Value]) (err error) {
	program := group.Compile(func(v graph.Value) fuse.Operand[graph.Value] {
		return fuse.Operand[graph.Value]{Source: v, Shape: v.Spec().Shape}
	})
	var after []*graph.Node
	for _, n := range group {
		after = append(after, n.Out.Node.After...)
	}
	last := group.Last().Out.Node
	last.In, last.After = program.Sources, graph.Distinct(after)
	if last.Op, err = ops.Bind(elementwise.FusedOp, elementwise.FusedAttrs(program.Steps)); err != nil {
		return err
	}
	check := ops.Call{Op: last.Op, In: graph.Specs(last.In)}
	return check.Infer()
}
