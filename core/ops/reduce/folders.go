package reduce

import (
	"math"
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	realNumber interface{ integer | float32 | float64 }
	number     interface {
		realNumber | complex64 | complex128
	}
)

// family holds the kernels of one dtype; those that it does not support are nil.
type family struct {
	add, multiply, greatest, least *folder
	// find returns the index of x's first element that equals value, or is a NaN if value is.
	find func(x, value []byte) int
	// findEach, which may be nil, is find for runs of 8 to 64 elements that each have their value. It does not branch.
	findEach func(dst []int64, x, values []byte, n int)
	// findLong, which may be nil, is that for runs of at least cloops.Unit elements.
	findLong func(dst []int64, x, values []byte, n int)
	// These may be 0. They locate the extremes of such runs in one pass.
	argGreatest, argLeast cloops.Fold
	// deviations, which may be nil, is add.rows of the squares of x - center, for rows of at least fusedBytes.
	deviations func(dst, x, center []byte, n, stride int)
	// locate writes, for each column of n rows, the first row that holds its extreme.
	locate func(dst []int64, x []byte, n, stride int, greatest bool)
	// scan writes running sums or products down the columns of a matrix.
	scan func(dst, x []byte, s scanning)
}

type familyTable [32]family

// families is built on first use, which keeps it out of a worker's start-up.
var families = sync.OnceValue(func() *familyTable {
	table := portableFamilies()
	table.accelerate()
	table.compile(cloops.Best())
	return table
})

func adding(d tensor.DType) *folder      { return families()[d].add }
func multiplying(d tensor.DType) *folder { return families()[d].multiply }
func greatest(d tensor.DType) *folder    { return families()[d].greatest }
func least(d tensor.DType) *folder       { return families()[d].least }

func portableFamilies() *familyTable {
	inf := math.Inf(1)
	// Signed integers wrap as unsigned ones do, so they share their arithmetic.
	return &familyTable{
		tensor.Bool:       logical(),
		tensor.Int8:       comparing[int8](arithmetic[uint8](), math.MinInt8, math.MaxInt8),
		tensor.Int16:      comparing[int16](arithmetic[uint16](), math.MinInt16, math.MaxInt16),
		tensor.Int32:      comparing[int32](arithmetic[uint32](), math.MinInt32, math.MaxInt32),
		tensor.Int64:      comparing[int64](arithmetic[uint64](), math.MinInt64, math.MaxInt64),
		tensor.Uint8:      comparing[uint8](arithmetic[uint8](), 0, math.MaxUint8),
		tensor.Uint16:     comparing[uint16](arithmetic[uint16](), 0, math.MaxUint16),
		tensor.Uint32:     comparing[uint32](arithmetic[uint32](), 0, math.MaxUint32),
		tensor.Uint64:     comparing[uint64](arithmetic[uint64](), 0, math.MaxUint64),
		tensor.Float32:    comparing(arithmetic[float32](), float32(-inf), float32(inf)),
		tensor.Float64:    comparing(arithmetic[float64](), -inf, inf),
		tensor.Complex64:  arithmetic[complex64](),
		tensor.Complex128: arithmetic[complex128](),
	}
}

// anyLength is the block of folders whose accuracy does not depend on it.
const anyLength = taskBytes

func arithmetic[T number]() family {
	return family{
		add:      &folder{identity: bytesOf[T](0), block: 128, runs: addRuns[T], rows: addRows[T]},
		multiply: &folder{identity: bytesOf[T](1), block: anyLength, runs: multiplyRuns[T], rows: multiplyRows[T]},
		scan:     scan[T],
	}
}

func comparing[T realNumber](f family, lowest, highest T) family {
	f.greatest = &folder{identity: bytesOf(lowest), block: anyLength, runs: maxRuns[T], rows: maxRows[T]}
	f.least = &folder{identity: bytesOf(highest), block: anyLength, runs: minRuns[T], rows: minRows[T]}
	f.find, f.locate = find[T], locate[T]
	return f
}

func logical() family {
	f := comparing[uint8](family{}, 0, 1)
	f.greatest.runs, f.least.runs = anyRuns, allRuns
	return f
}

func bytesOf[T any](value T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value))
}

func view[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(*new(T)))
}
