package order

import (
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// laned says which of an op's tensors have lanes along its axis. Without the input, the second one is the output's shape.
type laned struct{ input, output bool }

// denseIfUnwieldy makes a kernel work on transposed copies where its lanes are strided and may be
// spilled. Each lane would otherwise bring in every page again.
func (has laned) denseIfUnwieldy(kernel func(*ops.Call) error) func(*ops.Call) error {
	return func(c *ops.Call) error {
		spec := c.In[0]
		if has.output {
			spec = c.Out[0]
		}
		axis, _ := ops.Axis(c.Attrs.Int("axis"), len(spec.Shape))
		if !tensor.Unwieldy(spec.Bytes()) || spec.Shape[axis+1:].Size() == 1 {
			return kernel(c)
		}
		last, args, attrs := len(spec.Shape)-1, slices.Clone(c.Args), maps.Clone(c.Attrs)
		attrs["axis"] = int64(last)
		var w workspace
		defer w.release()
		var err error
		if has.input {
			args[0], err = w.hold(axisMoved(args[0], axis, last))
		} else {
			args[1], err = w.hold(tensor.FromBytes(tensor.Int64, args[1].Shape(), tensor.BytesOf(
				lists.Map(moved(spec.Shape, axis, last), func(n int) int64 { return int64(n) }))))
		}
		if err != nil {
			return err
		}
		results, err := ops.ApplyAll(c.Context, c.Name, attrs, lists.Map(args, (*tensor.Tensor).Retain)...)
		if w.release(); err != nil || !has.output {
			copy(c.Results, results)
			return err
		}
		defer tensor.ReleaseAll(results)
		c.Results[0], err = axisMoved(results[0], last, axis)
		return err
	}
}

func moved(sizes []int, from, to int) []int {
	return slices.Insert(slices.Delete(slices.Clone(sizes), from, from+1), to, sizes[from])
}

// axisMoved returns an owned tensor of x's elements, with one axis in another place.
func axisMoved(x *tensor.Tensor, from, to int) (*tensor.Tensor, error) {
	window := strided.Window{Tensor: x, Strides: moved(strided.Strides(x.Shape()), from, to)}
	return strided.Extract(window, moved(x.Shape(), from, to))
}
