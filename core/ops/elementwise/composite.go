package elementwise

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TensorFlow's ops that are other loops under a shape rule of their own.
func init() {
	ops.Register(ops.Def{
		Name: "AddN", Inputs: "inputs:N*T", Outputs: "sum:T", Types: andVariants(tensor.Numbers),
		Shape: equalShapes, Axes: ops.Elementwise, Kernel: orVariant(addN, addVariants),
	})
	ops.Register(ops.Def{
		Name: "BiasAdd", Inputs: "value:T, bias:T", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": tensor.Numbers},
		Defaults: ops.Attrs{"data_format": "NHWC"}, Shape: biasAddShape, Axes: biasAddAxes, Kernel: biasAdd,
	})
	ops.Register(ops.Def{Name: "Select", Inputs: "condition:bool, t:T, e:T", Outputs: "output:T", Shape: selectShape, Kernel: selectRows})
	ops.Register(ops.Def{
		Name: "ZerosLike", Inputs: oneInput, Outputs: "y:T", Types: andVariants(tensor.Plain),
		Shape: ops.SameShape, Axes: ops.Elementwise, Kernel: orVariant(filledLike(0), zeroVariant),
	})
	ops.Register(ops.Def{Name: "OnesLike", Inputs: oneInput, Outputs: "y:T", Shape: ops.SameShape, Axes: ops.Elementwise, Kernel: filledLike(1)})
}

func equalShapes(c *ops.Call) (err error) {
	c.Out[0].Shape, err = commonShape(c.In)
	return err
}

func commonShape(inputs []ops.Spec) (tensor.Shape, error) {
	if len(inputs) == 0 {
		return nil, status.Invalidf("needs at least one input")
	}
	for _, input := range inputs[1:] {
		if !input.Shape.Compatible(inputs[0].Shape) {
			return nil, status.Invalidf("shapes %v and %v differ", inputs[0].Shape, input.Shape)
		}
	}
	return inputs[0].Shape, nil
}

func addN(c *ops.Call) error {
	if len(c.Args) == 1 {
		return ops.PassArgs(c)
	}
	// An input that is listed twice must survive until its second turn.
	reuse := firstInputs[:1]
	if slices.Contains(c.Args[1:], c.Args[0]) {
		reuse = nil
	}
	out, err := c.Reuse(0, reuse...)
	if err != nil {
		return err
	}
	add, sum := functions["AddV2"].code(out.DType()), c.Args[0]
	for _, term := range c.Args[1:] {
		apply(add, false, out, sum, term)
		sum = out
	}
	return nil
}

func channelAxis(c *ops.Call) int {
	if c.Attrs.Str("data_format") == "NCHW" {
		return 1
	}
	return len(c.In[0].Shape) - 1
}

func biasAddShape(c *ops.Call) error {
	value, bias := c.In[0].Shape, c.In[1].Shape
	if format := c.Attrs.Str("data_format"); format != "NHWC" && format != "NCHW" {
		return status.Invalidf("data_format must be NHWC or NCHW, not %q", format)
	}
	if len(value) < 2 || !bias.Compatible(tensor.Shape{value[channelAxis(c)]}) {
		return status.Invalidf("a bias of shape %v does not match the channels of shape %v", bias, value)
	}
	return ops.SameShape(c)
}

func biasAddAxes(c *ops.Call) *ops.Axes {
	axes := ops.Along(c)
	axes.In = append(axes.In, []int{channelAxis(c)})
	return axes
}

// along returns an owned view of a vector that broadcasts along one axis of the given rank.
func along(vector *tensor.Tensor, axis, rank int) *tensor.Tensor {
	shape := slices.Repeat(tensor.Shape{1}, rank-axis)
	shape[0] = vector.Size()
	return vector.Reshaped(shape)
}

func biasAdd(c *ops.Call) error {
	out, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	bias := along(c.Args[1], channelAxis(c), len(out.Shape()))
	defer bias.Release()
	apply(functions["AddV2"].code(out.DType()), false, out, c.Args[0], bias)
	return nil
}

func selectShape(c *ops.Call) error {
	shape, err := commonShape(c.In[1:])
	if err != nil {
		return err
	}
	condition := c.In[0].Shape
	if len(condition) > 0 && !condition.Compatible(shape) && !condition.Compatible(shape[:min(1, len(shape))]) {
		return status.Invalidf("a condition of shape %v matches neither shape %v nor its rows", condition, shape)
	}
	c.Out[0].Shape = shape
	return nil
}

func selectRows(c *ops.Call) error {
	out, err := c.Reuse(0, 1, 2)
	if err != nil {
		return err
	}
	condition := c.Args[0]
	if len(condition.Shape()) == 1 {
		condition = along(condition, 0, len(out.Shape()))
		defer condition.Release()
	}
	apply(functions["SelectV2"].code(out.DType()), false, out, condition, c.Args[1], c.Args[2])
	return nil
}

func filledLike(value uint8) func(*ops.Call) error {
	return func(c *ops.Call) error {
		out, err := c.Reuse(0, 0)
		if err == nil && out.Size() > 0 {
			splat(address(out), constant(value, out.DType(), 1), out.Size(), out.DType().Size())
		}
		return err
	}
}

// constant returns n copies of a small number, as dtype d.
func constant(value uint8, d tensor.DType, n int) unsafe.Pointer {
	memory := unsafe.Pointer(unsafe.SliceData(make([]uint64, (n*d.Size()+7)/8)))
	castLoop(tensor.Uint8, d)(1, memory, unsafe.Pointer(&value), nil, nil)
	repeat(view[byte](memory, n*d.Size()), d.Size())
	return memory
}

// withConstant makes unary loops of a binary op by fixing its first or second input.
func withConstant(name string, value uint8, first bool) func(tensor.DType) loop {
	return func(d tensor.DType) loop {
		const most = block / 4
		run, fixed, width := functions[name].loop(d), constant(value, d, most), d.Size()
		if first {
			run = swapped(run)
		}
		return func(n int, out, x, _, _ unsafe.Pointer) {
			for lo := 0; lo < n; lo += most {
				run(min(most, n-lo), unsafe.Add(out, lo*width), unsafe.Add(x, lo*width), fixed, nil)
			}
		}
	}
}
