package attention

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// steps computes attention from other ops, with all the scores at once.
type steps struct {
	*ops.Builder
	// queries are scaled already.
	queries, keys, values ops.Value
	// weights are exp(scores - shift) times share.
	weights, shift, share ops.Value
	// dropped applies dropout.
	dropped func(ops.Value) ops.Value
}

func (s steps) widened(x ops.Value) ops.Value { return s.Cast(x, reduce.Accumulator(x.DType)) }

func (s steps) scaled(x ops.Value) ops.Value {
	return s.Op("Mul", x, s.Like(x, s.Of.Attrs.Float("scale")))
}

func (s steps) along(name string, x ops.Value, axis int64) ops.Value {
	return s.With(name, ops.Attrs{"keep_dims": true}, x, s.Int(axis))
}

func (s steps) product(x, y ops.Value, transposeX, transposeY bool) ops.Value {
	return s.With("BatchMatMulV2", ops.Attrs{"adj_x": transposeX, "adj_y": transposeY}, x, y)
}

func weigh(b *ops.Builder, in []ops.Value) steps {
	s := steps{Builder: b, dropped: func(x ops.Value) ops.Value { return x }}
	s.queries, s.keys, s.values = s.scaled(s.widened(in[inQueries])), s.widened(in[inKeys]), s.widened(in[inValues])
	scores := s.product(s.queries, s.keys, false, true)
	none, positions := b.Like(scores, math.Inf(-1)), func(input int) ops.Value { return b.Range(b.Size(in[input], -2)) }
	if mask := in[inMask]; mask.DType == tensor.Bool {
		scores = b.Where(mask, scores, none)
	} else {
		scores = b.Op("AddV2", scores, b.Cast(mask, scores.DType))
	}
	if b.Of.Attrs.Bool("causal") {
		scores = b.Where(b.Op("GreaterEqual", b.Op("ExpandDims", positions(inQueries), b.Int(1)), positions(inKeys)), scores, none)
	}
	peak := s.along("Max", b.Op("StopGradient", scores), -1)
	s.shift = b.Where(b.Op("Equal", peak, none), b.Like(peak, 0), peak)
	weights := b.Op("Exp", b.Op("Sub", scores, s.shift))
	s.share = b.Op("DivNoNan", b.Like(peak, 1), s.along("Sum", weights, -1))
	s.weights = b.Op("Mul", weights, s.share)
	if d := dropoutOf(b.Of); d.least > 0 {
		factors := d.factors(b, in[inSeeds], positions(inKeys), scores)
		s.dropped = func(x ops.Value) ops.Value { return b.Op("Mul", x, factors) }
	}
	return s
}

func forwardInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	s := weigh(b, in)
	output := s.product(s.dropped(s.weights), s.values, false, false)
	stretch := b.Op("ZerosLike", s.along("Sum", output, -1)) // the values may have a larger stack than the scores
	b.Results = append(b.Results, b.Op("AddV2", b.Op("ConcatV2", s.shift, s.share, b.Int(-1)), stretch))
	return b.Cast(output, in[inQueries].DType)
}

// backwardInSteps reads neither the output nor the statistics, so its own derivatives need no path through them.
func backwardInSteps(b *ops.Builder, in []ops.Value) ops.Value {
	s, dtype := weigh(b, in), in[inQueries].DType
	gradients := s.widened(in[inGradients])
	ofWeights := s.dropped(s.product(gradients, s.values, false, true))
	ofScores := b.Op("Mul", s.weights, b.Op("Sub", ofWeights, s.along("Sum", b.Op("Mul", s.weights, ofWeights), -1)))
	used := b.Op("AddV2", s.dropped(s.weights), b.Op("ZerosLike", ofScores))
	for _, shared := range []ops.Value{s.product(ofScores, s.queries, true, false), s.product(used, gradients, true, false)} {
		if b.Of.Attrs.Bool("grouped") {
			shared = s.along("Sum", shared, -3)
		}
		b.Results = append(b.Results, b.Cast(shared, dtype))
	}
	return b.Cast(s.scaled(s.product(ofScores, s.keys, false, false)), dtype)
}
