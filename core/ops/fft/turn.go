package fft

import (
	"math"
	"math/bits"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwTurn multiplies its input by exp(-2πi·a·b/period), as a transform in several parts must between
// them. b runs along the last axis, and a does too, or is a column along the axis before.
func init() {
	ops.Register(ops.Def{
		Name: "TwTurn", Inputs: "input:T, a:int64, b:int64", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": tensor.Complexes},
		Defaults: ops.Attrs{"period": int64(1)}, Shape: turnShape, Axes: ops.Elementwise, Kernel: turn,
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			period := int64(b.Of.Attrs.Int("period"))
			steps := b.Cast(b.Op("FloorMod", b.Op("Mul", in[1], in[2]), b.Int(period)), tensor.Float64)
			angles := b.Op("Mul", steps, b.Like(steps, -2*math.Pi/float64(period)))
			roots := b.With("Complex", ops.Attrs{"Tout": tensor.Complex128}, b.Op("Cos", angles), b.Op("Sin", angles))
			return b.Op("Mul", in[0], b.Cast(roots, in[0].DType))
		},
	})
}

const maxPeriod = 1 << 42

func turnShape(c *ops.Call) error {
	x, a, b := c.In[0].Shape, c.In[1].Shape, c.In[2].Shape
	if period := c.Attrs.Int("period"); period < 1 || period > maxPeriod {
		return status.Invalidf("the period is %d, not from 1 to 2**42", period)
	}
	last := len(x) - 1
	if last < 0 || !b.Compatible(x[last:]) || !a.Compatible(x[last:]) && (last == 0 || !a.Compatible(tensor.Shape{x[last-1], 1})) {
		return status.Invalidf("factors of shapes %v and %v do not fit shape %v", a, b, x)
	}
	return ops.SameShape(c)
}

// rootTable gives any root of unity of one period as the product of a coarse and a fine one.
type rootTable struct {
	coarse, fine []complex128
	shift        int
	period       uint64
	reciprocal   uint64 // 2**64 / period, rounded down
}

func newRootTable(period int, take memory) *rootTable {
	shift := bits.Len(uint(period)) / 2
	t := &rootTable{take(period>>shift + 1), take(1 << shift), shift, uint64(period), math.MaxUint64 / uint64(period)}
	for j := range t.coarse {
		t.coarse[j] = root(j<<shift%period, period)
	}
	for j := range t.fine {
		t.fine[j] = root(j%period, period)
	}
	return t
}

// at returns root(j, period).
func (t *rootTable) at(j uint64) complex128 {
	return t.coarse[j>>(t.shift&63)] * t.fine[j&uint64(len(t.fine)-1)]
}

// reduced returns |a·b| modulo the period.
func (t *rootTable) reduced(a, b int64) uint64 {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	if high != 0 {
		return bits.Rem64(high, low, t.period)
	}
	quotient, _ := bits.Mul64(low, t.reciprocal) // at most one too small
	if low -= quotient * t.period; low >= t.period {
		low -= t.period
	}
	return low
}

func turn(c *ops.Call) error {
	var tables arena
	defer tables.release()
	table := newRootTable(c.Attrs.Int("period"), tables.take)
	out, err := c.Reuse(0, 0)
	if err != nil || out.Size() == 0 {
		return err
	}
	if out.DType() == tensor.Complex64 {
		turnAs[complex64](c, table)
	} else {
		turnAs[complex128](c, table)
	}
	return nil
}

func turnAs[T complex64 | complex128](c *ops.Call, table *rootTable) {
	in, out := tensor.Data[T](c.Args[0]), tensor.Data[T](c.Results[0])
	as, bs, column := tensor.Data[int64](c.Args[1]), tensor.Data[int64](c.Args[2]), len(c.In[1].Shape) == 2
	parallel.For(len(in), 1<<14, func(lo, hi int) {
		for lo < hi {
			start, a := lo%len(bs), as[lo/len(bs)%len(as)]
			for j := start; j < len(bs) && lo < hi; j, lo = j+1, lo+1 {
				if !column {
					a = as[j]
				}
				w := table.at(table.reduced(a, bs[j]))
				if a^bs[j] < 0 {
					w = complex(real(w), -imag(w))
				}
				out[lo] = T(complex128(in[lo]) * w)
			}
		}
	})
}
