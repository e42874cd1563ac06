package optim

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// grain is the elements that are worth another thread.
	grain = 1 << 15
	// block is how many halves are widened at a time.
	block = 1024
	// maxArrays counts the gradient, the variable and the most moments.
	maxArrays = 5
)

type float interface{ float32 | float64 }

// arrays holds the same run of the gradient, the variable and each moment, and then nils.
type arrays[T float] [maxArrays][]T

// rule changes all but the gradient.
type rule interface {
	singles(a arrays[float32])
	doubles(a arrays[float64])
}

func (m *method) run(c *ops.Call, variables int) error {
	gradient := c.Args[variables]
	numbers := lists.Map(c.Args[variables+1:], func(t *tensor.Tensor) float64 { return tensor.Data[float64](t)[0] })
	return variable.UpdateTogether(c.Args[:variables], func(values []*tensor.Tensor) error {
		// A variable whose handle leaves its shape open may hold any.
		for i, t := range values {
			if i == countInput && t.Size() != 1 || i != countInput && !t.Shape().Equal(gradient.Shape()) {
				return status.Invalidf("%s has shape %v, and the gradient %v", c.InputArgs()[i].Name, t.Shape(), gradient.Shape())
			}
		}
		count := &tensor.Data[int64](values[countInput])[0]
		*count++
		sweep(m.rule(c.Attrs, *count, numbers), slices.Concat([]*tensor.Tensor{gradient, values[0]}, values[countInput+1:]))
		return nil
	})
}

func sweep(r rule, tensors []*tensor.Tensor) {
	parallel.For(tensors[0].Size(), grain, func(lo, hi int) {
		switch tensors[0].DType() {
		case tensor.Float32:
			r.singles(runs[float32](tensors, lo, hi))
		case tensor.Float64:
			r.doubles(runs[float64](tensors, lo, hi))
		default:
			sweepHalves(r, tensors, lo, hi)
		}
	})
}

func runs[T float](tensors []*tensor.Tensor, lo, hi int) (a arrays[T]) {
	for i, t := range tensors {
		a[i] = tensor.Data[T](t)[lo:hi]
	}
	return a
}

func sweepHalves(r rule, tensors []*tensor.Tensor, lo, hi int) {
	half := tensors[0].DType()
	widen, narrow := elementwise.Converter(half, tensor.Float32), elementwise.Converter(tensor.Float32, half)
	var a arrays[float32]
	wide := make([]float32, len(tensors)*min(block, hi-lo))
	for ; lo < hi; lo += block {
		n := min(block, hi-lo)
		for i, t := range tensors {
			a[i] = wide[i*n:][:n]
			widen(n, unsafe.Pointer(&a[i][0]), unsafe.Pointer(&t.Bytes()[2*lo]))
		}
		r.singles(a)
		for i, t := range tensors[1:] {
			narrow(n, unsafe.Pointer(&t.Bytes()[2*lo]), unsafe.Pointer(&a[i+1][0]))
		}
	}
}
