//go:build !noparquet

package parquet

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// groupRows is the size of a row group, which is the least that a reader decodes of a column.
const groupRows = 1 << 18

func fieldOf(a files.Array) (schema.Node, error) {
	node := func(logical schema.LogicalType, physical pq.Type, length int) (schema.Node, error) {
		return schema.NewPrimitiveNodeLogical(a.Name, pq.Repetitions.Required, logical, physical, length, -1)
	}
	for physical, dtype := range unannotated {
		if dtype == a.DType {
			return node(schema.NoLogicalType{}, physical, -1)
		}
	}
	switch {
	case a.DType == tensor.Float16:
		return node(schema.Float16LogicalType{}, pq.Types.FixedLenByteArray, 2)
	case a.DType == tensor.Uint64:
		return node(schema.NewIntLogicalType(64, false), pq.Types.Int64, -1)
	case tensor.Integers.Has(a.DType):
		return node(schema.NewIntLogicalType(int8(8*a.DType.Size()), tensor.Signed.Has(a.DType)), pq.Types.Int32, -1)
	}
	return nil, status.Errorf(status.DType, "Parquet cannot hold %.200q, which is %v", a.Name, a.DType)
}

func schemaOf(plan *files.Plan) (*schema.GroupNode, error) {
	if len(plan.Arrays) == 0 {
		return nil, status.Invalidf("a Parquet file needs at least one column")
	}
	fields, first := make(schema.FieldList, len(plan.Arrays)), plan.Arrays[0]
	for i, a := range plan.Arrays {
		var err error
		if len(a.Shape) != 1 {
			return nil, status.Invalidf("a column of Parquet has one axis, but %.200q has shape %v", a.Name, a.Shape)
		}
		if a.Len() != first.Len() {
			return nil, status.Invalidf("column %.200q has %d rows, but %.200q has %d", a.Name, a.Len(), first.Name, first.Len())
		}
		if fields[i], err = fieldOf(a); err != nil {
			return nil, err
		}
	}
	return schema.NewGroupNode("schema", pq.Repetitions.Required, fields, -1)
}

func begin(_ files.Target, plan *files.Plan) error {
	_, err := schemaOf(plan)
	return err
}

// write makes one file. In a directory it is named by its first row, padded for readers that sort names as text.
func write(job *files.Job, target files.Target, plan *files.Plan, shares []files.Share) error {
	root, err := schemaOf(plan)
	if err != nil {
		return err
	}
	otherRows := func(s files.Share) bool { return s.First != shares[0].First || s.Count != shares[0].Count }
	if len(shares) != len(plan.Arrays) || slices.ContainsFunc(shares, otherRows) {
		return status.Invalidf("a part must have the same rows of every column")
	}
	name := target.Name
	if plan.Directory {
		name += fmt.Sprintf("/part-%012d.parquet", shares[0].First)
	}
	return target.Create(name, func(out io.Writer) error {
		sink := bufio.NewWriterSize(out, 1<<18)
		err := guarded(func() error { return writeGroups(job, sink, root, plan, shares) })
		// Arrow does not pass on every failure to write, and a buffer remembers the first.
		if failure := sink.Flush(); failure != nil {
			return failure
		}
		return err
	})
}

func writeGroups(job *files.Job, out *bufio.Writer, root *schema.GroupNode, plan *files.Plan, shares []files.Share) error {
	writer := file.NewParquetWriter(out, root, file.WithWriterProps(pq.NewWriterProperties(
		pq.WithCompression(compress.Codecs.Snappy), pq.WithDictionaryDefault(false), pq.WithStats(false), pq.WithBatchSize(batchRows))))
	scratch := make([]byte, batchRows*8)
	for first := 0; first < shares[0].Count; first += groupRows {
		group, err := writer.AppendRowGroupChecked()
		if err != nil {
			return err
		}
		end := min(first+groupRows, shares[0].Count)
		for i, share := range shares {
			column, err := group.NextColumn()
			dtype := plan.Arrays[i].DType
			for row := first; row < end && err == nil; row += batchRows {
				data := share.Bytes(row*dtype.Size(), scratch[:min(batchRows, end-row)*dtype.Size()])
				if err = job.Err(); err == nil {
					_, err = writeBatch(column, dtype, data)
				}
				job.Advance(len(data))
			}
			if err != nil {
				return err
			}
		}
		if err := group.Close(); err != nil {
			return err
		}
	}
	return writer.Close()
}

func writeBatch(column file.ColumnChunkWriter, dtype tensor.DType, data []byte) (int64, error) {
	switch column := column.(type) {
	case *file.BooleanColumnChunkWriter:
		return column.WriteBatch(elements[bool](data), nil, nil)
	case *file.Float32ColumnChunkWriter:
		return column.WriteBatch(elements[float32](data), nil, nil)
	case *file.Float64ColumnChunkWriter:
		return column.WriteBatch(elements[float64](data), nil, nil)
	case *file.Int64ColumnChunkWriter:
		return column.WriteBatch(elements[int64](data), nil, nil)
	case *file.Int32ColumnChunkWriter:
		return column.WriteBatch(widened[dtype](data), nil, nil)
	}
	halves := make([]pq.FixedLenByteArray, len(data)/2)
	for i := range halves {
		halves[i] = data[2*i:][:2]
	}
	return column.(*file.FixedLenByteArrayColumnChunkWriter).WriteBatch(halves, nil, nil)
}

var widened = map[tensor.DType]func([]byte) []int32{
	tensor.Int8: widen[int8], tensor.Int16: widen[int16], tensor.Uint8: widen[uint8], tensor.Uint16: widen[uint16],
	tensor.Int32: elements[int32], tensor.Uint32: elements[int32],
}

func widen[T int8 | int16 | uint8 | uint16](data []byte) []int32 {
	values := elements[T](data)
	wide := make([]int32, len(values))
	for i, v := range values {
		wide[i] = int32(v)
	}
	return wide
}
