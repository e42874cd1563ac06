package elementwise

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(func(c *hlo.Call, in []num) num {
		switch x, y := in[0], in[1]; {
		case x.isComplex():
			return complexPow(x.wide(), y.wide()).as(x.DType)
		case tensor.Integers.Has(x.DType):
			return integerPow(c, x, y)
		default:
			return pow(x, y).unless(y.eq(2), x.square()) // which a device's own need not give exactly
		}
	}, "Pow")
}

func pow(x, y num) num { return x.hidden().binary("power", y) }

// integerPow squares repeatedly. XLA's own looks only at the exponent's lowest bits.
func integerPow(c *hlo.Call, x, y num) num {
	if n, known := smallExponent(c); known {
		result := x.like(1)
		for ; n > 0; n, x = n>>1, x.square() {
			if n&1 != 0 {
				result = result.mul(x)
			}
		}
		return num{result.Broadcast(c.Out(0).Shape)}
	}
	if tensor.Signed.Has(y.DType) && c.Out(0).Bytes() > 0 {
		c.Require(y.is(hlo.GE, 0).Value, nil, func(int64) error {
			return status.Invalidf("integers cannot be raised to negative powers; cast the base to a float")
		})
	}
	last := c.Iterate(append(hlo.Together(x.Like(1), x.Broadcast(c.Out(0).Shape)), y.Value),
		func(v []*hlo.Value) *hlo.Value { return num{v[2]}.gt(0).Any() },
		func(v []*hlo.Value) []*hlo.Value {
			result, x, n := num{v[0]}, num{v[1]}, num{v[2]}
			return []*hlo.Value{result.unless(n.and(1).ne(0), result.mul(x)).Value, x.square().Value, n.shiftedRight(n.like(1)).Value}
		})
	return num{last[0]}
}

// smallExponent returns input 1 if that is one constant from 0 to 127, which needs neither a check nor a loop.
func smallExponent(c *hlo.Call) (n byte, known bool) {
	if c.In[1].Shape.Size() != 1 || c.Constant(1) == nil {
		return 0, false
	}
	bytes := c.Constant(1).Bytes()
	return bytes[0], bytes[0] < 128 && !slices.ContainsFunc(bytes[1:], func(b byte) bool { return b != 0 })
}

// complexPow multiplies where the exponent is whole and below 100.
func complexPow(x, y cplx) cplx {
	one, size := y.re.like(1), y.re.abs()
	whole := y.im.eq(0).and(size.eq(size.unary("floor"))).and(size.lt(100))
	n, product := size.min(100).to(tensor.Int32), cplx{one, one.like(0)}
	for bit, square := 1, x; bit < 100; bit, square = 2*bit, square.times(square) {
		// Multiplying by the first 1 would turn infinities into NaNs.
		next := product.times(square).unless(n.and(bit-1).eq(0), square.re, square.im)
		product = product.unless(n.and(bit).ne(0), next.re, next.im)
	}
	inverse := cplx{one, one.like(0)}.over(product)
	product = product.unless(y.re.lt(0), inverse.re, inverse.im)
	return complexExp(y.times(complexLog(x))).unless(whole, product.re, product.im).
		unless(x.isZero().and(y.isZero().not()), nan, nan).unless(x.isZero().and(y.re.gt(0)), 0, 0)
}
