// Package create registers the ops that make tensors from a few numbers, and
// those that compute with shapes.
package create

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ops.Register(ops.Def{
		Name: "Fill", Inputs: "dims:index_type, value:T", Outputs: "output:T",
		Types: arg.Indices("index_type"), Shape: fillShape, Kernel: fill,
	})
	// TwFillLike is Fill with the shape of an input, and on a mesh with its layout.
	ops.Register(ops.Def{
		Name: "TwFillLike", Inputs: "like:Tlike, value:T", Outputs: "output:T", Kernel: fill,
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = c.In[0].Shape
			return arg.CheckScalar(c.In[1], "value")
		},
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value { return b.Op("Fill", b.Shape(in[0]), in[1]) },
	})
	ops.Register(ops.Def{
		Name: "Range", Inputs: "start:Tidx, limit:Tidx, delta:Tidx", Outputs: "output:Tidx",
		Types: map[string]tensor.DTypeSet{"Tidx": tensor.Indices | tensor.Floats&^tensor.Halves},
		Shape: rangeShape, Kernel: rangeKernel,
	})
	ops.Register(ops.Def{
		Name: "OneHot", Inputs: "indices:TI, depth:int32, on_value:T, off_value:T", Outputs: "output:T",
		Types:    map[string]tensor.DTypeSet{"TI": tensor.Indices | 1<<tensor.Uint8 | 1<<tensor.Int8},
		Defaults: ops.Attrs{"axis": int64(-1)}, Shape: oneHotShape, Kernel: oneHot, Axes: oneHotAxes,
	})
}

func fillShape(c *ops.Call) (err error) {
	if c.Out[0].Shape, err = arg.Shape(c.In[0], "shape"); err != nil {
		return err
	}
	return arg.CheckScalar(c.In[1], "value")
}

func fill(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err == nil {
		strided.Fill(out.Bytes(), c.Args[1].Bytes())
	}
	return err
}

func rangeShape(c *ops.Call) error {
	known := true
	for i, name := range [...]string{"start", "limit", "delta"} {
		if err := arg.CheckScalar(c.In[i], name); err != nil {
			return err
		}
		known = known && c.In[i].Value != nil
	}
	length, err := tensor.Unknown, error(nil)
	if start, limit, delta := c.In[0].Value, c.In[1].Value, c.In[2].Value; known {
		switch start.DType() {
		case tensor.Float32:
			length, err = floatSteps(first[float32](start), first[float32](limit), first[float32](delta))
		case tensor.Float64:
			length, err = floatSteps(first[float64](start), first[float64](limit), first[float64](delta))
		default:
			length, err = intSteps(arg.At(start, 0), arg.At(limit, 0), arg.At(delta, 0))
		}
	}
	c.Out[0].Shape = tensor.Shape{length}
	return err
}

func first[T any](t *tensor.Tensor) T { return tensor.Data[T](t)[0] }

func unreachable(start, limit, delta any) error {
	return status.Invalidf("steps of %v do not lead from %v to %v", delta, start, limit)
}

func floatSteps[T float32 | float64](start, limit, delta T) (int, error) {
	steps := math.Ceil(float64((limit - start) / delta))
	if delta == 0 || math.IsNaN(steps) || (limit != start && (limit > start) != (delta > 0)) {
		return 0, unreachable(start, limit, delta)
	}
	return int(min(steps, 2*arg.MaxSize)), nil
}

func intSteps(start, limit, delta int) (int, error) {
	if delta == 0 || (limit != start && (limit > start) != (delta > 0)) {
		return 0, unreachable(start, limit, delta)
	}
	span, step := uint(limit-start), uint(delta)
	if delta < 0 {
		span, step = -span, -step
	}
	if span == 0 {
		return 0, nil
	}
	return int(min((span-1)/step+1, 2*arg.MaxSize)), nil
}

func rangeKernel(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	switch out.DType() {
	case tensor.Int32:
		count[int32](out, c.Args)
	case tensor.Int64:
		count[int64](out, c.Args)
	case tensor.Float32:
		count[float32](out, c.Args)
	default:
		count[float64](out, c.Args)
	}
	return nil
}

func count[T int32 | int64 | float32 | float64](out *tensor.Tensor, args []*tensor.Tensor) {
	values, start, delta := tensor.Data[T](out), first[T](args[0]), first[T](args[2])
	parallel.For(len(values), 64<<10, func(lo, hi int) {
		part := values[lo:hi]
		for i := range part {
			part[i] = start + T(T(lo+i)*delta) //nolint:unconvert // it forbids a fused multiply-add
		}
	})
}

func oneHotShape(c *ops.Call) error {
	shape := c.In[0].Shape
	axis, err := ops.Axis(c.Attrs.Int("axis"), len(shape)+1)
	if err != nil {
		return err
	}
	depth, err := arg.Shape(c.In[1], "depth")
	if err != nil {
		return err
	}
	for i, name := range [...]string{"depth", "on_value", "off_value"} {
		if err := arg.CheckScalar(c.In[i+1], name); err != nil {
			return err
		}
	}
	if !depth.HasRank() {
		depth = tensor.UnknownDims(1)
	}
	c.Out[0].Shape = slices.Concat(shape[:axis], depth, shape[axis:])
	return nil
}

func oneHotAxes(c *ops.Call) *ops.Axes {
	indices := ops.Labels(len(c.In[0].Shape))
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(indices)+1)
	return &ops.Axes{In: [][]int{indices}, Out: [][]int{slices.Concat(indices[:axis], []int{ops.Whole}, indices[axis:])}}
}

// oneHot leaves a whole line off where an index is not in [0, depth).
func oneHot(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	indices, on := c.Args[0], c.Args[2].Bytes()
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(out.Shape()))
	depth, inner := out.Shape()[axis], out.Shape()[axis+1:].Size()
	strided.Fill(out.Bytes(), c.Args[3].Bytes())
	for i := range indices.Size() {
		var hot int
		switch indices.DType() {
		case tensor.Uint8:
			hot = int(indices.Bytes()[i])
		case tensor.Int8:
			hot = int(int8(indices.Bytes()[i]))
		default:
			hot = arg.At(indices, i)
		}
		if hot >= 0 && hot < depth {
			copy(out.Bytes()[((i/inner*depth+hot)*inner+i%inner)*len(on):], on)
		}
	}
	return nil
}
