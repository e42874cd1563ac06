package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// minFusedSize is the elements below which values stay in cache anyway, so
// that fusing would only hide the ops from profiles.
const minFusedSize = 1 << 14

// fusion is a group of elementwise nodes, of which only the last has users outside it.
type fusion struct {
	last     *graph.Node
	members  []*graph.Node // from last to first
	operands int           // an upper bound on its inputs
}

// Fuse replaces groups of elementwise ops of one shape by one op that keeps
// their intermediate values out of memory.
func Fuse(g *graph.Graph) error {
	// usedBy holds the one group that all a node's users are in, or else outside.
	usedBy, outside := make([]*fusion, len(g.Nodes)), &fusion{}
	for _, r := range g.Results {
		usedBy[r.Node.ID] = outside
	}
	var groups []*fusion
	for _, n := range slices.Backward(g.Nodes) {
		group := outside
		if fusable(n) {
			if group = usedBy[n.ID]; group == nil || group == outside || !group.admits(n) {
				group = &fusion{last: n, operands: 1}
				groups = append(groups, group)
			}
			group.members, group.operands = append(group.members, n), group.operands+len(n.In)-1
		}
		for _, v := range n.In {
			if other := usedBy[v.Node.ID]; other == nil || other == group {
				usedBy[v.Node.ID] = group
			} else {
				usedBy[v.Node.ID] = outside
			}
		}
		for _, before := range n.After {
			usedBy[before.ID] = outside
		}
	}
	absorbed := make([]bool, len(g.Nodes))
	for _, group := range groups {
		if len(group.members) == 1 {
			continue
		}
		if err := group.collapse(); err != nil {
			return err
		}
		for _, n := range group.members {
			absorbed[n.ID] = n != group.last
		}
	}
	g.SetNodes(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return absorbed[n.ID] }))
	return nil
}

func fusable(n *graph.Node) bool {
	if n.Kind != graph.Compute || len(n.Out) != 1 || n.Out[0].Shape.Size() < minFusedSize || n.Stateful() || n.Op.Attrs.Bool("Truncate") {
		return false
	}
	dtypes := make([]tensor.DType, len(n.In))
	for i, v := range n.In {
		// With every shape known the op cannot fail, so no error loses its site.
		if dtypes[i] = v.Spec().DType; !v.Spec().Shape.Known() {
			return false
		}
	}
	return elementwise.Fusable(n.Op.Name, dtypes, n.Out[0].DType)
}

func (f *fusion) admits(n *graph.Node) bool {
	return n.Device == f.last.Device && n.Out[0].Shape.Equal(f.last.Out[0].Shape) &&
		len(f.members) < elementwise.MaxFused && f.operands+len(n.In)-1 <= elementwise.MaxFused
}

// collapse makes the last node do the work of all.
func (f *fusion) collapse() (err error) {
	slices.Reverse(f.members)
	var inputs []graph.Value
	var after []*graph.Node
	for _, n := range f.members {
		after = append(after, n.After...)
		for _, v := range n.In {
			if !slices.Contains(f.members, v.Node) && !slices.Contains(inputs, v) {
				inputs = append(inputs, v)
			}
		}
	}
	steps := make([]elementwise.Step, len(f.members))
	for i, n := range f.members {
		steps[i] = elementwise.Step{Op: n.Op.Name, Result: n.Out[0].DType}
		for _, v := range n.In {
			operand := slices.Index(inputs, v)
			if operand < 0 {
				operand = len(inputs) + slices.Index(f.members, v.Node)
			}
			steps[i].Operands = append(steps[i].Operands, operand)
		}
	}
	f.last.In, f.last.After = inputs, graph.Distinct(after)
	if f.last.Op, err = ops.Bind(elementwise.FusedOp, elementwise.FusedAttrs(steps)); err != nil {
		return err
	}
	check := ops.Call{Op: f.last.Op, In: graph.Specs(inputs)}
	return check.Infer()
}
