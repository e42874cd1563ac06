package random

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// draw asks for the elements that some blocks of a stream stand for.
type draw struct {
	stream
	dtype tensor.DType
	// There are so many blocks, from the one whose number is start.
	blocks int
	start  *hlo.Value
	// from and to bound integers.
	from, to *hlo.Value
}

// distributions is by stateless op. Each gives the elements along a last axis, in a dtype that converts to the draw's.
var distributions = map[string]func(draw) *hlo.Value{
	"StatelessRandomUniformV2": uniform, "StatelessRandomNormalV2": normal, "StatelessTruncatedNormalV2": truncatedNormal,
	"StatelessRandomUniformIntV2": integers, "StatelessRandomUniformFullIntV2": fullIntegers,
}

// perBlock counts the elements that a block makes.
func (d draw) perBlock() int { return 16 / max(d.dtype.Size(), 4) }

func (d draw) positions() *hlo.Value { return counting(d.start.Builder(), d.blocks).Add(d.start) }

func (d draw) words() block { return d.skip(d.positions()).first() }

// fractions gives numbers in [0, 1) with the precision of dtype: two of float64, or else four of float32.
func fractions(words block, dtype tensor.DType) []*hlo.Value {
	float, steps := tensor.Float32, uint64(1)<<dtype.FractionBits()
	if dtype == tensor.Float64 {
		float, words = dtype, block{wide(words[1], words[0]), wide(words[3], words[2])}
	}
	return lists.Map(words, func(word *hlo.Value) *hlo.Value {
		step := word.And(number(word, steps-1)).Convert(float)
		return step.Times(step.Like(1 / float64(steps)))
	})
}

func uniform(d draw) *hlo.Value { return interleave(fractions(d.words(), d.dtype)...) }

// normals transforms a block as Box and Muller do, computing in the given precision.
func (d draw) normals(words block, precision tensor.DType) (values []*hlo.Value) {
	drawn := tensor.Float32
	if d.dtype == tensor.Float64 {
		drawn = d.dtype
	}
	for pair := range slices.Chunk(fractions(words, drawn), 2) {
		u, turn := pair[0].Convert(precision), pair[1].Convert(tensor.Float64)
		turn = turn.Times(turn.Like(2 * math.Pi)).Convert(drawn).Convert(precision)
		radius := u.Binary("maximum", u.Like(1e-7)).Unary("log").Times(u.Like(-2)).Unary("sqrt")
		values = append(values, radius.Times(turn.Unary("sine")), radius.Times(turn.Unary("cosine")))
	}
	return values
}

func normal(d draw) *hlo.Value {
	if d.dtype == tensor.Float64 {
		return interleave(d.normals(d.words(), d.dtype)...)
	}
	return interleave(d.normals(d.words(), tensor.Float32)...)
}

// truncatedNormal goes along a stretch of the stream for each block, until that has enough numbers below 2.
// It computes in float64, so that it keeps the ones that the kernel keeps.
func truncatedNormal(d draw) *hlo.Value {
	const blocksPerElement = 64
	per, b := d.perBlock(), d.key.Builder()
	own := d.skip(d.positions().Mul(number(d.key, uint64(per*blocksPerElement))))
	zeros := func(dtype tensor.DType) *hlo.Value { return b.Zeros(hlo.Type{DType: dtype, Shape: own.low.Shape}) }
	first := append([]*hlo.Value{d.key.Like(0), zeros(tensor.Int32)}, slices.Repeat([]*hlo.Value{zeros(tensor.Float64)}, per)...)
	last := b.Iterate(first,
		func(v []*hlo.Value) *hlo.Value { return v[1].Is(hlo.LT, number(v[1], uint64(per))).Any() },
		func(v []*hlo.Value) []*hlo.Value {
			turn, found, kept := v[0], v[1], slices.Clone(v[2:])
			// Without the barrier, each of the loop's values would draw the block again.
			drawn := interleave(d.normals(own.skip(turn).first(), tensor.Float64)...)
			drawn = b.Emit("optimization_barrier", drawn.Type, "", drawn).Reshape(found.Shape.Size(), per)
			for column := range per {
				x := drawn.Slice(1, column, column+1).Reshape(found.Shape...)
				fits := x.Unary("abs").Is(hlo.LT, x.Like(2))
				for i := range kept {
					kept[i] = fits.And(found.Is(hlo.EQ, number(found, uint64(i)))).Pick(x, kept[i])
				}
				found = found.Add(fits.Convert(found.DType))
			}
			return append([]*hlo.Value{turn.Add(turn.Like(1)), found}, kept...)
		})
	return interleave(last[2:]...)
}

func fullIntegers(d draw) *hlo.Value {
	words := d.words()
	if d.perBlock() == 2 {
		return interleave(wide(words[0], words[1]), wide(words[2], words[3]))
	}
	return interleave(words...)
}

func integers(d draw) *hlo.Value {
	words := fullIntegers(d)
	// An empty range has failed its check, but must not make a loop endless.
	span := d.from.Is(hlo.LT, d.to).Pick(d.to.Sub(d.from), d.to.Like(1)).Convert(words.DType)
	if d.perBlock() == 2 {
		words = d.unbiased(words, span)
	}
	return words.Binary("remainder", span).Convert(d.dtype).Add(d.from)
}

// unbiased draws again, under other keys, the 64-bit words that lie in the last, incomplete run of span numbers.
func (d draw) unbiased(words, span *hlo.Value) *hlo.Value {
	b, highest := span.Builder(), span.Highest().Sub(span.Like(0).Sub(span).Binary("remainder", span))
	return b.Iterate([]*hlo.Value{words, d.key},
		func(v []*hlo.Value) *hlo.Value { return v[0].Is(hlo.GT, highest).Any() },
		func(v []*hlo.Value) []*hlo.Value {
			spare := stream{v[1].Add(span.Like(1)), d.low, d.high}
			fresh := spare.skip(counting(b, 2*d.blocks).Add(d.start.Add(d.start))).first()
			return []*hlo.Value{v[0].Is(hlo.GT, highest).Pick(wide(fresh[0], fresh[1]), v[0]), spare.key}
		})[0]
}
