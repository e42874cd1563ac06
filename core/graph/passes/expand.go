package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
)

// Expand replaces each node on a composite device by one node per member.
func Expand(g *graph.Graph) {
	copies := make([][]*graph.Node, len(g.Nodes))
	var nodes []*graph.Node
	for _, n := range g.Nodes {
		start := len(nodes)
		for k := range max(len(n.Members), 1) {
			nodes = append(nodes, memberCopy(n, k))
		}
		copies[n.ID] = nodes[start:]
	}
	for _, n := range g.Nodes {
		for k, twin := range copies[n.ID] {
			for i, v := range twin.In {
				twin.In[i].Node = copies[v.Node.ID][max(slices.Index(v.Node.Members, twin.Device), 0)]
			}
			for _, before := range n.After {
				if n.Members != nil && slices.Equal(n.Members, before.Members) {
					twin.After = append(twin.After, copies[before.ID][k])
				} else {
					twin.After = append(twin.After, copies[before.ID]...)
				}
			}
		}
	}
	var results []graph.Result
	for _, r := range g.Results {
		for k, twin := range copies[r.Node.ID] {
			slot := r.Slot
			if r.Node.Members != nil {
				slot.Member = k
			}
			results = append(results, graph.Result{Value: graph.Value{Node: twin, Index: r.Index}, Slot: slot})
		}
	}
	g.Results = results
	g.SetNodes(nodes)
}

// memberCopy returns n as it is on its k-th member, without control edges.
func memberCopy(n *graph.Node, k int) *graph.Node {
	twin := n.Copy()
	twin.After = nil
	if n.Members != nil {
		twin.Device, twin.Members, twin.Slot.Member = n.Members[k], nil, k
	}
	if n.Kind == graph.Pack || n.Kind == graph.Member {
		twin.Kind, twin.Op, twin.In = graph.Identity, graph.Structural("Identity", nil), twin.In[k:k+1]
	}
	return twin
}

// Localize gives each task that needs a floating node its own copy.
func Localize(g *graph.Graph) {
	wanted := make([]device.Set, len(g.Nodes)) // of a floating node: one device in each task that needs it
	inTask := func(n *graph.Node, user device.Name) int {
		return slices.IndexFunc(wanted[n.ID], func(d device.Name) bool { return d.TaskName() == user.TaskName() })
	}
	want := func(n *graph.Node, user device.Name) {
		if n.Floating && inTask(n, user) < 0 {
			wanted[n.ID] = append(wanted[n.ID], user)
		}
	}
	for _, r := range g.Results {
		want(r.Node, r.Node.Device)
	}
	for _, n := range slices.Backward(g.Nodes) {
		if !n.Floating {
			wanted[n.ID] = device.Set{n.Device}
		}
		for _, user := range wanted[n.ID] {
			for _, v := range n.In {
				want(v.Node, user)
			}
			for _, before := range n.After {
				want(before, user)
			}
		}
	}
	first := make([]int, len(g.Nodes))
	var nodes []*graph.Node
	for _, n := range g.Nodes {
		first[n.ID] = len(nodes)
		for _, name := range wanted[n.ID] {
			twin := n.Copy()
			twin.Device = name
			nodes = append(nodes, twin)
		}
	}
	for _, twin := range nodes {
		twin.Redirect(func(n *graph.Node) *graph.Node { return nodes[first[n.ID]+max(inTask(n, twin.Device), 0)] })
	}
	for i, r := range g.Results {
		g.Results[i].Node = nodes[first[r.Node.ID]]
	}
	g.SetNodes(nodes)
}
