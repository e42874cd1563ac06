//go:build !noparquet

package parquet

import (
	"encoding/binary"
	"unsafe"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// simpleReader decodes pages of numbers that are stored as they are, or by a dictionary, as most are. Arrow's
// own reader spends as long again on growing a copy of the dictionary. It panics at some damage, as that does.
type simpleReader[T int32 | int64 | float32 | float64] struct {
	pages      file.PageReader
	column     *schema.Column
	dictionary []T

	// The rest describes what is left of a page.
	rows            int
	dense, indexed  bool
	plain           []byte
	levels, indices runs
	numbers         [batchRows]uint32
}

func (r *simpleReader[T]) Descriptor() *schema.Column { return r.column }

func (r *simpleReader[T]) Err() error { return r.pages.Err() }

// ReadBatchInPage is as Arrow's, for at most batchRows. It may leave the levels alone if no value is null.
func (r *simpleReader[T]) ReadBatchInPage(rows int64, values []T, levels, _ []int16) (int64, int, error) {
	for r.rows == 0 {
		if !r.pages.Next() {
			return 0, 0, nil
		}
		r.begin(r.pages.Page())
	}
	n := min(int(rows), r.rows)
	count := n
	if r.rows -= n; !r.dense {
		count = 0
		for i, level := range r.levels.read(r.numbers[:n]) {
			levels[i], count = int16(level), count+int(level&1)
		}
	}
	values = values[:count]
	if !r.indexed {
		size := count * int(unsafe.Sizeof(T(0)))
		copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), size), take(&r.plain, size))
		return int64(n), count, nil
	}
	dictionary := r.dictionary
	for i, index := range r.indices.read(r.numbers[:count]) {
		if uint(index) >= uint(len(dictionary)) {
			return 0, 0, damaged("an index is out of range for its dictionary")
		}
		values[i] = dictionary[index]
	}
	return int64(n), count, nil
}

func (r *simpleReader[T]) begin(page file.Page) {
	data, optional := page.Data(), r.column.MaxDefinitionLevel() > 0
	r.levels = runs{width: 1}
	switch page := page.(type) {
	case *file.DictionaryPage: // whose memory lasts until the next one
		r.dictionary = elements[T](take(&data, int(page.NumValues())*int(unsafe.Sizeof(T(0)))))
		return
	case *file.DataPageV1:
		if optional {
			r.levels.data = take(&data, int(binary.LittleEndian.Uint32(take(&data, 4))))
		}
	case *file.DataPageV2:
		take(&data, int(page.RepetitionLevelByteLen()))
		r.levels.data = take(&data, int(page.DefinitionLevelByteLen()))
	}
	if r.rows, r.dense = int(page.NumValues()), !optional; optional && r.rows > 0 {
		r.levels.next()
		r.dense = r.levels.packed == nil && r.levels.value == 1 && r.levels.left >= r.rows
	}
	r.plain, r.indices, r.indexed = data, runs{}, pq.Encoding(page.Encoding()) != pq.Encodings.Plain
	if r.indexed && len(data) > 0 {
		r.indices = runs{data: data[1:], width: int(data[0])}
	}
}

// take cuts n bytes off the front of data.
func take(data *[]byte, n int) (front []byte) {
	if n < 0 || n > len(*data) {
		panic(damaged("its values end early"))
	}
	front, *data = (*data)[:n:n], (*data)[n:]
	return front
}

// runs decodes numbers of so many bits, in runs that either repeat one or pack many.
type runs struct {
	data  []byte
	width int

	// The present run has so many left: of value if packed is nil, and else from a bit of that on.
	left, bit int
	value     uint32
	packed    []byte
}

func (r *runs) next() {
	head, size := binary.Uvarint(r.data)
	if size <= 0 || head>>32 != 0 || r.width > 32 {
		panic(damaged("its values end early"))
	}
	r.data, r.left, r.bit, r.value, r.packed = r.data[size:], int(head>>1), 0, 0, nil
	switch {
	case head&1 == 0:
		for i, part := range take(&r.data, (r.width+7)/8) {
			r.value |= uint32(part) << (8 * i)
		}
		if uint64(r.value)>>r.width != 0 {
			panic(damaged("a number has too many bits"))
		}
	case r.width == 0:
		r.left *= 8
	default: // some writers leave out the padding of the last eight
		r.packed = take(&r.data, min(r.left*r.width, len(r.data)))
		r.left = len(r.packed) * 8 / r.width
	}
}

// read fills numbers, and returns them.
func (r *runs) read(numbers []uint32) []uint32 {
	for rest := numbers; len(rest) > 0; {
		if r.left == 0 {
			r.next()
		}
		some := rest[:min(r.left, len(rest))]
		if r.packed == nil {
			for i := range some {
				some[i] = r.value
			}
		} else {
			unpack(some, r.packed, uint(r.bit), uint(r.width))
		}
		rest, r.left, r.bit = rest[len(some):], r.left-len(some), r.bit+len(some)*r.width
	}
	return numbers
}

func unpack(numbers []uint32, packed []byte, bit, width uint) {
	mask := uint64(1)<<width - 1
	for i := range numbers {
		var word uint64
		if rest := packed[bit/8:]; len(rest) >= 8 {
			word = binary.LittleEndian.Uint64(rest)
		} else {
			for j, part := range rest {
				word |= uint64(part) << (8 * j)
			}
		}
		numbers[i], bit = uint32(word>>(bit%8)&mask), bit+width
	}
}
