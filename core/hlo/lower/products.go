package lower

import (
	"fmt"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/linalg"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// fullPrecision keeps a GPU from rounding float32 factors to TF32.
const fullPrecision = "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"

// productsAtOnce bounds those that a correlation holds, should the compiler not fuse them into their sums.
const productsAtOnce = 1 << 24

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return matrixProduct(c.In[0], c.In[1], c.Attrs.Bool("transpose_a"), c.Attrs.Bool("transpose_b")).Convert(c.DType(0))
	}, "MatMul")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return adjointProduct(c).Convert(c.DType(0)) }, "BatchMatMul", "BatchMatMulV2")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return adjointProduct(c).Add(c.In[2].Convert(tensor.Float32)).Convert(c.DType(0))
	}, linalg.AffineOp)
	hlo.RegisterOne(correlate, "TwCorrelate")
}

func adjointProduct(c *hlo.Call) *hlo.Value {
	x, y, flipX, flipY := c.In[0], c.In[1], c.Attrs.Bool("adj_x"), c.Attrs.Bool("adj_y")
	if flipX {
		x = conjugated(x)
	}
	if flipY {
		y = conjugated(y)
	}
	return matrixProduct(x, y, flipX, flipY)
}

// matrixFactor is an operand of a product, without the axes of the stack along which it broadcasts.
type matrixFactor struct {
	shape tensor.Shape
	// shared lists its axes that the other has too, and own the result's axes that come from it alone.
	shared, own []int
	summed      int
}

func newMatrixFactor(x, other tensor.Shape, summed, resultAxis int) (f matrixFactor) {
	rank := len(x)
	for axis, size := range x[:rank-2] {
		switch size {
		case 1:
			continue
		case other[axis]:
			f.shared = append(f.shared, len(f.shape))
		default:
			f.own = append(f.own, axis)
		}
		f.shape = append(f.shape, size)
	}
	f.shape, f.own, f.summed = append(f.shape, x[rank-2:]...), append(f.own, resultAxis), len(f.shape)+summed
	return f
}

// matrixProduct multiplies stacks of matrices, and leaves the sums of 16-bit floats in float32. An axis
// along which one stack broadcasts counts as more rows or columns of the other, so nothing is repeated.
func matrixProduct(x, y *hlo.Value, flipX, flipY bool) *hlo.Value {
	rank, inX, inY := max(x.Rank(), y.Rank()), 1, 0
	if flipX {
		inX = 0
	}
	if flipY {
		inY = 1
	}
	xs, ys := paddedShape(x.Shape, rank), paddedShape(y.Shape, rank)
	stack := status.Must(tensor.Broadcast(xs[:rank-2], ys[:rank-2]))
	out := hlo.Type{DType: reduce.Accumulator(x.DType), Shape: slices.Concat(stack, tensor.Shape{xs[rank-1-inX], ys[rank-1-inY]})}
	if x.Bytes() == 0 || y.Bytes() == 0 {
		return x.Builder().Zeros(out)
	}
	left, right := newMatrixFactor(xs, ys, inX, rank-2), newMatrixFactor(ys, xs, inY, rank-1)
	shared := slices.DeleteFunc(hlo.Axes(0, rank-2), func(axis int) bool { return xs[axis] == 1 || ys[axis] == 1 })
	axes := slices.Concat(shared, left.own, right.own)
	attrs := fmt.Sprintf("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = %s, rhs_batching_dimensions = %s, lhs_contracting_dimensions = [%d], rhs_contracting_dimensions = [%d]>",
		hlo.List(left.shared...), hlo.List(right.shared...), left.summed, right.summed)
	if out.DType == x.DType { // the others are exact at any precision
		attrs += ", " + fullPrecision
	}
	shape := lists.Map(axes, func(axis int) int { return out.Shape[axis] })
	product := x.Builder().Emit("dot_general", hlo.Type{DType: out.DType, Shape: shape}, attrs, x.Reshape(left.shape...), y.Reshape(right.shape...))
	order := lists.Map(slices.Sorted(slices.Values(axes)), func(axis int) int { return slices.Index(axes, axis) })
	return product.Transpose(order...).Reshape(out.Shape...)
}

// correlate takes some of the weights at a time.
func correlate(c *hlo.Call) *hlo.Value {
	if c.Elements(3); !c.Vetted(2) {
		c.Elements(2)
	}
	signal, weights, sums := c.In[0], c.In[1], c.Zeros(c.Out(0))
	if signal.Bytes() == 0 || weights.Bytes() == 0 || sums.Bytes() == 0 {
		return sums
	}
	n, m, last := signal.Shape[signal.Rank()-1], weights.Shape[weights.Rank()-1], sums.Rank()-1
	some := min(max(productsAtOnce/sums.Shape.Size(), 1), m)
	return c.Repeat(c.Int((m+some-1)/some), []*hlo.Value{sums}, func(i *hlo.Value, sums []*hlo.Value) []*hlo.Value {
		taps := numbered(c, tensor.Shape{1, some}, 1).Add(i.Mul(c.Int(some)))
		places := numbered(c, tensor.Shape{sums[0].Shape[last], 1}, 0).Add(c.In[2].Reshape()).Add(taps)
		exists := places.Is(hlo.GE, c.Int(0)).And(places.Is(hlo.LT, c.Int(n))).And(taps.Is(hlo.LT, c.Int(m)))
		products := signal.Gather(asCoordinates(places), 0, signal.Rank()-1).Mul(weights.Gather(asCoordinates(taps), 0, weights.Rank()-1))
		return []*hlo.Value{sums[0].Add(exists.Pick(products, signal.Like(0)).Sum(last + 1))}
	})[0]
}
