package elementwise

import "math"

// These follow the kernels' functions of the same names, whose special values and branch cuts XLA's own lack.
// The parts are float64.

// huge is a size beside which 1 vanishes, and whose square is still finite.
const huge = 0x1p500

func (z cplx) isHuge() num { return z.re.abs().gt(huge).or(z.im.abs().gt(huge)) }

// rotated turns a hyperbolic function f into its circular twin, -i f(iz).
func rotated(f func(cplx) cplx) func(cplx) cplx {
	return func(z cplx) cplx {
		w := f(z.timesI())
		return cplx{w.im, w.re.neg()}
	}
}

// unit is 1 with the sign of x.
func unit(x num) num { return x.like(1).withSignOf(x) }

func complexSign(z cplx) cplx {
	x, y := z.re, z.im
	largest := x.abs().max(y.abs())
	a, b := x.div(largest), y.div(largest)
	size := hypot(a, b)
	return cplx{a.div(size), b.div(size)}.
		unless(y.infinite().and(x.finite()), 0, unit(y)).unless(x.infinite().and(y.finite()), unit(x), 0).unless(z.isZero(), 0, 0)
}

func complexSqrt(z cplx) cplx {
	x, y := z.re, z.im
	tiny := x.abs().max(y.abs()).lt(1 / huge)
	factor := x.like(1).unless(tiny, 0x1p200).unless(z.isHuge(), 0.25)
	a, b := x.abs().mul(factor), y.abs().mul(factor)
	larger := sqrt(a.add(hypot(a, b)).mul(0.5)).mul(x.like(1).unless(tiny, 0x1p-100).unless(z.isHuge(), 2))
	smaller := y.abs().div(larger.add(larger))
	root := cplx{larger, smaller}.unless(x.lt(0), smaller, larger).unless(z.isZero(), 0, 0).unless(y.infinite(), inf, inf)
	return cplx{root.re, root.im.withSignOf(y)}
}

func complexExp(z cplx) cplx {
	x, y := z.re, z.im
	wild := y.finite().not()
	w := cplx{timesExp(cos(y), x), timesExp(sin(y), x).unless(y.eq(0), y)}
	return w.unless(x.eq(inf).and(wild), inf, nan).unless(x.eq(-inf).and(wild), 0, 0)
}

func complexExpm1(z cplx) cplx {
	x, y := z.re, z.im
	w, excess, half := complexExp(z), expm1(x), sin(y.mul(0.5))
	re := w.re.sub(1).unless(x.abs().lt(1), excess.mul(cos(y)).sub(half.square().mul(2)))
	return cplx{re.unless(y.eq(0), excess).unless(z.isZero(), 0), w.im}
}

// logHypot returns log |z|.
func logHypot(z cplx) num {
	long, short := z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs())
	tiny := long.lt(1 / huge)
	factor := long.like(1).unless(tiny, 0x1p200).unless(z.isHuge(), 0.5)
	shift := long.like(0).unless(tiny, -200*math.Ln2).unless(z.isHuge(), math.Ln2)
	near := log1p(short.square().add(long.sub(1).mul(long.add(1)))).mul(0.5)
	return log(hypot(z.re.mul(factor), z.im.mul(factor))).add(shift).unless(long.gt(0.5).and(long.lt(2)), near)
}

func complexLog(z cplx) cplx { return cplx{logHypot(z), atan2(z.im, z.re)} }

func scaledLog(factor float64) func(cplx) cplx {
	return func(z cplx) cplx {
		w := complexLog(z)
		return cplx{w.re.mul(factor), w.im.mul(factor)}
	}
}

func complexLog1p(z cplx) cplx {
	x, y := z.re, z.im
	w := complexLog(cplx{x.add(1), y})
	return cplx{w.re.unless(x.abs().max(y.abs()).lt(0.5), log1p(x.mul(x.add(2)).add(y.square())).mul(0.5)), w.im}
}

// hyperbolic returns c cosh(x) and s sinh(x), without overflowing early.
func hyperbolic(x, c, s num) (timesCosh, timesSinh num) {
	large, reduced := x.abs().gt(nearOverflow(x)), x.abs().sub(math.Ln2)
	return c.mul(cosh(x)).unless(large, timesExp(c, reduced)), s.mul(sinh(x)).unless(large, timesExp(s, reduced).mul(unit(x)))
}

func complexSinh(z cplx) cplx {
	x, y := z.re, z.im
	im, re := hyperbolic(x, sin(y), cos(y))
	return cplx{re, im}.unless(y.eq(0), sinh(x), y).unless(y.finite().not().and(x.eq(0).or(x.infinite())), x, nan)
}

func complexCosh(z cplx) cplx {
	x, y := z.re, z.im
	re, im := hyperbolic(x, cos(y), sin(y))
	wild := y.finite().not()
	return cplx{re, im}.unless(y.eq(0), cosh(x), y.mul(unit(x))).unless(wild.and(x.infinite()), inf, nan).unless(wild.and(x.eq(0)), nan, 0)
}

func complexTanh(z cplx) cplx {
	x, y := z.re, z.im
	t, s := tan(y), sinh(x)
	secant2 := t.square().add(1)
	scale := secant2.mul(s).mul(s).add(1)
	return cplx{secant2.mul(s).mul(sqrt(s.square().add(1))).div(scale), t.div(scale)}.
		unless(x.abs().gt(22).and(y.finite()), unit(x), t.div(secant2).mul(4).mul(exp(x.abs().mul(-2)))).
		unless(y.finite().not().and(x.eq(0)), x, nan).
		unless(x.infinite(), unit(x), y.like(0).withSignOf(y)).
		unless(y.eq(0), tanh(x), y)
}

func complexAcos(z cplx) cplx {
	w := complexAcosh(z)
	return cplx{w.im.abs(), w.re.withSignOf(z.im.neg())}
}

func complexAcosh(z cplx) cplx {
	x, y := z.re, z.im
	below, above := complexSqrt(cplx{x.sub(1), y}), complexSqrt(cplx{x.add(1), y})
	return cplx{asinh(below.re.mul(above.re).add(below.im.mul(above.im))), atan2(below.im, above.re).mul(2)}.
		unless(x.eq(0).and(y.isNaN()), nan, math.Pi/2).unless(z.isHuge(), logHypot(z).add(math.Ln2), atan2(y, x))
}

func complexAsinh(z cplx) cplx {
	x, y := z.re, z.im
	p, q := complexSqrt(cplx{y.add(1), x.neg()}), complexSqrt(cplx{y.from(1), x})
	re := asinh(p.re.mul(q.im).sub(q.re.mul(p.im)).unless(y.eq(0), x))
	across := p.re.mul(q.re).sub(p.im.mul(q.im)).unless(z.isHuge(), x.abs())
	return cplx{re.unless(z.isHuge(), logHypot(z).add(math.Ln2).withSignOf(x)), atan2(y, across).unless(y.eq(0), y)}
}

func complexAtanh(z cplx) cplx {
	x, y := z.re, z.im
	a, size := x.abs(), hypot(x.mul(0.5), y.mul(0.5))
	gap, right := a.from(1), y.mul(0).add(math.Pi/2)
	w := cplx{log1p(a.mul(4).div(gap.square().add(y.square()))).mul(0.25), atan2(y.add(y), gap.mul(a.add(1)).sub(y.square())).mul(0.5)}
	w = w.unless(a.eq(1).and(y.abs().lt(1/huge)), log(y.abs()).from(math.Ln2).mul(0.5), w.im).
		unless(z.isHuge(), a.mul(0.25).div(size).div(size), size.mul(0).add(math.Pi/2)).
		unless(x.infinite(), 0, right).unless(y.infinite(), 0, math.Pi/2).unless(x.eq(0), 0, atan(y))
	return cplx{w.re.withSignOf(x), w.im.withSignOf(y)}
}
