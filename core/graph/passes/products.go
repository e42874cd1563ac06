package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/linalg"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// productFlags holds, for each matrix product, the attributes that transpose its factors.
var productFlags = map[string][2]string{"MatMul": {"transpose_a", "transpose_b"}, "BatchMatMulV2": {"adj_x", "adj_y"}}

// isProduct reports whether n is a product of real matrices, whose flags therefore do not conjugate.
func isProduct(n *graph.Node) bool {
	_, listed := productFlags[n.Op.Name]
	return listed && n.Kind == graph.Compute && !n.Stateful() && !tensor.Complexes.Has(n.Out[0].DType)
}

// countUses counts the edges and results that start at each node.
func countUses(g *graph.Graph) []int {
	uses := make([]int, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, v := range n.In {
			uses[v.Node.ID]++
		}
		for _, before := range n.After {
			uses[before.ID]++
		}
	}
	for _, r := range g.Results {
		uses[r.Node.ID]++
	}
	return uses
}

// bypassable reports whether a user of n may read n's inputs instead.
func bypassable(n, user *graph.Node) bool {
	return n.Kind == graph.Compute && len(n.After) == 0 && !n.Stateful() && n.Device == user.Device
}

// turnsMatrices reports whether n exchanges the last two axes and no others.
func turnsMatrices(n *graph.Node) bool {
	if n.Op.Name != "Transpose" || n.In[1].Node.Kind != graph.Const {
		return false
	}
	perm, known := n.In[1].Spec().Ints()
	last := len(perm) - 1
	if !known || last < 1 || len(n.In[0].Spec().Shape) != len(perm) {
		return false
	}
	perm[last], perm[last-1] = perm[last-1], perm[last]
	return slices.Equal(perm, ops.Labels(len(perm)))
}

// FuseProducts lets matrix products read transposed factors as they lie, and add their biases.
func FuseProducts(g *graph.Graph) (err error) {
	for _, n := range g.Nodes {
		if isProduct(n) {
			if err := absorbTransposes(n); err != nil {
				return err
			}
		}
	}
	uses, nodes := countUses(g), make([]*graph.Node, 0, len(g.Nodes))
	for _, n := range g.Nodes {
		if n.Op.Name == "AddV2" && n.Kind == graph.Compute && n.Out[0].Shape.Size() >= minFusedSize {
			if nodes, err = absorbBias(nodes, n, uses); err != nil {
				return err
			}
		}
		nodes = append(nodes, n)
	}
	g.SetNodes(nodes)
	Prune(g)
	return nil
}

func absorbTransposes(n *graph.Node) (err error) {
	attrs, changed := ops.Attrs{}, false
	for i, flag := range productFlags[n.Op.Name] {
		flipped := n.Op.Attrs.Bool(flag)
		for from := n.In[i].Node; bypassable(from, n) && turnsMatrices(from); from = n.In[i].Node {
			n.In[i], flipped, changed = from.In[0], !flipped, true
			// The permutation may be all that tied the factor to its branch.
			n.After = graph.Distinct(append(n.After, from.In[1].Node.After...))
		}
		attrs[flag] = flipped
	}
	if changed {
		n.Op, err = ops.Bind(n.Op.Name, attrs)
	}
	return err
}

// absorbBias changes a sum of a product and a vector, and appends the nodes that must precede it.
func absorbBias(nodes []*graph.Node, sum *graph.Node, uses []int) (_ []*graph.Node, err error) {
	for i, v := range sum.In {
		product, bias := v.Node, sum.In[1-i]
		var reshape *graph.Node
		if product.Op.Name == "Reshape" && uses[product.ID] == 1 && bypassable(product, sum) {
			reshape, product = product, product.In[0].Node
		}
		if !isProduct(product) || uses[product.ID] > 1 || product.Device != sum.Device || !takesBias(product, v.Spec().Shape, bias.Spec().Shape) {
			continue
		}
		affine, flags := sum, productFlags[product.Op.Name]
		if reshape != nil {
			affine = sum.Copy()
			affine.Out = product.Out
			sum.Op, sum.In = reshape.Op, []graph.Value{affine.Value(), reshape.In[1]}
			nodes = append(nodes, affine)
		}
		affine.After = graph.Distinct(slices.Concat(affine.After, product.After))
		affine.In, affine.Name, affine.Site = []graph.Value{product.In[0], product.In[1], bias}, product.Name, product.Site
		affine.Op, err = ops.Bind(linalg.AffineOp, ops.Attrs{"adj_x": product.Op.Attrs.Bool(flags[0]), "adj_y": product.Op.Attrs.Bool(flags[1])})
		break
	}
	return nodes, err
}

// takesBias reports whether a product, seen with a shape, has a column for each element of a vector.
func takesBias(product *graph.Node, seen, bias tensor.Shape) bool {
	out := product.Out[0]
	return linalg.AffineTypes.Has(out.DType) && out.Shape.Known() && seen.Known() && len(seen) > 0 &&
		bias.Equal(out.Shape[len(out.Shape)-1:]) && bias.Equal(seen[len(seen)-1:])
}
