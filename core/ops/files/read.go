package files

import (
	"encoding/json"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var errReplaced = status.Errorf(status.FailedPrecondition, "it was replaced while it was being read, or differs between the workers")

func decodeListing(t *tensor.Tensor) (*listing, error) {
	var l listing
	if err := decodeInput(t, &l); err != nil {
		return nil, err
	}
	if len(l.Arrays) > 0 && slices.ContainsFunc(l.Parts, func(p listedPart) bool { return len(p.Rows) == 0 }) {
		return nil, status.Invalidf("the listing lacks a part's rows")
	}
	return &l, checkArrays(l.Arrays)
}

var errChanged = status.Errorf(status.FailedPrecondition, "it has changed since it was first read; tw.persist would have kept a copy")

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// readFiles goes by the elements to tell whether a file has changed. Its time and size may not
// show that, and they differ between workers that have copies of their own.
func readFiles(c *ops.Call, job *Job, path string) error {
	count, expected := len(c.Out), c.Attrs.Ints("expected")
	var sums []int64
	if c.Attrs.Bool("sums") {
		if count--; count < 0 || c.Out[count].DType != tensor.Int64 {
			return status.Invalidf("the last of dtypes must be int64, for the sums")
		}
		out, err := c.AllocShape(count, tensor.Shape{count})
		if err != nil {
			return err
		}
		sums = tensor.Data[int64](out)
	} else if len(expected) > 0 {
		sums = make([]int64, count)
	}
	err := readArrays(c, job, path, count)
	for i := 0; err == nil && i < len(sums); i++ {
		sums[i] = int64(crc32.Checksum(c.Results[i].Bytes(), castagnoli()))
	}
	if len(expected) > 0 && (err == nil && !slices.Equal(sums, expected) || status.CodeOf(err) == status.FailedPrecondition) {
		return errChanged
	}
	return err
}

// readArrays reads each part's rows straight into their place in the first results.
func readArrays(c *ops.Call, job *Job, path string, count int) error {
	l, err := decodeListing(c.Args[2])
	if err != nil {
		return err
	}
	bounds, first := tensor.Data[int64](c.Args[3]), c.Attrs.Int("first")
	sameDType := func(a Array, out ops.Spec) bool { return a.DType == out.DType }
	if first < 0 || first > len(l.Arrays)-count || len(bounds) != 3*count || !slices.EqualFunc(l.Arrays[first:][:count], c.Out[:count], sameDType) {
		return status.Invalidf("dtypes and rows do not match its %d tensors", len(l.Arrays))
	}
	reads := make([][]Read, len(l.Parts))
	for i, a := range l.Arrays[first:][:count] {
		rows, shape := Rows{int(bounds[3*i]), int(bounds[3*i+1]), int(bounds[3*i+2])}, slices.Clone(a.Shape)
		if !rows.within(a.Len()) || len(shape) == 0 && rows.Count != 1 {
			return status.Errorf(status.OutOfRange, "a tensor of shape %v has no such rows", shape)
		}
		if len(shape) > 0 {
			shape[0] = rows.Count
		}
		out, err := c.AllocShape(i, shape)
		if err != nil {
			return err
		}
		start, size, covered := 0, a.RowBytes(), 0
		for p := range l.Parts {
			end := start + max(l.Parts[p].rows(first+i), 0)
			if some, before := rows.Between(start, end); some.Count*size > 0 {
				reads[p] = append(reads[p], Read{first + i, some, out.Bytes()[before*size:][:some.Count*size]})
				covered += some.Count * size
			}
			start = end
		}
		if covered != len(out.Bytes()) {
			return status.Invalidf("the listing's parts do not add up")
		}
	}
	keyTypes := keyTypesOf(l.Parts)
	return job.Each(len(l.Parts), func(p int) error {
		return inPart(l.readPart(job, &l.Parts[p], keyTypes, reads[p]), path, string(l.Parts[p].Path))
	})
}

// readPart does reads that name their arrays by place in the listing. It takes them all from one open file.
func (l *listing) readPart(job *Job, listed *listedPart, keyTypes map[string]tensor.DType, reads []Read) error {
	if len(reads) == 0 {
		return nil
	}
	names := make([]string, len(reads))
	for i, read := range reads {
		names[i] = l.Arrays[read.Array].Name
	}
	part, err := listed.open(job, names, keyTypes)
	if err != nil {
		return err
	}
	defer part.Close()
	places, err := part.choose(names)
	if err != nil {
		return errReplaced
	}
	var stored []Read
	for i, read := range reads {
		a := part.Arrays[places[i]]
		if !a.joins(l.Arrays[read.Array]) || a.Len() != listed.rows(read.Array) {
			return errReplaced
		}
		if text, ok := part.keys[places[i]]; !ok {
			stored = append(stored, Read{places[i], read.Rows, read.Out})
		} else if err := fillWithKey(job, read.Out, a, text); err != nil {
			return err
		}
	}
	return part.Read(job, stored)
}

func fillWithKey(job *Job, out []byte, column Array, text string) error {
	defer job.Advance(len(out))
	if column.DType == tensor.Float64 {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			number = math.NaN()
		}
		Repeat(out, tensor.BytesOf([]float64{number}))
		return nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return Explain(NullError(column.DType, 0), "column %.200q", column.Name)
	}
	Repeat(out, tensor.BytesOf([]int64{number}))
	return nil
}

// NullError is the error for a null in a column that has no NaN to stand for it.
func NullError(dtype tensor.DType, row int) error {
	return status.Invalidf("row %d is null, which %v cannot hold: store the column as floats, or leave it out with columns=", row, dtype)
}

func checkFiles(c *ops.Call, job *Job, path string) error {
	l, err := decodeListing(c.Args[2])
	if err != nil {
		return err
	}
	return finish(c, func() error {
		for _, part := range l.Parts {
			if info, err := job.Root.Stat(string(part.Path)); err != nil || versionOf(info) != part.Version {
				return inPart(status.Errorf(status.FailedPrecondition, "it was replaced while it was being read"), path, string(part.Path))
			}
		}
		return nil
	})
}

// The kinds that TwFetchFile gives.
const (
	fetchedNothing int64 = iota
	fetchedFile
	fetchedDirectory
)

func fetchFile(c *ops.Call, job *Job, path string) error {
	bounds := tensor.Data[int64](c.Args[2])
	if len(bounds) != 2 {
		return status.Invalidf("there must be two bounds")
	}
	result, err := c.Alloc(0)
	if err != nil {
		return err
	}
	kind := &tensor.Data[int64](result)[0]
	info, err := job.Root.Stat(path)
	switch {
	case IsAbsent(err):
		*kind = fetchedNothing
		return setBytes(c, 1, nil)
	case err != nil:
		return err
	case info.IsDir():
		names, err := job.Root.Names(path)
		if err != nil {
			return err
		}
		text, _ := json.Marshal(append([]string{}, names...)) // strings cannot fail
		*kind = fetchedDirectory
		return setBytes(c, 1, text)
	}
	file, err := job.Root.OpenRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	clip := func(bound int64) int64 {
		if bound < 0 {
			return max(file.Size()+bound, 0)
		}
		return min(bound, file.Size())
	}
	data, err := c.AllocShape(1, tensor.Shape{int(max(clip(bounds[1])-clip(bounds[0]), 0))})
	if err != nil {
		return err
	}
	*kind = fetchedFile
	return (&reader{job: job, file: file}).readRun(data.Bytes(), clip(bounds[0]))
}
