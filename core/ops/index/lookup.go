package index

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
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
				return outOfRange(int(index), l.firstAxis, n)
			}
			rows[i] = row
		}
		return nil
	}
	clear(rows)
	for axis, n := range l.sizes {
		for i := range rows {
			index := int(indices[i*len(l.sizes)+axis])
			at := index + index>>63&n
			if uint(at) >= uint(n) {
				return outOfRange(index, l.firstAxis+axis, n)
			}
			rows[i] = rows[i]*n + at
		}
	}
	return nil
}

// check reports the first index that is out of range.
func (l *lookup) check() error {
	var rows [batch]int
	for first := 0; first < l.count && len(l.sizes) > 0; first += batch {
		if err := l.resolve(rows[:min(batch, l.count-first)], first); err != nil {
			return err
		}
	}
	return nil
}

// checkEarly is check for shape rules. Before a kernel it leaves the work to
// that kernel, which reads the indices anyway.
func (l *lookup) checkEarly(c *ops.Call) error {
	if l.indices == nil || !l.sizes.Known() || len(c.Args) > 0 {
		return nil
	}
	return l.check()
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
	case 4:
		writeElements(as[uint32](dst), as[uint32](src), rows)
	case 8:
		writeElements(as[uint64](dst), as[uint64](src), rows)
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
