package elementwise

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	binary("AddV2", add)
	binary("Add", add)
	binary("Sub", subtract)
	binary("Mul", multiply)
	binary("RealDiv", divide)
	binary("Div", divide)
	binary("SquaredDifference", func(x, y num) num { return x.sub(y).square() })
	unary("Square", func(x num) num { return multiply(x, x) })
	unary("Reciprocal", reciprocal)
	unary("Neg", negate)
	unary("Abs", magnitude)
	unary("Sign", sign)
	for name, op := range map[string]string{"Floor": "floor", "Ceil": "ceil", "Round": "round_nearest_even"} {
		unary(name, func(x num) num {
			if !tensor.Inexact.Has(x.DType) {
				return x
			}
			return byParts(func(in ...num) num { return in[0].unary(op) }, x)
		})
	}
	for name, op := range map[string]string{
		"Maximum": "maximum", "Minimum": "minimum", "LogicalAnd": "and", "LogicalOr": "or",
		"BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor", "LeftShift": "shift_left",
	} {
		binary(name, func(x, y num) num { return x.binary(op, y) })
	}
	unary("LogicalNot", num.not)
	unary("Invert", num.not)
	binary("RightShift", num.shiftedRight)

	for name, direction := range map[string]hlo.Direction{
		"Equal": hlo.EQ, "NotEqual": hlo.NE, "Less": hlo.LT, "LessEqual": hlo.LE, "Greater": hlo.GT, "GreaterEqual": hlo.GE,
	} {
		binary(name, func(x, y num) num { return x.is(direction, y) })
	}
	unary("IsNan", func(x num) num { return inSomePart(num.isNaN, x) })
	unary("IsInf", func(x num) num { return inSomePart(num.infinite, x) })
	unary("IsFinite", func(x num) num { return inSomePart(func(part num) num { return part.finite().not() }, x).not() })

	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Pick(c.In[1], c.In[2]) }, "SelectV2")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return c.In[0].BroadcastAlong(c.In[1].Shape, hlo.Axes(0, c.In[0].Rank())...).Pick(c.In[1], c.In[2])
	}, "Select")
	hlo.RegisterOne(addN, "AddN")
	register(biasAdd, "BiasAdd")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Like(0).Broadcast(c.In[0].Shape) }, "ZerosLike")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return c.In[0].Like(1).Broadcast(c.In[0].Shape) }, "OnesLike")
}

func add(x, y num) num {
	if x.DType == tensor.Bool {
		return x.or(y)
	}
	return byParts(func(in ...num) num { return in[0].add(in[1]) }, x, y)
}

func subtract(x, y num) num { return byParts(func(in ...num) num { return in[0].sub(in[1]) }, x, y) }

func multiply(x, y num) num {
	switch {
	case x.DType == tensor.Bool:
		return x.and(y)
	case x.isComplex():
		return x.wide().times(y.wide()).as(x.DType)
	}
	return x.mul(y)
}

func divide(x, y num) num {
	switch {
	case tensor.Integers.Has(x.DType):
		return quotient(x, y)
	case x.isComplex():
		return x.wide().over(y.wide()).as(x.DType)
	}
	return x.div(y)
}

func reciprocal(x num) num { return divide(x.like(1), x) }

func negate(x num) num {
	if tensor.Unsigned.Has(x.DType) {
		return x.from(0)
	}
	return x.neg()
}

func magnitude(x num) num {
	if (tensor.Unsigned | tensor.Bools).Has(x.DType) {
		return x
	}
	return x.abs()
}

func sign(x num) num {
	switch {
	case x.isComplex():
		return complexSign(x.wide()).as(x.DType)
	case tensor.Unsigned.Has(x.DType):
		return x.min(1)
	}
	return x.unary("sign").unless(x.eq(0), 0)
}

func (x num) shiftedRight(count num) num {
	if tensor.Signed.Has(x.DType) {
		return x.binary("shift_right_arithmetic", count)
	}
	return x.binary("shift_right_logical", count)
}

// addN rounds after each term, as its kernel does.
func addN(c *hlo.Call) *hlo.Value {
	sum := c.In[0]
	for _, term := range c.In[1:] {
		sum = c.Apply("AddV2", nil, sum, term)
	}
	return sum
}

func biasAdd(c *hlo.Call, in []num) num {
	value, bias := in[0], in[1]
	if c.Attrs.Str("data_format") == "NCHW" {
		bias = num{bias.Reshape(slices.Concat(bias.Shape, slices.Repeat([]int{1}, value.Rank()-2))...)}
	}
	return add(value, bias)
}
