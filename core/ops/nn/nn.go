// Package nn holds TensorFlow's fused ops for neural networks. They are formulas
// over the reductions and elementwise ops, whose vector kernels and threads they
// so share; 16-bit floats are computed in float32 and rounded once.
package nn

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	floats := map[string]tensor.DTypeSet{"T": tensor.Floats, "Tlabels": tensor.Indices}
	ops.Register(ops.Def{
		Name: "Softmax", Inputs: "logits:T", Outputs: "softmax:T", Types: floats,
		Shape: softmaxShape, Kernel: kernel(softmax),
	})
	ops.Register(ops.Def{
		Name: "LogSoftmax", Inputs: "logits:T", Outputs: "logsoftmax:T", Types: floats,
		Shape: softmaxShape, Kernel: kernel(logSoftmax),
	})
	ops.Register(ops.Def{
		Name: "SoftmaxCrossEntropyWithLogits", Inputs: "features:T, labels:T", Outputs: "loss:T, backprop:T", Types: floats,
		Shape: crossEntropyShape, Kernel: kernel(crossEntropy),
	})
	ops.Register(ops.Def{
		Name: "SparseSoftmaxCrossEntropyWithLogits", Inputs: "features:T, labels:Tlabels", Outputs: "loss:T, backprop:T", Types: floats,
		Shape: sparseCrossEntropyShape, Kernel: kernel(sparseCrossEntropy),
	})
	ops.Register(ops.Def{
		Name: "L2Loss", Inputs: "t:T", Outputs: "output:T", Types: floats,
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = tensor.Shape{}
			return nil
		},
		Kernel: kernel(l2Loss),
	})
	ops.Register(ops.Def{
		Name: "BiasAddGrad", Inputs: "out_backprop:T", Outputs: "output:T",
		Types:    map[string]tensor.DTypeSet{"T": tensor.Numbers},
		Defaults: ops.Attrs{"data_format": "NHWC"},
		Shape:    biasGradientShape, Kernel: kernel(biasGradient),
	})
}

func softmaxShape(c *ops.Call) error {
	if len(c.In[0].Shape) == 0 {
		return status.Invalidf("needs at least one axis, not a scalar")
	}
	return ops.SameShape(c)
}

// shifted returns the logits less the greatest of their row, so that no exponential overflows.
func (f *formula) shifted() *tensor.Tensor {
	logits := f.input(0)
	return f.do("Sub", logits, f.fold("Max", again(logits), -1))
}

func softmax(f *formula) {
	weights := f.do("Exp", f.shifted())
	f.result(0, f.do("RealDiv", weights, f.fold("Sum", again(weights), -1)))
}

func logSoftmax(f *formula) {
	shifted := f.shifted()
	f.result(0, f.do("Sub", shifted, f.do("Log", f.fold("Sum", f.do("Exp", again(shifted)), -1))))
}

// distribution returns the softmax and the logarithm of what its weights were divided by.
func (f *formula) distribution(shifted *tensor.Tensor) (probabilities, logTotal *tensor.Tensor) {
	weights := f.do("Exp", shifted)
	total := f.fold("Sum", again(weights), -1)
	return f.do("RealDiv", weights, again(total)), f.do("Log", total)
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

func crossEntropy(f *formula) {
	shifted, labels := f.shifted(), f.input(1)
	probabilities, logTotal := f.distribution(again(shifted))
	f.result(0, f.fold("Sum", f.do("Mul", f.do("Sub", logTotal, shifted), again(labels)), -1))
	f.result(1, f.do("Sub", probabilities, labels))
}

func sparseCrossEntropyShape(c *ops.Call) error {
	features, labels := c.In[0].Shape, c.In[1].Shape
	if len(features) != 2 || !labels.Compatible(features[:1]) {
		return status.Invalidf("needs a matrix of logits and a label for each row, not shapes %v and %v", features, labels)
	}
	c.Out[0].Shape, c.Out[1].Shape = features[:1], features
	return nil
}

func sparseCrossEntropy(f *formula) {
	labels, _ := f.call.In[1].Ints()
	classes := f.call.In[0].Shape[1]
	if i := slices.IndexFunc(labels, func(label int) bool { return label < 0 || label >= classes }); i >= 0 {
		f.err = status.Invalidf("label %d of row %d is not one of the %d classes", labels[i], i, classes)
		return
	}
	shifted := f.shifted()
	defer shifted.Release()
	probabilities, loss := f.distribution(again(shifted))
	switch {
	case f.err != nil:
	case loss.DType() == tensor.Float32:
		subtractLabels[float32](loss, probabilities, shifted, labels, classes)
	default:
		subtractLabels[float64](loss, probabilities, shifted, labels, classes)
	}
	f.result(0, loss)
	f.result(1, probabilities)
}

// subtractLabels turns log totals into losses, and probabilities into their gradient.
func subtractLabels[T float32 | float64](loss, probabilities, shifted *tensor.Tensor, labels []int, classes int) {
	for row, label := range labels {
		tensor.Data[T](loss)[row] -= tensor.Data[T](shifted)[row*classes+label]
		tensor.Data[T](probabilities)[row*classes+label]--
	}
}

// axesExcept lists the axes of input 0 other than kept.
func axesExcept(c *ops.Call, kept int) (axes []int64) {
	for axis := range c.In[0].Shape {
		if axis != kept {
			axes = append(axes, int64(axis))
		}
	}
	return axes
}

func l2Loss(f *formula) {
	x := f.input(0)
	total := f.fold("Sum", f.do("Mul", x, again(x)), axesExcept(f.call, -1)...)
	switch {
	case f.err != nil:
	case total.DType() == tensor.Float32:
		tensor.Data[float32](total)[0] /= 2
	default:
		tensor.Data[float64](total)[0] /= 2
	}
	f.result(0, total)
}

func channelAxis(c *ops.Call) int {
	if c.Attrs.Str("data_format") == "NCHW" {
		return 1
	}
	return len(c.In[0].Shape) - 1
}

func biasGradientShape(c *ops.Call) error {
	in := c.In[0].Shape
	if format := c.Attrs.Str("data_format"); format != "NHWC" && format != "NCHW" {
		return status.Invalidf("data_format must be NHWC or NCHW, not %q", format)
	}
	if len(in) < 2 {
		return status.Invalidf("needs at least two axes, not shape %v", in)
	}
	c.Out[0].Shape = tensor.Shape{in[channelAxis(c)]}
	return nil
}

func biasGradient(f *formula) {
	f.result(0, f.fold("Sum", f.input(0), axesExcept(f.call, channelAxis(f.call))...))
}
