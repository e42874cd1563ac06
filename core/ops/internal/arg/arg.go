// Package arg reads the small integer inputs that give ops their axes and
// shapes. In a shape rule such an input's value, and even its length, may be unknown.
package arg

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// MaxSize is above any dimension's size, yet far from overflow when sizes are added.
const MaxSize = 1 << 48

// Indices limits the named type attributes to int32 and int64.
func Indices(names ...string) map[string]tensor.DTypeSet {
	types := make(map[string]tensor.DTypeSet, len(names))
	for _, name := range names {
		types[name] = tensor.Indices
	}
	return types
}

// CheckScalar refuses an input that does not hold exactly one number.
func CheckScalar(s ops.Spec, name string) error {
	if len(s.Shape) != 0 && !s.Shape.Compatible(tensor.Shape{1}) {
		return status.Invalidf("%s must be a scalar, but has shape %v", name, s.Shape)
	}
	return nil
}

// Int reads an integer scalar.
func Int(s ops.Spec, name string) (value int, known bool, err error) {
	if err := CheckScalar(s, name); err != nil || s.Value == nil {
		return 0, false, err
	}
	return At(s.Value, 0), true, nil
}

// At returns element i of an int32 or int64 tensor.
func At(t *tensor.Tensor, i int) int {
	if t.DType() == tensor.Int32 {
		return int(tensor.Data[int32](t)[i])
	}
	return int(tensor.Data[int64](t)[i])
}

// Axis reads a scalar that names one of rank axes, perhaps from the end.
func Axis(s ops.Spec, rank int) (axis int, known bool, err error) {
	if axis, known, err = Int(s, "the axis"); known {
		axis, err = ops.Axis(axis, rank)
	}
	return axis, known && err == nil, err
}

// Vector reads an integer vector with an entry or two per axis; a scalar counts as one entry.
func Vector(s ops.Spec, name string) (values []int, known bool, err error) {
	if len(s.Shape) > 1 || s.Shape.Size() > 2*tensor.MaxRank {
		return nil, false, status.Invalidf("%s must be a short vector, but has shape %v", name, s.Shape)
	}
	values, known = s.Ints()
	return values, known, nil
}

// PerAxis reads an integer vector with exactly one entry for each of rank axes.
func PerAxis(s ops.Spec, name string, rank int) (values []int, known bool, err error) {
	if n := s.Shape.Size(); n != rank && n != tensor.Unknown {
		return nil, false, status.Invalidf("%s has %d entries for a tensor of rank %d", name, n, rank)
	}
	return Vector(s, name)
}

// Shape reads a vector of sizes, and gives as much of the shape as is known.
func Shape(s ops.Spec, name string) (tensor.Shape, error) {
	sizes, known, err := Vector(s, name)
	switch {
	case err != nil:
		return nil, err
	case !known && !s.Shape.Known():
		return tensor.UnknownRank, nil
	case !known:
		return tensor.UnknownDims(s.Shape.Size()), nil
	case !tensor.Shape(sizes).Known():
		return nil, status.Invalidf("%s %v has a negative size", name, tensor.Tuple(sizes))
	}
	return sizes, nil
}

// Merge returns what two descriptions of one shape say together, and whether they agree.
func Merge(a, b tensor.Shape) (tensor.Shape, bool) {
	switch {
	case !a.Compatible(b):
		return nil, false
	case !a.HasRank():
		return b, true
	case !b.HasRank() || a.Known():
		return a, true
	}
	merged := slices.Clone(a)
	for i, n := range b {
		merged[i] = max(merged[i], n)
	}
	return merged, true
}

// With returns shape with another size along axis.
func With(shape tensor.Shape, axis, size int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// CheckBroadcast refuses a shape that cannot be stretched to target.
func CheckBroadcast(shape, target tensor.Shape) error {
	if !target.HasRank() {
		return nil
	}
	fits := len(shape) <= len(target)
	for i := 1; fits && i <= len(shape); i++ {
		n, m := shape[len(shape)-i], target[len(target)-i]
		fits = n == m || n == 1 || n == tensor.Unknown || m == tensor.Unknown
	}
	if !fits {
		return status.Invalidf("cannot broadcast shape %v to %v", shape, target)
	}
	return nil
}

// SetInts makes output i an int32 or int64 tensor of the given values.
func SetInts(c *ops.Call, i int, shape tensor.Shape, values []int) error {
	out, err := c.AllocShape(i, shape)
	if err != nil {
		return err
	}
	return PutInts(out, values)
}

// PutInts stores values in an int32 or int64 tensor.
func PutInts(t *tensor.Tensor, values []int) error {
	if t.DType() == tensor.Int64 {
		copy(tensor.Data[int](t), values)
		return nil
	}
	for i, v := range values {
		if int(int32(v)) != v {
			return status.Invalidf("%d does not fit in int32", v)
		}
		tensor.Data[int32](t)[i] = int32(v)
	}
	return nil
}

// SliceMasks are the attributes of the ops that take a strided slice.
var SliceMasks = ops.Attrs{
	"begin_mask": int64(0), "end_mask": int64(0), "ellipsis_mask": int64(0), "new_axis_mask": int64(0), "shrink_axis_mask": int64(0),
}
