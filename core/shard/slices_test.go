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
		for _, value := range []tensor.Shape{shape, {}, append(tensor.Shape{1}, shape...), shape[min(1, len(shape)):]} {
			in := append(append(operands(x), bounds...), apply("Exp", nil, floats(value...)))
			check(t, example{op: "TensorStridedSliceUpdate", attrs: each.masks, in: in, plain: []int{1, 2, 3}, inPlace: true})
		}
	}
	check(t, withParameters("StridedSlice", ops.Attrs{"shrink_axis_mask": int64(1)}, x, ints(11), ints(0), ints(1)))
}
