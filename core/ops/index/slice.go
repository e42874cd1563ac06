// Package index registers the ops that read and write parts of a tensor:
// slices, gathers and scatters.
//
// Unlike TensorFlow's, the gathers and scatters count a negative index from the
// end, as NumPy does. Any other index out of range is an error, and an op that
// updates its input in place finds it before writing anything.
package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// indexTypes has all the names that this package's ops give to an index dtype.
var indexTypes = arg.Indices("Index", "Tindices", "Taxis")

func init() {
	const bounds = "begin:Index, end:Index, strides:Index"
	for _, def := range []ops.Def{
		{Name: "StridedSlice", Inputs: "input:T, " + bounds, Shape: stridedSliceShape, Kernel: stridedSlice, Picks: true},
		{Name: "StridedSliceGrad", Inputs: "shape:Index, " + bounds + ", dy:T", Shape: sliceGradShape, Kernel: sliceGrad},
		{Name: "TensorStridedSliceUpdate", Inputs: "input:T, " + bounds + ", value:T", Shape: sliceUpdateShape, Kernel: sliceUpdate},
	} {
		def.Outputs, def.Types, def.Defaults = "output:T", indexTypes, arg.SliceMasks
		ops.Register(def)
	}
	ops.Register(ops.Def{
		Name: "Slice", Inputs: "input:T, begin:Index, size:Index", Outputs: "output:T",
		Types: indexTypes, Shape: sliceShape, Kernel: slice,
	})
}

func stridedSliceShape(c *ops.Call) error {
	picked, err := selectSlices(c, c.In[0].Shape)
	c.Out[0].Shape = picked.shape
	return err
}

func stridedSlice(c *ops.Call) error {
	picked, err := selectSlices(c, c.In[0].Shape)
	if err == nil {
		c.Results[0], err = strided.Extract(picked.of(c.Args[0]), picked.shape)
	}
	return err
}

func sliceGradShape(c *ops.Call) error {
	shape, err := arg.Shape(c.In[0], "shape")
	if err != nil || !shape.HasRank() {
		return err
	}
	c.Out[0].Shape = shape
	picked, err := selectSlices(c, shape)
	if err == nil && !picked.shape.Compatible(c.In[4].Shape) {
		return status.Invalidf("the slice has shape %v but dy has shape %v", picked.shape, c.In[4].Shape)
	}
	return err
}

func sliceGrad(c *ops.Call) error {
	out, err := zeroOutput(c)
	if err != nil {
		return err
	}
	return writeSlices(c, out)
}

func sliceUpdateShape(c *ops.Call) error {
	c.Out[0].Shape = c.In[0].Shape
	picked, err := selectSlices(c, c.In[0].Shape)
	if err != nil {
		return err
	}
	return checkStorable(c.In[4].Shape, picked.shape)
}

// checkStorable lets a value broadcast, and have extra leading axes of size 1.
func checkStorable(value, target tensor.Shape) error {
	for len(value) > len(target) && (value[0] == 1 || value[0] == tensor.Unknown) {
		value = value[1:]
	}
	return arg.CheckBroadcast(value, target)
}

func sliceUpdate(c *ops.Call) error {
	out, err := writableInput(c)
	if err != nil {
		return err
	}
	return writeSlices(c, out)
}

func writeSlices(c *ops.Call, out *tensor.Tensor) error {
	picked, err := selectSlices(c, out.Shape())
	if err == nil {
		strided.Copy(picked.of(out), strided.Broadcast(c.Args[4], len(picked.shape)), picked.shape)
	}
	return err
}

// writableInput makes the output hold input 0's value, in that input's memory if it may.
func writableInput(c *ops.Call) (*tensor.Tensor, error) {
	input := c.Args[0]
	var reusable []int
	if !slices.Contains(c.Args[1:], input) {
		reusable = []int{0}
	}
	out, err := c.Reuse(0, reusable...)
	if err == nil && out != input {
		strided.Move(out.Bytes(), input.Bytes())
	}
	return out, err
}

// sliceShape takes a size of -1 to mean all that is left.
func sliceShape(c *ops.Call) error {
	shape := c.In[0].Shape
	begins, beginsKnown, err := arg.PerAxis(c.In[1], "begin", len(shape))
	if err != nil {
		return err
	}
	sizes, _, err := arg.PerAxis(c.In[2], "size", len(shape))
	out := tensor.UnknownDims(len(shape))
	for i, size := range sizes {
		if size < -1 {
			return status.Invalidf("size %v has an entry below -1", tensor.Tuple(sizes))
		}
		if out[i] = size; !beginsKnown || shape[i] == tensor.Unknown {
			continue
		}
		left := shape[i] - begins[i]
		if begins[i] < 0 || left < max(size, 0) {
			return status.Errorf(status.OutOfRange, "a block of size %v at %v is out of range for shape %v",
				tensor.Tuple(sizes), tensor.Tuple(begins), shape)
		}
		if size == -1 {
			out[i] = left
		}
	}
	c.Out[0].Shape = out
	return err
}

func slice(c *ops.Call) (err error) {
	window := strided.Whole(c.Args[0])
	for i, stride := range window.Strides {
		window.Offset += arg.At(c.Args[1], i) * stride
	}
	c.Results[0], err = strided.Extract(window, c.Out[0].Shape)
	return err
}
