// Package nn lowers the softmax, and the loss and optimizers whose decompositions leave a check to their kernels.
// The other ops of these families need nothing but their decompositions.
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
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		_, _, shares := softmax(c)
		return shares.Convert(c.DType(0))
	}, "Softmax")
	hlo.Register(sparseCrossEntropy, "SparseSoftmaxCrossEntropyWithLogits")
	for name := range optim.Ops {
		hlo.Register(optimize, name)
	}
}

// softmax is that of input 0, with the logits less the greatest of their row, and the rows' totals.
// Like the kernel it divides once for each row, where the decomposition would for each element.
func softmax(c *hlo.Call) (shifted, total, shares *hlo.Value) {
	x, keep := c.In[0].Widened(), ops.Attrs{"keep_dims": true}
	shifted = x.Minus(c.Apply("Max", keep, x, c.Int(-1)))
	weights := shifted.Unary("exponential")
	total = c.Apply("Sum", keep, weights, c.Int(-1))
	return shifted, total, weights.Mul(x.Like(1).Div(total))
}

// sparseCrossEntropy compares each label with every class, which fuses where a gather and a scatter would not.
func sparseCrossEntropy(c *hlo.Call) []*hlo.Value {
	x, labels := c.In[0], c.In[1].Convert(tensor.Int64)
	rows, classes := x.Shape[0], x.Shape[1]
	if rows > 0 {
		valid := labels.Is(hlo.GE, c.Int(0)).And(labels.Is(hlo.LT, c.Int(classes)))
		first := c.Apply("ArgMin", nil, valid, c.Int(0))
		c.Require(valid, labels.DynamicSlice(tensor.Shape{1}, first).Reshape(), func(label int64) error {
			return status.Invalidf("label %d is not one of the %d classes", label, classes)
		})
	}
	shifted, total, shares := softmax(c)
	labelled := c.Iota(hlo.Type{DType: tensor.Int64, Shape: x.Shape}, 1).Is(hlo.EQ, labels.Reshape(rows, 1))
	loss := c.Apply("Log", nil, total).Reshape(rows).Minus(labelled.Pick(shifted, shifted.Like(0)).Sum(1))
	gradient := shares.Minus(labelled.Convert(shares.DType))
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
