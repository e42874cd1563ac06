package conv

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A batch norm and all its derivatives are made of these. They take any number of axes of space.
func init() {
	ops.Register(ops.Def{
		Name: scaleOp, Inputs: "input:T, operands:N*T", Outputs: "output:T", Types: floats, Defaults: ops.Attrs{"steps": []string{}},
		Shape: scaleShape, Kernel: byDType(scaleChannels[float32], scaleChannels[float64]),
		Axes: func(c *ops.Call) *ops.Axes {
			axes := ops.Along(c)
			axes.In = append(axes.In, stepLabels(c.Op, axes.Out[0])...)
			return axes
		},
	})
	// For each channel, the sums of x and of x * (y - centre).
	ops.Register(ops.Def{
		Name: "TwChannelSums", Inputs: "x:T, y:T, centre:T", Outputs: "sums:T, products:T", Types: floats,
		Shape: sumsShape, Kernel: byDType(channelSums[float32], channelSums[float64]),
		Axes: func(c *ops.Call) *ops.Axes {
			all := ops.Labels(len(c.In[0].Shape))
			return &ops.Axes{In: [][]int{all, all, {1}}, Out: [][]int{{1}, {1}}, Combine: "AddV2"}
		},
	})
	ops.Register(ops.Def{
		Name: "TwChannelMoments", Inputs: "x:T", Outputs: "mean:T, variance:T", Types: floats,
		Shape: perChannel, Kernel: byDType(channelMoments[float32], channelMoments[float64]), Decompose: momentsBySums,
		Axes: func(*ops.Call) *ops.Axes { return &ops.Axes{In: [][]int{{ops.Whole, 0}}, Out: [][]int{{0}, {0}}} },
	})
}

func checkChannels(x tensor.Shape) error {
	if len(x) < 2 {
		return status.Invalidf("needs an input of shape (batch, channels, ...), not %v", x)
	}
	return nil
}

func scaleShape(c *ops.Call) error {
	if err := checkChannels(c.In[0].Shape); err != nil {
		return err
	}
	c.Out[0].Shape = c.In[0].Shape
	return checkSteps(c, c.In[1:])
}

func perChannel(c *ops.Call) error {
	x := c.In[0].Shape
	if err := checkChannels(x); err != nil {
		return err
	}
	c.Out[0].Shape, c.Out[1].Shape = tensor.Shape{x[1]}, tensor.Shape{x[1]}
	return nil
}

func sumsShape(c *ops.Call) error {
	if err := perChannel(c); err != nil {
		return err
	}
	if x, y, centre := c.In[0].Shape, c.In[1].Shape, c.In[2].Shape; !x.Compatible(y) || !centre.Compatible(x[1:2]) {
		return status.Invalidf("needs two arrays of one shape and a centre for each channel, not shapes %v, %v and %v", x, y, centre)
	}
	return nil
}

// momentsBySums serves an array whose batch or space is split.
func momentsBySums(b *ops.Builder, in []ops.Value) ops.Value {
	x, axes, count := in[0], []int64{0}, b.Size(in[0], 0)
	for axis := int64(2); axis < int64(len(x.Shape)); axis++ {
		axes, count = append(axes, axis), b.Op("Mul", count, b.Size(x, axis))
	}
	mean := b.Op("Mean", x, b.Ints(axes...))
	centred := b.With(scaleOp, ops.Attrs{"steps": []string{"centre"}}, x, mean)
	squares := b.All("TwChannelSums", nil, centred, x, mean)[1]
	b.Results = append(b.Results, b.Op("RealDiv", squares, b.Cast(count, x.DType)))
	return mean
}

func scaleChannels[T float](c *ops.Call) error {
	out, err := c.Reuse(0, append(addendOf(c), 0)...)
	if err != nil || out.Size() == 0 {
		return err
	}
	shape, e := out.Shape(), epilogueOf[T](c.Op, c.Args[1:])
	x, y, plane := tensor.Data[T](c.Args[0]), tensor.Data[T](out), shape[2:].Size()
	if plane < lanes {
		scaleRows(y, x, shape, &e)
		return nil
	}
	parallel.For(len(y), copyGrain, func(lo, hi int) {
		channel, end := lo/plane%shape[1], (lo/plane+1)*plane
		for ; lo < hi; lo, end = end, end+plane {
			f := e.of(channel)
			f.apply(y[lo:min(end, hi)], x[lo:], e.addendFrom(lo))
			if channel++; channel == shape[1] {
				channel = 0
			}
		}
	})
	return nil
}

// total holds the sums of x - a and of (x - a) * (y - b).
type total struct{ sum, product float64 }

// channelTotals sets those of the channels from the first on. centres gives a and b for the ith of them.
func channelTotals[T float](totals []total, shape tensor.Shape, first int, x, y []T, centres func(i int) (a, b T)) {
	// Vectors sum so many elements in float32, before they join a total.
	const mostRun = 2048
	plane, k := shape[2:].Size(), kernelsFor[T]()
	if clear(totals); plane < lanes {
		rowTotals(totals, shape, first, x, y, centres)
		return
	}
	for image := range shape[0] {
		for i := range totals {
			a, b := centres(i)
			t, start := totals[i], (image*shape[1]+first+i)*plane
			xs, ys := x[start:][:plane], y[start:][:plane]
			for k != nil && len(xs) >= lanes {
				n := min(len(xs)/lanes*lanes, mostRun)
				sum, product := k.sums(address(xs), address(ys), n, float32(a), float32(b))
				t, xs, ys = total{t.sum + float64(sum), t.product + float64(product)}, xs[n:], ys[n:]
			}
			for j, value := range xs {
				t = total{t.sum + float64(value-a), t.product + float64(value-a)*float64(ys[j]-b)}
			}
			totals[i] = t
		}
	}
}

// byChannels allocates both results, and calls body for ranges of channels that stay in cache.
func byChannels[T float](c *ops.Call, body func(totals []total, first int, one, other []T)) error {
	var results [2][]T
	for i := range results {
		out, err := c.Alloc(i)
		if err != nil {
			return err
		}
		results[i] = tensor.Data[T](out)
	}
	shape := c.In[0].Shape
	plane := max(shape[2:].Size(), 1)
	grain := max(copyGrain/plane/max(shape[0], 1), 1)
	count := min(grain, mostColumns/lanes)
	if plane < lanes {
		count = mostColumns / plane
	}
	parallel.For(shape[1], max(count, grain), func(lo, hi int) {
		totals := make([]total, min(count, hi-lo))
		for ; lo < hi; lo += count {
			body(totals[:min(count, hi-lo)], lo, results[0][lo:], results[1][lo:])
		}
	})
	return nil
}

func channelSums[T float](c *ops.Call) error {
	x, y, centre := tensor.Data[T](c.Args[0]), tensor.Data[T](c.Args[1]), tensor.Data[T](c.Args[2])
	return byChannels(c, func(totals []total, first int, sums, products []T) {
		channelTotals(totals, c.In[0].Shape, first, x, y, func(i int) (T, T) { return 0, centre[first+i] })
		for i, t := range totals {
			sums[i], products[i] = T(t.sum), T(t.product)
		}
	})
}

// channelMoments sums the deviations from a first mean, which also tell that mean's error.
func channelMoments[T float](c *ops.Call) error {
	x, shape := tensor.Data[T](c.Args[0]), c.In[0].Shape
	count := float64(shape[0] * shape[2:].Size())
	return byChannels(c, func(totals []total, first int, means, variances []T) {
		channelTotals(totals, shape, first, x, x, func(int) (T, T) { return 0, 0 })
		for i, t := range totals {
			means[i] = T(t.sum / count)
		}
		channelTotals(totals, shape, first, x, x, func(i int) (T, T) { return means[i], means[i] })
		for i, t := range totals {
			miss := t.sum / count
			if variances[i] = T(max(t.product/count-miss*miss, 0)); !math.IsNaN(miss) { // an infinite mean stays so
				means[i] += T(miss)
			}
		}
	})
}
