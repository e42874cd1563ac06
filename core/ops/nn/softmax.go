package nn

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// grainElements are worth another thread.
const grainElements = 32 << 10

func init() {
	floats, plain := map[string]tensor.DTypeSet{"T": tensor.Floats}, ops.Attrs{"log": false}
	// TwMaskedSoftmax is Softmax, or LogSoftmax, of the logits that the mask keeps. The others have a share of 0.
	ops.Register(ops.Def{
		Name: "TwMaskedSoftmax", Inputs: "logits:T, mask:bool", Outputs: "softmax:T", Types: floats, Defaults: plain,
		Shape: maskedShape, Kernel: softmaxKernel, Decompose: maskedSoftmax, Axes: maskedAxes,
	})
	// TwSoftmaxGrad gives the gradient of its logits, from its result and the gradient of that.
	ops.Register(ops.Def{
		Name: "TwSoftmaxGrad", Inputs: "gradients:T, softmax:T, mask:bool", Outputs: "backprops:T", Types: floats, Defaults: plain,
		Shape: maskedShape, Kernel: byDType(softmaxGradRows[float32], softmaxGradRows[float64]), Decompose: softmaxGrad, Axes: maskedAxes,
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

// sameRows returns the shape that the inputs share, which has an axis.
func sameRows(in []ops.Spec) (tensor.Shape, error) {
	shape, agree := arg.Merge(in[0].Shape, in[len(in)-1].Shape)
	if !agree {
		return nil, status.Invalidf("needs inputs of one shape, not %v and %v", in[0].Shape, in[len(in)-1].Shape)
	}
	if len(shape) == 0 {
		return nil, status.Invalidf("needs at least one axis, not a scalar")
	}
	return shape, nil
}

func maskedShape(c *ops.Call) (err error) {
	last := len(c.In) - 1
	if c.Out[0].Shape, err = sameRows(c.In[:last]); err != nil {
		return err
	}
	return arg.CheckBroadcast(c.In[last].Shape, c.Out[0].Shape)
}

func maskedAxes(c *ops.Call) *ops.Axes {
	axes := ops.Elementwise(c)
	axes.Out[0][len(axes.Out[0])-1] = ops.Whole // the inputs share the labels' memory
	return axes
}

// lastAxis returns the number of rows that have elements, and their length.
func lastAxis(t *tensor.Tensor) (count, n int) {
	n = max(t.Shape()[len(t.Shape())-1], 1)
	return t.Size() / n, n
}

// mask says which elements of a tensor's rows count. Without a tensor, all do.
type mask struct {
	t     *tensor.Tensor
	stack tensor.Shape
}

func maskOf(c *ops.Call) mask {
	last, shape := c.Args[len(c.Args)-1], c.In[0].Shape
	if last.DType() != tensor.Bool || last.Size() == 1 && last.Bytes()[0] != 0 {
		return mask{}
	}
	return mask{last, shape[:len(shape)-1]}
}

// masked returns x with other in the place of what does not count in row i, in dst if need be.
func masked[T vec.Float](m mask, i int, dst, x []T, other T) []T {
	if m.t == nil {
		return x
	}
	shape := m.t.Shape()
	kept := m.t.Bytes()[rows.Offset(i, m.stack, shape, 1):]
	switch {
	case len(shape) > 0 && shape[len(shape)-1] > 1:
		vec.Keep(dst, x, kept, other)
	case kept[0] != 0:
		return x
	default:
		for j := range dst {
			dst[j] = other
		}
	}
	return dst
}

var softmaxKernel = byDType(softmaxRows[float32], softmaxRows[float64])

// expBlock is how many exponentials are made at a time, where only their sum is needed.
const expBlock = 1024

func sumOfExponentials[T vec.Float](x []T, shift T, scratch []T) (total float64) {
	for lo := 0; lo < len(x); lo += expBlock {
		total += float64(vec.ExpTotal(scratch[:min(expBlock, len(x)-lo)], x[lo:], shift))
	}
	return total
}

func softmaxRows[T vec.Float](c *ops.Call) error {
	result, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	in, out, m := rows.View[T](c.Args[0]), rows.View[T](result), maskOf(c)
	log, none := c.Name == "LogSoftmax" || c.Attrs.Bool("log"), T(math.Inf(-1))
	count, n := lastAxis(result)
	scratch, emptyIsZero := 0, len(c.Args) > 1
	if log {
		scratch = expBlock
	}
	if in.Converts() {
		scratch += n
	}
	return rows.For(count, grainElements/n, scratch, func(lo, hi int, buffer []T) {
		for i := lo; i < hi; i++ {
			y := out.Target(i*n, n, buffer)
			x := masked(m, i, y, in.Read(i*n, n, buffer), none)
			peak := vec.Peak(x)
			if peak == none && emptyIsZero {
				peak = 0
			}
			var total float64
			if log {
				total = sumOfExponentials(x, peak, buffer[scratch-expBlock:])
				vec.Shift(y, x, peak, 1, T(-math.Log(max(total, 1))))
			} else {
				total = float64(vec.ExpTotal(y, x, peak))
				vec.Shift(y, y, 0, T(1/max(total, 1)), 0)
			}
			if math.IsNaN(total) && log {
				masked(m, i, y, y, none)
			} else if math.IsNaN(total) {
				masked(m, i, y, y, 0)
			}
			out.Commit(i*n, y)
		}
	})
}

func softmaxGradRows[T vec.Float](c *ops.Call) error {
	result, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	gradients, softmax, out := rows.View[T](c.Args[0]), rows.View[T](c.Args[1]), rows.View[T](result)
	m, log := maskOf(c), c.Attrs.Bool("log")
	count, n := lastAxis(result)
	return rows.For(count, grainElements/n, 2*n, func(lo, hi int, buffer []T) {
		for i := lo; i < hi; i++ {
			dx, y := out.Target(i*n, n, buffer), softmax.Read(i*n, n, buffer[n:])
			dy := masked(m, i, dx, gradients.Read(i*n, n, buffer), 0)
			if shares := buffer[n : 2*n]; log {
				vec.ExpTotal(shares, y, 0)
				vec.Mix(dx, dy, 1, shares, -vec.Sum(dy), 0)
			} else {
				vec.Weigh(dx, dy, vec.Dot(dy, y), 1, y)
			}
			out.Commit(i*n, masked(m, i, dx, dx, 0))
		}
	})
}

func sparseCrossEntropyRows[T vec.Float](c *ops.Call, labels []int) error {
	first, err := c.Alloc(0)
	if err != nil {
		return err
	}
	second, err := c.Reuse(1, 0)
	if err != nil {
		return err
	}
	in, losses, out := rows.View[T](c.Args[0]), rows.View[T](first), rows.View[T](second)
	count, n := lastAxis(second)
	scratch := 0
	if in.Converts() {
		scratch = n
	}
	return rows.For(count, grainElements/n, scratch, func(lo, hi int, buffer []T) {
		for i := lo; i < hi; i++ {
			x, y := in.Read(i*n, n, buffer), out.Target(i*n, n, buffer)
			peak, labelled := vec.Peak(x), x[labels[i]]
			total := vec.ExpTotal(y, x, peak)
			vec.Shift(y, y, 0, 1/total, 0)
			y[labels[i]]--
			out.Commit(i*n, y)
			loss := losses.Target(i, 1, buffer)
			loss[0] = T(math.Log(float64(total))) - (labelled - peak)
			losses.Commit(i, loss)
		}
	})
}

func maskedSoftmax(b *ops.Builder, in []ops.Value) ops.Value {
	x := widened(b, in[0])
	zero, none := b.Like(x, 0), b.Like(x, math.Inf(-1))
	x = b.Where(in[1], x, none)
	peak := alongRows(b, "Max", x)
	x = b.Op("Sub", x, b.Where(b.Op("Equal", peak, none), zero, peak))
	weights := b.Op("Exp", x)
	total := b.Op("Maximum", alongRows(b, "Sum", weights), b.Like(x, 0.5)) // it is 0, or at least 1
	if b.Of.Attrs.Bool("log") {
		return b.Cast(b.Where(in[1], b.Op("Sub", x, b.Op("Log", total)), none), in[0].DType)
	}
	return b.Cast(b.Where(in[1], b.Op("RealDiv", weights, total), zero), in[0].DType)
}

func softmaxGrad(b *ops.Builder, in []ops.Value) ops.Value {
	y := widened(b, in[1])
	zero := b.Like(y, 0)
	dy := b.Where(in[2], widened(b, in[0]), zero)
	var dx ops.Value
	if b.Of.Attrs.Bool("log") {
		dx = b.Op("Sub", dy, b.Op("Mul", b.Op("Exp", y), alongRows(b, "Sum", dy)))
	} else {
		dx = b.Op("Mul", b.Op("Sub", dy, alongRows(b, "Sum", b.Op("Mul", dy, y))), y)
	}
	return b.Cast(b.Where(in[2], dx, zero), in[0].DType)
}
