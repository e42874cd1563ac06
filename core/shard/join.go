package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
)

func init() { register(concat, "ConcatV2") }

// concat keeps a split of another axis. Along the joined one it evens the pieces out.
func concat(c *Call) []*Array {
	parts, out := c.In[:len(c.In)-1], c.Out[0]
	given, known := c.Known(c.In[len(parts)])
	if !known {
		return nil
	}
	axis := (given[0] + len(out.Shape)) % len(out.Shape)
	largest := slices.MaxFunc(parts, func(a, b *Array) int { return a.Bytes() - b.Bytes() })
	alongAxis := slices.ContainsFunc(parts, func(x *Array) bool { return x.Axis == axis })
	switch {
	case largest.IsSplit() && largest.Axis != axis || !alongAxis && axis > 0 || !out.Shape.Known():
		labels := ops.Labels(len(out.Shape))
		labels[axis] = Whole
		return c.Divide(&ops.Axes{In: slices.Repeat([][]int{labels}, len(parts)), Out: [][]int{labels}})
	case !slices.ContainsFunc(parts, (*Array).IsSplit) && !c.WorthSplitting(out):
		return nil
	}
	defer c.Naming(Shift)()
	bounds := Even(out.Shape[axis], c.Len())
	return []*Array{c.Map(axis, func(at Place, i int) *Array {
		var taken []*Array
		start := 0
		for _, x := range parts {
			within := func(n int) int { return min(max(n-start, 0), x.Shape[axis]) }
			taken = append(taken, at.Take(x, axis, within(bounds[i]), within(bounds[i+1])))
			start += x.Shape[axis]
		}
		return at.Concat(axis, taken...)
	})}
}
