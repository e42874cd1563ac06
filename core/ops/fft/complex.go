package fft

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TwColumnFFT is FFT or IFFT along any axis, without the two transposes.
func init() {
	ops.Register(ops.Def{
		Name: "TwColumnFFT", Inputs: "input:T", Outputs: "output:T", Types: map[string]tensor.DTypeSet{"T": tensor.Complexes},
		Defaults: ops.Attrs{"axis": int64(0), "inverse": false}, Decompose: betweenTransposes,
		Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, c.Attrs.Int("axis")) },
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = c.In[0].Shape
			_, err := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
			return err
		},
		Kernel: func(c *ops.Call) error {
			axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
			return complexKernel(c, axis, c.Attrs.Bool("inverse"))
		},
	})
}

func betweenTransposes(b *ops.Builder, in []ops.Value) ops.Value {
	name, order := "FFT", make([]int64, len(in[0].Shape))
	if b.Of.Attrs.Bool("inverse") {
		name = "IFFT"
	}
	axis, err := ops.Axis(b.Of.Attrs.Int("axis"), len(order))
	b.Must(err)
	for i := range order {
		order[i] = int64(i)
	}
	order[axis], order[len(order)-1] = order[len(order)-1], order[axis]
	return b.Op("Transpose", b.Op(name, b.Op("Transpose", in[0], b.Ints(order...))), b.Ints(order...))
}

// columns is the transforms down the columns of a stack of matrices, in groups of adjacent ones.
type columns struct {
	*plan
	width, group int
	// The inverse transform is the forward one between two conjugations.
	sign, scale float64
}

func complexKernel(c *ops.Call, axis int, inverse bool) error {
	const groupColumns, groupElements, grainElements = 16, 1 << 17, 1 << 14
	shape := c.In[0].Shape
	if shape.Size() == 0 {
		_, err := c.Alloc(0)
		return err
	}
	var memory arena
	defer memory.release()
	n, width := shape[axis], shape[axis+1:].Size()
	t := columns{planFor(n, false, &memory), width, min(width, groupColumns, max(groupElements/n, 1)), 1, 1}
	if inverse {
		t.sign, t.scale = -1, 1/float64(n)
	}
	// The input may be overwritten, so each thread's buffers are taken first.
	groups := shape[:axis].Size() * ((width + t.group - 1) / t.group)
	grain := max(grainElements/(n*t.group), 1)
	lanes := min(parallel.Threads(), (groups+grain-1)/grain)
	pitch := t.room() + 4 // so that the buffers fall into different sets of a cache
	buffers := slices.Collect(slices.Chunk(memory.take(lanes*(t.group+1)*pitch), (t.group+1)*pitch))
	out, err := c.Reuse(0, 0)
	if err != nil {
		return err
	}
	parallel.For(lanes, 1, func(lo, hi int) {
		for i := groups * lo / lanes; i < groups*hi/lanes && (n < 64 || c.Context.Err() == nil); i++ {
			if out.DType() == tensor.Complex64 {
				transformGroup(&t, tensor.Data[complex64](out), tensor.Data[complex64](c.Args[0]), i, buffers[lo], pitch)
			} else {
				transformGroup(&t, tensor.Data[complex128](out), tensor.Data[complex128](c.Args[0]), i, buffers[lo], pitch)
			}
		}
	})
	return c.Context.Err()
}

// transformGroup has a buffer for each column, and a spare one, that start pitch apart.
func transformGroup[T complex64 | complex128](t *columns, out, in []T, index int, buffers []complex128, pitch int) {
	across := (t.width + t.group - 1) / t.group
	left := index % across * t.group
	first, count, spare := index/across*t.n*t.width+left, min(t.group, t.width-left), buffers[t.group*pitch:][:t.room()]
	sign, re, im := t.sign, t.scale, t.sign*t.scale
	if t.width == 1 {
		for j, v := range in[first:][:t.n] {
			buffers[j] = complex(real(complex128(v)), sign*imag(complex128(v)))
		}
		out = out[first:][:t.n]
		for j, z := range t.forward(buffers[:t.room()], spare) {
			out[j] = T(complex(re*real(z), im*imag(z)+0)) // adding 0 takes the sign off a zero
		}
		return
	}
	for j := range t.n {
		for k, v := range in[first+j*t.width:][:count] {
			buffers[k*pitch+j] = complex(real(complex128(v)), sign*imag(complex128(v)))
		}
	}
	for k := range count {
		x := buffers[k*pitch:][:t.room()]
		if result := t.forward(x, spare); &result[0] != &x[0] {
			copy(x, result)
		}
	}
	for j := range t.n {
		row := out[first+j*t.width:][:count]
		for k := range row {
			z := buffers[k*pitch+j]
			row[k] = T(complex(re*real(z), im*imag(z)+0))
		}
	}
}
