// Package elementwise lowers the ops of core/ops/elementwise, with the special values of their kernels.
//
// Of a device's own functions it uses only the few that every backend has to full accuracy.
package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// num is a value to write formulas with. An operand of its methods is a num, or an int or float64 constant.
type num struct{ *hlo.Value }

var (
	inf = math.Inf(1)
	nan = math.NaN()
)

func (x num) like(operand any) num {
	switch operand := operand.(type) {
	case int:
		return num{hlo.Scalar(x.Builder(), x.DType, operand)}
	case float64:
		return num{x.Like(operand)}
	}
	return operand.(num)
}

func (x num) binary(op string, y any) num { return num{x.Binary(op, x.like(y).Value)} }
func (x num) unary(op string) num         { return num{x.Unary(op)} }
func (x num) to(dtype tensor.DType) num   { return num{x.Convert(dtype)} }

// hidden keeps the compiler from merging a function with what made its argument, as in log(exp(x)).
func (x num) hidden() num { return num{x.Hidden()} }

func (x num) add(y any) num { return num{x.Plus(x.like(y).Value)} }
func (x num) sub(y any) num { return num{x.Minus(x.like(y).Value)} }
func (x num) mul(y any) num { return num{x.Times(x.like(y).Value)} }
func (x num) div(y any) num { return num{x.Over(x.like(y).Value)} }
func (x num) max(y any) num { return x.binary("maximum", y) }
func (x num) min(y any) num { return x.binary("minimum", y) }
func (x num) and(y any) num { return x.binary("and", y) }
func (x num) or(y any) num  { return x.binary("or", y) }
func (x num) xor(y any) num { return x.binary("xor", y) }

// from is y - x, and into is y / x.
func (x num) from(y any) num { return x.like(y).sub(x) }
func (x num) into(y any) num { return x.like(y).div(x) }

func (x num) is(direction hlo.Direction, y any) num {
	return num{x.Compare(direction, x.like(y).Value)}
}

func (x num) eq(y any) num { return x.is(hlo.EQ, y) }
func (x num) ne(y any) num { return x.is(hlo.NE, y) }
func (x num) lt(y any) num { return x.is(hlo.LT, y) }
func (x num) gt(y any) num { return x.is(hlo.GT, y) }

func (x num) not() num      { return x.unary("not") }
func (x num) neg() num      { return x.unary("negate") }
func (x num) abs() num      { return x.unary("abs") }
func (x num) square() num   { return x.mul(x) }
func (x num) isNaN() num    { return x.ne(x) }
func (x num) infinite() num { return x.abs().eq(inf) }
func (x num) finite() num   { return x.abs().lt(inf) }

// unless gives y where the condition holds, and x elsewhere. So of several in a row, the last that holds wins.
func (x num) unless(condition num, y any) num { return num{condition.Pick(x.like(y).Value, x.Value)} }

// bits returns those of floats, as signed integers.
func (x num) bits() num {
	return num{x.Bitcast(map[int]tensor.DType{2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}[x.DType.Size()])}
}

func (x num) withBits(bits num) num { return num{bits.Bitcast(x.DType)} }

func (x num) withSignOf(y num) num {
	size := x.abs()
	return size.unless(y.bits().lt(0), size.neg())
}

// either picks a constant by the precision of x.
func (x num) either(single, double float64) float64 {
	if x.DType == tensor.Float64 {
		return double
	}
	return single
}

// register gives ops a formula that takes 16-bit floats as float32, and rounds its result to the op's dtype.
func register(formula func(c *hlo.Call, in []num) num, names ...string) {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		return formula(c, lists.Map(c.In, func(v *hlo.Value) num { return num{v.Widened()} })).Convert(c.DType(0))
	}, names...)
}

func unary(name string, formula func(x num) num) {
	register(func(_ *hlo.Call, in []num) num { return formula(in[0]) }, name)
}

func binary(name string, formula func(x, y num) num) {
	register(func(_ *hlo.Call, in []num) num { return formula(in[0], in[1]) }, name)
}
