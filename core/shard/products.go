package shard

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() { register(productInRounds, "MatMul", "BatchMatMul", "BatchMatMulV2") }

// roundsFactor times the least size that is split is what each position may as well hold whole.
const roundsFactor = 64

// productInRounds multiplies two split matrices where any division by the Axes would give each position all
// of a large factor or result. Each position keeps rows of the left factor, and meets the right one's pieces in turn.
func productInRounds(c *Call) []*Array {
	a, b, out := c.In[0], c.In[1], c.Out[0]
	least, most := min(a.Bytes(), b.Bytes(), out.Bytes()), max(a.Bytes(), b.Bytes(), out.Bytes())
	if !a.IsSplit() || !b.IsSplit() || len(out.Shape) != 2 || !a.Shape.Known() || b.Bounds() == nil || !b.Shape.Known() ||
		least <= max(most/c.Len(), roundsFactor*c.minSplitBytes) {
		return nil
	}
	if tensor.Halves.Has(out.DType) { // partial sums are rounded once
		return []*Array{c.Cast(c.Apply(c.Of, c.Cast(a, tensor.Float32), c.Cast(b, tensor.Float32))[0], out.DType)}
	}
	axes := c.Of.Axes(&ops.Call{Op: c.Of, In: specs(c.In), Out: c.Out})
	rows, bounds := axisOf(axes.In, 0, axes.Out[0][0]), b.Bounds()
	summed := axes.In[1][b.Axis] != axes.Out[0][1]
	a = c.splitAlong(a, rows)
	defer c.Naming(Shift)()
	parts, latest := make([][]*Array, c.Len()), make([]*Array, c.Len())
	for round := range c.Len() {
		for i := range c.Len() {
			at, j := c.At(i), (i+round)%c.Len()
			left, right := a.Pieces[i], b.Pieces[j]
			if round > 0 { // a piece leaves only when the one before it has been used
				right = c.At(j).Op(ops.AfterOp, right, at.signal(latest[i]))
				left = at.Op(ops.AfterOp, left, at.signal(latest[i]))
			}
			if summed {
				left = c.Narrow(left, 1-rows, bounds[j], bounds[j+1])
			}
			part := at.Apply(c.Of, left, right)[0]
			if summed && round > 0 {
				part = at.Op("AddV2", latest[i], part)
			}
			if latest[i] = part; round == 0 {
				parts[i] = make([]*Array, c.Len())
			}
			parts[i][j] = part
		}
	}
	return []*Array{c.Map(0, func(at Place, i int) *Array {
		if summed {
			return latest[i]
		}
		return at.Concat(1, parts[i]...)
	})}
}

// signal gives an empty array that exists once x does.
func (p Place) signal(x *Array) *Array {
	leaf := x.leaves()[0]
	return leaf.at.Op(ops.AfterOp, p.Ints(), leaf)
}
