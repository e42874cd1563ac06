// Package layout registers the ops that rearrange elements by a fixed pattern:
// reshaping, transposing, joining, splitting, repeating and padding.
package layout

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	for _, def := range []ops.Def{
		{Name: "Reshape", Inputs: "tensor:T, shape:Tshape", Outputs: "output:T", Shape: reshapeShape},
		{Name: "ExpandDims", Inputs: "input:T, dim:Tdim", Outputs: "output:T", Shape: expandDimsShape, Axes: expandDimsAxes},
		{Name: "Squeeze", Inputs: "input:T", Outputs: "output:T", Defaults: ops.Attrs{"squeeze_dims": []int64{}}, Shape: squeezeShape},
		{Name: "EnsureShape", Inputs: "input:T", Outputs: "output:T", Required: ops.Attrs{"shape": tensor.Shape{}}, Shape: ensureShape},
		{Name: "Snapshot", Inputs: "input:T", Outputs: "output:T", Shape: ops.SameShape, Axes: ops.Elementwise},
	} {
		def.Types, def.Kernel = indexTypes, view
		ops.Register(def)
	}
	ops.Register(ops.Def{
		Name: "Bitcast", Inputs: "input:T", Outputs: "output:type",
		Types: map[string]tensor.DTypeSet{"type": tensor.Numbers}, Shape: bitcastShape, Kernel: bitcast, Axes: bitcastAxes,
	})
}

// indexTypes has all the names that this package's ops give to an index dtype.
var indexTypes = arg.Indices("Tshape", "Tdim", "Tperm", "Tidx", "Tlen", "Tmultiples", "Tpaddings", "Tshift", "Taxis", "Tindex")

// view is the kernel of ops that leave every byte where it is.
func view(c *ops.Call) error {
	c.Results[0] = c.Args[0].View(c.Out[0].DType, c.Out[0].Shape, 0)
	return nil
}

func reshapeShape(c *ops.Call) error {
	sizes, known, err := arg.Vector(c.In[1], "shape")
	if err != nil || !known {
		c.Out[0].Shape, err = arg.Shape(c.In[1], "shape")
		return err
	}
	c.Out[0].Shape, err = resolveSizes(c.In[0].Shape, sizes)
	return err
}

// resolveSizes checks that sizes can reshape from, and fills in a size of -1, in place.
func resolveSizes(from tensor.Shape, sizes []int) (tensor.Shape, error) {
	free, product := -1, 1
	for i, n := range sizes {
		switch {
		case n == -1 && free < 0:
			free = i
		case n < 0:
			return nil, status.Invalidf("shape %v may have one size of -1, and no other negative one", tensor.Tuple(sizes))
		default:
			product *= n
		}
	}
	fits := tensor.Shape(sizes).Check(tensor.Bool) == nil // or else the product has overflowed
	switch size := from.Size(); {
	case free >= 0 && product == 0:
		fits = false
	case size == tensor.Unknown:
	case free < 0:
		fits = fits && size == product
	case fits && size%product == 0:
		sizes[free] = size / product
	default:
		fits = false
	}
	if len(sizes) > tensor.MaxRank {
		return nil, tensor.Shape(sizes).Check(tensor.Bool)
	}
	if !fits {
		return nil, status.Invalidf("cannot reshape a tensor of shape %v to %v", from, tensor.Tuple(sizes))
	}
	return sizes, nil
}

func expandDimsShape(c *ops.Call) error {
	shape := c.In[0].Shape
	axis, known, err := arg.Axis(c.In[1], len(shape)+1)
	if known {
		c.Out[0].Shape = slices.Concat(shape[:axis], tensor.Shape{1}, shape[axis:])
	} else {
		c.Out[0].Shape = tensor.UnknownDims(len(shape) + 1)
	}
	return err
}

func expandDimsAxes(c *ops.Call) *ops.Axes {
	labels := ops.Labels(len(c.In[0].Shape))
	axis, known, _ := arg.Axis(c.In[1], len(labels)+1)
	if !known {
		return nil
	}
	return &ops.Axes{In: [][]int{labels}, Out: [][]int{slices.Insert(slices.Clone(labels), axis, ops.Whole)}}
}

// squeezeShape drops the listed axes, or without a list every axis of size 1.
func squeezeShape(c *ops.Call) error {
	shape, listed := c.In[0].Shape, c.Attrs.Ints("squeeze_dims")
	if len(listed) == 0 && !shape.Known() {
		return nil
	}
	var drop uint64
	for _, given := range listed {
		axis, err := ops.Axis(int(given), len(shape))
		if err != nil {
			return err
		}
		if shape[axis] != 1 && shape[axis] != tensor.Unknown {
			return status.Invalidf("cannot squeeze axis %d of shape %v: its size is not 1", given, shape)
		}
		drop |= 1 << axis
	}
	kept := make(tensor.Shape, 0, len(shape))
	for axis, n := range shape {
		if drop>>axis&1 == 0 && (n != 1 || len(listed) > 0) {
			kept = append(kept, n)
		}
	}
	c.Out[0].Shape = kept
	return nil
}

func ensureShape(c *ops.Call) error {
	want := c.Attrs.Shape("shape")
	merged, ok := arg.Merge(c.In[0].Shape, want)
	if !ok {
		return status.Invalidf("expected shape %v, but got %v", want, c.In[0].Shape)
	}
	c.Out[0].Shape = merged
	return nil
}

// bitcastShape adds a last axis for a narrower dtype, and takes one for a wider.
func bitcastShape(c *ops.Call) error {
	shape, from, to := c.In[0].Shape, c.In[0].DType.Size(), c.Out[0].DType.Size()
	switch last := len(shape) - 1; {
	case from > to:
		shape = append(slices.Clip(shape), from/to)
	case from < to && (last < 0 || !shape[last:].Compatible(tensor.Shape{to / from})):
		return status.Invalidf("%v needs a last axis of size %d to become %v, but the shape is %v",
			c.In[0].DType, to/from, c.Out[0].DType, shape)
	case from < to:
		shape = shape[:last]
	}
	c.Out[0].Shape = shape
	return nil
}

func bitcastAxes(c *ops.Call) *ops.Axes {
	shared := [][]int{ops.Labels(min(len(c.In[0].Shape), len(c.Out[0].Shape)))}
	return &ops.Axes{In: shared, Out: shared}
}

func bitcast(c *ops.Call) (err error) {
	out := c.Out[0]
	if out.DType.Size() <= c.In[0].DType.Size() && c.In[0].DType != tensor.Complex64 {
		return view(c)
	}
	// The input may be a view that is not aligned for the new dtype.
	c.Results[0], err = tensor.FromBytes(out.DType, out.Shape, c.Args[0].Bytes())
	return err
}
