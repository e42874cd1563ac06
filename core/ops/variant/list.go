package variant

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	types := map[string]tensor.DTypeSet{"element_dtype": tensor.Any, "shape_type": tensor.Indices}
	const list, changed, shaped = "input_handle:variant, ", "output_handle:variant", "element_shape:int32"
	typed := ops.Attrs{"element_dtype": tensor.Invalid}
	for _, def := range []ops.Def{
		{Name: "EmptyTensorList", Inputs: "element_shape:shape_type, max_num_elements:int32", Outputs: "handle:variant", Required: typed, Kernel: empty},
		{Name: "TensorListReserve", Inputs: "element_shape:shape_type, num_elements:int32", Outputs: "handle:variant", Required: typed, Kernel: reserve},
		{Name: "TensorListFromTensor", Inputs: "tensor:element_dtype, element_shape:shape_type", Outputs: changed, Kernel: fromTensor},
		{Name: "TensorListPushBack", Inputs: list + "tensor:element_dtype", Outputs: changed, Kernel: changing(pushBack)},
		{Name: "TensorListPopBack", Inputs: list + shaped, Outputs: changed + ", tensor:element_dtype", Kernel: changing(popBack)},
		{
			Name: "TensorListSetItem", Inputs: list + "index:int32, item:element_dtype", Outputs: changed,
			Defaults: ops.Attrs{"resize_if_index_out_of_bounds": false}, Kernel: changing(setItem),
		},
		{Name: "TensorListResize", Inputs: list + "size:int32", Outputs: changed, Kernel: changing(resize)},
		{Name: "TensorListLength", Inputs: list, Outputs: "length:int32", Kernel: reading(length)},
	} {
		def.Types, def.Shape = types, scalars
		ops.Register(def)
	}
	for _, def := range []ops.Def{
		{Name: "TensorListGetItem", Inputs: list + "index:int32, " + shaped, Outputs: "item:element_dtype", Kernel: reading(getItem)},
		{Name: "TensorListElementShape", Inputs: list, Outputs: "element_shape:shape_type", Kernel: reading(elementShape)},
		{
			Name: "TensorListStack", Inputs: list + shaped, Outputs: "tensor:element_dtype",
			Defaults: ops.Attrs{"num_elements": int64(-1)}, Kernel: reading(stack),
		},
	} {
		def.Types = types
		ops.Register(def)
	}
}

func reading(kernel func(*ops.Call, *Value) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		v, err := of(c.Args[0], true)
		if err != nil {
			return err
		}
		return kernel(c, v)
	}
}

// changing makes a kernel whose first result is its list, changed. A loop is
// the only owner of its list, so each of its iterations takes constant time.
// kernel must leave the list alone if it fails.
func changing(kernel func(*ops.Call, *Value) error) func(*ops.Call) error {
	return reading(func(c *ops.Call, v *Value) (err error) {
		if c.Args[0].SoleOwner() && !slices.Contains(c.Args[1:], c.Args[0]) {
			c.Results[0] = c.Args[0].Retain()
		} else if c.Results[0], err = v.mapped(func(i int) (*tensor.Tensor, error) { return v.Items[i].RetainIfAny(), nil }); err != nil {
			return err
		}
		return kernel(c, c.Results[0].Object().(*Value))
	})
}

// partialShape reads a shape in which -1 is an unknown size, or alone an unknown rank.
func partialShape(s ops.Spec) (tensor.Shape, error) {
	sizes, _, err := arg.Vector(s, "element_shape")
	switch {
	case err != nil:
		return nil, err
	case len(s.Shape) == 0 && sizes[0] == tensor.Unknown:
		return tensor.UnknownRank, nil
	case len(s.Shape) == 0 || slices.ContainsFunc(sizes, func(n int) bool { return n < tensor.Unknown }):
		return nil, status.Invalidf("%v is not the shape of a list's elements", tensor.Tuple(sizes))
	}
	return sizes, tensor.Shape(sizes).Check(tensor.Uint8)
}

// newList sets the result to a list without items, and returns it with input 1.
func newList(c *ops.Call) (v *Value, number int, err error) {
	v = &Value{DType: c.Attrs.DType("element_dtype"), Limit: -1}
	if !v.DType.Valid() {
		return nil, 0, status.Invalidf("needs the dtype attribute element_dtype")
	}
	if v.Shape, err = partialShape(c.In[0]); err != nil {
		return nil, 0, err
	}
	if number, _, err = arg.Int(c.In[1], "the number of elements"); err == nil {
		c.Results[0], err = Wrap(v)
	}
	return v, number, err
}

func empty(c *ops.Call) error {
	v, limit, err := newList(c)
	if err == nil {
		v.Limit = limit
	}
	return err
}

func reserve(c *ops.Call) error {
	v, count, err := newList(c)
	if err != nil {
		return err
	}
	return v.setLength(count)
}

func (v *Value) setLength(count int) error {
	if count < 0 || count > MaxLength || v.Limit >= 0 && count > v.Limit {
		return status.Invalidf("this list cannot have %d elements", count)
	}
	if count < len(v.Items) {
		tensor.ReleaseAll(v.Items[count:])
		v.Items = v.Items[:count]
	}
	v.Items = append(v.Items, make([]*tensor.Tensor, count-len(v.Items))...)
	return nil
}

func fromTensor(c *ops.Call) (err error) {
	if !tensor.Plain.Has(c.In[0].DType) || len(c.In[0].Shape) == 0 {
		return status.Invalidf("cannot make a list of a %v tensor of shape %v", c.In[0].DType, c.In[0].Shape)
	}
	v, row := &Value{DType: c.In[0].DType, Limit: -1}, c.In[0].Shape[1:]
	if v.Shape, err = partialShape(c.In[1]); err != nil {
		return err
	}
	if err := v.setLength(c.In[0].Shape[0]); err != nil {
		return err
	}
	whole, err := c.Args[0].Keep()
	if err != nil {
		return err
	}
	defer whole.Release()
	for i := range v.Items {
		v.Items[i] = whole.View(v.DType, row, i*row.Size()*v.DType.Size())
	}
	c.Results[0], err = Wrap(v)
	return err
}

// put stores an item, and lengthens the list if it has to.
func (v *Value) put(index int, item *tensor.Tensor) error {
	if err := v.admit(item); err != nil {
		return err
	}
	kept, err := item.Keep()
	if err == nil && index >= len(v.Items) {
		err = v.setLength(index + 1)
	}
	if err == nil {
		v.Items[index], kept = kept, v.Items[index]
	}
	kept.Release()
	return err
}

func pushBack(c *ops.Call, v *Value) error { return v.put(len(v.Items), c.Args[1]) }

func (v *Value) index(s ops.Spec, mayGrow bool) (int, error) {
	index, _, err := arg.Int(s, "the index")
	if err == nil && (index < 0 || index >= len(v.Items) && !mayGrow) {
		err = status.Invalidf("index %d is out of range for a list of %d elements", index, len(v.Items))
	}
	return index, err
}

func setItem(c *ops.Call, v *Value) error {
	index, err := v.index(c.In[1], c.Attrs.Bool("resize_if_index_out_of_bounds"))
	if err != nil {
		return err
	}
	return v.put(index, c.Args[2])
}

func resize(c *ops.Call, v *Value) error {
	count, _, err := arg.Int(c.In[1], "the size")
	if err != nil {
		return err
	}
	return v.setLength(count)
}

// itemShape returns the shape that the list, its items and the op's last input agree on.
func (v *Value) itemShape(c *ops.Call) (tensor.Shape, error) {
	shape, err := partialShape(c.In[len(c.In)-1])
	if err != nil {
		return nil, err
	}
	shape, agree := arg.Merge(shape, v.Shape)
	for i := 0; agree && !shape.Known() && i < len(v.Items); i++ {
		if v.Items[i] != nil {
			shape, agree = arg.Merge(shape, v.Items[i].Shape())
		}
	}
	if !agree || !shape.Known() {
		return nil, status.Invalidf("the elements of the list do not have one known shape")
	}
	return shape, nil
}

// item sets the op's last result to an item.
func (v *Value) item(c *ops.Call, index int) (err error) {
	last := len(c.Out) - 1
	if c.Out[last].DType != v.DType {
		return status.Errorf(status.DType, "the list holds %v, not %v", v.DType, c.Out[last].DType)
	}
	if c.Results[last] = v.Items[index].RetainIfAny(); c.Results[last] != nil {
		return nil
	}
	shape, err := v.itemShape(c)
	if err == nil {
		c.Results[last], err = tensor.Zeros(v.DType, shape)
	}
	return err
}

func getItem(c *ops.Call, v *Value) error {
	index, err := v.index(c.In[1], false)
	if err != nil {
		return err
	}
	return v.item(c, index)
}

func popBack(c *ops.Call, v *Value) error {
	if len(v.Items) == 0 {
		return status.Invalidf("cannot pop from an empty list")
	}
	if err := v.item(c, len(v.Items)-1); err != nil {
		return err
	}
	return v.setLength(len(v.Items) - 1)
}

func length(c *ops.Call, v *Value) error { return arg.SetInts(c, 0, nil, []int{len(v.Items)}) }

func elementShape(c *ops.Call, v *Value) error {
	if !v.Shape.HasRank() {
		return arg.SetInts(c, 0, nil, []int{tensor.Unknown})
	}
	return arg.SetInts(c, 0, tensor.Shape{len(v.Shape)}, v.Shape)
}

func stack(c *ops.Call, v *Value) error {
	if c.Out[0].DType != v.DType {
		return status.Errorf(status.DType, "the list holds %v, not %v", v.DType, c.Out[0].DType)
	}
	if want := c.Attrs.Int("num_elements"); want >= 0 && want != len(v.Items) {
		return status.Invalidf("the list has %d elements, not %d", len(v.Items), want)
	}
	shape, err := v.itemShape(c)
	if err != nil {
		return err
	}
	out, err := c.AllocShape(0, slices.Concat(tensor.Shape{len(v.Items)}, shape))
	if err != nil {
		return err
	}
	width := shape.Size() * v.DType.Size()
	for i, item := range v.Items {
		switch row := out.Bytes()[i*width:][:width]; {
		case item == nil:
			tensor.Clear(row)
		case item.Shape().Equal(shape):
			tensor.Copy(row, item.Bytes())
		default:
			return status.Invalidf("cannot stack elements of shapes %v and %v", shape, item.Shape())
		}
	}
	return nil
}
