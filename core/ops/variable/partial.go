package variable

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The ops that read or write a part of a variable. Each applies the op that does the same to a tensor.
func init() {
	indices := arg.Indices("Tindices", "Index", "out_type")
	const picking = "resource:resource, indices:Tindices"
	for _, def := range []ops.Def{
		{Name: "ResourceGather", Inputs: picking, Outputs: "output:dtype", Defaults: ops.Attrs{"batch_dims": int64(0)}, Kernel: with(gather)},
		{Name: "ResourceGatherNd", Inputs: picking, Outputs: "output:dtype", Kernel: with(viewBy("GatherNd"))},
		{
			Name: "VariableShape", Inputs: "input:resource", Outputs: "output:out_type",
			Defaults: ops.Attrs{"out_type": tensor.Int32}, Kernel: with(viewBy("Shape")),
		},
	} {
		def.Types, def.Stateful, def.Shape = indices, true, checkViewed
		ops.Register(def)
	}
	write := func(name, inputs string, defaults ops.Attrs, kernel func(*ops.Call, *Variable) error) {
		ops.Register(ops.Def{Name: name, Inputs: inputs, Types: indices, Defaults: defaults, Stateful: true, Access: ops.Update, Kernel: with(kernel)})
	}
	for name, combine := range map[string]string{
		"Update": "", "Add": "AddV2", "Sub": "Sub", "Mul": "Mul", "Div": "Div", "Min": "Minimum", "Max": "Maximum",
	} {
		write("ResourceScatter"+name, picking+", updates:dtype", nil, scatterRows(combine))
	}
	for name, combine := range map[string]string{"Update": "", "Add": "AddV2", "Sub": "Sub"} {
		write("ResourceScatterNd"+name, "ref:resource, indices:Tindices, updates:T", nil, func(c *ops.Call, v *Variable) error {
			return scatter(c, v, combine, c.Args[1], c.Args[2])
		})
	}
	write("ResourceStridedSliceAssign", "ref:resource, begin:Index, end:Index, strides:Index, value:T", arg.SliceMasks,
		func(c *ops.Call, v *Variable) error {
			return updateWithNamed(c, v, "TensorStridedSliceUpdate", c.Given(), c.Args[1:]...)
		})
}

func checkViewed(c *ops.Call) error {
	if c.Name == "VariableShape" {
		return nil
	}
	return checkHolds(c, c.Out[0])
}

// view gives the result of an op whose first input is the value. It holds the
// variable meanwhile, since a snapshot would make a concurrent write copy it all.
func view(c *ops.Call, v *Variable, name string, attrs ops.Attrs, others ...*tensor.Tensor) error {
	return v.Update(func(value *tensor.Tensor) (_ *tensor.Tensor, err error) {
		args := append([]*tensor.Tensor{value.Retain()}, retained(others)...)
		if c.Results[0], err = ops.Apply(c.Context, name, attrs, args...); err != nil {
			return nil, err
		}
		return value.Retain(), nil
	})
}

func viewBy(name string) func(*ops.Call, *Variable) error {
	return func(c *ops.Call, v *Variable) error {
		return view(c, v, name, ops.Lookup(name).Pick(c.Attrs), c.Args[1:]...)
	}
}

func gather(c *ops.Call, v *Variable) error {
	batches := int64(c.Attrs.Int("batch_dims"))
	if batches < 0 {
		batches += int64(len(c.In[1].Shape))
	}
	axis := tensor.Of(nil, batches)
	defer axis.Release()
	return view(c, v, "GatherV2", ops.Attrs{"batch_dims": batches}, c.Args[1], axis)
}

func updateWithNamed(c *ops.Call, v *Variable, name string, attrs ops.Attrs, others ...*tensor.Tensor) error {
	op, err := ops.Bind(name, attrs)
	if err != nil {
		return err
	}
	return v.UpdateWith(c, op, others...)
}

// scatter replaces, adds to or subtracts from the slices at the coordinates.
func scatter(c *ops.Call, v *Variable, combine string, coordinates, updates *tensor.Tensor) (err error) {
	switch combine {
	case "":
		return updateWithNamed(c, v, "TensorScatterUpdate", nil, coordinates, updates)
	case "Sub":
		if updates, err = ops.Apply(c.Context, "Neg", nil, updates.Retain()); err != nil {
			return err
		}
		defer updates.Release()
	}
	return updateWithNamed(c, v, "TensorScatterAdd", nil, coordinates, updates)
}

// scatterRows makes the kernel that combines updates with whole rows, in order. One scalar serves all the rows.
func scatterRows(combine string) func(*ops.Call, *Variable) error {
	return func(c *ops.Call, v *Variable) error {
		indices := c.Args[1]
		updates, err := updateForEachRow(c, v)
		if err != nil {
			return err
		}
		defer updates.Release()
		if combine != "" && combine != "AddV2" && combine != "Sub" {
			return v.Update(func(value *tensor.Tensor) (*tensor.Tensor, error) { return combineRows(c, combine, value, updates) })
		}
		coordinates := indices.Reshaped(append(slices.Clone(indices.Shape()), 1))
		defer coordinates.Release()
		return scatter(c, v, combine, coordinates, updates)
	}
}

func updateForEachRow(c *ops.Call, v *Variable) (*tensor.Tensor, error) {
	if len(c.In[2].Shape) > 0 {
		return c.Args[2].Retain(), nil
	}
	value, err := v.Read()
	if err != nil {
		return nil, err
	}
	sizes := slices.Concat(c.In[1].Shape, value.Shape()[min(1, len(value.Shape())):])
	value.Release()
	shape, err := tensor.New(tensor.Int64, tensor.Shape{len(sizes)})
	if err != nil {
		return nil, err
	}
	copy(tensor.Data[int](shape), sizes)
	return ops.Apply(c.Context, "BroadcastTo", nil, c.Args[2].Retain(), shape)
}

// combineRows works on a copy, since an integer division may fail half way.
func combineRows(c *ops.Call, combine string, value, updates *tensor.Tensor) (*tensor.Tensor, error) {
	shape := value.Shape()
	if len(shape) == 0 || value.DType() != updates.DType() || !updates.Shape().Equal(slices.Concat(c.In[1].Shape, shape[1:])) {
		return nil, status.Invalidf("%v updates of shape %v do not fit indices of shape %v and a %v variable of shape %v",
			updates.DType(), updates.Shape(), c.In[1].Shape, value.DType(), shape)
	}
	out, err := value.Clone()
	if err != nil {
		return nil, err
	}
	dtype, width := out.DType(), shape[1:].Size()*out.DType().Size()
	rows, _ := c.Args[1].Ints()
	for i, row := range rows {
		var combined *tensor.Tensor
		if row < 0 || row >= shape[0] {
			err = status.Errorf(status.OutOfRange, "index %d is out of range for %d rows", row, shape[0])
		} else {
			combined, err = ops.Apply(c.Context, combine, nil, out.View(dtype, shape[1:], row*width), updates.View(dtype, shape[1:], i*width))
		}
		if err != nil {
			out.Release()
			return nil, err
		}
		copy(out.Bytes()[row*width:], combined.Bytes())
		combined.Release()
	}
	return out, nil
}
