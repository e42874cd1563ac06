package stock

import (
	"math"
	"slices"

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
	"TwWithReal":      {build: inDoubles(partsFrom(1, 0))},
	"TwWithImag":      {build: inDoubles(partsFrom(0, 1))},
	"TwRepeatIndices": {build: repeatIndices},

	"TwWideSum":         {build: wideSum},
	"TwCountNonzero":    {build: countNonzero},
	"TwAsPseudoInverse": {build: func(b sketch, in []graph.Value) graph.Value { return b.op("Identity", in[0]) }},

	// Its squares overflow.
	"EuclideanNorm": {build: normInDoubles, when: of(1 << tensor.Float32)},

	"TwAssign":            {build: func(b sketch, in []graph.Value) graph.Value { return b.op("Identity", in[1]) }},
	"TwClearError":        {build: func(b sketch, in []graph.Value) graph.Value { return b.op("Identity", in[0]) }},
	"TwWindowGather":      {build: windowGather},
	"TwWindowScatter":     {build: windowScatter},
	"TwWindowCoordinates": {build: windowCoordinates, when: ranked},

	// TensorFlow takes no negative indices.
	"GatherV2":            {build: gather, when: ranked},
	"GatherNd":            {build: gatherNd, when: ranked},
	"TensorScatterUpdate": {build: scatter, when: ranked},
	"TensorScatterAdd":    {build: scatter, when: ranked},
	"ScatterNd":           {build: scatterNd, when: ranked},

	// It has no rule for NaNs here.
	"ArgMax":     {build: argExtreme, when: of(tensor.Floats)},
	"ArgMin":     {build: argExtreme, when: of(tensor.Floats)},
	"LowerBound": {build: bound, when: of(tensor.Floats)},
	"UpperBound": {build: bound, when: of(tensor.Floats)},

	// It gives NaNs instead of an error.
	"Cholesky": {build: checkedCholesky, when: of(tensor.Floats)},

	// It lacks these kernels.
	"AddV2": boolsAsBytes, "Mul": boolsAsBytes, "Maximum": boolsAsBytes, "Minimum": boolsAsBytes,
	"Less": boolsAsBytes, "LessEqual": boolsAsBytes, "Greater": boolsAsBytes, "GreaterEqual": boolsAsBytes,
	"Abs":  {build: func(b sketch, in []graph.Value) graph.Value { return b.op("Identity", in...) }, when: of(unsigned | tensor.Bools)},
	"Neg":  {build: computedIn(tensor.Int64), when: of(unsigned)},
	"Sign": {build: unsignedSign, when: of(unsigned)},
}

type formula = func(b sketch, in []graph.Value) graph.Value

func of(dtypes tensor.DTypeSet) func([]ops.Spec) bool {
	return func(in []ops.Spec) bool { return dtypes.Has(in[0].DType) }
}

func ranked(in []ops.Spec) bool {
	return !slices.ContainsFunc(in, func(s ops.Spec) bool { return !s.Shape.HasRank() })
}

func rankedReals(in []ops.Spec) bool {
	return in[0].Shape.HasRank() && of(tensor.Reals|tensor.Bools)(in)
}

const unsigned = tensor.DTypeSet(1<<tensor.Uint8 | 1<<tensor.Uint16 | 1<<tensor.Uint32 | 1<<tensor.Uint64)

var boolsAsBytes = recipe{build: computedIn(tensor.Uint8), when: of(tensor.Bools)}

const notDefinite = "a matrix is not positive definite"

func checkedCholesky(b sketch, in []graph.Value) graph.Value {
	dtype := in[0].Spec().DType
	check := ops.Foreign("CheckNumerics", ops.Attrs{"T": dtype, "message": notDefinite}, []tensor.DType{dtype})
	return must(b.Op(check, []graph.Value{b.itself(in...)}, graph.At{}))[0]
}

// reduced runs a reduction with the axes and the keep_dims of the op that is being replaced.
func reduced(b sketch, name string, x, axes graph.Value) graph.Value {
	return b.all(name, ops.Attrs{"keep_dims": b.original.Attrs.Bool("keep_dims")}, x, axes)[0]
}

func wideSum(b sketch, in []graph.Value) graph.Value {
	return b.cast(reduced(b, "Sum", b.cast(in[0], tensor.Int64), in[1]), b.original.Attrs.DType("out_type"))
}

func countNonzero(b sketch, in []graph.Value) graph.Value {
	return reduced(b, "Sum", b.cast(b.cast(in[0], tensor.Bool), tensor.Int64), in[1])
}

func normInDoubles(b sketch, in []graph.Value) graph.Value {
	return b.cast(reduced(b, "EuclideanNorm", b.cast(in[0], tensor.Float64), in[1]), tensor.Float32)
}

// computedIn runs the op in another dtype.
func computedIn(other tensor.DType) formula {
	return func(b sketch, in []graph.Value) graph.Value {
		dtype := in[0].Spec().DType
		for i := range in {
			in[i] = b.cast(in[i], other)
		}
		return b.cast(b.op(b.original.Name, in...), dtype)
	}
}

func unsignedSign(b sketch, in []graph.Value) graph.Value {
	return b.cast(b.cast(in[0], tensor.Bool), in[0].Spec().DType)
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

// partsFrom joins the real part of one input and the imaginary part of another.
func partsFrom(re, im int) formula {
	return func(b sketch, in []graph.Value) graph.Value {
		part := func(name string, z graph.Value) graph.Value {
			return b.all(name, ops.Attrs{"Tout": tensor.Float64}, z)[0]
		}
		return b.all("Complex", ops.Attrs{"Tout": tensor.Complex128}, part("Real", in[re]), part("Imag", in[im]))[0]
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
