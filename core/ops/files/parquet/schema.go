//go:build !noparquet

// Package parquet adds Parquet to package files, through Arrow's column readers and writers.
//
// Arrow takes minutes to compile. The build tag noparquet leaves this package out.
package parquet

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	claims := func(_ *files.Root, _ string, start []byte) bool {
		return bytes.HasPrefix(start, []byte("PAR1")) || bytes.HasPrefix(start, []byte("PARE"))
	}
	files.RegisterFormat("parquet", files.Format{Claims: claims, Open: open, Begin: begin, Write: write})
}

// integers has the dtypes by whether they are signed and by their bits.
var integers = map[bool]map[int8]tensor.DType{
	true:  {8: tensor.Int8, 16: tensor.Int16, 32: tensor.Int32, 64: tensor.Int64},
	false: {8: tensor.Uint8, 16: tensor.Uint16, 32: tensor.Uint32, 64: tensor.Uint64},
}

var unannotated = map[pq.Type]tensor.DType{
	pq.Types.Boolean: tensor.Bool, pq.Types.Int32: tensor.Int32, pq.Types.Int64: tensor.Int64,
	pq.Types.Float: tensor.Float32, pq.Types.Double: tensor.Float64,
}

// table is an open file. Its arrays are the fields at the top of its schema.
type table struct {
	files.File
	meta   *metadata.FileMetaData
	arrays []files.Array
	leaves []int // each array's number among the file's columns
	starts []int // each row group's first row, and then the number of rows
}

func (t *table) Describe() files.Contents { return files.Contents{Kind: "Parquet", Arrays: t.arrays} }

// Len is the number of rows.
func (t *table) Len() int { return t.starts[len(t.starts)-1] }

// guarded runs Arrow's code, which reports some damage by a panic, and gives its errors a kind.
func guarded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if err, _ = cause.(error); err == nil {
				err = damaged(cause)
			}
		}
		var ours *status.Error
		var system *fs.PathError
		if err != nil && !errors.As(err, &ours) && !errors.As(err, &system) && status.CodeOf(err) == status.Internal {
			err = damaged(strings.TrimPrefix(err.Error(), "parquet: "))
		}
	}()
	return run()
}

func damaged(cause any) error {
	return status.Invalidf("it is truncated, damaged or not Parquet: %.300v", cause)
}

func open(job *files.Job, path string, _ []string) (files.Part, error) {
	source, err := job.Root.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	t := &table{File: source, starts: []int{0}}
	if err := guarded(t.readFooter); err != nil {
		source.Close()
		return nil, err
	}
	return t, nil
}

func (t *table) readFooter() error {
	var end [4]byte
	if _, err := t.ReadAt(end[:], max(t.Size()-4, 0)); err == nil && string(end[:]) == "PARE" {
		return status.Errorf(status.Unimplemented, "it is encrypted")
	}
	reader, err := file.NewParquetReader(t.SectionReader)
	if err != nil {
		return err
	}
	t.meta = reader.MetaData()
	for _, group := range t.meta.GetRowGroups() {
		if group.NumRows < 0 || group.NumRows > 1<<48 {
			return damaged("a row group has an impossible number of rows")
		}
		t.starts = append(t.starts, t.Len()+int(group.NumRows))
	}
	if int64(t.Len()) != t.meta.GetNumRows() {
		return damaged("its row groups do not add up to its number of rows")
	}
	columns := t.meta.Schema
	for i := range columns.NumColumns() {
		if i == 0 || columns.ColumnRoot(i) != columns.ColumnRoot(i-1) {
			t.arrays = append(t.arrays, describe(columns.ColumnRoot(i), columns.Column(i), t.Len()))
			t.leaves = append(t.leaves, i)
		}
	}
	return nil
}

func describe(field schema.Node, column *schema.Column, rows int) files.Array {
	var dtype tensor.DType
	name := field.Name()
	if field.Type() == schema.Group || column.MaxRepetitionLevel() > 0 {
		return files.NotNumbers(name, "lists or records")
	}
	switch logical := column.LogicalType().(type) {
	case schema.NoLogicalType:
		dtype = unannotated[column.PhysicalType()]
	case schema.IntLogicalType:
		dtype = integers[logical.IsSigned()][logical.BitWidth()]
	case schema.Float16LogicalType:
		dtype = tensor.Float16
	case schema.DecimalLogicalType:
		dtype = tensor.Float64
	default:
		kind, _, _ := strings.Cut(logical.String(), "(")
		return files.NotNumbers(name, "the type "+kind)
	}
	if dtype == tensor.Invalid {
		return files.NotNumbers(name, "the type "+column.PhysicalType().String())
	}
	// pandas stores the labels of rows under such names.
	return files.Array{Name: name, DType: dtype, Shape: tensor.Shape{rows}, Optional: strings.HasPrefix(name, "__index_level_")}
}
