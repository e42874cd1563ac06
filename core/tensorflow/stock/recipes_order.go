package stock

import (
	"math"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// orderKeys returns int64s that order as x does, with NaNs last and both zeros alike.
func orderKeys(b sketch, x graph.Value) graph.Value {
	switch dtype := x.Spec().DType; {
	case dtype == tensor.Uint64:
		return b.op("BitwiseXor", b.bitcast(x, tensor.Int64), b.int(math.MinInt64))
	case !tensor.Floats.Has(dtype):
		return b.cast(x, tensor.Int64)
	}
	size := x.Spec().DType.Size()
	bits := b.cast(b.bitcast(x, map[int]tensor.DType{2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}[size]), tensor.Int64)
	keys := b.where(b.op("Less", bits, b.int(0)), b.op("Sub", b.int(-1<<(8*size-1)), bits), bits)
	return b.where(b.op("IsNan", x), b.int(math.MaxInt64), keys)
}

// descending sorts along the last axis, stably, and gives the values and their positions.
func descending(b sketch, keys graph.Value) (values, positions graph.Value) {
	length := b.op("GatherV2", b.shape(keys), b.int(int64(len(keys.Spec().Shape)-1)), b.int(0))
	out := b.all("TopKV2", nil, keys, b.cast(length, tensor.Int32))
	return out[0], b.cast(out[1], tensor.Int64)
}

func sort(b sketch, in []graph.Value) graph.Value {
	rank := len(in[0].Spec().Shape)
	axis, last := must(ops.Axis(b.original.Attrs.Int("axis"), rank)), rank-1
	swap := func(x graph.Value) graph.Value {
		order := make([]int64, rank)
		for i := range order {
			order[i] = int64(i)
		}
		order[axis], order[last] = order[last], order[axis]
		return b.op("Transpose", x, b.ints(order...))
	}
	x := swap(in[0])
	keys := orderKeys(b, x)
	if !b.original.Attrs.Bool("descending") {
		keys = b.op("Invert", keys)
	} else if tensor.Floats.Has(x.Spec().DType) {
		keys = b.where(b.op("IsNan", x), b.int(math.MinInt64), keys) // last in this direction too
	}
	_, positions := descending(b, keys)
	if b.original.Name == "TwArgSort" {
		return swap(positions)
	}
	return swap(b.all("GatherV2", ops.Attrs{"batch_dims": int64(last)}, x, positions, b.int(int64(last)))[0])
}

func row(b sketch, x graph.Value) graph.Value { return b.op("Reshape", x, b.ints(1, -1)) }

var wideIndices = ops.Attrs{"out_type": tensor.Int64}

func isIn(b sketch, in []graph.Value) graph.Value {
	wanted := row(b, orderKeys(b, in[0]))
	known, _ := descending(b, b.op("Invert", row(b, orderKeys(b, in[1]))))
	known = b.op("Invert", known)
	found := b.op("Less", b.all("LowerBound", wideIndices, known, wanted)[0], b.all("UpperBound", wideIndices, known, wanted)[0])
	found = b.op("Reshape", found, b.shape(in[0]))
	if tensor.Floats.Has(in[0].Spec().DType) {
		found = b.op("LogicalAnd", found, b.op("Equal", in[0], in[0]))
	}
	return found
}

func repeatIndices(b sketch, in []graph.Value) graph.Value {
	counts, zero := in[0], b.int(0)
	// A negative count makes Range fail.
	total := b.where(b.op("Any", b.op("Less", counts, zero), zero), b.int(-1), b.op("Sum", counts, zero))
	places := row(b, b.op("Range", zero, total, b.int(1)))
	return b.op("Reshape", b.all("UpperBound", wideIndices, row(b, b.op("Cumsum", counts, zero)), places)[0], b.ints(-1))
}

// argExtreme gives the first NaN's position, if there is one.
func argExtreme(b sketch, in []graph.Value) graph.Value {
	nans, axis := b.op("IsNan", in[0]), in[1]
	first := b.all("ArgMax", ops.Attrs{"output_type": b.original.Attrs.DType("output_type")}, b.cast(nans, tensor.Int32), axis)[0]
	return b.where(b.op("Any", nans, axis), first, b.itself(in...))
}

func bound(b sketch, in []graph.Value) graph.Value {
	attrs := ops.Attrs{"out_type": b.original.Attrs.DType("out_type")}
	return b.all(b.original.Name, attrs, orderKeys(b, in[0]), orderKeys(b, in[1]))[0]
}
