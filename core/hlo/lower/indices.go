package lower

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// positionType returns the narrowest dtype that counts up to n. A GPU is slow at 64-bit arithmetic.
func positionType(n int) tensor.DType {
	if n < math.MaxInt32 {
		return tensor.Int32
	}
	return tensor.Int64
}

// counting returns a vector of the positions below n.
func counting(c *hlo.Call, n int) *hlo.Value {
	return c.Iota(hlo.Type{DType: positionType(n), Shape: tensor.Shape{n}}, 0)
}

// asCoordinates adds a last axis of size 1.
func asCoordinates(indices *hlo.Value) *hlo.Value {
	return indices.Reshape(append(slices.Clone(indices.Shape), 1)...)
}

// firstFalse returns, as an int64, the row-major number of the first element that does not hold, or else the size.
func firstFalse(c *hlo.Call, holds *hlo.Value) *hlo.Value {
	n := holds.Shape.Size()
	none := hlo.Scalar(c.Builder, positionType(n), n)
	numbers := holds.Reshape(n).Pick(none, counting(c, n))
	return numbers.Reduce([]int{0}, none, func(a, b *hlo.Value) *hlo.Value { return a.Binary("minimum", b) }).Convert(tensor.Int64)
}

// elementAt returns the one whose row-major number is a scalar, as an int64.
func elementAt(x, number *hlo.Value) *hlo.Value {
	return x.Reshape(x.Shape.Size()).DynamicSlice(tensor.Shape{1}, number).Reshape().Convert(tensor.Int64)
}

// requireEach makes the op fail with the detail of the first element that does not hold.
func requireEach(c *hlo.Call, holds, details *hlo.Value, fail hlo.Failure) {
	if n := holds.Shape.Size(); n > 0 {
		first := firstFalse(c, holds)
		c.Require(first.Is(hlo.EQ, c.Int(n)), elementAt(details, first), fail)
	}
}

// resolved counts coordinates from the front. Their last axis runs over axes of the given
// sizes, which start with firstAxis. Unless the shape rule has vetted them, it checks them.
func resolved(c *hlo.Call, coordinates *hlo.Value, sizes tensor.Shape, firstAxis int, vetted bool) *hlo.Value {
	if coordinates.Bytes() == 0 {
		return coordinates
	}
	if slices.Min(sizes) == 0 {
		hlo.Decline("an empty axis has no element to index")
	}
	narrow := positionType(slices.Max(sizes))
	if narrow == tensor.Int64 {
		coordinates = coordinates.Convert(narrow)
	}
	limits, zero := integers(c, coordinates.DType, tensor.Shape{len(sizes)}, sizes...), coordinates.Like(0)
	counted := coordinates.Is(hlo.LT, zero).Pick(coordinates.Add(limits), coordinates)
	if !vetted {
		count := coordinates.Shape.Size() / len(sizes)
		byAxis := func(x *hlo.Value) *hlo.Value { return x.Reshape(count, len(sizes)).Transpose(1, 0) }
		first := firstFalse(c, byAxis(counted.Is(hlo.GE, zero).And(counted.Is(hlo.LT, limits))))
		culprit := elementAt(byAxis(coordinates), first)
		for axis, size := range sizes {
			c.Require(first.Is(hlo.GE, c.Int((axis+1)*count)), culprit, func(at int64) error { return index.OutOfRange(int(at), firstAxis+axis, size) })
		}
	}
	return counted.Convert(narrow)
}

// resolvedInput is resolved for input i, which indexes the first axes of shape.
func resolvedInput(c *hlo.Call, i int, shape tensor.Shape) *hlo.Value {
	return resolved(c, c.In[i], shape[:c.In[i].Shape[c.In[i].Rank()-1]], 0, c.Vetted(i))
}

// dotted sums the products of coordinates and factors along the last axis.
func dotted(c *hlo.Call, coordinates *hlo.Value, dtype tensor.DType, factors []int) *hlo.Value {
	last := coordinates.Rank() - 1
	total := c.Zeros(hlo.Type{DType: dtype, Shape: coordinates.Shape[:last]})
	for axis, factor := range factors {
		column := coordinates.Slice(last, axis, axis+1).Reshape(total.Shape...).Convert(dtype)
		total = total.Add(column.Mul(hlo.Scalar(c.Builder, dtype, factor)))
	}
	return total
}

func denseStrides(shape tensor.Shape) []int {
	return lists.Map(hlo.Axes(0, len(shape)), func(axis int) int { return shape[axis+1:].Size() })
}
