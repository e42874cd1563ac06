// Package nn holds softmaxes, norms and losses. Their kernels finish a row while it is in
// the cache; 16-bit floats are computed in float32 and rounded once.
package nn

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	floats := map[string]tensor.DTypeSet{"T": tensor.Floats, "Tlabels": tensor.Indices}
	ops.Register(ops.Def{
		Name: "Softmax", Inputs: "logits:T", Outputs: "softmax:T", Types: floats,
		Shape: softmaxShape, Kernel: softmaxKernel, Decompose: softmax, Axes: byRows,
	})
	ops.Register(ops.Def{
		Name: "LogSoftmax", Inputs: "logits:T", Outputs: "logsoftmax:T", Types: floats,
		Shape: softmaxShape, Kernel: softmaxKernel, Decompose: logSoftmax, Axes: byRows,
	})
	ops.Register(ops.Def{
		Name: "SoftmaxCrossEntropyWithLogits", Inputs: "features:T, labels:T", Outputs: "loss:T, backprop:T", Types: floats,
		Shape: crossEntropyShape, Kernel: ops.RunDecomposed, Decompose: crossEntropy, Axes: crossEntropyAxes,
	})
	ops.Register(ops.Def{
		Name: "SparseSoftmaxCrossEntropyWithLogits", Inputs: "features:T, labels:Tlabels", Outputs: "loss:T, backprop:T", Types: floats,
		Shape: sparseCrossEntropyShape, Kernel: withCheckedLabels, Decompose: sparseCrossEntropy, Axes: sparseCrossEntropyAxes,
	})
	ops.Register(ops.Def{
		Name: "L2Loss", Inputs: "t:T", Outputs: "output:T", Types: floats,
		Shape: ops.DecomposedShape, Kernel: ops.RunDecomposed, Decompose: l2Loss,
		Axes: func(c *ops.Call) *ops.Axes { return &ops.Axes{In: ops.Along(c).In, Combine: "AddV2"} },
	})
	ops.Register(ops.Def{
		Name: "BiasAddGrad", Inputs: "out_backprop:T", Outputs: "output:T",
		Types:    map[string]tensor.DTypeSet{"T": tensor.Numbers},
		Defaults: ops.Attrs{"data_format": "NHWC"},
		Shape:    biasGradientShape, Kernel: ops.RunDecomposed, Decompose: biasGradient,
	})
}

func byRows(c *ops.Call) *ops.Axes { return ops.Along(c, -1) }

func crossEntropyAxes(c *ops.Call) *ops.Axes {
	matrix := []int{0, ops.Whole}
	return &ops.Axes{In: [][]int{matrix[2-len(c.In[0].Shape):], matrix[2-len(c.In[1].Shape):]}, Out: [][]int{{0}, matrix}}
}

func sparseCrossEntropyAxes(*ops.Call) *ops.Axes {
	return &ops.Axes{In: [][]int{{0}, {0}}, Out: [][]int{{0}, {0}}}
}

func softmaxShape(c *ops.Call) error {
	if len(c.In[0].Shape) == 0 {
		return status.Invalidf("needs at least one axis, not a scalar")
	}
	return ops.SameShape(c)
}

// widened returns x in the dtype that arithmetic on it is done in.
func widened(b *ops.Builder, x ops.Value) ops.Value { return b.Cast(x, reduce.Accumulator(x.DType)) }

// alongRows reduces the last axis to a size of 1.
func alongRows(b *ops.Builder, name string, x ops.Value) ops.Value {
	return b.With(name, ops.Attrs{"keep_dims": true}, x, b.Int(-1))
}

// shift returns the logits less the greatest of their row, so that no exponential overflows.
func shift(b *ops.Builder, logits ops.Value) ops.Value {
	logits = widened(b, logits)
	return b.Op("Sub", logits, alongRows(b, "Max", logits))
}

// distribution returns the softmax, and what its weights were divided by.
func distribution(b *ops.Builder, shifted ops.Value) (probabilities, total ops.Value) {
	weights := b.Op("Exp", shifted)
	total = alongRows(b, "Sum", weights)
	return b.Op("RealDiv", weights, total), total
}

func softmax(b *ops.Builder, in []ops.Value) ops.Value {
	probabilities, _ := distribution(b, shift(b, in[0]))
	return b.Cast(probabilities, in[0].DType)
}

func logSoftmax(b *ops.Builder, in []ops.Value) ops.Value {
	shifted := shift(b, in[0])
	return b.Cast(b.Op("Sub", shifted, b.Op("Log", alongRows(b, "Sum", b.Op("Exp", shifted)))), in[0].DType)
}

func crossEntropyShape(c *ops.Call) error {
	features, labels := c.In[0].Shape, c.In[1].Shape
	shape, err := tensor.Broadcast(features, labels)
	if err != nil {
		return err
	}
	if len(shape) != 2 || len(features) == 0 || !features[len(features)-1:].Compatible(shape[1:]) {
		return status.Invalidf("needs a matrix with a logit for each class, not shapes %v and %v", features, labels)
	}
	c.Out[0].Shape, c.Out[1].Shape = shape[:1], shape
	return nil
}

func crossEntropy(b *ops.Builder, in []ops.Value) ops.Value {
	shifted, labels := shift(b, in[0]), widened(b, in[1])
	probabilities, total := distribution(b, shifted)
	loss := b.Op("Sum", b.Op("Mul", b.Op("Sub", b.Op("Log", total), shifted), labels), b.Int(-1))
	b.Results = append(b.Results, b.Cast(b.Op("Sub", probabilities, labels), in[0].DType))
	return b.Cast(loss, in[0].DType)
}

func sparseCrossEntropyShape(c *ops.Call) error {
	features, labels := c.In[0].Shape, c.In[1].Shape
	if len(features) != 2 || !labels.Compatible(features[:1]) {
		return status.Invalidf("needs a matrix of logits and a label for each row, not shapes %v and %v", features, labels)
	}
	c.Out[0].Shape, c.Out[1].Shape = features[:1], features
	return nil
}

func withCheckedLabels(c *ops.Call) error {
	labels, _ := c.In[1].Ints()
	classes := c.In[0].Shape[1]
	if i := slices.IndexFunc(labels, func(label int) bool { return label < 0 || label >= classes }); i >= 0 {
		return status.Invalidf("label %d is not one of the %d classes", labels[i], classes)
	}
	if c.Out[0].DType == tensor.Float64 {
		return sparseCrossEntropyRows[float64](c, labels)
	}
	return sparseCrossEntropyRows[float32](c, labels)
}

func sparseCrossEntropy(b *ops.Builder, in []ops.Value) ops.Value {
	shifted, rows := shift(b, in[0]), b.Shape(in[1])
	labelled := b.With("Pack", ops.Attrs{"axis": int64(1)}, b.Range(b.Size(in[1], 0)), b.Cast(in[1], tensor.Int64))
	logits := b.Op("GatherNd", shifted, labelled)
	probabilities, total := distribution(b, shifted)
	gradient := b.Op("TensorScatterAdd", probabilities, labelled, b.Op("Fill", rows, b.Like(shifted, -1)))
	b.Results = append(b.Results, b.Cast(gradient, in[0].DType))
	return b.Cast(b.Op("Sub", b.Op("Reshape", b.Op("Log", total), rows), logits), in[0].DType)
}

func l2Loss(b *ops.Builder, in []ops.Value) ops.Value {
	x := b.Op("Reshape", widened(b, in[0]), b.Ints(-1))
	return b.Cast(b.Op("Mul", b.Op("Sum", b.Op("Square", x), b.Int(0)), b.Like(x, 0.5)), in[0].DType)
}

func channelAxis(op *ops.Op, x ops.Spec) int {
	if op.Attrs.Str("data_format") == "NCHW" {
		return 1
	}
	return len(x.Shape) - 1
}

func biasGradientShape(c *ops.Call) error {
	in := c.In[0].Shape
	if format := c.Attrs.Str("data_format"); format != "NHWC" && format != "NCHW" {
		return status.Invalidf("data_format must be NHWC or NCHW, not %q", format)
	}
	if len(in) < 2 {
		return status.Invalidf("needs at least two axes, not shape %v", in)
	}
	c.Out[0].Shape = tensor.Shape{in[channelAxis(c.Op, c.In[0])]}
	return nil
}

func biasGradient(b *ops.Builder, in []ops.Value) ops.Value {
	var axes []int64
	for axis := range in[0].Shape {
		if axis != channelAxis(b.Of, in[0].Spec) {
			axes = append(axes, int64(axis))
		}
	}
	return b.Op("Sum", in[0], b.Ints(axes...))
}
