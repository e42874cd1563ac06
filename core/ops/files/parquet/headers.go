//go:build !noparquet

package parquet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// Arrow neither checks a page's checksum nor shows it, so we read the pages' headers too.

// pageHeader is what it takes to find and check a page.
type pageHeader struct {
	size, values int64
	checksum     uint32
	checked      bool
	// unusual says that a simpleReader cannot decode it.
	unusual bool
}

// verifyPages checks the pages that hold a chunk's first so many rows, where they have checksums.
// It reports whether their encodings are those of a simpleReader.
func verifyPages(source io.ReaderAt, chunk *metadata.ColumnChunkMetaData, rows int, optional bool) (simple bool, err error) {
	at := chunk.DataPageOffset()
	if chunk.HasDictionaryPage() && chunk.DictionaryPageOffset() > 0 {
		at = min(at, chunk.DictionaryPageOffset())
	}
	var buffer []byte
	simple = true
	headers := bufio.NewReaderSize(nil, 256)
	for seen := int64(0); seen < int64(rows); {
		rest := io.NewSectionReader(source, at, math.MaxInt64)
		headers.Reset(rest)
		page := thrift{headers}.pageHeader(optional)
		read, _ := rest.Seek(0, io.SeekCurrent)
		body := at + read - int64(headers.Buffered())
		if page.size < 0 || page.values < 0 {
			return false, damaged("a page has a negative size")
		}
		if page.checked {
			if buffer == nil {
				buffer = make([]byte, 64<<10)
			}
			sum := crc32.NewIEEE()
			if _, err := io.CopyBuffer(sum, io.NewSectionReader(source, body, page.size), buffer); err != nil {
				return false, err
			}
			if sum.Sum32() != page.checksum {
				return false, damaged(fmt.Sprintf("the page at byte %d does not match its checksum", at))
			}
		}
		at, seen, simple = body+page.size, seen+page.values, simple && !page.unusual
	}
	return simple, nil
}

// thrift reads Thrift's compact protocol. It panics with an error, as Arrow does.
type thrift struct{ *bufio.Reader }

// The kinds of value in that protocol.
const (
	kindTrue = iota + 1
	kindFalse
	kindByte
	kindInt16
	kindInt32
	kindInt64
	kindDouble
	kindBinary
	kindList
	kindSet
	kindMap
	kindStruct
)

const maxNesting = 16

// The numbers of a header's fields.
const (
	fieldSize       = 3
	fieldChecksum   = 4
	fieldData       = 5
	fieldDictionary = 7
	fieldDataV2     = 8
)

func (t thrift) pageHeader(optional bool) (page pageHeader) {
	t.fields(func(id int64, kind byte) {
		switch {
		case id == fieldSize && kind == kindInt32:
			page.size = int64(t.int32())
		case id == fieldChecksum && kind == kindInt32:
			page.checksum, page.checked = uint32(t.int32()), true
		case (id == fieldData || id == fieldDictionary || id == fieldDataV2) && kind == kindStruct:
			numbers, all := t.firstNumbers(), pq.Encodings
			encoding, levels := pq.Encoding(numbers[2]), all.RLE
			if id != fieldDictionary {
				page.values = int64(numbers[1])
			}
			if id == fieldDataV2 {
				encoding = pq.Encoding(numbers[4])
			} else if id == fieldData && optional {
				levels = pq.Encoding(numbers[3])
			}
			page.unusual = page.unusual || levels != all.RLE || encoding != all.Plain && encoding != all.PlainDict && encoding != all.RLEDict
		default:
			t.skip(kind, maxNesting)
		}
	})
	return page
}

func (t thrift) int32() int32 { return int32(must(binary.ReadVarint(t))) }

// firstNumbers reads a struct, and gives those of its first fields that are int32s, by their numbers.
func (t thrift) firstNumbers() (numbers [5]int32) {
	t.fields(func(id int64, kind byte) {
		if uint64(id) < uint64(len(numbers)) && kind == kindInt32 {
			numbers[id] = t.int32()
		} else {
			t.skip(kind, maxNesting)
		}
	})
	return numbers
}

// fields calls read at the value of each field of a struct.
func (t thrift) fields(read func(id int64, kind byte)) {
	var id int64
	for head := must(t.ReadByte()); head&15 != 0; head = must(t.ReadByte()) {
		if id += int64(head >> 4); head>>4 == 0 {
			id = must(binary.ReadVarint(t))
		}
		read(id, head&15)
	}
}

func (t thrift) skip(kind byte, depth int) {
	element := func(kind byte) { t.skip(max(kind, kindByte), depth-1) } // a boolean takes a byte there
	switch {
	case depth == 0 || kind > kindStruct:
		panic(damaged("a page's header cannot be read"))
	case kind == kindByte:
		must(t.ReadByte())
	case kindInt16 <= kind && kind <= kindInt64:
		must(binary.ReadUvarint(t))
	case kind == kindDouble:
		must(t.Discard(8))
	case kind == kindBinary:
		must(t.Discard(int(must(binary.ReadUvarint(t)))))
	case kind == kindList || kind == kindSet:
		head := must(t.ReadByte())
		count := uint64(head >> 4)
		if count == 15 {
			count = must(binary.ReadUvarint(t))
		}
		for range count {
			element(head & 15)
		}
	case kind == kindMap:
		if count := must(binary.ReadUvarint(t)); count > 0 {
			kinds := must(t.ReadByte())
			for range count {
				element(kinds >> 4)
				element(kinds & 15)
			}
		}
	case kind == kindStruct:
		t.fields(func(_ int64, kind byte) { t.skip(kind, depth-1) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
