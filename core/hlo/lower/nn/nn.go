// Package nn lowers the losses and optimizers whose decompositions leave a check to their kernels.
// Softmaxes and norms need nothing but theirs.
package nn

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/optim"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.Register(sparseCrossEntropy, "SparseSoftmaxCrossEntropyWithLogits")
	for name := range optim.Ops {
		hlo.Register(optimize, name)
	}
}

// sparseCrossEntropy compares each label with every class, which fuses where a gather and a scatter would not.
func sparseCrossEntropy(c *hlo.Call) []*hlo.Value {
	x, labels := c.In[0].Widened(), c.In[1].Convert(tensor.Int64)
	rows, classes := x.Shape[0], x.Shape[1]
	if rows > 0 {
		valid := labels.Is(hlo.GE, c.Int(0)).And(labels.Is(hlo.LT, c.Int(classes)))
		first := c.Apply("ArgMin", nil, valid, c.Int(0))
		c.Require(valid, labels.DynamicSlice(tensor.Shape{1}, first).Reshape(), func(label int64) error {
			return status.Invalidf("label %d is not one of the %d classes", label, classes)
		})
	}
	shifted := x.Minus(c.Apply("Max", ops.Attrs{"keep_dims": true}, x, c.Int(1)))
	weights := shifted.Unary("exponential")
	total := weights.Sum(1)
	labelled := c.Iota(hlo.Type{DType: tensor.Int64, Shape: x.Shape}, 1).Is(hlo.EQ, labels.Reshape(rows, 1))
	loss := c.Apply("Log", nil, total).Minus(labelled.Pick(shifted, x.Like(0)).Sum(1))
	gradient := weights.Times(x.Like(1).Over(total).Reshape(rows, 1)).Minus(labelled.Convert(x.DType))
	return []*hlo.Value{loss.Convert(c.DType(0)), gradient.Convert(c.DType(1))}
}

// optimize leaves to the kernel what the decomposition would broadcast, or write twice.
func optimize(c *hlo.Call) []*hlo.Value {
	const counter = 1
	variables := optim.Ops[c.Op.Name]
	for i, in := range c.In {
		want := c.In[variables].Shape
		if i == counter || i > variables {
			want = nil
		}
		if i < variables {
			if slices.Contains(c.In[:i], in) {
				hlo.Decline("a variable is given twice")
			}
			in = c.Read(in)
		}
		if !in.Shape.Equal(want) {
			hlo.Decline("input %d has shape %v, not %v", i, in.Shape, want)
		}
	}
	return c.Decomposed()
}
