package index

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
)

// SlicePadOp is StridedSlice and then PadV2, in one pass. It starts a piece of an array
// on a mesh from what its device has, and leaves margins for what the others send.
const SlicePadOp = "TwSlicePad"

func init() {
	ops.Register(ops.Def{
		Name: SlicePadOp, Inputs: "input:T, begin:Index, end:Index, strides:Index, paddings:int64, constant_values:T",
		Outputs: "output:T", Types: indexTypes, Defaults: arg.SliceMasks, Picks: true,
		Shape: ops.DecomposedShape, Kernel: slicePad, Decompose: sliceThenPad,
	})
}

func sliceThenPad(b *ops.Builder, in []ops.Value) ops.Value {
	masks := ops.Attrs{}
	for name := range arg.SliceMasks {
		masks[name] = b.Of.Attrs[name]
	}
	return b.Op("PadV2", b.With("StridedSlice", masks, in[:4]...), in[4], in[5])
}

func slicePad(c *ops.Call) error {
	picked, err := selectSlices(c, c.In[0].Shape)
	if err != nil {
		return err
	}
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	inner, shape, fill := strided.Whole(out), slices.Clone(out.Shape()), c.Args[5].Bytes()
	for axis, stride := range inner.Strides {
		shape[axis] = arg.At(c.Args[4], 2*axis)
		strided.FillWindow(inner, shape, fill)
		inner.Offset += shape[axis] * stride
		after := inner
		after.Offset, shape[axis] = inner.Offset+picked.shape[axis]*stride, arg.At(c.Args[4], 2*axis+1)
		strided.FillWindow(after, shape, fill)
		shape[axis] = picked.shape[axis]
	}
	strided.Copy(inner, picked.of(c.Args[0]), shape)
	return nil
}
