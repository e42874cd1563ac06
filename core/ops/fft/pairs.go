package fft

import (
	"math/cmplx"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A real signal of even length "period" can be transformed as half as many complex numbers, each a pair of samples.
// TwPairedSpectrum turns that transform into the signal's spectrum, or back if "inverse", for the frequencies k from
// "start" on. Each needs frequency period/2 - k too, and the mirror holds those, in their own rising order.
func init() {
	ops.Register(ops.Def{
		Name: "TwPairedSpectrum", Inputs: "mirror:T, input:T", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": tensor.Complexes},
		Defaults: ops.Attrs{"period": int64(2), "start": int64(0), "inverse": false},
		Shape:    pairedShape, Axes: ops.Stacked(1), Kernel: pairedSpectrum,
	})
}

func pairedShape(c *ops.Call) error {
	mirror, x, period, start := c.In[0].Shape, c.In[1].Shape, c.Attrs.Int("period"), c.Attrs.Int("start")
	if len(x) == 0 || !x.Compatible(mirror) {
		return status.Invalidf("a mirror of shape %v does not fit shape %v", mirror, x)
	}
	if period < 2 || period > maxPeriod || period%2 != 0 || start < 0 || start > period/2+1-max(x[len(x)-1], 0) {
		return status.Invalidf("shape %v does not hold frequencies from %d on for an even period of %d", x, start, period)
	}
	return ops.SameShape(c)
}

func pairedSpectrum(c *ops.Call) error {
	var tables arena
	defer tables.release()
	table := newRootTable(c.Attrs.Int("period"), tables.take)
	out, err := c.Reuse(0, 0, 1)
	if err != nil || out.Size() == 0 {
		return err
	}
	if out.DType() == tensor.Complex64 {
		pairedAs[complex64](c, table)
	} else {
		pairedAs[complex128](c, table)
	}
	return nil
}

func pairedAs[T complex64 | complex128](c *ops.Call, table *rootTable) {
	mirror, in, out := tensor.Data[T](c.Args[0]), tensor.Data[T](c.Args[1]), tensor.Data[T](c.Results[0])
	n, start, inverse := c.In[1].Shape[len(c.In[1].Shape)-1], c.Attrs.Int("start"), c.Attrs.Bool("inverse")
	at := func(k int, a, b complex128) T {
		if k == 0 || k == int(table.period/2) { // the spectrum is real there
			switch {
			case inverse:
				return T(complex((real(a)+real(b))/2, (real(a)-real(b))/2))
			case k == 0:
				return T(complex(real(a)+imag(a), 0))
			}
			return T(complex(real(a)-imag(a), 0))
		}
		root := table.at(uint64(k))
		turn := complex(imag(root), -real(root))
		if b = cmplx.Conj(b); inverse {
			turn = cmplx.Conj(turn)
		}
		twice := a + b + turn*(a-b)
		return T(complex(real(twice)/2, imag(twice)/2))
	}
	// Both ends of a row go together, since the output may be the mirror's memory.
	half := (n + 1) / 2
	parallel.For(len(in)/n*half, 1<<13, func(lo, hi int) {
		for lo < hi {
			row := lo / half * n
			for j := lo % half; j < half && lo < hi; j, lo = j+1, lo+1 {
				front, back := row+j, row+n-1-j
				out[front], out[back] = at(start+j, complex128(in[front]), complex128(mirror[back])),
					at(start+n-1-j, complex128(in[back]), complex128(mirror[front]))
			}
		}
	})
}
