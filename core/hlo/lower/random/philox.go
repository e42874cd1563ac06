// Package random lowers the stateless draws, with the very words that core/ops/random takes for each element.
// XLA's own generator does not promise an order of its words.
package random

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// stream is an endless list of blocks of four words for each element of its uint64 values, which broadcast together.
type stream struct {
	key       *hlo.Value
	low, high *hlo.Value // the counter of the first block
}

// block holds a uint32 value for each word.
type block = []*hlo.Value

// number returns a scalar of x's dtype.
func number(x *hlo.Value, n uint64) *hlo.Value { return hlo.Scalar(x.Builder(), x.DType, n) }

// keyed returns the streams of inputs 1 and 2. They have a last axis of size 1, for positions to broadcast along.
func keyed(c *hlo.Call) stream {
	c.Elements(3) // the shape rule checks the algorithm
	return streamOf(c.In[1], c.In[2])
}

func streamOf(key, counter *hlo.Value) stream {
	last := counter.Rank() - 1
	return stream{key, counter.Slice(last, 0, 1), counter.Slice(last, 1, 2)}
}

// counting returns the uint64 numbers from 0 up to n.
func counting(b *hlo.Builder, n int) *hlo.Value {
	return b.Iota(hlo.Type{DType: tensor.Uint64, Shape: tensor.Shape{n}}, 0)
}

// skip returns the stream without its first blocks.
func (s stream) skip(blocks *hlo.Value) stream {
	low := s.low.Add(blocks)
	return stream{s.key, low, s.high.Add(low.Is(hlo.LT, blocks).Convert(tensor.Uint64))}
}

func split(x *hlo.Value) (low, high *hlo.Value) {
	return x.Convert(tensor.Uint32), x.Binary("shift_right_logical", number(x, 32)).Convert(tensor.Uint32)
}

func wide(low, high *hlo.Value) *hlo.Value {
	low, high = low.Convert(tensor.Uint64), high.Convert(tensor.Uint64)
	return low.Or(high.Binary("shift_left", number(high, 32)))
}

// first returns the first block, by Philox4x32-10.
func (s stream) first() block {
	const (
		rounds                   = 10
		multiplier0, multiplier1 = 0xD2511F53, 0xCD9E8D57
		keyStep0, keyStep1       = 0x9E3779B9, 0xBB67AE85
	)
	product := func(x *hlo.Value, by uint64) (low, high *hlo.Value) {
		return split(x.Convert(tensor.Uint64).Mul(number(s.key, by)))
	}
	a, b := split(s.low)
	c, d := split(s.high)
	k0, k1 := split(s.key)
	for round := range uint64(rounds) {
		pLow, pHigh := product(a, multiplier0)
		qLow, qHigh := product(c, multiplier1)
		a = qHigh.Binary("xor", b).Binary("xor", k0.Add(number(k0, round*keyStep0)))
		c = pHigh.Binary("xor", d).Binary("xor", k1.Add(number(k1, round*keyStep1)))
		b, d = qLow, pLow
	}
	return hlo.Together(a, b, c, d)
}

// interleave takes an element from each value in turn, along their last axis. It selects, since
// each operand of a concatenation would be compiled with a generator of its own.
func interleave(values ...*hlo.Value) *hlo.Value {
	shape := slices.Clone(values[0].Shape)
	turn := values[0].Builder().Iota(hlo.Type{DType: tensor.Int32, Shape: slices.Concat(shape, []int{len(values)})}, len(shape))
	var mixed *hlo.Value
	for i, v := range values {
		if v = v.BroadcastAlong(turn.Shape, hlo.Axes(0, len(shape))...); i > 0 {
			v = turn.Is(hlo.EQ, number(turn, uint64(i))).Pick(v, mixed)
		}
		mixed = v
	}
	shape[len(shape)-1] *= len(values)
	return mixed.Reshape(shape...)
}
