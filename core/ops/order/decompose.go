package order

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// SortKeys returns int64s that order as x does, with NaNs last and both zeros alike.
func SortKeys(b *ops.Builder, x ops.Value) ops.Value {
	switch dtype := x.DType; {
	case tensor.Complexes.Has(dtype):
		b.Must(status.Errorf(status.Unimplemented, "cannot order %v by other ops", dtype))
	case dtype == tensor.Uint64:
		return b.Op("BitwiseXor", b.With("Bitcast", ops.Attrs{"type": tensor.Int64}, x), b.Int(math.MinInt64))
	case !tensor.Floats.Has(dtype):
		return b.Cast(x, tensor.Int64)
	}
	size := x.DType.Size()
	signed := map[int]tensor.DType{2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}[size]
	bits := b.Cast(b.With("Bitcast", ops.Attrs{"type": signed}, x), tensor.Int64)
	keys := b.Where(b.Op("Less", bits, b.Int(0)), b.Op("Sub", b.Int(-1<<(8*size-1)), bits), bits)
	return b.Where(b.Op("IsNan", x), b.Int(math.MaxInt64), keys)
}

// topDown sorts along the last axis, stably, and gives the values and their positions.
func topDown(b *ops.Builder, keys ops.Value) (values, positions ops.Value) {
	out := b.All("TopKV2", nil, keys, b.Cast(b.Size(keys, -1), tensor.Int32))
	return out[0], b.Cast(out[1], tensor.Int64)
}

func sortInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	if !in[0].Shape.HasRank() {
		b.Must(status.Errorf(status.Unimplemented, "cannot sort by other ops without knowing the rank"))
	}
	rank, last := len(in[0].Shape), len(in[0].Shape)-1
	axis, _ := ops.Axis(b.Of.Attrs.Int("axis"), rank)
	swap := func(x ops.Value) ops.Value {
		order := make([]int64, rank)
		for i := range order {
			order[i] = int64(i)
		}
		order[axis], order[last] = order[last], order[axis]
		return b.Op("Transpose", x, b.Ints(order...))
	}
	x := swap(in[0])
	keys := SortKeys(b, x)
	if !b.Of.Attrs.Bool("descending") {
		keys = b.Op("Invert", keys)
	} else if tensor.Floats.Has(x.DType) {
		keys = b.Where(b.Op("IsNan", x), b.Int(math.MinInt64), keys) // last in this direction too
	}
	_, positions := topDown(b, keys)
	if b.Of.Name == "TwArgSort" {
		return swap(positions)
	}
	return swap(b.With("GatherV2", ops.Attrs{"batch_dims": int64(last)}, x, positions, b.Int(int64(last))))
}

func isInBySearch(b *ops.Builder, in []ops.Value) ops.Value {
	row, wideIndices := b.Ints(1, -1), ops.Attrs{"out_type": tensor.Int64}
	wanted := b.Op("Reshape", SortKeys(b, in[0]), row)
	known, _ := topDown(b, b.Op("Invert", b.Op("Reshape", SortKeys(b, in[1]), row)))
	known = b.Op("Invert", known)
	found := b.Op("Less", b.With("LowerBound", wideIndices, known, wanted), b.With("UpperBound", wideIndices, known, wanted))
	found = b.Op("Reshape", found, b.Shape(in[0]))
	if tensor.Floats.Has(in[0].DType) {
		found = b.Op("LogicalAnd", found, b.Op("Equal", in[0], in[0]))
	}
	return found
}
