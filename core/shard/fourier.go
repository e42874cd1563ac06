package shard

import (
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register(longTransform, "FFT", "IFFT", "RFFT", "IRFFT")
	register(longColumns, "TwColumnFFT")
}

// longColumns leaves columns that are too few to share out to longTransform.
func longColumns(c *Call) []*Array {
	x := c.In[0]
	axis, _ := ops.Axis(c.Of.Attrs.Int("axis"), x.Rank())
	if x.Axis != axis || slices.Max(resized(x.Shape, axis, 0)) >= c.Len() {
		return nil
	}
	return Decomposed(c)
}

// longTransform plans the transforms of signals that are too few to give each position its own.
func longTransform(c *Call) []*Array {
	x, out := c.In[0], c.Out[0]
	last := x.Rank() - 1
	if len(c.In) == 2 {
		c.Known(c.In[1])
	}
	if !x.Shape.Known() || !out.Shape.Known() || slices.ContainsFunc(x.Shape[:last], func(n int) bool { return n >= c.Len() }) ||
		x.IsSplit() && x.Axis != last || !x.IsSplit() && !c.WorthSplitting(out) {
		return nil
	}
	n := out.Shape[last]
	if c.Of.Name == "RFFT" {
		length, _ := c.Known(c.In[1])
		n = length[0]
	}
	if n < c.Len()*c.Len() || x.Shape.Size() == 0 || !c.WorthSplitting(out) && !c.WorthSplitting(x.Spec) {
		return c.Everywhere()
	}
	switch paired := n%2 == 0 && n/2 >= c.Len()*c.Len(); {
	case c.Of.Name == "RFFT" && paired:
		return []*Array{c.realByPairs(c.Cast(c.fitted(x, n), out.DType.Real()), out.DType)}
	case c.Of.Name == "IRFFT" && paired:
		return []*Array{c.Cast(c.inverseByPairs(c.fitted(x, n/2+1)), out.DType)}
	case c.Of.Name == "RFFT":
		spectrum := c.transform(c.Cast(c.fitted(x, n), out.DType), false)
		return []*Array{c.fitted(c.withRealEnds(c.Narrow(spectrum, last, 0, n/2+1), n, 1), n/2+1)}
	case c.Of.Name == "IRFFT": // each frequency stands for its mirror image too
		signal := c.transform(c.fitted(c.withRealEnds(c.fitted(x, n/2+1), n, 2), n), true)
		return []*Array{c.With("Real", ops.Attrs{"Tout": out.DType}, signal)}
	}
	return []*Array{c.transform(x, c.Of.Name == "IFFT")}
}

// realByPairs transforms a real signal of even length as half as many complex numbers, which take no more memory.
func (p Place) realByPairs(x *Array, dtype tensor.DType) *Array {
	last := x.Rank() - 1
	half := x.Shape[last] / 2
	bounds, done := Even(half, p.Len()), p.Naming(Shift)
	pairs := p.Map(last, func(at Place, i int) *Array {
		shape := slices.Concat(x.Shape[:last], tensor.Shape{bounds[i+1] - bounds[i], 2})
		return at.With("Bitcast", ops.Attrs{"type": dtype}, at.Op("Reshape", at.Take(x, last, 2*bounds[i], 2*bounds[i+1]), p.Ints(shape...)))
	})
	done()
	z := p.transform(pairs, false)
	defer p.Naming(Shift)()
	// Its first element comes again after its last.
	again, spec := placed(z, last, half).part(last, 0, 1, 0, 0), ops.Spec{DType: dtype, Shape: resized(z.Shape, last, half+1)}
	z = p.assembleOn(p.withFirst(p.gridOf(z), spec.Shape, level{last, Even(half+1, p.Len())}), spec, nil, placed(z, Whole, 0), again)
	return p.pairedSpectrum(z, half+1, false)
}

// inverseByPairs undoes realByPairs.
func (p Place) inverseByPairs(x *Array) *Array {
	last := x.Rank() - 1
	z := p.transform(p.pairedSpectrum(x, x.Shape[last]-1, true), true)
	return p.Map(last, func(at Place, i int) *Array {
		piece := z.Pieces[i]
		samples := at.With("Bitcast", ops.Attrs{"type": z.DType.Real()}, piece)
		return at.Op("Reshape", samples, p.Ints(resized(piece.Shape, last, 2*piece.Shape[last])...))
	})
}

// pairedSpectrum plans TwPairedSpectrum for the first count of all the frequencies that x has.
func (p Place) pairedSpectrum(x *Array, count int, inverse bool) *Array {
	defer p.Naming(Shift)()
	last, bounds := x.Rank()-1, Even(count, p.Len())
	n := x.Shape[last]
	return p.Map(last, func(at Place, i int) *Array {
		lo, hi := bounds[i], bounds[i+1]
		attrs := ops.Attrs{"period": int64(2 * (n - 1)), "start": int64(lo), "inverse": inverse}
		return at.With("TwPairedSpectrum", attrs, at.Take(x, last, n-hi, n-lo), at.Take(x, last, lo, hi))
	})
}

// fitted crops the last axis of x to n, or pads it with zeros, and splits it evenly.
func (p Place) fitted(x *Array, n int) *Array {
	last, bounds := x.Rank()-1, Even(n, p.Len())
	defer p.Naming(Shift)()
	return p.Map(last, func(at Place, i int) *Array {
		lo, hi := bounds[i], bounds[i+1]
		given := at.Take(x, last, min(lo, x.Shape[last]), min(hi, x.Shape[last]))
		return at.Concat(last, given, at.Op("Fill", p.Ints(resized(x.Shape, last, hi-lo-given.Shape[last])...), p.Zero(x.DType)))
	})
}

// withRealEnds takes half the spectrum of a real signal of length n, split along its last axis. It drops
// the imaginary parts of the frequencies that are their own mirror images, and scales the others.
func (p Place) withRealEnds(x *Array, n int, scale float64) *Array {
	last, bounds := x.Rank()-1, x.Bounds()
	return p.Map(last, func(at Place, i int) *Array {
		piece := x.Pieces[i]
		within := func(k int) int { return min(max(k-bounds[i], 0), piece.Shape[last]) }
		end := func(lo, hi int) *Array {
			return at.Cast(at.With("Real", ops.Attrs{"Tout": x.DType.Real()}, p.Narrow(piece, last, lo, hi)), x.DType)
		}
		lo, hi := within(1), within((n+1)/2)
		middle := p.Narrow(piece, last, lo, hi)
		if scale != 1 {
			middle = at.Op("Mul", middle, at.Number(x.DType, scale))
		}
		return at.Concat(last, end(0, lo), middle, end(hi, piece.Shape[last]))
	})
}

// transform plans the complex transform along the last axis, which comes out split.
func (p Place) transform(x *Array, inverse bool) *Array {
	n := x.Shape[x.Rank()-1]
	if rows := squarestFactor(n); rows >= p.Len() {
		return p.fourSteps(x, rows, inverse)
	}
	return p.byChirp(x, inverse)
}

// squarestFactor returns the largest factor of n that is not above its root.
func squarestFactor(n int) int {
	factor := int(math.Sqrt(float64(n)))
	for n%factor != 0 {
		factor--
	}
	return factor
}

// fourSteps takes the signal for a matrix. It transforms the columns, turns each element
// by the product of its indices, transforms the rows, and reads the result by columns.
func (p Place) fourSteps(x *Array, rows int, inverse bool) *Array {
	last, name, sign := x.Rank()-1, "FFT", 1
	if inverse {
		name, sign = "IFFT", -1
	}
	stack, n := x.Shape[:last], x.Shape[last]
	reshaped := func(at Place, piece *Array, sizes ...int) *Array {
		return at.Op("Reshape", piece, p.Ints(slices.Concat(stack, sizes)...))
	}
	columns, bounds := n/rows, Even(rows, p.Len())
	done := p.Naming(Shift)
	matrix := p.Map(last, func(at Place, i int) *Array {
		return reshaped(at, at.Take(x, last, bounds[i]*columns, bounds[i+1]*columns), bounds[i+1]-bounds[i], columns)
	})
	done()
	matrix = p.With("TwColumnFFT", ops.Attrs{"axis": int64(last), "inverse": inverse}, p.SplitEvenly(matrix, last+1))
	matrix = p.Split(matrix, last, bounds)
	matrix = p.Map(last, func(at Place, i int) *Array {
		own := at.Op("Range", p.Int(sign*bounds[i]), p.Int(sign*bounds[i+1]), p.Int(sign))
		return at.Op(name, at.With("TwTurn", ops.Attrs{"period": int64(n)},
			matrix.Pieces[i], at.Op("ExpandDims", own, p.Int(1)), at.Op("Range", p.Int(0), p.Int(columns), p.Int(1))))
	})
	matrix = p.SplitEvenly(matrix, last+1)
	order := append(ops.Labels(last), last+1, last)
	return p.Map(last, func(at Place, i int) *Array {
		piece := matrix.Pieces[i]
		return reshaped(at, at.Op("Transpose", piece, p.Ints(order...)), piece.Shape[last+1]*rows)
	})
}

// byChirp writes a transform of any length as a convolution (Bluestein), which transforms of a convenient length do.
func (p Place) byChirp(x *Array, inverse bool) *Array {
	last, sign := x.Rank()-1, 1
	if inverse {
		sign = -1
	}
	n := x.Shape[last]
	side := smoothAtLeast(int(math.Sqrt(float64(2 * n))))
	m := side * smoothAtLeast(2*n/side+1)
	// chirped multiplies element j by exp(-πi·sign·k²/n), where k is the nearer of j and j - wrap to 0.
	chirped := func(y *Array, sign, wrap int) *Array {
		bounds := y.Bounds()
		return p.Map(y.Axis, func(at Place, i int) *Array {
			k := at.Op("Range", p.Int(bounds[i]), p.Int(bounds[i+1]), p.Int(1))
			k = at.Op("Minimum", k, at.Op("Sub", p.Int(wrap), k))
			return at.With("TwTurn", ops.Attrs{"period": int64(2 * n)}, y.Pieces[i], k, at.Op("Mul", k, p.Int(sign)))
		})
	}
	scale, bounds := 1.0, Even(m, p.Len())
	if inverse {
		scale /= float64(n)
	}
	level := p.Map(0, func(at Place, i int) *Array {
		return at.Op("Fill", p.Ints(bounds[i+1]-bounds[i]), at.Number(x.DType, scale))
	})
	filter := p.fourSteps(chirped(level, -sign, m), side, false)
	product := p.Op("Mul", p.fourSteps(p.fitted(chirped(p.splitAlong(x, last), sign, 2*n), m), side, false), filter)
	return chirped(p.fitted(p.fourSteps(product, side, true), n), sign, 2*n)
}

// smoothAtLeast returns the first number from n on without a prime factor above 5.
func smoothAtLeast(n int) int {
	for ; ; n++ {
		rest := n
		for _, prime := range []int{2, 3, 5} {
			for rest%prime == 0 {
				rest /= prime
			}
		}
		if rest == 1 {
			return n
		}
	}
}
