package elementwise

import (
	"math"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/ops/vec"
)

func init() {
	unary("Sigmoid", sigmoid)
	unary("Relu", func(x num) num { return x.max(0) })
	unary("Relu6", func(x num) num { return x.max(0).min(6) })
	unary("Softplus", func(x num) num { return x.max(0).add(log1p(exp(x.abs().neg()))) })
	unary("Elu", func(x num) num { return x.unless(x.lt(0), expm1(x)) })
	register(func(c *hlo.Call, in []num) num {
		// A float attribute has single precision in TensorFlow.
		return in[0].mul(float64(float32(c.Attrs.Float("alpha")))).unless(in[len(in)-1].gt(0), in[0])
	}, "LeakyRelu", "LeakyReluGrad")

	binary("TanhGrad", func(y, dy num) num { return dy.mul(y.square().from(1)) })
	binary("SigmoidGrad", func(y, dy num) num { return dy.mul(y).mul(y.from(1)) })
	binary("SqrtGrad", func(y, dy num) num { return dy.mul(0.5).div(y) })
	binary("RsqrtGrad", func(y, dy num) num { return dy.mul(-0.5).mul(y).mul(y).mul(y) })
	binary("ReciprocalGrad", func(y, dy num) num { return dy.neg().mul(y).mul(y) })
	binary("ReluGrad", func(dy, x num) num { return onlyIf(x.gt(0), dy) })
	binary("Relu6Grad", func(dy, x num) num { return onlyIf(x.gt(0).and(x.lt(6)), dy) })
	binary("SoftplusGrad", func(dy, x num) num { return dy.mul(sigmoid(x)) })
	binary("EluGrad", func(dy, y num) num { return dy.mul(y.add(1).min(1)) })

	binary("DivNoNan", func(x, y num) num { return onlyIf(y.ne(0), x.div(y)) })
	binary("MulNoNan", func(x, y num) num { return onlyIf(y.ne(0), x.mul(y)) })
	binary("Xlogy", func(x, y num) num { return onlyIf(x.ne(0), x.mul(log(y))) })
	binary("Xdivy", func(x, y num) num { return onlyIf(x.ne(0), x.div(y)) })

	// The decompositions of these compute in float64, which is slow on most GPUs.
	gate := func(name string, factor, slope func(x num) num) {
		unary(name, func(x num) num { return x.mul(factor(x)) })
		binary(name+"Grad", func(dy, x num) num { return dy.mul(slope(x)) })
	}
	gate("TwSilu", sigmoid, func(x num) num { return logisticSlope(x, x) })
	gate("TwGelu", normal, func(x num) num { return normal(x).add(x.mul(exp(x.square().mul(-0.5))).mul(vec.PeakDensity)) })
	gate("TwGeluTanh", func(x num) num { return sigmoid(cubic(x, 1)) }, func(x num) num { return logisticSlope(cubic(x, 1), cubic(x, 3)) })
}

func onlyIf(condition, x num) num { return x.like(0).unless(condition, x) }

// sigmoid is spelt out, since a backend may make its own from tanh, which loses the lower tail.
func sigmoid(x num) num { return exp(x.neg()).add(1).into(1) }

// logisticSlope is the derivative of x sigmoid(u), given x du/dx.
func logisticSlope(u, rate num) num {
	tail := exp(u.abs().neg())
	larger := tail.add(1).into(1)
	smaller := tail.mul(larger)
	return larger.unless(u.lt(0), smaller).mul(rate.mul(smaller.unless(u.lt(0), larger)).add(1))
}

func normal(x num) num { return erfc(x.mul(-1 / math.Sqrt2)).mul(0.5) }

// cubic is the polynomial u of TwGeluTanh, or with a factor of 3, x times its derivative.
func cubic(x num, factor float64) num {
	const saturated = 30
	x = x.min(saturated).max(-saturated)
	return x.mul(x.square().mul(factor * vec.GeluCubic).add(vec.GeluLinear))
}
