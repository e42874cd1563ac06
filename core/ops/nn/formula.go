package nn

import (
	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/elementwise" // formulas apply its ops
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// formula is a kernel written as a sequence of other ops. Each method takes over
// the tensors that it is given and returns an owned one. After a failure the
// methods only release their arguments and return nil, and err tells why.
type formula struct {
	call *ops.Call
	err  error
}

// kernel turns a function that ends by setting each result into a kernel.
func kernel(compute func(f *formula)) func(*ops.Call) error {
	return func(c *ops.Call) error {
		f := formula{call: c}
		compute(&f)
		return f.err
	}
}

// again makes another owner of t, for a value that is used twice.
func again(t *tensor.Tensor) *tensor.Tensor {
	if t == nil {
		return nil
	}
	return t.Retain()
}

// input returns input i in the dtype that arithmetic on it is done in.
func (f *formula) input(i int) *tensor.Tensor {
	x := f.call.Args[i]
	return f.convert(x.Retain(), reduce.Accumulator(x.DType()))
}

// result rounds t to the dtype of output i and makes it that output.
func (f *formula) result(i int, t *tensor.Tensor) {
	defer t.Release()
	if f.err == nil {
		f.call.Results[i] = f.convert(t.Reshaped(f.call.Out[i].Shape), f.call.Out[i].DType)
	}
}

func (f *formula) convert(t *tensor.Tensor, dtype tensor.DType) (out *tensor.Tensor) {
	defer t.Release()
	if f.err == nil {
		out, f.err = reduce.Convert(t, dtype)
	}
	return out
}

func (f *formula) apply(name string, attrs ops.Attrs, args ...*tensor.Tensor) (out *tensor.Tensor) {
	if f.err != nil {
		tensor.ReleaseAll(args)
		return nil
	}
	out, f.err = ops.Apply(f.call.Context, name, attrs, args...)
	return out
}

func (f *formula) do(name string, args ...*tensor.Tensor) *tensor.Tensor {
	return f.apply(name, nil, args...)
}

var keepDims = ops.Attrs{"keep_dims": true}

// fold applies a reduction along the axes, which keep a size of 1.
func (f *formula) fold(name string, x *tensor.Tensor, axes ...int64) *tensor.Tensor {
	var list *tensor.Tensor
	if f.err == nil {
		if list, f.err = tensor.New(tensor.Int64, tensor.Shape{len(axes)}); f.err == nil {
			copy(tensor.Data[int64](list), axes)
		}
	}
	return f.apply(name, keepDims, x, list)
}
