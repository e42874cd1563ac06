package passes

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// maxFolded and maxFoldedInAll bound the bytes of the constants that folding makes.
	maxFolded, maxFoldedInAll = 64 << 10, 16 << 20
	// maxCompared bounds the bytes of a constant that is compared with others. Folding makes
	// equal ones, such as the empty cache of each of a model's layers.
	maxCompared = maxFolded
)

// Prune drops the nodes that neither a result nor a stateful node depends on.
func Prune(g *graph.Graph) { pruneExcept(g, (*graph.Node).Stateful) }

func pruneExcept(g *graph.Graph, keep func(*graph.Node) bool) {
	needed := make([]bool, len(g.Nodes))
	var work []*graph.Node
	need := func(n *graph.Node) *graph.Node {
		if !needed[n.ID] {
			needed[n.ID], work = true, append(work, n)
		}
		return n
	}
	for _, r := range g.Results {
		need(r.Node)
	}
	for _, n := range g.Nodes {
		if keep(n) {
			need(n)
		}
	}
	for len(work) > 0 {
		n := work[len(work)-1]
		work = work[:len(work)-1]
		n.Redirect(need)
	}
	g.SetNodes(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return !needed[n.ID] }))
}

// Fold computes the small pure nodes whose inputs are all constants. One that
// fails is left to fail when it runs.
func Fold(g *graph.Graph) {
	room := maxFoldedInAll
	for _, n := range g.Nodes {
		if !foldable(n) {
			continue
		}
		value := constantOf(n.In[0].Node)
		if n.Kind == graph.Compute {
			if value = evaluate(n, min(room, maxFolded)); value == nil {
				continue
			}
			room -= len(value.Bytes())
		}
		folded := graph.NewConst(value)
		n.Kind, n.Op, n.In, n.Out, n.Floating = graph.Const, folded.Op, nil, folded.Out, true
	}
}

func constantOf(n *graph.Node) *tensor.Tensor { return ops.Attr[*tensor.Tensor](n.Op.Attrs, "value") }

func foldable(n *graph.Node) bool {
	if n.Kind != graph.Compute && n.Kind != graph.Identity || len(n.In) == 0 || len(n.Out) != 1 {
		return false
	}
	return len(n.After) == 0 && !n.Stateful() && !slices.ContainsFunc(n.In, func(v graph.Value) bool {
		return v.Node.Kind != graph.Const || len(v.Node.After) > 0
	})
}

// evaluate returns n's value as a collected tensor, or nil.
func evaluate(n *graph.Node, room int) *tensor.Tensor {
	call := ops.Call{Op: n.Op, Context: context.Background()}
	for _, v := range n.In {
		call.Args = append(call.Args, constantOf(v.Node).Retain())
	}
	defer tensor.ReleaseAll(call.Args)
	if call.Prepare() != nil || !call.Quick() || !tensor.Plain.Has(call.Out[0].DType) || call.Out[0].Bytes() > room {
		return nil
	}
	if call.Run() != nil {
		return nil
	}
	return tensor.Collected(call.Results[0])
}

// MergeCommon makes one node of pure ones that do the same on the same device.
func MergeCommon(g *graph.Graph) {
	type signature struct {
		op, edges string
		device    device.Name
		floating  bool
	}
	seen := make(map[signature]*graph.Node, len(g.Nodes))
	fingerprints := map[*ops.Op]string{}
	merged := make([]*graph.Node, len(g.Nodes))
	to := func(n *graph.Node) *graph.Node {
		if merged[n.ID] != nil {
			return merged[n.ID]
		}
		return n
	}
	for _, n := range g.Nodes {
		n.Redirect(to)
		if !mergeable(n) {
			continue
		}
		if _, ok := fingerprints[n.Op]; !ok {
			fingerprints[n.Op] = n.Op.Name + graph.Fingerprint(n.Op.Attrs)
		}
		key := signature{fingerprints[n.Op], edgeKey(n), n.Device, n.Floating}
		if merged[n.ID] = seen[key]; merged[n.ID] == nil {
			seen[key] = n
		}
	}
	g.Redirect(to)
	g.SetNodes(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return merged[n.ID] != nil }))
}

func mergeable(n *graph.Node) bool {
	if n.Kind == graph.Const && n.Out[0].Bytes() > maxCompared {
		return false
	}
	return (n.Kind <= graph.Identity || n.Invariant()) && n.Members == nil && !n.Stateful()
}

func edgeKey(n *graph.Node) string {
	key := binary.AppendUvarint(make([]byte, 0, 32), uint64(len(n.In)))
	for _, v := range n.In {
		key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(v.Node.ID)), uint64(v.Index))
	}
	for _, before := range n.After {
		key = binary.AppendUvarint(key, uint64(before.ID))
	}
	return string(key)
}

// SkipIdentities lets the users of an Identity within one task use its input.
// Results keep theirs, which say what device they are on.
func SkipIdentities(g *graph.Graph) {
	for _, n := range g.Nodes {
		for i, v := range n.In {
			if v.Node.Kind == graph.Identity && len(v.Node.After) == 0 {
				n.In[i] = v.Node.In[0]
			}
		}
	}
	pruneExcept(g, func(n *graph.Node) bool { return n.Kind != graph.Identity || n.Keep })
}
