// Package attention holds scaled dot-product attention and its gradient.
//
// The kernels never hold the scores of more than a few queries against a block of keys. Going
// forward they keep each query's greatest score and total weight so far, and rescale its sums when
// those change (Milakov and Gimelshein, 2018). Going back they compute the weights again from
// those two numbers (Dao et al., 2022).
package attention

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The inputs. Each is a stack of matrices, and the stacks broadcast.
const (
	inQueries = iota // queries × width
	inKeys           // keys × width
	inValues         // keys × valueWidth
	inMask           // broadcasts to queries × keys: bools that keep, or floats to add
	inSeeds          // broadcasts to queries × 1: what decides each query's dropout
	// The gradient also takes the two results, and the gradient of the first.
	inOutput     // queries × valueWidth
	inStatistics // queries × 2: what the scores were shifted by, and the weights then multiplied by
	inGradients  // queries × valueWidth
)

func init() {
	const inputs = "queries:T, keys:T, values:T, mask:Tmask, seeds:int64"
	types := map[string]tensor.DTypeSet{"T": tensor.Floats, "Tmask": tensor.Floats | tensor.Bools}
	// With grouped, the keys and values have a size of 1 on the stack's last axis, and so have their gradients.
	options := ops.Attrs{"scale": 1.0, "causal": false, "dropout": 0.0, "grouped": false}
	ops.Register(ops.Def{
		Name: "TwAttention", Inputs: inputs, Outputs: "output:T, statistics:U", Types: types,
		Defaults: options, Required: ops.Attrs{"U": tensor.Float64},
		Shape: forwardShape, Kernel: byDType(forward[float32], forward[float64]), Decompose: forwardInSteps, Axes: axes,
	})
	// The gradients have the whole stack, even where their operands broadcast.
	ops.Register(ops.Def{
		Name: "TwAttentionGrad", Inputs: inputs + ", output:T, statistics:U, gradients:T",
		Outputs: "of_queries:T, of_keys:T, of_values:T", Types: types, Defaults: options,
		Shape: backwardShape, Kernel: byDType(backward[float32], backward[float64]), Decompose: backwardInSteps, Axes: axes,
	})
}

func byDType(single, double func(*ops.Call) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		if c.In[0].DType == tensor.Float64 {
			return double(c)
		}
		return single(c)
	}
}

// sizes describes a call. In a shape rule any of them may be unknown.
type sizes struct {
	stack                            tensor.Shape
	queries, keys, width, valueWidth int
}

func stackOf(shape tensor.Shape) tensor.Shape { return shape[:max(len(shape)-2, 0)] }

func matrixOf(shape tensor.Shape) tensor.Shape { return shape[len(stackOf(shape)):] }

func (s sizes) of(rows, columns int) tensor.Shape {
	return slices.Concat(s.stack, tensor.Shape{rows, columns})
}

// measure checks the inputs that both ops have.
func measure(c *ops.Call, statistics tensor.DType) (s sizes, err error) {
	q, k, v := c.In[inQueries].Shape, c.In[inKeys].Shape, c.In[inValues].Shape
	if min(len(q), len(k), len(v)) < 2 || !matrixOf(k).Compatible(tensor.Shape{matrixOf(v)[0], matrixOf(q)[1]}) {
		return s, status.Invalidf("queries %v, keys %v and values %v must have the shapes (..., m, d), (..., n, d) and (..., n, e)", q, k, v)
	}
	s = sizes{queries: matrixOf(q)[0], keys: max(matrixOf(k)[0], matrixOf(v)[0]), width: max(matrixOf(q)[1], matrixOf(k)[1]), valueWidth: matrixOf(v)[1]}
	for i, in := range c.In {
		if i == inOutput || i == inStatistics {
			continue
		}
		if s.stack, err = tensor.Broadcast(s.stack, stackOf(in.Shape)); err != nil {
			return s, err
		}
	}
	shared := func(shape tensor.Shape) bool {
		return len(shape) > 2 && shape[len(shape)-3:][:1].Compatible(tensor.Shape{1})
	}
	switch rate, want := c.Attrs.Float("dropout"), reduce.Accumulator(c.In[0].DType); {
	case !(rate >= 0 && rate <= 1):
		return s, status.Invalidf("dropout must be from 0 to 1, not %v", rate)
	case rate == 0 && len(c.In[inSeeds].Shape) > 0:
		return s, status.Invalidf("without dropout the seeds must be a scalar")
	case statistics != want:
		return s, status.Errorf(status.DType, "the statistics must be %v, not %v", want, statistics)
	case c.Attrs.Bool("grouped") && (!shared(k) || !shared(v)):
		return s, status.Invalidf("grouped keys and values must have the shape (..., 1, n, d), not %v and %v", k, v)
	}
	if mask := c.In[inMask].Shape; arg.CheckBroadcast(mask, s.of(s.queries, s.keys)) != nil {
		return s, status.Invalidf("a mask of shape %v does not broadcast to the scores' shape %v", mask, s.of(s.queries, s.keys))
	}
	return s, arg.CheckBroadcast(c.In[inSeeds].Shape, s.of(s.queries, 1))
}

func forwardShape(c *ops.Call) error {
	s, err := measure(c, c.Out[1].DType)
	c.Out[0].Shape, c.Out[1].Shape = s.of(s.queries, s.valueWidth), s.of(s.queries, 2)
	return err
}

func backwardShape(c *ops.Call) error {
	s, err := measure(c, c.In[inStatistics].DType)
	if err != nil {
		return err
	}
	for i, columns := range [...]int{s.valueWidth, 2, s.valueWidth} {
		have, want := c.In[inOutput+i].Shape, s.of(s.queries, columns)
		if !matrixOf(have).Compatible(matrixOf(want)) || arg.CheckBroadcast(have, want) != nil {
			return status.Invalidf("input %d must have shape %v, not %v", inOutput+i, want, have)
		}
	}
	c.Out[0].Shape = s.of(s.queries, s.width)
	if c.Attrs.Bool("grouped") {
		s.stack = arg.With(s.stack, len(s.stack)-1, 1)
	}
	c.Out[1].Shape, c.Out[2].Shape = s.of(s.keys, s.width), s.of(s.keys, s.valueWidth)
	return nil
}

// axes divides the stack, and going forward also the queries, unless their positions matter.
func axes(c *ops.Call) *ops.Axes {
	all := ops.Labels(len(c.Out[0].Shape))
	rank, isGradient := len(all), len(c.In) > inOutput
	if all[rank-1] = ops.Whole; isGradient || c.Attrs.Bool("causal") {
		all[rank-2] = ops.Whole
	}
	if isGradient && c.Attrs.Bool("grouped") {
		all[rank-3] = ops.Whole
	}
	a := &ops.Axes{Out: slices.Repeat([][]int{all}, len(c.Out))}
	for i, in := range c.In {
		labels := all[rank-len(in.Shape):]
		if i == inKeys || i == inValues {
			labels = stackOf(labels)
		}
		a.In = append(a.In, labels)
	}
	return a
}
