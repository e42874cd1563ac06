package hlo

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Broadcast repeats x as NumPy would.
func (x *Value) Broadcast(shape tensor.Shape) *Value {
	return x.BroadcastAlong(shape, Axes(len(shape)-x.Rank(), len(shape))...)
}

// BroadcastAlong repeats x, whose axes become the given ones of shape.
func (x *Value) BroadcastAlong(shape tensor.Shape, axes ...int) *Value {
	if x.Shape.Equal(shape) && slices.IsSorted(axes) {
		return x
	}
	return x.b.Emit("broadcast_in_dim", Type{x.DType, shape}, "broadcast_dimensions = "+Array(axes...), x)
}

// Reshape gives the elements another shape.
func (x *Value) Reshape(shape ...int) *Value {
	if x.Shape.Equal(shape) {
		return x
	}
	reshaped := x.b.Emit("reshape", Type{x.DType, shape}, "", x)
	reshaped.base = x
	return reshaped
}

// Transpose puts the axes in the given order.
func (x *Value) Transpose(order ...int) *Value {
	if slices.IsSorted(order) {
		return x
	}
	shape := lists.Map(order, func(axis int) int { return x.Shape[axis] })
	return x.b.Emit("transpose", Type{x.DType, shape}, "permutation = "+Array(order...), x)
}

// Slice takes the elements from lo up to hi along one axis.
func (x *Value) Slice(axis, lo, hi int) *Value {
	starts, limits, shape := make([]int, x.Rank()), slices.Clone(x.Shape), slices.Clone(x.Shape)
	starts[axis], limits[axis], shape[axis] = lo, hi, hi-lo
	return x.b.Emit("slice", Type{x.DType, shape}, fmt.Sprintf("start_indices = %s, limit_indices = %s, strides = %s",
		Array(starts...), Array(limits...), Array(slices.Repeat([]int{1}, x.Rank())...)), x)
}

// Iota counts along one axis.
func (b *Builder) Iota(t Type, axis int) *Value {
	return b.Emit("iota", t, fmt.Sprintf("iota_dimension = %d : i64", axis))
}

// Concatenate joins values along an axis.
func Concatenate(axis int, parts ...*Value) *Value {
	shape := slices.Clone(parts[0].Shape)
	for _, part := range parts[1:] {
		shape[axis] += part.Shape[axis]
	}
	return parts[0].b.Emit("concatenate", Type{parts[0].DType, shape}, fmt.Sprintf("dimension = %d : i64", axis), parts...)
}

// DynamicSlice takes a block that starts at a scalar for each axis. Those are clamped so that it fits.
func (x *Value) DynamicSlice(shape tensor.Shape, starts ...*Value) *Value {
	return x.b.Emit("dynamic_slice", Type{x.DType, shape}, "slice_sizes = "+Array(shape...), append([]*Value{x}, starts...)...)
}

// Reduce combines the elements along axes, starting from a scalar that changes nothing.
func (x *Value) Reduce(axes []int, start *Value, combine func(a, b *Value) *Value) *Value {
	return ReduceTogether([]*Value{x}, axes, []*Value{start}, func(a, b []*Value) []*Value { return []*Value{combine(a[0], b[0])} })[0]
}

// ReduceTogether is Reduce for several values of one shape.
func ReduceTogether(values []*Value, axes []int, starts []*Value, combine func(a, b []*Value) []*Value) []*Value {
	b, shape := values[0].b, tensor.Shape{}
	for axis, size := range values[0].Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		}
	}
	results := lists.Map(values, func(v *Value) Type { return Type{v.DType, shape} })
	body := b.Region(slices.Repeat(Types(starts), 2), func(args []*Value) []*Value { return combine(args[:len(starts)], args[len(starts):]) })
	return b.EmitAll("reduce", results, "dimensions = "+Array(axes...), slices.Concat(values, starts), body)
}

// All reports whether every element of x holds.
func (x *Value) All() *Value {
	if x.Rank() == 0 {
		return x
	}
	return x.Reduce(Axes(0, x.Rank()), x.Like(1), (*Value).And)
}
