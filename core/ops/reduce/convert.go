package reduce

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Accumulator returns the dtype in which arithmetic on dtype is done.
func Accumulator(dtype tensor.DType) tensor.DType { return accumulator(dtype, false) }

func accumulator(dtype tensor.DType, averaging bool) tensor.DType {
	switch {
	case tensor.Halves.Has(dtype):
		return tensor.Float32
	case averaging && tensor.Integers.Has(dtype) && dtype != tensor.Uint64:
		return tensor.Int64
	}
	return dtype
}

// computeAs has compute fill a tensor of dtype result from input 0 as dtype input, and converts
// that tensor to the op's output. An empty output needs no computing.
func computeAs(c *ops.Call, input, result tensor.DType, compute func(out, x *tensor.Tensor) error) error {
	x, err := Convert(c.Args[0], input)
	if err != nil {
		return err
	}
	defer x.Release()
	out, err := tensor.New(result, c.Out[0].Shape)
	if err != nil {
		return err
	}
	defer out.Release()
	if out.Size() > 0 {
		if err := compute(out, x); err != nil {
			return err
		}
	}
	c.Results[0], err = Convert(out, c.Out[0].DType)
	return err
}

// Convert returns an owned tensor of x's values as dtype, which is x itself if
// it has that dtype. One of the two dtypes must be the other's accumulator.
func Convert(x *tensor.Tensor, dtype tensor.DType) (*tensor.Tensor, error) {
	if x.DType() == dtype {
		return x.Retain(), nil
	}
	out, err := tensor.New(dtype, x.Shape())
	if err != nil {
		return nil, err
	}
	narrow, wide, widen := out, x, dtype.Size() > x.DType().Size()
	if widen {
		narrow, wide = x, out
	}
	if tensor.Halves.Has(narrow.DType()) {
		convert, from, to := elementwise.Converter(x.DType(), dtype), x.DType().Size(), dtype.Size()
		parallel.For(x.Size(), 1<<16, func(lo, hi int) {
			if lo < hi {
				convert(hi-lo, unsafe.Pointer(&out.Bytes()[lo*to]), unsafe.Pointer(&x.Bytes()[lo*from]))
			}
		})
		return out, nil
	}
	switch narrow.DType() {
	case tensor.Int8:
		convertIntegers[int8](narrow, wide, widen)
	case tensor.Int16:
		convertIntegers[int16](narrow, wide, widen)
	case tensor.Int32:
		convertIntegers[int32](narrow, wide, widen)
	case tensor.Uint8:
		convertIntegers[uint8](narrow, wide, widen)
	case tensor.Uint16:
		convertIntegers[uint16](narrow, wide, widen)
	default:
		convertIntegers[uint32](narrow, wide, widen)
	}
	return out, nil
}

func convertIntegers[T integer](narrow, wide *tensor.Tensor, widen bool) {
	small, large := tensor.Data[T](narrow), tensor.Data[int64](wide)
	for i := range small {
		if widen {
			large[i] = int64(small[i])
		} else {
			small[i] = T(large[i])
		}
	}
}
