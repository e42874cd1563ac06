package stock

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/order"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// quirk works around a kernel of TensorFlow's, for some dtypes of its first input.
// Its steps mean TensorFlow's kernels as they are.
type quirk struct {
	dtypes tensor.DTypeSet
	build  ops.Decomposition
}

var quirks = map[string]quirk{
	// Its squares overflow.
	"EuclideanNorm": {1 << tensor.Float32, normInDoubles},

	// It takes no negative indices.
	"GatherV2":            {tensor.Plain, gather},
	"GatherNd":            {tensor.Plain, gatherNd},
	"TensorScatterUpdate": {tensor.Plain, scatter},
	"TensorScatterAdd":    {tensor.Plain, scatter},
	"ScatterNd":           {tensor.Plain, scatterNd},

	// It has no rule for NaNs here.
	"ArgMax":       {tensor.Floats, argExtreme},
	"ArgMin":       {tensor.Floats, argExtreme},
	"LowerBound":   {tensor.Floats, bound},
	"UpperBound":   {tensor.Floats, bound},
	"TopKV2":       {tensor.Floats, topK},
	"TwScatterMax": {tensor.Plain, scatterExtreme("TensorScatterMax")},
	"TwScatterMin": {tensor.Plain, scatterExtreme("TensorScatterMin")},

	// It gives NaNs instead of an error.
	"Cholesky": {tensor.Floats, checkedCholesky},

	// It lacks these kernels.
	"AddV2": boolsAsBytes, "Mul": boolsAsBytes, "Maximum": boolsAsBytes, "Minimum": boolsAsBytes,
	"Less": boolsAsBytes, "LessEqual": boolsAsBytes, "Greater": boolsAsBytes, "GreaterEqual": boolsAsBytes,
	"Abs":  {tensor.Unsigned | tensor.Bools, ops.Passes(0)},
	"Neg":  {tensor.Unsigned, computedIn(tensor.Int64)},
	"Sign": {tensor.Unsigned, unsignedSign},
}

var boolsAsBytes = quirk{tensor.Bools, computedIn(tensor.Uint8)}

const notDefinite = "a matrix is not positive definite"

func itself(b *ops.Builder, in ...ops.Value) ops.Value { return b.Add(b.Of, in...)[0] }

// foreign adds an op that we do not define, whose result has its first input's dtype.
func foreign(b *ops.Builder, name string, attrs ops.Attrs, in ...ops.Value) ops.Value {
	return b.Add(ops.Foreign(name, attrs, []tensor.DType{in[0].DType}), in...)[0]
}

func checkedCholesky(b *ops.Builder, in []ops.Value) ops.Value {
	return foreign(b, "CheckNumerics", ops.Attrs{"message": notDefinite}, itself(b, in...))
}

func normInDoubles(b *ops.Builder, in []ops.Value) ops.Value {
	attrs := ops.Attrs{"keep_dims": b.Of.Attrs.Bool("keep_dims")}
	return b.Cast(b.With(b.Of.Name, attrs, b.Cast(in[0], tensor.Float64), in[1]), tensor.Float32)
}

// computedIn runs the op in another dtype.
func computedIn(other tensor.DType) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		dtype := in[0].DType
		for i := range in {
			in[i] = b.Cast(in[i], other)
		}
		return b.Cast(b.Op(b.Of.Name, in...), dtype)
	}
}

func unsignedSign(b *ops.Builder, in []ops.Value) ops.Value {
	return b.Cast(b.Cast(in[0], tensor.Bool), in[0].DType)
}

// fromEnd resolves the negative indices that are in range, and leaves the others for the op to refuse.
func fromEnd(b *ops.Builder, indices, sizes ops.Value) ops.Value {
	wide, zero := b.Cast(indices, tensor.Int64), b.Int(0)
	moved := b.Op("AddV2", wide, b.Cast(sizes, tensor.Int64))
	wide = b.Where(b.Op("LogicalAnd", b.Op("Less", wide, zero), b.Op("GreaterEqual", moved, zero)), moved, wide)
	return b.Cast(wide, indices.DType)
}

// fromEnds is fromEnd for indices whose last axis runs over the first axes of a shape.
func fromEnds(b *ops.Builder, indices, shape ops.Value) ops.Value {
	return fromEnd(b, indices, b.Op("GatherV2", shape, b.Range(b.Size(indices, -1)), b.Int(0)))
}

func gather(b *ops.Builder, in []ops.Value) ops.Value {
	axis := fromEnd(b, in[2], b.Op("Rank", in[0]))
	return itself(b, in[0], fromEnd(b, in[1], b.Op("GatherV2", b.Shape(in[0]), axis, b.Int(0))), in[2])
}

func gatherNd(b *ops.Builder, in []ops.Value) ops.Value {
	return itself(b, in[0], fromEnds(b, in[1], b.Shape(in[0])))
}

// listed adds a first axis, since TensorFlow scatters no lone element.
func listed(b *ops.Builder, x ops.Value) ops.Value { return b.Op("ExpandDims", x, b.Int(0)) }

func scatter(b *ops.Builder, in []ops.Value) ops.Value {
	return itself(b, in[0], listed(b, fromEnds(b, in[1], b.Shape(in[0]))), listed(b, in[2]))
}

func scatterNd(b *ops.Builder, in []ops.Value) ops.Value {
	return itself(b, listed(b, fromEnds(b, in[0], in[2])), listed(b, in[1]), in[2])
}

func scatterExtreme(name string) ops.Decomposition {
	return func(b *ops.Builder, in []ops.Value) ops.Value {
		x, indices, updates := in[0], listed(b, fromEnds(b, in[1], b.Shape(in[0]))), listed(b, in[2])
		wide := x.DType
		if !tensor.Floats.Has(wide) && wide != tensor.Uint64 {
			wide = tensor.Int64
		}
		extreme := b.Cast(foreign(b, name, ops.Attrs{"Tindices": indices.DType}, b.Cast(x, wide), indices, b.Cast(updates, wide)), x.DType)
		if !tensor.Floats.Has(wide) {
			return extreme
		}
		nans := b.Op("TensorScatterAdd", b.Cast(b.Op("IsNan", x), wide), indices, b.Cast(b.Op("IsNan", updates), wide))
		return b.Where(b.Cast(nans, tensor.Bool), b.Like(x, math.NaN()), extreme)
	}
}

// argExtreme gives the first NaN's position, if there is one.
func argExtreme(b *ops.Builder, in []ops.Value) ops.Value {
	nans, axis := b.Op("IsNan", in[0]), in[1]
	first := b.With("ArgMax", ops.Attrs{"output_type": b.Of.Attrs.DType("output_type")}, b.Cast(nans, tensor.Int32), axis)
	return b.Where(b.Op("Any", nans, axis), first, itself(b, in...))
}

func bound(b *ops.Builder, in []ops.Value) ops.Value {
	attrs := ops.Attrs{"out_type": b.Of.Attrs.DType("out_type")}
	return b.With(b.Of.Name, attrs, order.SortKeys(b, in[0]), order.SortKeys(b, in[1]))
}

func topK(b *ops.Builder, in []ops.Value) ops.Value {
	attrs := ops.Attrs{"index_type": b.Of.Attrs.DType("index_type")}
	positions := b.All(b.Of.Name, attrs, order.SortKeys(b, in[0]), in[1])[1]
	b.Results = append(b.Results, positions)
	last := b.Op("Sub", b.Cast(b.Op("Rank", in[0]), tensor.Int64), b.Int(1))
	return b.With("GatherV2", ops.Attrs{"batch_dims": int64(-1)}, in[0], positions, last)
}
