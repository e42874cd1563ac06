package reduce

import (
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
	switch narrow.DType() {
	case tensor.Float16, tensor.BFloat16:
		halves, floats, brain := tensor.Data[uint16](narrow), tensor.Data[float32](wide), narrow.DType() == tensor.BFloat16
		parallel.For(len(halves), 1<<15, func(lo, hi int) { convertHalves(halves[lo:hi], floats[lo:hi], brain, widen) })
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

func convertHalves(halves []uint16, floats []float32, brain, widen bool) {
	switch {
	case brain && widen:
		for i, h := range halves {
			floats[i] = tensor.BF16(h).Float32()
		}
	case widen:
		for i, h := range halves {
			floats[i] = tensor.F16(h).Float32()
		}
	case brain:
		for i, f := range floats {
			halves[i] = uint16(tensor.ToBF16(f))
		}
	default:
		for i, f := range floats {
			halves[i] = uint16(tensor.ToF16(f))
		}
	}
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
