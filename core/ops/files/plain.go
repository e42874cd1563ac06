package files

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// chunkBytes bounds one system call, so that cancellation is seen.
	chunkBytes = 8 << 20
	// Gaps under a page are read through, since the disk would read them anyway.
	pageBytes = 4096
	// An array in Fortran order is turned over in tiles of tileBytes and at most tileRows rows.
	tileBytes, tileRows = 1 << 20, 1 << 13
)

// plain is the format of .npy and safetensors files: a header, and then each array's bytes.
var plain = Format{Open: openPlain, Begin: beginPlain, Write: writePlain}

type plainPart struct {
	File
	Header
}

func openPlain(job *Job, path string, _ []string) (Part, error) {
	file, err := job.Root.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	found, err := parseHeader(source{file, file.Size()})
	if errors.Is(err, errForeign) {
		err = status.Invalidf("%v, nor Parquet", err)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return plainPart{file, found}, nil
}

func (p plainPart) Describe() Contents {
	arrays := lists.Map(p.Entries, func(e Entry) Array { return Array{Name: e.Name, DType: e.DType, Shape: e.Shape} })
	return Contents{Kind: p.Format, Single: p.Format == "npy", Arrays: arrays}
}

func (p plainPart) Read(job *Job, reads []Read) error {
	return job.Each(len(reads), func(i int) error {
		return readEntry(job, p, p.Entries[reads[i].Array], reads[i].Rows, reads[i].Out)
	})
}

func readEntry(job *Job, file io.ReaderAt, e Entry, rows Rows, out []byte) error {
	piece := len(out) / rows.Count
	defer Normalise(out, e.DType, e.BigEndian)
	if e.Fortran && piece > e.DType.Size() {
		return (&reader{job: job, file: file}).readFortran(out, e, rows)
	}
	together := max(chunkBytes/piece, 1)
	return job.Each((rows.Count+together-1)/together, func(i int) error {
		r, first := &reader{job: job, file: file}, i*together
		some := out[first*piece : min(first+together, rows.Count)*piece]
		defer job.Advance(len(some))
		return r.readStrided(some, e.Offset+int64(rows.At(first)*piece), piece, rows.Step*piece)
	})
}

type reader struct {
	job    *Job
	file   io.ReaderAt
	window []byte
}

// readFortran reads from a file that holds one column after another.
func (r *reader) readFortran(out []byte, e Entry, rows Rows) error {
	size, width, height := e.DType.Size(), e.Shape[1:].Size(), min(rows.Count, tileRows)
	columns := min(tileBytes/size/height, width)
	tile, err := tensor.New(e.DType, tensor.Shape{columns, height})
	if err != nil {
		return err
	}
	defer tile.Release()
	for row := 0; row < rows.Count; row += height {
		n := min(height, rows.Count-row)
		for first := 0; first < width; first += columns {
			count := min(columns, width-first)
			data := tile.Bytes()[:count*n*size]
			offset := e.Offset + int64((first*e.Shape[0]+rows.At(row))*size)
			if rows.Step == 1 {
				err = r.readStrided(data, offset, n*size, e.Shape[0]*size)
			}
			for j := 0; rows.Step != 1 && j < count && err == nil; j++ {
				err = r.readStrided(data[j*n*size:][:n*size], offset+int64(j*e.Shape[0]*size), size, rows.Step*size)
			}
			if err != nil {
				return err
			}
			for j := range count {
				at := row*width + rowMajor(first+j, e.Shape[1:])
				CopyStrided(out, at*size, width*size, data[j*n*size:], size, n, size)
			}
			r.job.Advance(len(data))
		}
	}
	return nil
}

// rowMajor turns an element's place in Fortran order into its place in C order.
func rowMajor(place int, shape tensor.Shape) (at int) {
	for _, n := range shape {
		at, place = at*n+place%n, place/n
	}
	return at
}

// readStrided fills out with runs of size bytes that start stride bytes apart.
func (r *reader) readStrided(out []byte, offset int64, size, stride int) error {
	if stride == size {
		return r.readRun(out, offset)
	}
	distance := max(stride, -stride)
	together := 1
	if distance-size < pageBytes {
		together = max(chunkBytes/8/distance, 1)
	}
	for len(out) > 0 {
		n := min(together, len(out)/size)
		if n == 1 {
			if err := r.readRun(out[:size], offset); err != nil {
				return err
			}
		} else {
			span, before := (n-1)*distance+size, max(-stride*(n-1), 0)
			r.window = slices.Grow(r.window[:0], span)[:span]
			if err := r.readRun(r.window, offset-int64(before)); err != nil {
				return err
			}
			for i := range n {
				copy(out[i*size:][:size], r.window[before+i*stride:])
			}
		}
		out, offset = out[n*size:], offset+int64(n*stride)
	}
	return nil
}

func (r *reader) readRun(out []byte, offset int64) error {
	for chunk := range slices.Chunk(out, chunkBytes) {
		if err := r.job.Err(); err != nil {
			return err
		}
		if err := Fill(r.file, chunk, offset); err != nil {
			return err
		}
		offset += chunkBytes
	}
	return nil
}

// entriesOf sees to it that we write only what we would read back.
func entriesOf(plan *Plan) ([]Entry, error) {
	if plan.entries != nil {
		return plan.entries, nil
	}
	size := int64(len(plan.Header))
	for _, a := range plan.Arrays {
		size += int64(a.Shape.Size() * a.DType.Size())
	}
	found, err := parseHeader(source{bytes.NewReader(plan.Header), size})
	if err != nil {
		return nil, err
	}
	describes := func(e Entry, a Array) bool { return e.DType == a.DType && e.Shape.Equal(a.Shape) }
	if !slices.EqualFunc(found.Entries, plan.Arrays, describes) || (len(plan.Arrays) > 0 && found.Entries[0].Offset != int64(len(plan.Header))) {
		return nil, status.Invalidf("the header does not describe the tensors")
	}
	plan.entries = found.Entries
	return plan.entries, nil
}

func beginPlain(target Target, plan *Plan) error {
	if _, err := entriesOf(plan); err != nil {
		return err
	}
	return target.Folder.WriteFile(target.Name, plan.Header, 0o666)
}

func writePlain(job *Job, target Target, plan *Plan, shares []Share) error {
	entries, err := entriesOf(plan)
	if err != nil {
		return err
	}
	file, err := target.Folder.OpenFile(target.Name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	write := func() error {
		for _, share := range shares {
			offset := entries[share.Array].Offset + int64(share.First*plan.Arrays[share.Array].RowBytes())
			for _, piece := range share.Pieces {
				for chunk := range slices.Chunk(piece, chunkBytes) {
					if err := job.Err(); err != nil {
						return err
					}
					if _, err := (spill.Writer{To: io.NewOffsetWriter(file, offset)}).Write(chunk); err != nil {
						return err
					}
					offset += int64(len(chunk))
					job.Advance(len(chunk))
				}
			}
		}
		return file.Sync()
	}
	return errors.Join(write(), file.Close())
}
