package linalg

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwCorrelate gives count sums: output[k] is that of signal[start+k+j] * weights[j] over the j
// for which both exist. It is no product with a padded or banded matrix, whose zeros would
// carry a NaN to outputs that do not depend on it. Axes before the last broadcast.
func init() {
	ops.Register(ops.Def{
		Name: "TwCorrelate", Inputs: "signal:T, weights:T, start:int64, count:int64", Outputs: "output:T",
		Types: map[string]tensor.DTypeSet{"T": 1<<tensor.Int64 | 1<<tensor.Float64 | 1<<tensor.Complex128},
		Shape: correlationShape, Kernel: correlate, Slow: true, Decompose: correlateInSteps, Axes: correlationAxes,
	})
}

func correlationAxes(c *ops.Call) *ops.Axes {
	axes := ops.Elementwise(c)
	axes.Out[0][len(axes.Out[0])-1] = ops.Whole // the inputs share the labels' memory
	return axes
}

// correlateInSteps holds every product at once.
func correlateInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	signal, weights, zero := in[0], in[1], b.Int(0)
	places := b.Op("AddV2", b.Op("ExpandDims", b.Op("AddV2", b.Range(in[3]), in[2]), b.Int(1)), b.Range(b.Size(weights, -1)))
	exists := b.Op("LogicalAnd", b.Op("GreaterEqual", places, zero), b.Op("Less", places, b.Size(signal, -1)))
	products := b.Op("Mul", b.Op("GatherV2", signal, b.Where(exists, places, zero), b.Int(-1)), b.Op("ExpandDims", weights, b.Int(-2)))
	return b.Op("Sum", b.Where(exists, products, b.Like(signal, 0)), b.Int(-1))
}

func correlationShape(c *ops.Call) error {
	a, b := c.In[0].Shape, c.In[1].Shape
	if len(a) == 0 || len(b) == 0 {
		return status.Invalidf("needs two vectors, or stacks of them, not shapes %v and %v", a, b)
	}
	stack, err := tensor.Broadcast(a[:len(a)-1], b[:len(b)-1])
	if err != nil {
		return err
	}
	start, _, err := arg.Int(c.In[2], "start")
	if err != nil {
		return err
	}
	count, known, err := arg.Int(c.In[3], "count")
	if err != nil {
		return err
	}
	if count < 0 || start < -arg.MaxSize || start > arg.MaxSize {
		return status.Invalidf("cannot give %d sums from position %d", count, start)
	}
	if !known {
		count = tensor.Unknown
	}
	c.Out[0].Shape = slices.Concat(stack, tensor.Shape{count})
	return nil
}

func correlate(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	switch out.DType() {
	case tensor.Int64:
		correlateAs[int64](c)
	case tensor.Float64:
		correlateAs[float64](c)
	default:
		correlateAs[complex128](c)
	}
	return c.Context.Err()
}

const (
	// correlationWork is the number of products between two looks at whether to go on.
	correlationWork = 1 << 17
	// abreast is the number of sums that slide computes at once.
	abreast = 6
)

type summable interface{ int64 | float64 | complex128 }

func correlateAs[T summable](c *ops.Call) {
	signals, filters, all := tensor.Data[T](c.Args[0]), tensor.Data[T](c.Args[1]), tensor.Data[T](c.Results[0])
	a, b, shape := c.In[0].Shape, c.In[1].Shape, c.Out[0].Shape
	n, m, stack, count := a[len(a)-1], b[len(b)-1], shape[:len(shape)-1], shape[len(shape)-1]
	start, grain := arg.At(c.Args[2], 0), abreast*max(correlationWork/(abreast*m+1), 1)
	parts := (count + grain - 1) / grain
	parallel.For(stack.Size()*parts, max(grain/count, 1), func(lo, hi int) {
		for task := lo; task < hi && c.Context.Err() == nil; task++ {
			i, first := task/parts, task%parts*grain
			signal, weights := signals[rows.Offset(i, stack, a, 1):][:n], filters[rows.Offset(i, stack, b, 1):][:m]
			for k, out := first, all[i*count:][:min(first+grain, count)]; k < len(out); k += abreast {
				slide(out[k:min(k+abreast, len(out))], signal, weights, start+k)
			}
		}
	})
}

// slide sets out[k] to the sum for the window at signal[at+k]. Independent sums hide the latency
// of adding, so they run together over the weights that all of them use.
func slide[T summable](out, signal, weights []T, at int) {
	lo, hi := max(-at, 0), min(len(weights), len(signal)-at-(abreast-1))
	var sums [abreast]T
	if lo < hi {
		sums = dots(signal[at+lo:], weights[lo:hi])
		if hi-lo == len(weights) {
			copy(out, sums[:])
			return
		}
	} else {
		lo, hi = 0, 0
	}
	for k := range out {
		first, end := max(-at-k, 0), min(len(weights), len(signal)-at-k)
		for j := first; j < min(lo, end); j++ {
			sums[k] += signal[at+k+j] * weights[j]
		}
		for j := max(hi, first); j < end; j++ {
			sums[k] += signal[at+k+j] * weights[j]
		}
		out[k] = sums[k]
	}
}

func dots[T summable](signal, weights []T) [abreast]T {
	var s0, s1, s2, s3, s4, s5 T
	for j, w := range weights {
		x := (*[abreast]T)(signal[j : j+abreast])
		s0, s1, s2, s3, s4, s5 = s0+x[0]*w, s1+x[1]*w, s2+x[2]*w, s3+x[3]*w, s4+x[4]*w, s5+x[5]*w
	}
	return [abreast]T{s0, s1, s2, s3, s4, s5}
}
