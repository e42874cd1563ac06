package order

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwHistogram counts the values between each two rising edges, in the edges' dtype.
// The last bin includes its upper edge.
func init() {
	ops.Register(ops.Def{
		Name: "TwHistogram", Inputs: "values:T, edges:Tedges", Outputs: "counts:int64",
		Types: map[string]tensor.DTypeSet{"T": tensor.Reals, "Tedges": tensor.Reals},
		Shape: histogramShape, Kernel: histogram, Decompose: histogramInSteps,
		Axes: func(*ops.Call) *ops.Axes { return &ops.Axes{In: [][]int{{0}}, Out: [][]int{nil}, Combine: "AddV2"} },
	})
}

func histogramShape(c *ops.Call) error {
	values, edges := c.In[0].Shape, c.In[1].Shape
	if len(values) != 1 || len(edges) != 1 || edges[0] == 0 {
		return status.Invalidf("needs vectors of values and of one or more edges, not shapes %v and %v", values, edges)
	}
	c.Out[0].Shape = tensor.Shape{max(edges[0]-1, tensor.Unknown)}
	return nil
}

func histogramInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	values, edges := b.Cast(in[0], in[1].DType), in[1]
	row := func(x ops.Value) ops.Value { return b.Op("ExpandDims", x, b.Int(0)) }
	lower := b.Op("StridedSlice", edges, b.Ints(0), b.Ints(-1), b.Ints(1))
	count := b.Size(lower, 0)
	passed := b.With("UpperBound", ops.Attrs{"out_type": tensor.Int64}, row(lower), row(values))
	within := b.Cast(b.Op("LessEqual", values, b.Op("GatherV2", edges, count, b.Int(0))), tensor.Int64)
	// What lies below all the edges is counted first.
	return b.Op("Slice", b.Op("UnsortedSegmentSum", row(within), passed, b.Op("AddV2", count, b.Int(1))), b.Ints(1), b.Ints(-1))
}

// histogram takes those steps for a part of the values at a time, and so needs little memory.
func histogram(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	values, counts := c.Args[0], tensor.Data[int](out)
	clear(counts)
	step := max(128<<10, 4*len(counts))
	for lo := 0; lo < values.Size(); lo += step {
		some := values.View(values.DType(), tensor.Shape{min(step, values.Size()-lo)}, lo*values.DType().Size())
		part := ops.Call{Op: c.Op, Context: c.Context, In: c.In, Args: []*tensor.Tensor{some, c.Args[1]}, Results: make([]*tensor.Tensor, 1)}
		err := ops.RunDecomposed(&part)
		if some.Release(); err != nil {
			return err
		}
		for i, n := range tensor.Data[int](part.Results[0]) {
			counts[i] += n
		}
		part.Results[0].Release()
	}
	return nil
}
