package layout

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	firstAxis := ops.Attrs{"axis": int64(0)}
	for _, def := range []ops.Def{
		{Name: "ConcatV2", Inputs: "values:N*T, axis:Tidx", Outputs: "output:T", Shape: concatShape, Kernel: concat},
		{Name: "Pack", Inputs: "values:N*T", Outputs: "output:T", Defaults: firstAxis, Shape: packShape, Kernel: pack, Axes: packAxes},
		{Name: "Unpack", Inputs: "value:T", Outputs: "output:num*T", Defaults: firstAxis, Shape: unpackShape, Kernel: unpack},
		{
			Name: "Split", Inputs: "split_dim:int32, value:T", Outputs: "output:num_split*T", Shape: splitShape,
			Kernel: func(c *ops.Call) error { return split(c, c.Args[1], c.In[0]) },
		},
		{
			Name: "SplitV", Inputs: "value:T, size_splits:Tlen, split_dim:int32", Outputs: "output:num_split*T", Shape: splitVShape,
			Kernel: func(c *ops.Call) error { return split(c, c.Args[0], c.In[2]) },
		},
	} {
		def.Types = indexTypes
		ops.Register(def)
	}
}

func concatShape(c *ops.Call) error {
	parts := c.In[:len(c.In)-1]
	if len(parts) == 0 {
		return status.Invalidf("needs at least one tensor")
	}
	first := parts[0].Shape
	if len(first) == 0 {
		return status.Invalidf("cannot concatenate scalars")
	}
	axis, known, err := arg.Axis(c.In[len(parts)], len(first))
	if !known {
		c.Out[0].Shape = tensor.UnknownDims(len(first))
		return err
	}
	shape, total := slices.Clone(first), 0
	for _, part := range parts {
		shape[axis] = tensor.Unknown
		if !shape.Compatible(part.Shape) {
			return status.Invalidf("cannot concatenate shapes %v and %v along axis %d", first, part.Shape, axis)
		}
		for i, n := range part.Shape {
			shape[i] = max(shape[i], n)
		}
		if n := part.Shape[axis]; n == tensor.Unknown || total == tensor.Unknown {
			total = tensor.Unknown
		} else {
			total = min(total+n, 2*arg.MaxSize)
		}
	}
	shape[axis] = total
	c.Out[0].Shape = shape
	return nil
}

func concat(c *ops.Call) error {
	last := len(c.Args) - 1
	axis, _, _ := arg.Axis(c.In[last], len(c.Out[0].Shape))
	isAll := func(part *tensor.Tensor) bool { return part.Shape().Equal(c.Out[0].Shape) }
	if i := slices.IndexFunc(c.Args[:last], isAll); i >= 0 { // the others are empty
		c.Results[0] = c.Args[i].Retain()
		return nil
	}
	return join(c, c.Args[:last], axis)
}

func packShape(c *ops.Call) error {
	if len(c.In) == 0 {
		return status.Invalidf("needs at least one tensor")
	}
	shape := c.In[0].Shape
	for _, part := range c.In[1:] {
		merged, ok := arg.Merge(shape, part.Shape)
		if !ok {
			return status.Invalidf("cannot stack shapes %v and %v", shape, part.Shape)
		}
		shape = merged
	}
	axis, err := ops.Axis(c.Attrs.Int("axis"), len(shape)+1)
	if err == nil {
		c.Out[0].Shape = slices.Concat(shape[:axis], tensor.Shape{len(c.In)}, shape[axis:])
	}
	return err
}

func packAxes(c *ops.Call) *ops.Axes {
	labels := ops.Labels(len(c.In[0].Shape))
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(labels)+1)
	return &ops.Axes{In: slices.Repeat([][]int{labels}, len(c.In)), Out: [][]int{slices.Insert(slices.Clone(labels), axis, ops.Whole)}}
}

func pack(c *ops.Call) error {
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.Out[0].Shape))
	return join(c, c.Args, axis)
}

// join lays parts side by side, each seen as a matrix whose rows are the axes before axis.
func join(c *ops.Call, parts []*tensor.Tensor, axis int) error {
	if len(parts) == 1 {
		return view(c)
	}
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	rows := out.Shape()[:axis].Size()
	dst := strided.Window{Tensor: out, Strides: []int{out.Size() / rows, 1}}
	for _, part := range parts {
		cols := part.Size() / rows
		strided.Copy(dst, strided.Window{Tensor: part, Strides: []int{cols, 1}}, tensor.Shape{rows, cols})
		dst.Offset += cols
	}
	return nil
}

func unpackShape(c *ops.Call) error {
	shape := c.In[0].Shape
	axis, err := ops.Axis(c.Attrs.Int("axis"), len(shape))
	if err != nil {
		return err
	}
	if shape[axis] != len(c.Out) && shape[axis] != tensor.Unknown {
		return status.Invalidf("axis %d of shape %v does not have size num=%d", axis, shape, len(c.Out))
	}
	shape = slices.Concat(shape[:axis], shape[axis+1:])
	for i := range c.Out {
		c.Out[i].Shape = shape
	}
	return nil
}

func unpack(c *ops.Call) (err error) {
	window := strided.Whole(c.Args[0])
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(window.Strides))
	step := window.Strides[axis]
	window.Strides = slices.Delete(window.Strides, axis, axis+1)
	for i := 0; err == nil && i < len(c.Out); i++ {
		window.Offset = i * step
		c.Results[i], err = strided.Extract(window, c.Out[i].Shape)
	}
	return err
}

// splitAxis reads the axis, and gives the outputs all their sizes but that axis's.
func splitAxis(c *ops.Call, shape tensor.Shape, given ops.Spec) (axis int, known bool, err error) {
	if len(c.Out) == 0 {
		return 0, false, status.Invalidf("num_split must be positive")
	}
	piece := tensor.UnknownDims(len(shape))
	if axis, known, err = arg.Axis(given, len(shape)); known {
		piece = arg.With(shape, axis, tensor.Unknown)
	}
	for i := range c.Out {
		c.Out[i].Shape = piece
	}
	return axis, known, err
}

func splitShape(c *ops.Call) error {
	shape := c.In[1].Shape
	axis, known, err := splitAxis(c, shape, c.In[0])
	if !known || shape[axis] == tensor.Unknown {
		return err
	}
	if shape[axis]%len(c.Out) != 0 {
		return status.Invalidf("cannot split axis %d of shape %v into %d equal parts", axis, shape, len(c.Out))
	}
	piece := arg.With(shape, axis, shape[axis]/len(c.Out))
	for i := range c.Out {
		c.Out[i].Shape = piece
	}
	return nil
}

// splitVShape lets one size be -1, for whatever the others leave.
func splitVShape(c *ops.Call) error {
	shape := c.In[0].Shape
	if !c.In[1].Shape.Compatible(tensor.Shape{len(c.Out)}) {
		return status.Invalidf("size_splits has shape %v but num_split is %d", c.In[1].Shape, len(c.Out))
	}
	axis, known, err := splitAxis(c, shape, c.In[2])
	sizes, sizesKnown := c.In[1].Ints()
	if !known || !sizesKnown {
		return err
	}
	free, total, fits := slices.Index(sizes, -1), 0, true
	for i, n := range sizes {
		if i != free {
			fits = fits && n >= 0 && n <= arg.MaxSize-total
			total += n
		}
	}
	if n := shape[axis]; !fits || (n != tensor.Unknown && (total > n || (total < n && free < 0))) {
		return status.Invalidf("cannot split axis %d of shape %v into sizes %v", axis, shape, tensor.Tuple(sizes))
	} else if n != tensor.Unknown && free >= 0 {
		sizes[free] = n - total
	}
	for i, n := range sizes {
		c.Out[i].Shape = arg.With(shape, axis, n)
	}
	return nil
}

func split(c *ops.Call, value *tensor.Tensor, given ops.Spec) (err error) {
	window := strided.Whole(value)
	axis, _, _ := arg.Axis(given, len(window.Strides))
	for i := 0; err == nil && i < len(c.Out); i++ {
		c.Results[i], err = strided.Extract(window, c.Out[i].Shape)
		window.Offset += c.Out[i].Shape[axis] * window.Strides[axis]
	}
	return err
}
