package elementwise

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return cast(num{c.In[0]}, c.DType(0)).Value }, "Cast")
	hlo.RegisterOne(bitcast, "Bitcast")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return nextAfter(num{c.In[0]}, num{c.In[1]}).Value }, "NextAfter")
}

func cast(x num, to tensor.DType) num {
	switch {
	case x.DType == to:
		return x
	case to == tensor.Bool:
		return inSomePart(func(part num) num { return part.ne(0) }, x)
	case x.isComplex() && tensor.Complexes.Has(to):
		return x.parts().as(to)
	case x.isComplex():
		return cast(x.parts().re, to)
	case tensor.Complexes.Has(to):
		re := cast(x, to.Real())
		return cplx{re, re.like(0)}.as(to)
	case tensor.Halves.Has(x.DType):
		return cast(x.to(tensor.Float32), to)
	case tensor.Halves.Has(to) && (x.DType == tensor.Float32 || x.DType.Size() <= 2):
		return x.to(tensor.Float32).to(to)
	case tensor.Halves.Has(to):
		return roundToOdd(x.to(tensor.Float64)).to(to)
	case tensor.Floats.Has(x.DType) && tensor.Integers.Has(to):
		return truncate(x, to)
	}
	return x.to(to)
}

// truncate gives what x86-64 does for floats out of range, where XLA would saturate. So -1.0 becomes 255 as a uint8.
func truncate(x num, to tensor.DType) num {
	through, limit := tensor.Int32, 0x1p31
	if to.Size() == 8 || to == tensor.Uint32 {
		through, limit = tensor.Int64, 0x1p63
	}
	signed := func(x num) num {
		whole := x.to(through)
		return num{whole.Lowest()}.unless(x.abs().lt(limit), whole)
	}
	whole := signed(x)
	if to == tensor.Uint64 {
		whole = signed(x.sub(limit)).or(num{whole.Lowest()}).unless(x.lt(limit), whole)
	}
	return whole.to(to)
}

// roundToOdd narrows float64 to float32 so that rounding the result again, to 16 bits, equals rounding x once.
func roundToOdd(x num) num {
	rounded := x.to(tensor.Float32)
	got, want, bits := rounded.to(tensor.Float64).abs(), x.abs(), rounded.bits()
	return rounded.withBits(bits.unless(got.gt(want), bits.sub(1).or(1)).unless(got.lt(want), bits.or(1)))
}

// bitcast goes through reals, which are all that StableHLO's takes.
func bitcast(c *hlo.Call) *hlo.Value {
	x, out := c.In[0], c.Out(0)
	switch {
	case x.DType == tensor.Bool:
		x = x.Convert(tensor.Uint8)
	case tensor.Complexes.Has(x.DType):
		re, im := x.Reshape(x.Shape.Size(), 1).Parts()
		x = hlo.Concatenate(1, re, im)
	}
	part := out.DType.Real()
	count, from, to := out.Bytes()/part.Size(), x.DType.Size(), part.Size()
	operand, result := tensor.Shape{count}, tensor.Shape{count}
	if from < to {
		operand = tensor.Shape{count, to / from}
	} else if from > to {
		operand, result = tensor.Shape{x.Shape.Size()}, tensor.Shape{x.Shape.Size(), from / to}
	}
	x = c.Emit("bitcast_convert", hlo.Type{DType: part, Shape: result}, "", x.Reshape(operand...))
	if part != out.DType {
		x = x.Reshape(count/2, 2)
		x = hlo.Complex(x.Slice(1, 0, 1), x.Slice(1, 1, 2))
	}
	return x.Reshape(out.Shape...)
}

// nextAfter works on bits, so a device that flushes subnormals gives them all the same.
func nextAfter(from, towards num) num {
	x, y, infinity := from.bits(), towards.bits(), int(from.DType.Infinity())
	a, b := x.and(num{x.Highest()}), y.and(num{y.Highest()})
	return from.withBits(x.add(1).unless(a.gt(b).or(x.xor(y).lt(0)), x.sub(1)).unless(a.eq(0), y.xor(b).or(1)).
		unless(b.gt(infinity).or(x.eq(y)).or(a.or(b).eq(0)), y).unless(a.gt(infinity), x))
}
