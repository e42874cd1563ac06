package hlo

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// Zeros returns a value whose elements are all zero.
func (b *Builder) Zeros(t Type) *Value { return Scalar(b, t.DType, 0).Broadcast(t.Shape) }

// Element returns the one with that row-major number, as a scalar.
func (x *Value) Element(number int) *Value {
	return x.Reshape(x.Shape.Size()).Slice(0, number, number+1).Reshape()
}

// Stride takes a block of the given shape, whose elements lie a positive step apart along each axis.
func (x *Value) Stride(shape tensor.Shape, starts, steps []int) *Value {
	if x.Shape.Equal(shape) {
		return x
	}
	limits := make([]int, len(shape))
	for axis, count := range shape {
		limits[axis] = starts[axis] + (count-1)*steps[axis] + 1
	}
	return x.b.Emit("slice", Type{x.DType, shape}, fmt.Sprintf("start_indices = %s, limit_indices = %s, strides = %s",
		Array(starts...), Array(limits...), Array(steps...)), x)
}

// Margin is the padding of an axis. A negative Before or After takes elements off.
type Margin struct{ Before, After, Between int }

// Pad puts a scalar around and between the elements. It takes a margin for each of the last axes.
func (x *Value) Pad(fill *Value, margins ...Margin) *Value {
	if !slices.ContainsFunc(margins, func(m Margin) bool { return m != Margin{} }) {
		return x
	}
	shape, before, after, between := slices.Clone(x.Shape), make([]int, x.Rank()), make([]int, x.Rank()), make([]int, x.Rank())
	for i, m := range margins {
		axis := x.Rank() - len(margins) + i
		before[axis], after[axis], between[axis] = m.Before, m.After, m.Between
		shape[axis] += m.Before + m.After + max(shape[axis]-1, 0)*m.Between
	}
	return x.b.Emit("pad", Type{x.DType, shape}, fmt.Sprintf("edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s",
		Array(before...), Array(after...), Array(between...)), x, fill)
}

// Reverse turns the listed axes round.
func (x *Value) Reverse(axes ...int) *Value {
	if len(axes) == 0 {
		return x
	}
	return x.b.Emit("reverse", x.Type, "dimensions = "+Array(axes...), x)
}

// Gather picks by coordinates, whose last axis runs over the axes of x from axis on, and whose first
// shared axes are those of x. The other axes of coordinates take the picked ones' place. It clamps.
func (x *Value) Gather(coordinates *Value, shared, axis int) *Value {
	last := coordinates.Rank() - 1
	picks, end := coordinates.Shape[shared:last], axis+coordinates.Shape[last]
	shape, sizes := slices.Concat(x.Shape[:axis], picks, x.Shape[end:]), slices.Clone(x.Shape)
	for _, single := range slices.Concat(Axes(0, shared), Axes(axis, end)) {
		sizes[single] = 1
	}
	switch {
	case end == axis:
		return x.BroadcastAlong(shape, slices.Concat(Axes(0, axis), Axes(axis+len(picks), len(shape)))...)
	case shared == 0 && picks.Size() == 1:
		return x.DynamicSlice(sizes, x.Starts(coordinates, axis)...).Reshape(shape...)
	}
	numbers := fmt.Sprintf("offset_dims = %s, collapsed_slice_dims = %s, operand_batching_dims = %s, start_indices_batching_dims = %[3]s, start_index_map = %[2]s, index_vector_dim = %[4]d",
		List(slices.Concat(Axes(shared, axis), Axes(axis+len(picks), len(shape)))...), List(Axes(axis, end)...), List(Axes(0, shared)...), last)
	return x.b.Emit("gather", Type{x.DType, shape}, fmt.Sprintf("dimension_numbers = #stablehlo.gather<%s>, slice_sizes = %s", numbers, Array(sizes...)), x, coordinates)
}

// Starts returns a scalar for each axis of x: the elements of coordinates from axis on, and else 0.
func (x *Value) Starts(coordinates *Value, axis int) []*Value {
	starts := slices.Repeat([]*Value{coordinates.Like(0)}, x.Rank())
	for i := range coordinates.Shape.Size() {
		starts[axis+i] = coordinates.Element(i)
	}
	return starts
}

// Sort orders keys, which are integers and of which the first counts most, stably along an axis.
// It returns those and then the others, which it moves alike.
func Sort(axis int, keys []*Value, others ...*Value) []*Value {
	b, operands := keys[0].b, slices.Concat(keys, others)
	var pairs []Type
	for _, v := range operands {
		pairs = append(pairs, Type{DType: v.DType}, Type{DType: v.DType})
	}
	less := b.Region(pairs, func(args []*Value) []*Value {
		var before *Value
		for i := range slices.Backward(keys) {
			x, y := args[2*i], args[2*i+1]
			if below := x.Is(LT, y); before == nil {
				before = below
			} else {
				before = below.Or(x.Is(EQ, y).And(before))
			}
		}
		return []*Value{before}
	})
	return b.EmitAll("sort", Types(operands), fmt.Sprintf("dimension = %d : i64, is_stable = true", axis), operands, less)
}
