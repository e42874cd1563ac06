package elementwise

import (
	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	ofParts := func(name string, formula func(z cplx) num) {
		unary(name, func(x num) num { return formula(x.parts()) })
	}
	ofParts("Real", func(z cplx) num { return z.re })
	ofParts("Imag", func(z cplx) num { return z.im })
	ofParts("ComplexAbs", func(z cplx) num { return hypot(z.re, z.im) })
	ofParts("Angle", func(z cplx) num { return atan2(z.im, z.re) })
	ofParts("Conj", func(z cplx) num { return join(z.re, z.im.neg()) })
	binary("Complex", join)
	binary("TwWithReal", func(x, y num) num { return join(y.parts().re, x.parts().im) })
	binary("TwWithImag", func(x, y num) num { return join(x.parts().re, y.parts().im) })
}

// cplx is a complex value as its parts.
type cplx struct{ re, im num }

func join(re, im num) num { return num{hlo.Complex(re.Value, im.Value)} }

func (x num) isComplex() bool { return tensor.Complexes.Has(x.DType) }

func (x num) parts() cplx {
	re, im := x.Parts()
	return cplx{num{re}, num{im}}
}

// wide returns the parts as float64, in which the kernels compute both complex dtypes.
func (x num) wide() cplx {
	z := x.parts()
	return cplx{z.re.to(tensor.Float64), z.im.to(tensor.Float64)}
}

func (z cplx) as(dtype tensor.DType) num { return join(z.re.to(dtype.Real()), z.im.to(dtype.Real())) }

// byParts applies f to reals, or to each part of complex numbers.
func byParts(f func(in ...num) num, in ...num) num {
	if !in[0].isComplex() {
		return f(in...)
	}
	parts := lists.Map(in, num.parts)
	return join(f(lists.Map(parts, func(z cplx) num { return z.re })...), f(lists.Map(parts, func(z cplx) num { return z.im })...))
}

// inSomePart tests a real, or both parts of a complex number.
func inSomePart(test func(num) num, x num) num {
	if !x.isComplex() {
		return test(x)
	}
	z := x.parts()
	return test(z.re).or(test(z.im))
}

func (z cplx) unless(condition num, re, im any) cplx {
	return cplx{z.re.unless(condition, re), z.im.unless(condition, im)}
}

func (z cplx) isZero() num { return z.re.eq(0).and(z.im.eq(0)) }

func (z cplx) timesI() cplx { return cplx{z.im.neg(), z.re} }

func (z cplx) times(w cplx) cplx {
	return cplx{z.re.mul(w.re).sub(z.im.mul(w.im)), z.re.mul(w.im).add(z.im.mul(w.re))}
}

// over is Smith's division.
func (z cplx) over(w cplx) cplx {
	a, b, flat := z.re, z.im, w.re.abs().is(hlo.GE, w.im.abs())
	long, short := w.im.unless(flat, w.re), w.re.unless(flat, w.im)
	ratio := short.div(long)
	scale := long.add(short.mul(ratio)).unless(w.isZero(), 0)
	top := cplx{a.mul(ratio).add(b), b.mul(ratio).sub(a)}.unless(flat, a.add(b.mul(ratio)), b.sub(a.mul(ratio))).unless(w.isZero(), a, b)
	return cplx{top.re.div(scale), top.im.div(scale)}
}
