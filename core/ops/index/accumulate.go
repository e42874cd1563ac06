package index

import (
	"math"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/blas/sgemm"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// accumulate adds count rows of updates into out, skipping negative row numbers.
func accumulate(out, updates *tensor.Tensor, count int, resolve rowSource) error {
	if tensor.Halves.Has(out.DType()) {
		return accumulateHalves(out, updates, count, resolve)
	}
	var add rowWriter
	// Integers wrap alike whatever their sign, and a complex number adds as two reals.
	switch out.DType() {
	case tensor.Float32, tensor.Complex64:
		add = addFloats[float32]
	case tensor.Float64, tensor.Complex128:
		add = addFloats[float64]
	case tensor.Int8, tensor.Uint8:
		add = addRows[uint8]
	case tensor.Int16, tensor.Uint16:
		add = addRows[uint16]
	case tensor.Int32, tensor.Uint32:
		add = addRows[uint32]
	default:
		add = addRows[uint64]
	}
	return scatter(out, updates, count, resolve, add)
}

func addRows[T uint8 | uint16 | uint32 | uint64 | float32 | float64](dst, src []byte, rows []int, width int) {
	sums, terms := as[T](dst), as[T](src)
	if width /= int(unsafe.Sizeof(*new(T))); width == 1 {
		for i, row := range rows {
			if row >= 0 {
				sums[row] += terms[i]
			}
		}
		return
	}
	for i, row := range rows {
		if row < 0 {
			continue
		}
		sum := sums[row*width:][:width]
		for j, term := range terms[i*width:][:width] {
			sum[j] += term
		}
	}
}

// addFloats is addRows, with vectors for rows as long as an embedding's.
func addFloats[T vec.Float](dst, src []byte, rows []int, width int) {
	const longRow = 32
	n := width / int(unsafe.Sizeof(T(0)))
	if n < longRow {
		addRows[T](dst, src, rows, width)
		return
	}
	nothing := T(math.Copysign(0, -1)) // which changes no sum, not even -0
	for i, row := range rows {
		if row >= 0 {
			sum := as[T](dst)[row*n:][:n]
			vec.Mix(sum, sum, 1, as[T](src)[i*n:], 1, nothing)
		}
	}
}

// accumulateHalves sums in float32 and rounds once.
func accumulateHalves(out, updates *tensor.Tensor, count int, resolve rowSource) error {
	var wide [2]*tensor.Tensor
	defer tensor.ReleaseAll(wide[:])
	for i, t := range [...]*tensor.Tensor{out, updates} {
		var err error
		if wide[i], err = tensor.New(tensor.Float32, t.Shape()); err != nil {
			return err
		}
		sgemm.Widen(t.DType(), tensor.Data[float32](wide[i]), t.Bytes())
	}
	if err := scatter(wide[0], wide[1], count, resolve, addFloats[float32]); err != nil {
		return err
	}
	sgemm.Narrow(out.DType(), out.Bytes(), tensor.Data[float32](wide[0]))
	return nil
}
