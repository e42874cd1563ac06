package linalg

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// WindowsOp is NumPy's matmul of a window on each of two inputs, which it reads where they lie if
// BLAS can. Each is a vector or a matrix, with no size of 0. The last input has the first one's
// offset, sizes and strides, and then the second's.
const WindowsOp = "TwWindowProduct"

func init() {
	ops.Register(ops.Def{
		Name: WindowsOp, Inputs: "a:T, b:T, windows:int64", Outputs: "product:T",
		Types: map[string]tensor.DTypeSet{"T": blas.Native}, Defaults: ops.Attrs{"a_is_vector": false},
		Shape: windowsShape, Kernel: multiplyWindows,
		Touches: func(c *ops.Call) int {
			a, b, _ := readFactors(c)
			return (a.shape[0]*a.shape[1]+b.shape[0]*b.shape[1])*c.Out[0].DType.Size() + c.Out[0].Bytes()
		},
	})
}

// factor is a window as a matrix.
type factor struct {
	offset         int
	shape, strides [2]int
	vector         bool
}

// readFactor lays a vector along that axis.
func readFactor(numbers []int, axis int) factor {
	if len(numbers) == 5 {
		return factor{offset: numbers[0], shape: [2]int(numbers[1:]), strides: [2]int(numbers[3:])}
	}
	f := factor{offset: numbers[0], shape: [2]int{1, 1}, vector: true}
	f.shape[axis], f.strides[axis] = numbers[1], numbers[2]
	return f
}

func readFactors(c *ops.Call) (a, b factor, ok bool) {
	if c.In[2].Value == nil {
		return a, b, false
	}
	numbers, first := tensor.Data[int](c.In[2].Value), 5
	if c.Attrs.Bool("a_is_vector") {
		first = 3
	}
	if rest := len(numbers) - first; rest != 3 && rest != 5 {
		return a, b, false
	}
	return readFactor(numbers[:first], 1), readFactor(numbers[first:], 0), true
}

func windowsShape(c *ops.Call) error {
	if c.In[2].Value == nil {
		return nil
	}
	a, b, ok := readFactors(c)
	if !ok || a.shape[1] != b.shape[0] || min(a.shape[0], a.shape[1], b.shape[1]) < 1 {
		return status.Invalidf("needs two windows with positive sizes that can be multiplied")
	}
	shape := make(tensor.Shape, 0, 2)
	for i, f := range [...]factor{a, b} {
		if err := tensor.Shape([]int{f.shape[0], f.shape[1]}).Check(c.Out[0].DType); err != nil {
			return err
		}
		if source := c.In[i].Shape; source.Known() && !strided.Fits(f.offset, f.shape[:], f.strides[:], source.Size()) {
			return status.Errorf(status.OutOfRange, "window %d reaches outside shape %v", i, source)
		}
		if !f.vector {
			shape = append(shape, f.shape[i])
		}
	}
	c.Out[0].Shape = shape
	return nil
}

// matrixIn returns the window on t as BLAS takes it. If that needs a copy, the caller owns that.
func (f factor) matrixIn(t *tensor.Tensor) (m blas.Matrix, copied *tensor.Tensor, err error) {
	rows, columns, down, across := f.shape[0], f.shape[1], f.strides[0], f.strides[1]
	m = blas.Matrix{Data: t.Bytes()[f.offset*t.DType().Size():], Stride: columns, Form: blas.AsStored}
	switch {
	case (rows == 1 || down == columns) && (columns == 1 || across == 1):
	case min(rows, columns) > 1 && across == 1 && down > columns:
		m.Stride = down
	case min(rows, columns) > 1 && down == 1 && across >= rows:
		m.Stride, m.Form = across, blas.Transposed
	default:
		copied, err = strided.Extract(strided.Window{Tensor: t, Offset: f.offset, Strides: []int{down, across}}, tensor.Shape{rows, columns})
		if err == nil {
			m.Data = copied.Bytes()
		}
	}
	return m, copied, err
}

func multiplyWindows(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	a, b, _ := readFactors(c)
	p := blas.Product{
		DType: out.DType(), M: a.shape[0], K: a.shape[1], N: b.shape[1],
		C: blas.Matrix{Data: out.Bytes(), Stride: b.shape[1], Form: blas.AsStored},
	}
	var copies [2]*tensor.Tensor
	defer tensor.ReleaseAll(copies[:])
	if p.A, copies[0], err = a.matrixIn(c.Args[0]); err != nil {
		return err
	}
	if p.B, copies[1], err = b.matrixIn(c.Args[1]); err != nil {
		return err
	}
	return multiplyOnce(c.Context, &p)
}
