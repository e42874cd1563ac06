package index

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// batch is how many indices are resolved at a time; the rows fit on the stack.
const batch = 256

// lookup reads an index tensor as a list of coordinates along some adjacent axes.
// What one coordinate picks is called a row.
type lookup struct {
	indices   *tensor.Tensor
	sizes     tensor.Shape // of the indexed axes
	firstAxis int
	count     int
}

// resolve turns the coordinates from number first on into row numbers.
func (l *lookup) resolve(rows []int, first int) error {
	if l.indices.DType() == tensor.Int32 {
		return resolve(l, rows, tensor.Data[int32](l.indices)[first*len(l.sizes):])
	}
	return resolve(l, rows, tensor.Data[int64](l.indices)[first*len(l.sizes):])
}

func resolve[I int32 | int64](l *lookup, rows []int, indices []I) error {
	if len(l.sizes) == 1 {
		n := l.sizes[0]
		for i, index := range indices[:len(rows)] {
			row := int(index) + int(index)>>63&n
			if uint(row) >= uint(n) {
				return OutOfRange(int(index), l.firstAxis, n)
			}
			rows[i] = row
		}
		return nil
	}
	tensor.Clear(rows)
	for axis, n := range l.sizes {
		for i := range rows {
			index := int(indices[i*len(l.sizes)+axis])
			at := index + index>>63&n
			if uint(at) >= uint(n) {
				return OutOfRange(index, l.firstAxis+axis, n)
			}
			rows[i] = rows[i]*n + at
		}
	}
	return nil
}

// check reports the first index that is known to be out of range. Shape rules
// call it, so that the error comes at the call and before anything is overwritten.
func (l *lookup) check() error {
	if l.indices == nil || len(l.sizes) == 0 || !l.sizes.Known() {
		return nil
	}
	if len(l.sizes) == 1 && l.count > batch && l.allWithin(l.sizes[0]) {
		return nil
	}
	var rows [batch]int
	for first := 0; first < l.count; first += batch {
		if err := l.resolve(rows[:min(batch, l.count-first)], first); err != nil {
			return err
		}
	}
	return nil
}

// allWithin is a quick test that every index is in [-n, n).
func (l *lookup) allWithin(n int) bool {
	var outside atomic.Bool
	indices := l.indices
	parallel.For(l.count, 128<<10, func(lo, hi int) {
		if indices.DType() == tensor.Int32 && !within(tensor.Data[int32](indices)[lo:hi], n) ||
			indices.DType() == tensor.Int64 && !within(tensor.Data[int64](indices)[lo:hi], n) {
			outside.Store(true)
		}
	})
	return !outside.Load()
}

func within[I int32 | int64](indices []I, n int) bool {
	span := uint(2 * n)
	for ; len(indices) >= 4; indices = indices[4:] {
		if uint(int(indices[0])+n) >= span || uint(int(indices[1])+n) >= span ||
			uint(int(indices[2])+n) >= span || uint(int(indices[3])+n) >= span {
			return false
		}
	}
	return !slices.ContainsFunc(indices, func(index I) bool { return uint(int(index)+n) >= span })
}

// elementReader returns a function that fills dst from src by the checked indices
// from number first on, or nil unless the lookup is of the commonest kind. Not
// resolving them first lets the processor wait for more cache misses at once.
func (l *lookup) elementReader(width int) func(dst, src []byte, indices *tensor.Tensor, first int) {
	switch {
	case len(l.sizes) != 1 || l.indices.DType() != tensor.Int64:
		return nil
	case width == 4:
		return readIndexed[uint32]
	case width == 8:
		return readIndexed[uint64]
	}
	return nil
}

func readIndexed[T any](dst, src []byte, indices *tensor.Tensor, first int) {
	to, from := as[T](dst), as[T](src)
	for i, index := range tensor.Data[int](indices)[first:][:len(to)] {
		if uint(index) >= uint(len(from)) {
			to[i] = from[index+len(from)]
			continue
		}
		to[i] = from[index]
	}
}

// readRows fills dst with the listed rows of src, each width bytes long.
func readRows(dst, src []byte, rows []int, width int) {
	switch width {
	case 1:
		readElements(dst, src, rows)
	case 2:
		readElements(as[uint16](dst), as[uint16](src), rows)
	case 4:
		readElements(as[uint32](dst), as[uint32](src), rows)
	case 8:
		readElements(as[uint64](dst), as[uint64](src), rows)
	case 16:
		readElements(as[[2]uint64](dst), as[[2]uint64](src), rows)
	default:
		for i, row := range rows {
			copy(dst[i*width:][:width], src[row*width:])
		}
	}
}

func readElements[T any](dst, src []T, rows []int) {
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = src[row]
	}
}

// writeRows stores src's rows at the listed rows of dst, in order.
func writeRows(dst, src []byte, rows []int, width int) {
	switch width {
	case 1:
		writeElements(dst, src, rows)
	case 2:
		writeElements(as[uint16](dst), as[uint16](src), rows)
	case 4:
		writeElements(as[uint32](dst), as[uint32](src), rows)
	case 8:
		writeElements(as[uint64](dst), as[uint64](src), rows)
	case 16:
		writeElements(as[[2]uint64](dst), as[[2]uint64](src), rows)
	default:
		for i, row := range rows {
			copy(dst[row*width:][:width], src[i*width:])
		}
	}
}

func writeElements[T any](dst, src []T, rows []int) {
	src = src[:len(rows)]
	for i, row := range rows {
		dst[row] = src[i]
	}
}

func as[T any](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}
