package lower

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return epilogue(c, convolve(c, c.In[0], c.In[1], slidingOf(c), "b, f", "o, i", c.Attrs.Int("groups"), 1), c.In[2:])
	}, "TwConv")
	hlo.RegisterOne(convolveTransposed, "TwConvTranspose")
	hlo.RegisterOne(weightGradient, "TwConvWeightGrad")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return epilogue(c, c.In[0], c.In[1:]) }, "TwScaleChannels")
	hlo.Register(func(c *hlo.Call) []*hlo.Value {
		x := c.In[0]
		return []*hlo.Value{channelSums(x), channelSums(x.Mul(c.In[1].Sub(perChannel(c.In[2], x))))}
	}, "TwChannelSums")
	hlo.Register(channelMoments, "TwChannelMoments")
}

// sliding says how a window moves along each axis of space. spacing is the step between the image's own elements.
type sliding struct{ strides, dilations, before, after, spacing []int }

func slidingOf(c *hlo.Call) sliding {
	list := func(name string) []int { return ops.ShapeOfInts(c.Attrs.Ints(name)) }
	return sliding{list("strides"), list("dilations"), list("before"), list("after"), slices.Repeat([]int{1}, c.In[0].Rank()-2)}
}

func (s sliding) padding() string {
	pairs := lists.Map(hlo.Axes(0, len(s.before)), func(i int) string { return hlo.List(s.before[i], s.after[i]) })
	return fmt.Sprintf("padding = dense<[%s]> : tensor<%dx2xi64>", strings.Join(pairs, ", "), len(pairs))
}

// spread is the length of so many elements that lie a step apart.
func spread(count, step int) int { return (count-1)*step + 1 }

// convolve takes the labels of the first two axes of the image, which the result shares, and of the window.
func convolve(c *hlo.Call, image, window *hlo.Value, s sliding, imageAxes, windowAxes string, featureGroups, batchGroups int) *hlo.Value {
	if image.Bytes() == 0 || window.Bytes() == 0 {
		return c.Zeros(c.Out(0))
	}
	space := strings.Trim(hlo.List(hlo.Axes(0, image.Rank()-2)...), "[]")
	attrs := fmt.Sprintf("dimension_numbers = #stablehlo.conv<[%s, %s]x[%s, %[2]s]->[%[1]s, %[2]s]>, ", imageAxes, space, windowAxes) +
		fmt.Sprintf("window_strides = %s, lhs_dilation = %s, rhs_dilation = %s, %s, ", hlo.Array(s.strides...), hlo.Array(s.spacing...), hlo.Array(s.dilations...), s.padding()) +
		fmt.Sprintf("feature_group_count = %d : i64, batch_group_count = %d : i64, %s", featureGroups, batchGroups, fullPrecision)
	return c.Emit("convolution", c.Out(0), attrs, image, window)
}

// convolveTransposed slides the reversed weight over the gradient, whose elements it spaces by the strides.
func convolveTransposed(c *hlo.Call) *hlo.Value {
	gradient, weight, sizes, s, groups := c.In[0], c.In[1], c.Ints(2), slidingOf(c), c.Attrs.Int("groups")
	taps := weight.Shape[2:]
	s.strides, s.spacing = s.spacing, s.strides
	for i, size := range sizes {
		reach := spread(taps[i], s.dilations[i]) - 1
		s.before[i] = reach - s.before[i]
		s.after[i] = size + reach - spread(gradient.Shape[2+i], s.spacing[i]) - s.before[i]
	}
	outputs, inputs := weight.Shape[0]/groups, weight.Shape[1]
	weight = weight.Reshape(groups, outputs, inputs*taps.Size()).Transpose(1, 0, 2).Reshape(slices.Concat(tensor.Shape{outputs, groups * inputs}, taps)...)
	return convolve(c, gradient, weight.Reverse(hlo.Axes(2, weight.Rank())...), s, "b, f", "i, o", groups, 1)
}

// weightGradient slides the gradient over the image, and sums over the batch.
func weightGradient(c *hlo.Call) *hlo.Value {
	image, gradient, s := c.In[0], c.In[1], slidingOf(c)
	for i, taps := range c.Ints(2) {
		s.after[i] = spread(gradient.Shape[2+i], s.strides[i]) + spread(taps, s.dilations[i]) - 1 - image.Shape[2+i] - s.before[i]
	}
	s.strides, s.dilations = s.dilations, s.strides
	return convolve(c, image, gradient, s, "f, b", "i, o", 1, c.Attrs.Int("groups"))
}

func perChannel(vector, x *hlo.Value) *hlo.Value { return vector.BroadcastAlong(x.Shape, 1) }

// epilogue applies the op's steps to x.
func epilogue(c *hlo.Call, x *hlo.Value, operands []*hlo.Value) *hlo.Value {
	for i, step := range ops.Attr[[]string](c.Attrs, "steps") {
		switch step {
		case "bias", "offset":
			x = x.Add(perChannel(operands[i], x))
		case "centre":
			x = x.Sub(perChannel(operands[i], x))
		case "scale":
			x = x.Mul(perChannel(operands[i], x))
		case "addend":
			x = x.Add(operands[i])
		case "relu":
			x = x.Binary("maximum", x.Like(0))
		default:
			x = clamped(x, 0, 6)
		}
	}
	return x
}

func channelSums(x *hlo.Value) *hlo.Value {
	return x.Sum(slices.Delete(hlo.Axes(0, x.Rank()), 1, 2)...)
}

// channelMoments corrects the first pass's mean by what the second finds it to have missed.
func channelMoments(c *hlo.Call) []*hlo.Value {
	x := c.In[0]
	count := x.Like(float64(x.Shape[0] * x.Shape[2:].Size()))
	mean := channelSums(x).Div(count)
	centred := x.Sub(perChannel(mean, x))
	miss := channelSums(centred).Div(count)
	variance := channelSums(centred.Mul(centred)).Div(count).Sub(miss.Mul(miss)).Binary("maximum", x.Like(0))
	return []*hlo.Value{miss.IsNaN().Pick(mean, mean.Add(miss)), variance}
}
