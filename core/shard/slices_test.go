package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// basicIndices are for an array of shape (11, 4, 3).
var basicIndices = []struct {
	masks            ops.Attrs
	begin, end, step []int64
}{
	{nil, []int64{1, 1}, []int64{-1, -1}, []int64{1, 1}},
	{nil, []int64{2}, []int64{11}, []int64{1}},
	{nil, []int64{0}, []int64{2}, []int64{1}},
	{nil, []int64{1, 3, 0}, []int64{99, 0, 3}, []int64{3, -2, 2}},
	{nil, []int64{5}, []int64{2}, []int64{1}},
	{nil, []int64{0}, []int64{11}, []int64{1}},
	{ops.Attrs{"begin_mask": int64(3), "end_mask": int64(3)}, []int64{0, 0}, []int64{0, 0}, []int64{-1, 1}},
	{ops.Attrs{"shrink_axis_mask": int64(1)}, []int64{-2}, []int64{0}, []int64{1}},
	{ops.Attrs{"shrink_axis_mask": int64(7)}, []int64{4, 1, 2}, []int64{0, 0, 0}, []int64{1, 1, 1}},
	{ops.Attrs{"new_axis_mask": int64(9), "ellipsis_mask": int64(2), "shrink_axis_mask": int64(4)}, []int64{0, 0, 1, 0}, []int64{0, 0, 0, 0}, []int64{1, 1, 1, 1}},
	{ops.Attrs{"shrink_axis_mask": int64(2), "end_mask": int64(1)}, []int64{0, 1}, []int64{0, 0}, []int64{1, 1}},
}

func TestSlicesAndTheirUpdates(t *testing.T) {
	x := floats(11, 4, 3)
	for _, each := range basicIndices {
		bounds := operands(ints(each.begin...), ints(each.end...), ints(each.step...))
		check(t, withParameters("StridedSlice", each.masks, x, bounds...))
		shape := apply("StridedSlice", each.masks, append(operands(x), bounds...)...).Shape()
		for _, value := range []tensor.Shape{{}, append(tensor.Shape{1}, shape...), shape[min(1, len(shape)):]} {
			in := append(append(operands(x), bounds...), apply("Exp", nil, floats(value...)))
			check(t, example{op: "TensorStridedSliceUpdate", attrs: each.masks, in: in, plain: []int{1, 2, 3}, inPlace: true})
		}
	}
	check(t, withParameters("StridedSlice", ops.Attrs{"shrink_axis_mask": int64(1)}, x, ints(11), ints(0), ints(1)))
}

func TestSliceGradients(t *testing.T) {
	for _, each := range basicIndices {
		bounds := operands(ints(each.begin...), ints(each.end...), ints(each.step...))
		dy := apply("StridedSlice", each.masks, append(operands(floats(11, 4, 3)), bounds...)...)
		in := append(append(operands(ints(11, 4, 3)), bounds...), dy)
		check(t, example{op: "StridedSliceGrad", attrs: each.masks, in: in, plain: []int{0, 1, 2, 3}})
	}
}

func TestSlicesWhoseBoundsAreOnTheDevices(t *testing.T) {
	x, steps := floats(11, 4), ints(1, 1)
	for _, bounds := range [][2]*tensor.Tensor{{ints(2, 1), ints(-3, 3)}, {ints(-99, 0), ints(99, -1)}, {ints(-2, 3), ints(4, 1)}} {
		check(t,
			example{op: "StridedSlice", in: operands(x, bounds[0], bounds[1], steps), plain: []int{3}},
			example{op: "TensorStridedSliceUpdate", in: operands(x, bounds[0], bounds[1], steps, floats()), plain: []int{3}, inPlace: true},
		)
	}
	for _, value := range operands(floats(6, 2), floats(1, 2), floats(7, 2)) {
		check(t, example{op: "TensorStridedSliceUpdate", in: operands(x, ints(2, 1), ints(-3, 3), steps, value), plain: []int{3}, inPlace: true})
	}
}

func TestBlocksAndSplits(t *testing.T) {
	x, axis := floats(6, 4), func(n int32) *tensor.Tensor { return tensor.Of(nil, n) }
	check(t,
		withParameters("Slice", nil, x, ints(1, 0), ints(3, -1)),
		withParameters("Slice", nil, x, ints(6, 1), ints(-1, 2)),
		withParameters("Slice", nil, x, ints(5, 1), ints(2, 2)),
		withParameters("Unpack", ops.Attrs{"num": int64(6)}, x),
		withParameters("Unpack", ops.Attrs{"num": int64(4), "axis": int64(-1)}, x),
		withParameters("Unpack", ops.Attrs{"num": int64(3)}, floats(3)),
		withParameters("SplitV", ops.Attrs{"num_split": int64(3)}, x, ints(1, -1, 0), axis(0)),
		example{op: "Split", attrs: ops.Attrs{"num_split": int64(2)}, in: operands(axis(-1), x), plain: []int{0}},
		example{op: "Pack", attrs: ops.Attrs{"axis": int64(1)}, in: operands(x, apply("Neg", nil, x))},
		example{op: "ConcatV2", in: operands(floats(1, 2), floats(20, 2), floats(1, 2), integer(0)), plain: []int{3}},
	)
}
