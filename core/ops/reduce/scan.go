package reduce

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Cumsum and Cumprod take the elements one after another, as NumPy does.
func init() {
	for name, multiply := range map[string]bool{"Cumsum": false, "Cumprod": true} {
		ops.Register(ops.Def{
			Name: name, Inputs: "x:T, axis:Tidx", Outputs: "out:T",
			Types:    map[string]tensor.DTypeSet{"T": tensor.Numbers, "Tidx": tensor.Indices},
			Defaults: ops.Attrs{"exclusive": false, "reverse": false},
			Shape: func(c *ops.Call) error {
				c.Out[0].Shape = c.In[0].Shape
				_, err := scalarAxis(c, len(c.In[0].Shape))
				return err
			},
			Axes: func(c *ops.Call) *ops.Axes {
				if axis, known := c.In[1].Ints(); known {
					return ops.Along(c, axis...)
				}
				return nil
			},
			Kernel: func(c *ops.Call) error { return cumulate(c, multiply) },
		})
	}
}

// scanning describes n rows of width columns, which start stride elements apart.
type scanning struct {
	n, width, stride             int
	multiply, exclusive, reverse bool
}

func cumulate(c *ops.Call, multiply bool) error {
	dtype := Accumulator(c.In[0].DType)
	return computeAs(c, dtype, dtype, func(out, x *tensor.Tensor) error {
		axis, _ := scalarAxis(c, len(c.In[0].Shape))
		e, size, kernel := around(x.Shape(), axis, axis+1), x.DType().Size(), families()[x.DType()].scan
		tile := min(tileBytes/size, e.inner)
		tiles := ceilDiv(e.inner, tile)
		parallel.For(e.outer*tiles, taskBytes/(e.n*tile*size), func(lo, hi int) {
			s := scanning{e.n, 0, e.inner, multiply, c.Attrs.Bool("exclusive"), c.Attrs.Bool("reverse")}
			for task := lo; task < hi; task++ {
				column := task % tiles * tile
				start := (task/tiles*e.n*e.inner + column) * size
				s.width = min(tile, e.inner-column)
				kernel(out.Bytes()[start:], x.Bytes()[start:], s)
			}
		})
		return nil
	})
}

func scan[T number](dst, x []byte, s scanning) {
	out, in := view[T](dst), view[T](x)
	from, step, n := 0, s.stride, s.n
	if s.reverse {
		from, step = (n-1)*step, -step
	}
	to := from
	if s.exclusive {
		var identity T
		if s.multiply {
			identity = 1
		}
		for j := range s.width {
			out[to+j] = identity
		}
		if to, n = to+step, n-1; n == 0 {
			return
		}
	}
	copy(out[to:][:s.width], in[from:])
	if s.width == 1 && step == 1 && !s.multiply {
		runningSums(out[to+1:][:n-1], in[from+1:][:n-1], in[from])
		return
	}
	if s.width == 1 {
		total := in[from]
		for range n - 1 {
			if from, to = from+step, to+step; s.multiply {
				total *= in[from]
			} else {
				total += in[from]
			}
			out[to] = total
		}
		return
	}
	for range n - 1 {
		previous := out[to:][:s.width]
		from, to = from+step, to+step
		row, next := in[from:][:s.width], out[to:][:s.width]
		if s.multiply {
			for j, v := range row {
				next[j] = previous[j] * v
			}
		} else {
			for j, v := range row {
				next[j] = previous[j] + v
			}
		}
	}
}

// runningSums takes four at a time, since going round the loop costs more than adding an integer.
func runningSums[T number](out, in []T, total T) {
	i := 0
	for ; i+4 <= len(in); i += 4 {
		terms, totals := in[i:i+4:i+4], out[i:i+4:i+4]
		a := total + terms[0]
		b := a + terms[1]
		c := b + terms[2]
		total = c + terms[3]
		totals[0], totals[1], totals[2], totals[3] = a, b, c, total
	}
	for ; i < len(in); i++ {
		total += in[i]
		out[i] = total
	}
}
