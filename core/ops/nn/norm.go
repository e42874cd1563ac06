package nn

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/rows"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	floats := map[string]tensor.DTypeSet{"T": tensor.Floats, "Tweight": tensor.Floats, "Tbias": tensor.Floats}
	options := ops.Attrs{"epsilon": 1e-5, "centred": true}
	// TwNorm divides each row, less its mean if it is centred, by the root of epsilon plus its mean square.
	// The weight and the bias are scalars, or have an element for each of a row's.
	ops.Register(ops.Def{
		Name: "TwNorm", Inputs: "x:T, weight:Tweight, bias:Tbias", Outputs: "y:T", Types: floats, Defaults: options,
		Shape: normShape(1), Kernel: byDType(normRows[float32], normRows[float64]), Decompose: norm, Axes: byRows,
	})
	// TwNormGrad gives the gradient of x. The gradients measure the rows again, which costs less than keeping anything.
	ops.Register(ops.Def{
		Name: "TwNormGrad", Inputs: "gradients:T, x:T, weight:Tweight", Outputs: "backprops:T", Types: floats, Defaults: options,
		Shape: normShape(2), Kernel: byDType(normGradRows[float32], normGradRows[float64]), Decompose: normGrad,
		Axes: func(c *ops.Call) *ops.Axes { return &ops.Axes{In: pairOfRows(c), Out: pairOfRows(c)[:1]} },
	})
	// TwNormWeightGrad stacks the gradients of the weight and the bias, in the dtype U of sums of T.
	ops.Register(ops.Def{
		Name: "TwNormWeightGrad", Inputs: "gradients:T, x:T", Outputs: "backprops:U", Types: floats,
		Defaults: options, Required: ops.Attrs{"U": tensor.Float64},
		Shape: weightGradShape, Kernel: byDType(weightGradRows[float32], weightGradRows[float64]), Decompose: weightGrad,
		Axes: func(c *ops.Call) *ops.Axes { return &ops.Axes{In: pairOfRows(c), Out: [][]int{nil}, Combine: "AddV2"} },
	})
}

func pairOfRows(c *ops.Call) [][]int {
	labels := byRows(c).In[0]
	return [][]int{labels, labels}
}

// normShape is for ops whose first inputs, so many, have the rows.
func normShape(count int) func(*ops.Call) error {
	return func(c *ops.Call) error {
		shape, err := sameRows(c.In[:count])
		if err != nil {
			return err
		}
		for _, in := range c.In[count:] {
			if len(in.Shape) > 0 && !in.Shape.Compatible(shape[len(shape)-1:]) {
				return status.Invalidf("a weight or bias of shape %v does not fit the rows of shape %v", in.Shape, shape)
			}
		}
		c.Out[0].Shape = shape
		return nil
	}
}

func weightGradShape(c *ops.Call) error {
	shape, err := sameRows(c.In)
	if err != nil {
		return err
	}
	if want := reduce.Accumulator(c.In[0].DType); c.Out[0].DType != want {
		return status.Errorf(status.DType, "U must be %v, not %v", want, c.Out[0].DType)
	}
	c.Out[0].Shape = tensor.Shape{2, shape[len(shape)-1]}
	return nil
}

// measurer returns the function that tells what to subtract from a row, and then to multiply it by.
func measurer[T vec.Float](c *ops.Call) func(x []T) (mean, scale T) {
	epsilon, centred := c.Attrs.Float("epsilon"), c.Attrs.Bool("centred")
	return func(x []T) (mean, scale T) {
		if centred {
			mean = vec.Sum(x) / T(len(x))
		}
		return mean, T(1 / math.Sqrt(float64(vec.Squares(x, mean))/float64(len(x))+epsilon))
	}
}

// asRow returns a weight or a bias as n Ts, in the buffer if need be.
func asRow[T vec.Float](t *tensor.Tensor, n int, buffer []T) []T {
	view := rows.View[T](t)
	given := view.Read(0, t.Size(), buffer)
	if len(given) == n {
		return given
	}
	for done := copy(buffer, given); done < n; {
		done += copy(buffer[done:n], buffer[:done])
	}
	return buffer[:n]
}

func normRows[T vec.Float](c *ops.Call) error {
	result, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	in, out, measure := rows.View[T](c.Args[0]), rows.View[T](result), measurer[T](c)
	count, n := lastAxis(result)
	return rows.For(count, 2*grainElements/n, 3*n, func(lo, hi int, buffer []T) {
		weight, bias := asRow(c.Args[1], n, buffer[n:]), asRow(c.Args[2], n, buffer[2*n:])
		for i := lo; i < hi; i++ {
			x, y := in.Read(i*n, n, buffer), out.Target(i*n, n, buffer)
			mean, scale := measure(x)
			vec.Affine(y, x, mean, scale, weight, bias)
			out.Commit(i*n, y)
		}
	})
}

func normGradRows[T vec.Float](c *ops.Call) error {
	result, err := c.Reuse(0, 0, 1)
	if err != nil {
		return err
	}
	gradients, in, out := rows.View[T](c.Args[0]), rows.View[T](c.Args[1]), rows.View[T](result)
	measure, centred := measurer[T](c), c.Attrs.Bool("centred")
	count, n := lastAxis(result)
	return rows.For(count, grainElements/n, 3*n, func(lo, hi int, buffer []T) {
		unit, dy, weight := buffer[:n], buffer[n:2*n], asRow(c.Args[2], n, buffer[2*n:])
		for i := lo; i < hi; i++ {
			x := in.Read(i*n, n, unit)
			mean, scale := measure(x)
			vec.Shift(unit, x, mean, scale, 0)
			vec.Weigh(dy, gradients.Read(i*n, n, dy), 0, scale, weight)
			var drift T
			if centred {
				drift = vec.Sum(dy) / T(n)
			}
			dx := out.Target(i*n, n, dy)
			vec.Mix(dx, dy, 1, unit, -vec.Dot(dy, unit)/T(n), -drift)
			out.Commit(i*n, dx)
		}
	})
}

// weightGradRows sums the rows in parts that do not depend on the threads.
func weightGradRows[T vec.Float](c *ops.Call) error {
	result, err := c.Alloc(0)
	if err != nil {
		return err
	}
	tensor.Clear(result.Bytes())
	count, n := lastAxis(c.Args[0])
	height := max(int(math.Sqrt(float64(count))), 32, grainElements/n)
	parts := (count + height - 1) / height
	partial, err := tensor.Zeros(result.DType(), tensor.Shape{parts, 2 * n})
	if err != nil {
		return err
	}
	defer partial.Release()
	gradients, in, sums, measure := rows.View[T](c.Args[0]), rows.View[T](c.Args[1]), tensor.Data[T](partial), measurer[T](c)
	err = rows.For(parts, 1, 2*n, func(lo, hi int, buffer []T) {
		for i := lo * height; i < min(hi*height, count); i++ {
			dy, x, own := gradients.Read(i*n, n, buffer), in.Read(i*n, n, buffer[n:]), sums[i/height*2*n:]
			mean, scale := measure(x)
			vec.Affine(own[:n], x, mean, scale, dy, own)
			vec.Mix(own[n:2*n], own[n:], 1, dy, 1, 0)
		}
	})
	for total, part := tensor.Data[T](result), 0; part < parts; part++ {
		vec.Mix(total, total, 1, sums[part*2*n:], 1, 0)
	}
	return err
}

// standardised returns the rows before the weight and the bias, and what they were multiplied by.
func standardised(b *ops.Builder, x ops.Value) (unit, scale ops.Value) {
	x = centre(b, widened(b, x))
	scale = b.Op("Rsqrt", b.Op("AddV2", alongRows(b, "Mean", b.Op("Square", x)), b.Like(x, b.Of.Attrs.Float("epsilon"))))
	return b.Op("Mul", x, scale), scale
}

func centre(b *ops.Builder, x ops.Value) ops.Value {
	if !b.Of.Attrs.Bool("centred") {
		return x
	}
	return b.Op("Sub", x, alongRows(b, "Mean", x))
}

func norm(b *ops.Builder, in []ops.Value) ops.Value {
	unit, _ := standardised(b, in[0])
	return b.Cast(b.Op("AddV2", b.Op("Mul", unit, b.Cast(in[1], unit.DType)), b.Cast(in[2], unit.DType)), in[0].DType)
}

func normGrad(b *ops.Builder, in []ops.Value) ops.Value {
	unit, scale := standardised(b, in[1])
	dy := b.Op("Mul", b.Op("Mul", widened(b, in[0]), scale), b.Cast(in[2], unit.DType))
	return b.Cast(b.Op("Sub", centre(b, dy), b.Op("Mul", unit, alongRows(b, "Mean", b.Op("Mul", dy, unit)))), in[0].DType)
}

func weightGrad(b *ops.Builder, in []ops.Value) ops.Value {
	unit, _ := standardised(b, in[1])
	dy, leading := widened(b, in[0]), make([]int64, len(in[0].Shape)-1)
	for i := range leading {
		leading[i] = int64(i)
	}
	return b.Op("Pack", b.Op("Sum", b.Op("Mul", dy, unit), b.Ints(leading...)), b.Op("Sum", dy, b.Ints(leading...)))
}
