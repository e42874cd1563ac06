// Package conv holds the ops on arrays of shape (batch, channels, *space), with one to three
// axes of space: convolutions, max pooling, and the parts of a batch norm. They take float32
// and float64; the client widens 16-bit floats.
//
// A convolution and its two gradients are one kind of product (product.go), which reads a padded
// image through tables of offsets. So strides, dilation and rank cost nothing, no matrix of
// patches is built, and tensors keep their layout. Large 3×3 layers take Winograd's method instead.
package conv

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

type float interface{ float32 | float64 }

var floats = map[string]tensor.DTypeSet{"T": 1<<tensor.Float32 | 1<<tensor.Float64}

// byDType makes a kernel of the two instances of a generic one.
func byDType(single, double func(*ops.Call) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		if c.In[0].DType == tensor.Float32 {
			return single(c)
		}
		return double(c)
	}
}

// The labels of Axes.
const (
	batchAxis = iota
	inputAxis
	outputAxis
)

var imageLabels, weightLabels, resultLabels = []int{batchAxis, inputAxis}, []int{outputAxis, inputAxis}, []int{batchAxis, outputAxis}

func init() {
	attrs := windowAttrs(ops.Attrs{"groups": int64(1)})
	withSteps := maps.Clone(attrs)
	withSteps["steps"] = []string{}
	ops.Register(ops.Def{
		Name: convOp, Inputs: "input:T, weight:T, operands:N*T", Outputs: "output:T", Types: floats, Defaults: withSteps,
		Shape: convShape, Kernel: byDType(convolve[float32], convolve[float64]),
		Axes: func(c *ops.Call) *ops.Axes {
			axes := productAxes(c, imageLabels, weightLabels, resultLabels)
			if len(stepsOf(c.Op)) > 0 {
				axes.In, axes.Combine = append(axes.In, stepLabels(c.Op, axes.Out[0])...), ""
			}
			return axes
		},
	})
	// The gradient of TwConv's input, which has those sizes in space.
	ops.Register(ops.Def{
		Name: "TwConvTranspose", Inputs: "gradient:T, weight:T, sizes:int64", Outputs: "output:T", Types: floats, Defaults: attrs,
		Shape: transposeShape, Kernel: byDType(convolveTransposed[float32], convolveTransposed[float64]),
		Axes: func(c *ops.Call) *ops.Axes { return productAxes(c, resultLabels, weightLabels, imageLabels) },
	})
	// The gradient of TwConv's weight, which has those sizes in space.
	ops.Register(ops.Def{
		Name: "TwConvWeightGrad", Inputs: "input:T, gradient:T, sizes:int64", Outputs: "output:T", Types: floats, Defaults: attrs,
		Shape: weightGradientShape, Kernel: byDType(weightGradient[float32], weightGradient[float64]),
		Axes: func(c *ops.Call) *ops.Axes { return productAxes(c, imageLabels, resultLabels, weightLabels) },
	})
}

// productAxes keeps the channels whole if they are in groups, whose number is an attribute.
func productAxes(c *ops.Call, first, second, out []int) *ops.Axes {
	all := [][]int{slices.Clone(first), slices.Clone(second), slices.Clone(out)}
	for _, labels := range all {
		for i, label := range labels {
			if label != batchAxis && c.Attrs.Int("groups") > 1 {
				labels[i] = ops.Whole
			}
		}
	}
	return &ops.Axes{In: all[:2:2], Out: all[2:], Combine: "AddV2"}
}

// resultShape checks an image against a weight, and gives the shape of their convolution.
func resultShape(attrs ops.Attrs, image, weight tensor.Shape) (tensor.Shape, error) {
	if len(weight) != len(image) || len(image) < 3 {
		return nil, status.Invalidf("needs an input (batch, channels, *space) and a weight (outputs, channels / groups, *space), not shapes %v and %v", image, weight)
	}
	space, err := slidOver(attrs, image[2:], weight[2:])
	if err != nil {
		return nil, err
	}
	switch groups := attrs.Int("groups"); {
	case weight[0] != tensor.Unknown && weight[0]%groups != 0:
		return nil, status.Invalidf("a weight of shape %v cannot be divided into %d groups", weight, groups)
	case image[1] != tensor.Unknown && weight[1] != tensor.Unknown && (image[1]%groups != 0 || image[1]/groups != weight[1]):
		return nil, status.Invalidf("an input of %d channels does not fit a weight of shape %v with groups=%d", image[1], weight, groups)
	}
	return append(tensor.Shape{image[0], weight[0]}, space...), nil
}

func checkGroups(attrs ops.Attrs) error {
	if groups := attrs.Int("groups"); groups < 1 || groups > mostSize {
		return status.Invalidf("groups must be from 1 to %d, not %d", mostSize, groups)
	}
	return nil
}

func convShape(c *ops.Call) (err error) {
	if err := checkGroups(c.Attrs); err != nil {
		return err
	}
	if c.Out[0].Shape, err = resultShape(c.Attrs, c.In[0].Shape, c.In[1].Shape); err != nil {
		return err
	}
	return checkSteps(c, c.In[2:])
}

// givenSizes checks what both gradients take, and returns their last input.
func givenSizes(c *ops.Call) (tensor.Shape, error) {
	first, second := c.In[0].Shape, c.In[1].Shape
	if len(first) != len(second) || len(first) < 3 {
		return nil, status.Invalidf("needs operands of one rank, from 3 to 5, not shapes %v and %v", first, second)
	}
	if err := checkGroups(c.Attrs); err != nil {
		return nil, err
	}
	if _, _, err := arg.PerAxis(c.In[2], "sizes", len(first)-2); err != nil {
		return nil, err
	}
	sizes, err := arg.Shape(c.In[2], "sizes")
	if err == nil && !sizes.HasRank() {
		sizes = tensor.UnknownDims(len(first) - 2)
	}
	return sizes, err
}

// checkGradient checks that it is shaped like the convolution of such an image and weight.
func checkGradient(attrs ops.Attrs, gradient, image, weight tensor.Shape) error {
	result, err := resultShape(attrs, image, weight)
	if err == nil && !result.Compatible(gradient) {
		return status.Invalidf("an operand of shape %v does not fit a weight of shape %v, which needs %v", gradient, weight, result)
	}
	return err
}

func transposeShape(c *ops.Call) error {
	sizes, err := givenSizes(c)
	if err != nil {
		return err
	}
	gradient, weight, channels := c.In[0].Shape, c.In[1].Shape, tensor.Unknown
	if weight[1] > mostSize {
		return status.Invalidf("a weight of shape %v has too many channels", weight)
	} else if weight[1] != tensor.Unknown {
		channels = weight[1] * c.Attrs.Int("groups")
	}
	c.Out[0].Shape = append(tensor.Shape{gradient[0], channels}, sizes...)
	return checkGradient(c.Attrs, gradient, c.Out[0].Shape, weight)
}

func weightGradientShape(c *ops.Call) error {
	sizes, err := givenSizes(c)
	if err != nil {
		return err
	}
	image, gradient, channels := c.In[0].Shape, c.In[1].Shape, tensor.Unknown
	if image[1] != tensor.Unknown {
		channels = image[1] / c.Attrs.Int("groups")
	}
	c.Out[0].Shape = append(tensor.Shape{gradient[1], channels}, sizes...)
	return checkGradient(c.Attrs, gradient, image, c.Out[0].Shape)
}
