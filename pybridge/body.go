package pybridge

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
)

// Body shows a function's graph. Values are numbered in the order in which its nodes give them.
type Body struct {
	Nodes   []Node
	Results []int
	// Constants holds a new tensor for each Const that the builder made, which the caller owns.
	Constants []int64
	// HandedOn says for each result whether it is the argument at the same position.
	HandedOn []bool
	// Written says for each argument whether it is a variable that may be written to.
	Written []bool
	Effects graph.Effects
}

// Node is one node of a Body.
type Node struct {
	Name string
	// Op is the number of its signature, or -1 for a node that the builder made.
	Op     int
	Inputs []int
	// Device and Beside are as for TraceOp, and Member as the index for TraceMember.
	Device, Member int
	Beside         bool
}

// TraceBody shows a finished trace, or a function within it: the path holds, in
// turn, the position of a node and that of one of its callees.
func TraceBody(id int64, path []int64) (body Body, err error) {
	defer guard(&err)
	t, err := traceOf(id)
	if err != nil {
		return body, err
	}
	f := t.closure.Function
	for step := range slices.Chunk(path, 2) {
		f = f.Graph.Nodes[step[0]].Callees[step[1]]
	}
	starts := []int{0} // by node, the number of its first output
	number := func(v graph.Value) int { return starts[v.Node.ID] + v.Index }
	for _, n := range f.Graph.Nodes {
		node := Node{n.Op.Name, signatureOf(n.Op), lists.Map(n.In, number), -1, 0, n.With.Node != nil}
		switch {
		case n.Kind == graph.Const && node.Op < 0:
			body.Constants = append(body.Constants, store(client.Local(n.Out[0].Value.Retain())))
		case n.Kind == graph.Member:
			node.Member = n.Op.Attrs.Int("index")
		case n.Scope == device.Client:
			node.Device = client.CPU.ID
		case client.MeshNamed(n.Scope) != nil:
			node.Device = client.MeshNamed(n.Scope).ID
		case n.Scope != device.Any:
			node.Device = t.cluster.DeviceNamed(n.Scope).ID
		}
		body.Nodes, starts = append(body.Nodes, node), append(starts, starts[n.ID]+len(n.Out))
	}
	for i, r := range f.Graph.Results {
		body.Results, body.HandedOn = append(body.Results, number(r.Value)), append(body.HandedOn, f.Returned(i) == i)
	}
	body.Written = lists.Map(f.Uses, func(use graph.Use) bool { return use.Used && use.Access != ops.Read })
	body.Effects = f.Effects
	return body, nil
}
