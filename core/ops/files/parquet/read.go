//go:build !noparquet

package parquet

import (
	"cmp"
	"encoding/binary"
	"math"
	"sync"
	"unsafe"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// batchRows are decoded at a time, and stay in the processor's cache.
	batchRows = 1 << 13
	// pageScratch is what a column's reader usually holds: a dictionary and a page, stored and decoded.
	pageScratch = 4 << 20
)

// chunk is the wanted rows of one column in one row group.
type chunk struct {
	files.Read
	group int
}

// end is the row after the last that is wanted.
func (c chunk) end() int { return max(c.Rows.Start, c.Rows.At(c.Rows.Count-1)) + 1 }

func (t *table) Read(job *files.Job, reads []files.Read) error {
	var chunks []chunk
	for group := range len(t.starts) - 1 {
		for _, read := range reads {
			size := t.arrays[read.Array].DType.Size()
			if rows, before := read.Rows.Between(t.starts[group], t.starts[group+1]); rows.Count > 0 {
				chunks = append(chunks, chunk{files.Read{Array: read.Array, Rows: rows, Out: read.Out[before*size:][:rows.Count*size]}, group})
			}
		}
	}
	return job.Each(len(chunks), func(i int) error {
		err := job.WithScratch(pageScratch, func(*files.Scratch) error {
			return guarded(func() error { return t.readChunk(job, chunks[i]) })
		})
		return files.Explain(err, "column %.200q", t.arrays[chunks[i].Array].Name)
	})
}

func (t *table) readChunk(job *files.Job, c chunk) error {
	pages := &allocator{held: map[*byte]*tensor.Tensor{}}
	defer pages.close()
	options := pq.NewReaderProperties(pages)
	options.BufferedStreamEnabled = true
	options.MaxCompressedPageSize = t.Size()
	stored, err := t.meta.RowGroup(c.group).ColumnChunk(t.leaves[c.Array])
	if err != nil {
		return err
	}
	described := t.meta.Schema.Column(t.leaves[c.Array])
	simple, err := verifyPages(t.SectionReader, stored, c.end(), described.MaxDefinitionLevel() > 0)
	if err != nil {
		return err
	}
	options.MaxUncompressedPageSize = max(stored.TotalUncompressedSize(), options.MaxUncompressedPageSize)
	// A reader of its own, since one keeps buffers for later, which must not outlast the allocator.
	reader, err := file.NewParquetReader(t.SectionReader, file.WithMetadata(t.meta), file.WithReadProps(options))
	if err != nil {
		return err
	}
	s, group := scan{job: job, chunk: c, dtype: t.arrays[c.Array].DType, firstRow: t.starts[c.group]}, reader.RowGroup(c.group)
	_, isDecimal := described.LogicalType().(schema.DecimalLogicalType)
	if read := simpleReads[described.PhysicalType()]; read != nil && simple && !isDecimal {
		source, err := group.GetColumnPageReader(t.leaves[c.Array])
		if err != nil {
			return err
		}
		defer source.Close()
		return read(s, source, described)
	}
	column, err := group.Column(t.leaves[c.Array])
	if err != nil {
		return err
	}
	defer column.Close()
	if decimal, ok := column.Descriptor().LogicalType().(schema.DecimalLogicalType); ok {
		return readDecimals(s, column, math.Pow10(int(decimal.Scale())))
	}
	switch column := column.(type) {
	case *file.BooleanColumnChunkReader:
		return run(s, column, false, copyValues)
	case *file.Float32ColumnChunkReader:
		return run(s, column, float32(math.NaN()), copyValues)
	case *file.Float64ColumnChunkReader:
		return run(s, column, math.NaN(), copyValues)
	case *file.Int64ColumnChunkReader:
		return run(s, column, 0, copyValues)
	case *file.Int32ColumnChunkReader:
		return readInt32s(s, column)
	case *file.FixedLenByteArrayColumnChunkReader:
		nan := uint16(tensor.ToF16(float32(math.NaN())))
		return run(s, column, nan, each(func(v pq.FixedLenByteArray) uint16 { return binary.LittleEndian.Uint16(v) }))
	}
	return damaged("its type does not fit how it is stored")
}

var simpleReads = map[pq.Type]func(scan, file.PageReader, *schema.Column) error{
	pq.Types.Float: func(s scan, pages file.PageReader, column *schema.Column) error {
		return run(s, &simpleReader[float32]{pages: pages, column: column}, float32(math.NaN()), copyValues)
	},
	pq.Types.Double: func(s scan, pages file.PageReader, column *schema.Column) error {
		return run(s, &simpleReader[float64]{pages: pages, column: column}, math.NaN(), copyValues)
	},
	pq.Types.Int64: func(s scan, pages file.PageReader, column *schema.Column) error {
		return run(s, &simpleReader[int64]{pages: pages, column: column}, 0, copyValues)
	},
	pq.Types.Int32: func(s scan, pages file.PageReader, column *schema.Column) error {
		return readInt32s(s, &simpleReader[int32]{pages: pages, column: column})
	},
}

func readInt32s(s scan, column batchReader[int32]) error {
	switch s.dtype.Size() {
	case 1:
		return run(s, column, 0, each(func(v int32) int8 { return int8(v) }))
	case 2:
		return run(s, column, 0, each(func(v int32) int16 { return int16(v) }))
	}
	return run(s, column, 0, copyValues)
}

func readDecimals(s scan, column file.ColumnChunkReader, unit float64) error {
	switch column := column.(type) {
	case *file.Int32ColumnChunkReader:
		return run(s, column, math.NaN(), each(func(v int32) float64 { return float64(v) / unit }))
	case *file.Int64ColumnChunkReader:
		return run(s, column, math.NaN(), each(func(v int64) float64 { return float64(v) / unit }))
	case *file.FixedLenByteArrayColumnChunkReader:
		return run(s, column, math.NaN(), each(func(v pq.FixedLenByteArray) float64 { return bigEndian(v) / unit }))
	case *file.ByteArrayColumnChunkReader:
		return run(s, column, math.NaN(), each(func(v pq.ByteArray) float64 { return bigEndian(v) / unit }))
	}
	return damaged("its type does not fit how it is stored")
}

// bigEndian reads a signed integer of any length.
func bigEndian(digits []byte) float64 {
	number := float64(int8(digits[0]))
	for _, digit := range digits[1:] {
		number = number*256 + float64(digit)
	}
	return number
}

func copyValues[T any](to, from []T) { copy(to, from) }

func each[Stored, T any](convert func(Stored) T) func(to []T, from []Stored) {
	return func(to []T, from []Stored) {
		for i, v := range from {
			to[i] = convert(v)
		}
	}
}

type scan struct {
	chunk
	job      *files.Job
	dtype    tensor.DType
	firstRow int // of the group, in the file
}

type batchReader[Stored any] interface {
	Descriptor() *schema.Column
	Err() error
	ReadBatchInPage(rows int64, values []Stored, levels, repeats []int16) (int64, int, error)
}

func elements[T any](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// run decodes a chunk as far as its last wanted row. null stands for a null if the dtype has NaN.
func run[Stored, T any](s scan, column batchReader[Stored], null T, convert func(to []T, from []Stored)) error {
	out, end := elements[T](s.Out), s.end()
	size := min(end, batchRows)
	stored, levels, batch := make([]Stored, size), make([]int16, size), make([]T, size)
	// Consecutive rows that need no converting are decoded where they belong.
	final, inPlace := any(out).([]Stored)
	inPlace = inPlace && s.Rows.Step == 1
	for row := 0; row < end; {
		stop := end
		if inPlace && row < s.Rows.Start {
			stop = s.Rows.Start
		} else if inPlace {
			stored = final[row-s.Rows.Start:]
		}
		total, count, err := column.ReadBatchInPage(int64(min(size, stop-row)), stored, levels, nil)
		if err = cmp.Or(err, column.Err(), s.job.Err()); err != nil {
			return err
		}
		n, present := int(total), int(total)
		if count != n && column.Descriptor().MaxDefinitionLevel() > 0 {
			present = 0
			for _, level := range levels[:n] {
				present += int(level)
			}
		}
		if n == 0 || count != present {
			return damaged("its values end early")
		}
		wanted, before := s.Rows.Between(row, row+n)
		to := out[before:][:wanted.Count]
		switch {
		case wanted.Count == 0, count == n && inPlace:
		case count == n && wanted.Step == 1:
			convert(to, stored[wanted.Start:][:wanted.Count])
		default:
			convert(batch, stored[:count])
			spread(batch[:n], levels, count, null)
			for i := range to {
				at := wanted.At(i)
				if to[i] = batch[at]; count < n && levels[at] == 0 && !tensor.Floats.Has(s.dtype) {
					return files.NullError(s.dtype, s.firstRow+row+at)
				}
			}
		}
		s.job.Advance(wanted.Count * s.dtype.Size())
		row += n
	}
	return nil
}

// spread moves the first count values to the rows whose level is not 0, and puts null in the others.
func spread[T any](rows []T, levels []int16, count int, null T) {
	for i := len(rows) - 1; i >= count; i-- {
		if rows[i] = null; levels[i] != 0 {
			count--
			rows[i] = rows[count]
		}
	}
}

// allocator gives Arrow memory that counts against the worker's limit. It panics if there is none.
type allocator struct {
	mu   sync.Mutex // finalizers free too
	held map[*byte]*tensor.Tensor
}

func (a *allocator) Allocate(size int) []byte {
	t, err := tensor.Zeros(tensor.Uint8, tensor.Shape{max(size, 1)})
	if err != nil {
		panic(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held[&t.Bytes()[0]] = t
	return t.Bytes()[:size:max(size, 1)]
}

func (a *allocator) Reallocate(size int, old []byte) []byte {
	data := a.Allocate(size)
	copy(data, old)
	a.Free(old)
	return data
}

func (a *allocator) Free(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held[unsafe.SliceData(data)].Release()
	delete(a.held, unsafe.SliceData(data))
}

// close frees what Arrow has not.
func (a *allocator) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.held {
		t.Release()
	}
	clear(a.held)
}
