package random

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		s, x := keyed(c), c.In[0]
		if x.Shape.Size() < 2 {
			return x
		}
		return take(x, permutations(s, x.Shape[0]))
	}, "StatelessShuffle")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		s, n := keyed(c), c.Ints(0)[0]
		return permutations(s, n).Convert(tensor.Int64).Reshape(c.Out(0).Shape...)
	}, "TwPermutations")
}

func take(x, rows *hlo.Value) *hlo.Value { return x.Gather(rows.Reshape(rows.Shape[0], 1), 0, 0) }

// permutations gives, end to end, the order in which each stream puts n rows.
//
// Step i of Fisher and Yates's method swaps row i with a later target, and keeps what was there. That is the
// target's own row, unless an earlier step had the same target and left its row there. So all steps can be taken at once.
func permutations(s stream, n int) *hlo.Value {
	b, size, index := s.key.Builder(), s.key.Shape.Size()*n, tensor.Int32
	if size >= 1<<31 {
		index = tensor.Int64
	}
	steps := b.Iota(hlo.Type{DType: index, Shape: tensor.Shape{size}}, 0)
	if size == 0 {
		return steps
	}
	words := interleave(s.skip(counting(b, (n+3)/4)).first()...).Slice(s.key.Rank()-1, 0, n)
	left := number(words, uint64(n)).Sub(counting(b, n).Convert(words.DType))
	targets := steps.Add(words.Binary("remainder", left).Convert(index).Reshape(size))

	sorted := hlo.Sort(0, []*hlo.Value{targets}, steps)
	previous := func(x *hlo.Value) *hlo.Value { return x.Pad(x.Like(-1), hlo.Margin{Before: 1, After: -1}) }
	kept := previous(sorted[0]).Is(hlo.EQ, sorted[0]).Pick(take(displaced(steps, targets), previous(sorted[1])), sorted[0])
	return greatestAt(sorted[1], kept).Binary("remainder", number(steps, uint64(n)))
}

// displaced gives the row that each step finds in its own place. Each round halves the chains of steps that brought it there.
func displaced(steps, targets *hlo.Value) *hlo.Value {
	none := steps.Like(-1)
	latest := greatestAt(targets, targets.Is(hlo.EQ, steps).Pick(none, steps))
	from := latest.Is(hlo.EQ, none).Pick(steps, latest)
	return steps.Builder().Iterate([]*hlo.Value{from, steps},
		func(v []*hlo.Value) *hlo.Value { return v[0].Is(hlo.NE, v[1]).Any() },
		func(v []*hlo.Value) []*hlo.Value { return []*hlo.Value{take(v[0], v[0]), v[0]} })[0]
}

// greatestAt gives for each place the greatest of the values that are sent to it, or -1.
func greatestAt(places, values *hlo.Value) *hlo.Value {
	const numbers = "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
	return values.Like(-1).Broadcast(values.Shape).Scatter(places.Reshape(places.Shape[0], 1), values, numbers, false,
		func(old, update *hlo.Value) *hlo.Value { return old.Binary("maximum", update) })
}
