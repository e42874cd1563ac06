// Package fft registers discrete Fourier transforms along one axis. Any
// length takes O(n log n), and all arithmetic is in double precision.
package fft

import (
	"math/cmplx"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	types := map[string]tensor.DTypeSet{"Tcomplex": tensor.Complexes, "Treal": 1<<tensor.Float32 | 1<<tensor.Float64}
	defaults := ops.Attrs{"Tcomplex": tensor.Complex64, "Treal": tensor.Float32}
	for name, inverse := range map[string]bool{"FFT": false, "IFFT": true} {
		ops.Register(ops.Def{
			Name: name, Inputs: "input:Tcomplex", Outputs: "output:Tcomplex", Types: types, Shape: complexShape, Axes: alongLast,
			Kernel: func(c *ops.Call) error { return complexKernel(c, len(c.In[0].Shape)-1, inverse) },
		})
	}
	// These crop their input, or pad it with zeros, to suit fft_length.
	ops.Register(ops.Def{
		Name: "RFFT", Inputs: "input:Treal, fft_length:int32", Outputs: "output:Tcomplex", Types: types, Defaults: defaults,
		Shape: realShape, Axes: alongLast, Kernel: fromReals,
	})
	ops.Register(ops.Def{
		Name: "IRFFT", Inputs: "input:Tcomplex, fft_length:int32", Outputs: "output:Treal", Types: types, Defaults: defaults,
		Shape: realShape, Axes: alongLast, Kernel: toReals,
	})
}

func alongLast(c *ops.Call) *ops.Axes { return ops.Along(c, -1) }

func complexShape(c *ops.Call) error {
	if len(c.In[0].Shape) == 0 {
		return status.Invalidf("cannot transform a scalar")
	}
	return ops.SameShape(c)
}

func realShape(c *ops.Call) error {
	if err := complexShape(c); err != nil {
		return err
	}
	in, out := c.In[0].DType, c.Out[0].DType
	if in.Size() != 2*out.Size() && tensor.Complexes.Has(in) || out.Size() != 2*in.Size() && tensor.Complexes.Has(out) {
		return status.Errorf(status.DType, "the result's dtype %v has not the precision of %v", out, in)
	}
	if !c.In[1].Shape.Compatible(tensor.Shape{1}) {
		return status.Invalidf("fft_length has shape %v, not (1,)", c.In[1].Shape)
	}
	n := tensor.Unknown
	if length, ok := c.In[1].Ints(); ok {
		if n = length[0]; n < 1 {
			return status.Invalidf("fft_length is %d, but must be at least 1", n)
		}
		if tensor.Complexes.Has(out) {
			n = n/2 + 1
		}
	}
	shape := slices.Clone(c.In[0].Shape)
	shape[len(shape)-1] = n
	c.Out[0].Shape = shape
	return nil
}

// row is a run of float32 or float64 numbers, two for each complex element.
type row struct {
	singles []float32
	doubles []float64
}

func rowOf(t *tensor.Tensor, i int) row {
	n := t.Shape()[len(t.Shape())-1]
	if tensor.Complexes.Has(t.DType()) {
		n *= 2
	}
	if t.DType() == tensor.Float32 || t.DType() == tensor.Complex64 {
		return row{singles: tensor.Data[float32](t)[i*n:][:n]}
	}
	return row{doubles: tensor.Data[float64](t)[i*n:][:n]}
}

func (r row) at(j int) float64 {
	switch {
	case j < len(r.singles):
		return float64(r.singles[j])
	case j < len(r.doubles):
		return r.doubles[j]
	}
	return 0
}

func (r row) pair(j int) complex128 { return complex(r.at(2*j), r.at(2*j+1)) }

func partsOf(x []complex128) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(x))), 2*len(x))
}

// pairs fills x from the start of the row, and with zeros past its end.
func (r row) pairs(x []complex128) {
	parts := partsOf(x)
	filled := copy(parts, r.doubles)
	for ; filled < min(len(parts), len(r.singles)); filled++ {
		parts[filled] = float64(r.singles[filled])
	}
	clear(parts[filled:])
}

// setPairs is the reverse of pairs, for a row that x fills.
func (r row) setPairs(x []complex128) {
	parts := partsOf(x)
	copy(r.doubles, parts)
	for j := range r.singles {
		r.singles[j] = float32(parts[j])
	}
}

func (r row) set(j int, v float64) {
	if r.singles != nil {
		r.singles[j] = float32(v)
	} else {
		r.doubles[j] = v
	}
}

func (r row) setPair(j int, z complex128) {
	r.set(2*j, real(z))
	r.set(2*j+1, imag(z))
}

// forEachRow calls body with a plan of length n and two buffers for it.
func forEachRow(c *ops.Call, n int, forReals bool, body func(p *plan, in, out row, x, y []complex128)) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	var tables arena
	defer tables.release()
	p := planFor(n, forReals, &tables)
	const grainElements = 1 << 14
	parallel.For(out.Size()/out.Shape()[len(out.Shape())-1], grainElements/n, func(lo, hi int) {
		var buffers arena
		defer buffers.release()
		x, y := buffers.take(p.room()+1), buffers.take(p.room()+1) // a real signal has one more frequency than pairs
		for i := lo; i < hi && (n < 64 || c.Context.Err() == nil); i++ {
			body(p, rowOf(c.Args[0], i), rowOf(out, i), x, y)
		}
	})
	return c.Context.Err()
}

// fromReals packs a signal of even length into half as many complex numbers,
// whose transform holds those of the even and of the odd samples.
func fromReals(c *ops.Call) error {
	n := int(tensor.Data[int32](c.Args[1])[0])
	if n%2 == 1 {
		return forEachRow(c, n, false, func(p *plan, in, out row, x, y []complex128) {
			for j := range n {
				x[j] = complex(in.at(j), 0)
			}
			for j, z := range p.forward(x, y)[:n/2+1] {
				out.setPair(j, z)
			}
			out.set(1, 0)
		})
	}
	half := n / 2
	return forEachRow(c, half, true, func(p *plan, in, out row, x, y []complex128) {
		in.pairs(x[:half])
		z := p.forward(x, y)[:half+1]
		z[0], z[half] = complex(real(z[0])+imag(z[0]), 0), complex(real(z[0])-imag(z[0]), 0)
		for j := 1; j <= half/2; j++ {
			a, b := scaled(z[j], 0.5), scaled(cmplx.Conj(z[half-j]), 0.5)
			even, odd := a+b, timesMinusI(a-b)*p.halfRoots[j]
			z[half-j], z[j] = cmplx.Conj(even-odd), even+odd
		}
		out.setPairs(z)
	})
}

// toReals undoes fromReals. It ignores the imaginary parts that a real signal's spectrum lacks.
func toReals(c *ops.Call) error {
	n := int(tensor.Data[int32](c.Args[1])[0])
	scale := 1 / float64(n)
	if n%2 == 1 {
		return forEachRow(c, n, false, func(p *plan, in, out row, x, y []complex128) {
			x[0] = complex(in.at(0), 0)
			for j := 1; j <= n/2; j++ {
				x[j], x[n-j] = cmplx.Conj(in.pair(j)), in.pair(j)
			}
			for j, z := range p.forward(x, y) {
				out.set(j, scale*real(z))
			}
		})
	}
	half := n / 2
	return forEachRow(c, half, true, func(p *plan, in, out row, x, y []complex128) {
		in.pairs(x[:half+1])
		x[0] = complex(real(x[0])+real(x[half]), real(x[half])-real(x[0]))
		for j := 1; j <= half/2; j++ {
			a, b := cmplx.Conj(x[j]), x[half-j]
			even, odd := a+b, timesMinusI(a-b)*p.halfRoots[j]
			x[half-j], x[j] = cmplx.Conj(even-odd), even+odd
		}
		z := p.forward(x, y)
		for j, v := range z {
			z[j] = complex(scale*real(v), 0-scale*imag(v))
		}
		out.setPairs(z)
	})
}
