package lower

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/attention"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The queries of a long sequence go in blocks, so that memory is linear in its length. A block has
// about scoresPerHead scores for each head, but at least leastQueries queries, to keep a GPU busy.
const scoresPerHead, leastQueries = 1 << 20, 512

func init() {
	hlo.Register(attend, "TwAttention")
	hlo.Register(attendBack, "TwAttentionGrad")
}

// queryBlock is some adjacent queries of a call. 16-bit floats stay so as factors, and all else is float32.
type queryBlock struct {
	c     *hlo.Call
	stack tensor.Shape
	// first is nil if it has all the queries.
	first  *hlo.Value
	height int
	// fresh says of each query whether no earlier block had it.
	fresh *hlo.Value
}

// inBlocks returns what body gives. The first rowed of those have a row for each query, and the others are summed.
func inBlocks(c *hlo.Call, results []hlo.Type, rowed int, body func(b *queryBlock) []*hlo.Value) []*hlo.Value {
	shape, keys := results[0].Shape, c.In[1].Shape[c.In[1].Rank()-2]
	axis := len(shape) - 2
	queries, most := shape[axis], max(scoresPerHead/max(keys, 1), leastQueries)
	if queries <= most || shape[:axis].Size() == 0 {
		return body(&queryBlock{c: c, stack: shape[:axis], height: queries})
	}
	count := (queries + most - 1) / most
	height := (queries + count - 1) / count
	return c.Repeat(c.Int(count), lists.Map(results, c.Zeros), func(i *hlo.Value, sofar []*hlo.Value) []*hlo.Value {
		start := i.Mul(c.Int(height))
		b := &queryBlock{c: c, stack: shape[:axis], first: start.Binary("minimum", c.Int(queries-height)), height: height}
		if count*height > queries {
			b.fresh = b.positions().Is(hlo.GE, start)
		}
		parts := body(b)
		for k, part := range parts {
			if k < rowed {
				parts[k] = sofar[k].UpdateSlice(part, part.Starts(b.first, axis)...)
			} else {
				parts[k] = sofar[k].Add(part)
			}
		}
		return parts
	})
}

// positions gives a column of the queries' positions.
func (b *queryBlock) positions() *hlo.Value {
	rows := numbered(b.c, tensor.Shape{b.height, 1}, 0)
	if b.first == nil {
		return rows
	}
	return rows.Add(b.first)
}

// rows returns the block's part of input i, which has a row for each query or else broadcasts.
func (b *queryBlock) rows(i int) *hlo.Value {
	x := b.c.In[i]
	if axis := x.Rank() - 2; b.first != nil && axis >= 0 && x.Shape[axis] != 1 {
		return x.DynamicSlice(resized(x.Shape, axis, b.height), x.Starts(b.first, axis)...)
	}
	return x
}

// whole gives matrices the call's stack.
func (b *queryBlock) whole(x *hlo.Value) *hlo.Value {
	return x.Broadcast(slices.Concat(b.stack, x.Shape[x.Rank()-2:]))
}

func (b *queryBlock) scaled(x *hlo.Value) *hlo.Value { return x.Mul(x.Like(b.c.Attrs.Float("scale"))) }

func (b *queryBlock) keyPositions(scores *hlo.Value) *hlo.Value {
	return numbered(b.c, scores.Shape[scores.Rank()-1:], 0)
}

func (b *queryBlock) scores() *hlo.Value {
	scores, mask := b.whole(b.scaled(matrixProduct(b.rows(0), b.c.In[1], false, true))), b.rows(3)
	none := scores.Like(math.Inf(-1))
	if mask.DType == tensor.Bool {
		scores = mask.Pick(scores, none)
	} else {
		scores = scores.Add(mask.Convert(scores.DType))
	}
	if b.c.Attrs.Bool("causal") {
		scores = b.positions().Is(hlo.GE, b.keyPositions(scores)).Pick(scores, none)
	}
	return scores
}

// dropped applies dropout to weights, or to their gradients.
func (b *queryBlock) dropped(x *hlo.Value) *hlo.Value {
	if b.c.Attrs.Float("dropout") == 0 {
		return x
	}
	return x.Mul(b.c.Compose(attention.DropoutFactors, b.rows(4), b.keyPositions(x), x))
}

// alongRows reduces the last axis to a size of 1.
func alongRows(x *hlo.Value, start float64, op string) *hlo.Value {
	return asCoordinates(x.Reduce([]int{x.Rank() - 1}, x.Like(start), combiningBy(op)))
}

func attend(c *hlo.Call) []*hlo.Value {
	dtype := c.DType(0)
	return inBlocks(c, []hlo.Type{c.Out(0), c.Out(1)}, 2, func(b *queryBlock) []*hlo.Value {
		scores := b.scores()
		peak, zero := alongRows(scores, math.Inf(-1), "maximum"), scores.Like(0)
		shift := peak.Is(hlo.EQ, peak.Like(math.Inf(-1))).Pick(zero, peak)
		weights := scores.Sub(shift).Unary("exponential")
		total := alongRows(weights, 0, "add")
		seesNone := total.Is(hlo.EQ, zero)
		share := seesNone.Pick(zero, total.Like(1).Div(total))
		sums := matrixProduct(b.dropped(weights).Convert(dtype), c.In[2], false, false)
		return []*hlo.Value{seesNone.Pick(zero, sums.Mul(share)).Convert(dtype), hlo.Concatenate(share.Rank()-1, shift, share)}
	})
}

func attendBack(c *hlo.Call) []*hlo.Value {
	dtype, wide := c.DType(0), c.In[6].DType
	results := []hlo.Type{c.Out(0), {DType: wide, Shape: c.Out(1).Shape}, {DType: wide, Shape: c.Out(2).Shape}}
	return lists.Map(inBlocks(c, results, 1, func(b *queryBlock) []*hlo.Value {
		statistics, gradients := b.rows(6), b.whole(b.rows(7))
		last := statistics.Rank() - 1
		weights := b.scores().Sub(statistics.Slice(last, 0, 1)).Unary("exponential").Mul(statistics.Slice(last, 1, 2))
		mean := alongRows(gradients.Convert(wide).Mul(b.rows(5).Convert(wide)), 0, "add")
		ofScores := weights.Mul(b.dropped(matrixProduct(gradients, c.In[2], false, true)).Sub(mean)).Convert(dtype)
		return []*hlo.Value{
			b.scaled(matrixProduct(ofScores, c.In[1], false, false)).Convert(dtype),
			b.scaled(b.sumOverQueries(ofScores, b.whole(b.rows(0)))),
			b.sumOverQueries(b.dropped(weights).Convert(dtype), gradients),
		}
	}), func(x *hlo.Value) *hlo.Value { return x.Convert(dtype) })
}

// sumOverQueries gives each key the sum of the queries' rows, weighted, over all the heads that share it.
func (b *queryBlock) sumOverQueries(weights, rows *hlo.Value) *hlo.Value {
	if b.fresh != nil {
		rows = b.fresh.Pick(rows, rows.Like(0))
	}
	if !b.c.Attrs.Bool("grouped") {
		return matrixProduct(weights, rows, true, false)
	}
	heads := len(b.stack) - 1
	merged := func(x *hlo.Value) *hlo.Value {
		return x.Reshape(slices.Concat(b.stack[:heads], tensor.Shape{1, b.stack[heads] * b.height, x.Shape[heads+2]})...)
	}
	return matrixProduct(merged(weights), merged(rows), true, false)
}
