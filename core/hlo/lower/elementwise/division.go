package elementwise

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	binary("FloorDiv", floorQuotient)
	binary("FloorMod", modulo)
	binary("TwGcd", gcd)
}

// quotient and remainder of integers are 0 if the divisor is.
func quotient(x, y num) num { return x.div(y).unless(y.eq(0), 0) }

func remainder(x, y num) num {
	if tensor.Integers.Has(y.DType) {
		y = y.unless(y.eq(0), 1)
	}
	return x.binary("remainder", y)
}

// opposes reports whether a remainder r lacks the sign of its divisor.
func opposes(r, y num) num { return r.ne(0).and(r.lt(0).xor(y.lt(0))) }

func modulo(x, y num) num {
	r := remainder(x, y)
	if r = r.unless(opposes(r, y), r.add(y)); tensor.Integers.Has(x.DType) {
		return r
	}
	return r.unless(r.eq(0), y.like(0).withSignOf(y))
}

func floorQuotient(x, y num) num {
	r := remainder(x, y)
	if tensor.Integers.Has(x.DType) {
		return quotient(x, y).sub(opposes(r, y).to(x.DType))
	}
	q, plain := x.sub(r).div(y), x.div(y)
	q = q.unless(opposes(r, y), q.sub(1))
	floor := q.unary("floor")
	floor = floor.unless(q.sub(floor).gt(0.5), floor.add(1))
	return plain.unless(x.finite().and(y.finite()).and(x.ne(0)).and(y.ne(0)), floor.withSignOf(plain))
}

// gcd takes steps of Euclid's until every pair is done.
func gcd(x, y num) num {
	last := x.Builder().Iterate(hlo.Together(x.Value, y.Value),
		func(pair []*hlo.Value) *hlo.Value { return num{pair[1]}.ne(0).Any() },
		func(pair []*hlo.Value) []*hlo.Value {
			x, y := num{pair[0]}, num{pair[1]}
			return []*hlo.Value{y.unless(y.eq(0), x).Value, remainder(x, y).Value}
		})
	return magnitude(num{last[0]})
}
