package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops/conv"
)

// JoinEpilogues has a convolution, or a scaling of channels, also do the batch norm, the sum and
// the activation that follow it, while its result is in cache.
func JoinEpilogues(g *graph.Graph) {
	uses := make([]int, len(g.Nodes))
	for _, r := range g.Results {
		uses[r.Node.ID]++
	}
	for _, n := range g.Nodes {
		for _, v := range n.In {
			uses[v.Node.ID]++
		}
		for _, before := range n.After {
			uses[before.ID]++
		}
	}
	absorbed := make([]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, i := range absorbable(n) {
			first := n.In[i].Node
			if uses[first.ID] != 1 || first.Device != n.Device || !settled(first) {
				continue
			}
			if joined := conv.Joined(first.Op, n.Op); joined != nil {
				n.Op, n.In = joined, slices.Concat(first.In, n.In[:i], n.In[i+1:])
				n.Name, n.Function, n.Site = first.Name, first.Function, first.Site
				n.After, absorbed[first.ID] = graph.Distinct(slices.Concat(first.After, n.After)), true
				break
			}
		}
	}
	g.SetNodes(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return absorbed[n.ID] }))
}

// absorbable lists the inputs whose ops might do n's work too. Of a sum's, the later comes first,
// since the other is ready by then.
func absorbable(n *graph.Node) []int {
	switch {
	case len(n.In) == 0 || !settled(n):
		return nil
	case n.Op.Name != "AddV2":
		return []int{0}
	case !n.In[0].Spec().Shape.Equal(n.In[1].Spec().Shape):
		return nil
	case n.In[0].Node.ID < n.In[1].Node.ID:
		return []int{1, 0}
	}
	return []int{0, 1}
}

// settled reports whether n is a pure op of one result whose shapes have all been checked.
func settled(n *graph.Node) bool {
	return n.Kind == graph.Compute && len(n.Out) == 1 && !n.Stateful() &&
		!slices.ContainsFunc(n.In, func(v graph.Value) bool { return !v.Spec().Shape.Known() })
}
