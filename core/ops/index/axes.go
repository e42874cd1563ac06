package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
)

func wholes(n int) []int { return slices.Repeat([]int{ops.Whole}, n) }

func gatherAxes(c *ops.Call) *ops.Axes {
	shared, _ := batchRank(c)
	axis, known, _ := arg.Axis(c.In[2], len(c.In[0].Shape))
	if !known {
		return nil
	}
	out, end := ops.Labels(len(c.Out[0].Shape)), axis+len(c.In[1].Shape)-shared
	params, indices := slices.Concat(out[:axis], wholes(1), out[end:]), slices.Concat(out[:shared], out[axis:end])
	return &ops.Axes{In: [][]int{params, indices}, Out: [][]int{out}}
}

func gatherNdAxes(c *ops.Call) *ops.Axes {
	out, outer := ops.Labels(len(c.Out[0].Shape)), len(c.In[1].Shape)-1
	params := slices.Concat(wholes(c.In[1].Shape[outer]), out[outer:])
	return &ops.Axes{In: [][]int{params, out[:outer]}, Out: [][]int{out}}
}

// updateAxes lets the axes of the rows be divided.
func updateAxes(c *ops.Call) *ops.Axes {
	outer := len(c.In[1].Shape) - 1
	depth := c.In[1].Shape[outer]
	if depth < 0 {
		return nil
	}
	row := ops.Labels(len(c.In[0].Shape) - depth)
	target := slices.Concat(wholes(depth), row)
	return &ops.Axes{In: [][]int{target, nil, slices.Concat(wholes(outer), row)}, Out: [][]int{target}}
}

func segmentSumAxes(c *ops.Call) *ops.Axes {
	data, outer := ops.Labels(len(c.In[0].Shape)), len(c.In[1].Shape)
	return &ops.Axes{In: [][]int{data, data[:outer]}, Out: [][]int{slices.Concat(wholes(1), data[outer:])}, Combine: "AddV2"}
}
