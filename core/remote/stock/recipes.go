package stock

import (
	"math"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// recipes holds the ops that TensorFlow lacks, or computes differently from the array API standard.
var recipes = map[string]recipe{
	"TwLog2":          {build: inDoubles(logToBase(math.Ln2))},
	"TwLog10":         {build: inDoubles(logToBase(math.Ln10))},
	"TwHypot":         {build: inDoubles(hypot)},
	"TwLogAddExp":     {build: inDoubles(logAddExp)},
	"TwSort":          {build: sort, when: rankedReals},
	"TwArgSort":       {build: sort, when: rankedReals},
	"TwIsIn":          {build: isIn, when: of(tensor.Reals | tensor.Bools)},
	"TwRepeatIndices": {build: repeatIndices},
}

type formula = func(b sketch, in []graph.Value) graph.Value

func of(dtypes tensor.DTypeSet) func([]ops.Spec) bool {
	return func(in []ops.Spec) bool { return dtypes.Has(in[0].DType) }
}

func rankedReals(in []ops.Spec) bool {
	return in[0].Shape.HasRank() && of(tensor.Reals|tensor.Bools)(in)
}

// inDoubles computes in the widest dtype of the kind, and so rounds once.
func inDoubles(f formula) formula {
	return func(b sketch, in []graph.Value) graph.Value {
		dtype, wide := in[0].Spec().DType, tensor.Float64
		if !tensor.Floats.Has(dtype) {
			wide = tensor.Complex128
		}
		for i := range in {
			in[i] = b.cast(in[i], wide)
		}
		return b.cast(f(b, in), dtype)
	}
}

func logToBase(logOfBase float64) formula {
	return func(b sketch, in []graph.Value) graph.Value {
		log := b.op("Log", in[0])
		scale := func(x graph.Value) graph.Value { return b.op("RealDiv", x, b.like(x, logOfBase)) }
		if log.Spec().DType == tensor.Float64 {
			return scale(log)
		}
		// A complex division would turn an infinite part into NaNs.
		part := func(name string) graph.Value { return scale(b.all(name, ops.Attrs{"Tout": tensor.Float64}, log)[0]) }
		return b.all("Complex", ops.Attrs{"Tout": tensor.Complex128}, part("Real"), part("Imag"))[0]
	}
}

func hypot(b sketch, in []graph.Value) graph.Value {
	x, y := b.op("Abs", in[0]), b.op("Abs", in[1])
	first := b.op("Greater", x, y)
	long, short := b.where(first, x, y), b.where(first, y, x)
	length := b.op("Mul", long, b.op("Sqrt", b.op("AddV2", b.like(x, 1), b.op("Square", b.op("RealDiv", short, long)))))
	length = b.where(b.op("Equal", short, b.like(x, 0)), long, length)
	return b.where(b.op("LogicalOr", b.op("IsInf", x), b.op("IsInf", y)), b.like(x, math.Inf(1)), length)
}

func logAddExp(b sketch, in []graph.Value) graph.Value {
	x, y := in[0], in[1]
	rest := b.op("Log1p", b.op("Exp", b.op("Neg", b.op("Abs", b.op("Sub", x, y)))))
	return b.op("AddV2", b.op("Maximum", x, y), b.where(b.op("Equal", x, y), b.like(x, math.Ln2), rest))
}

// orderKeys returns int64s that order as x does, with NaNs last and both zeros alike.
func orderKeys(b sketch, x graph.Value) graph.Value {
	switch dtype := x.Spec().DType; {
	case dtype == tensor.Uint64:
		return b.op("BitwiseXor", b.bitcast(x, tensor.Int64), b.int(math.MinInt64))
	case !tensor.Floats.Has(dtype):
		return b.cast(x, tensor.Int64)
	}
	x = b.cast(x, tensor.Float64)
	bits := b.bitcast(x, tensor.Int64)
	keys := b.where(b.op("Less", bits, b.int(0)), b.op("Sub", b.int(math.MinInt64), bits), bits)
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
