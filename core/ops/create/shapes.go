package create

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	types := map[string]tensor.DTypeSet{"T": tensor.Any, "out_type": tensor.Indices}
	int32Out := ops.Attrs{"out_type": tensor.Int32}
	for _, def := range []ops.Def{
		{Name: "Shape", Inputs: "input:T", Outputs: "output:out_type", Defaults: int32Out, Shape: shapeOf},
		{Name: "ShapeN", Inputs: "input:N*T", Outputs: "output:N*out_type", Defaults: int32Out, Shape: shapeOf},
		{Name: "Size", Inputs: "input:T", Outputs: "output:out_type", Defaults: int32Out, Shape: sizeOf},
		{Name: "Rank", Inputs: "input:T", Outputs: "output:int32", Shape: rankOf},
	} {
		def.Types, def.Kernel = types, copyInferred
		ops.Register(def)
	}
	indices := arg.Indices("T", "shape_type")
	ops.Register(ops.Def{
		Name: "BroadcastArgs", Inputs: "s0:T, s1:T", Outputs: "r0:T",
		Types: indices, Shape: broadcastArgs, Kernel: copyInferred,
	})
	ops.Register(ops.Def{
		Name: "BroadcastGradientArgs", Inputs: "s0:T, s1:T", Outputs: "r0:T, r1:T",
		Types: indices, Shape: broadcastGradientArgs, Kernel: copyInferred,
	})
	ops.Register(ops.Def{
		Name: "ConcatOffset", Inputs: "concat_dim:int32, shape:N*shape_type", Outputs: "offset:N*shape_type",
		Types: indices, Shape: concatOffset, Kernel: copyInferred,
	})
}

// infer gives output i its value in the shape rule, where later rules can see it.
// The value lives on the Go heap, so nobody need release it.
func infer(c *ops.Call, i int, shape tensor.Shape, values []int) error {
	out := &c.Out[i]
	value, err := tensor.Borrow(out.DType, shape, make([]byte, len(values)*out.DType.Size()), func() {})
	if err != nil {
		return err
	}
	out.Shape, out.Value = shape, value
	return arg.PutInts(value, values)
}

func inferVector(c *ops.Call, i int, values []int) error {
	return infer(c, i, tensor.Shape{len(values)}, values)
}

// copyInferred is the kernel of ops whose shape rule works out their values.
func copyInferred(c *ops.Call) (err error) {
	for i := range c.Out {
		if c.Results[i], err = c.Out[i].Value.Clone(); err != nil {
			return err
		}
	}
	return nil
}

func shapeOf(c *ops.Call) error {
	for i, in := range c.In {
		if !in.Shape.Known() {
			c.Out[i].Shape = tensor.Shape{len(in.Shape)}
		} else if err := inferVector(c, i, in.Shape); err != nil {
			return err
		}
	}
	return nil
}

func sizeOf(c *ops.Call) error {
	if shape := c.In[0].Shape; shape.Known() {
		return infer(c, 0, tensor.Shape{}, []int{shape.Size()})
	}
	c.Out[0].Shape = tensor.Shape{}
	return nil
}

func rankOf(c *ops.Call) error { return infer(c, 0, tensor.Shape{}, []int{len(c.In[0].Shape)}) }

// broadcastInputs reads two shapes and broadcasts them.
func broadcastInputs(c *ops.Call) (shapes [2]tensor.Shape, both tensor.Shape, err error) {
	for i := range shapes {
		if shapes[i], err = arg.Shape(c.In[i], "shape"); err != nil {
			return shapes, nil, err
		}
	}
	both, err = tensor.Broadcast(shapes[0], shapes[1])
	return shapes, both, err
}

func broadcastArgs(c *ops.Call) error {
	_, both, err := broadcastInputs(c)
	switch {
	case err != nil:
		return err
	case both.Known():
		return inferVector(c, 0, both)
	case both.HasRank():
		c.Out[0].Shape = tensor.Shape{len(both)}
	default:
		c.Out[0].Shape = tensor.UnknownDims(1)
	}
	return nil
}

// broadcastGradientArgs lists, for each operand, the axes of the broadcast shape
// along which it has size 1; as in TensorFlow, none if the shapes are equal.
func broadcastGradientArgs(c *ops.Call) error {
	shapes, both, err := broadcastInputs(c)
	if err != nil {
		return err
	}
	for i, shape := range shapes {
		if !shapes[0].Known() || !shapes[1].Known() {
			c.Out[i].Shape = tensor.UnknownDims(1)
			continue
		}
		var axes []int
		for axis := range both {
			if own := axis - (len(both) - len(shape)); (own < 0 || shape[own] == 1) && !shapes[0].Equal(shapes[1]) {
				axes = append(axes, axis)
			}
		}
		if err := inferVector(c, i, axes); err != nil {
			return err
		}
	}
	return nil
}

func concatOffset(c *ops.Call) error {
	for i := range c.Out {
		c.Out[i].Shape = tensor.Shape{c.In[i+1].Shape.Size()}
	}
	if slices.ContainsFunc(c.In, func(s ops.Spec) bool { return s.Value == nil }) {
		return nil
	}
	var common tensor.Shape
	offset := 0
	for i, in := range c.In[1:] {
		shape, err := arg.Shape(in, "shape")
		if err != nil {
			return err
		}
		axis, _, err := arg.Axis(c.In[0], len(shape))
		if err != nil {
			return err
		}
		if rest := arg.With(shape, axis, tensor.Unknown); i == 0 {
			common = rest
		} else if !common.Equal(rest) {
			return status.Invalidf("cannot join shapes %v and %v along axis %d", common, shape, axis)
		}
		if err := inferVector(c, i, arg.With(make(tensor.Shape, len(shape)), axis, offset)); err != nil {
			return err
		}
		offset += shape[axis]
	}
	return nil
}
