package files

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"slices"
	"syscall"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// chunkBytes bounds one system call, so that cancellation is seen.
	chunkBytes = 8 << 20
	// Gaps under a page are read through, since the disk would read them anyway.
	pageBytes = 4096
)

// withFile calls use with an open file and its header.
func withFile(root *Root, path string, use func(source, Header) error) error {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a pipe must not wait
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := checkRegular(info); err != nil {
		return err
	}
	s := source{ReaderAt: file, size: info.Size()}
	if system, ok := info.Sys().(*syscall.Stat_t); ok {
		s.version = [2]int64{int64(system.Ino), info.ModTime().UnixNano()}
	}
	found, err := parseHeader(s)
	if err != nil {
		return err
	}
	return use(s, found)
}

// listing is JSON: [format, [[name, dtype, shape], ...]].
func (c Header) listing() ([]byte, error) {
	items := lists.Map(c.Entries, func(e Entry) [3]any { return [3]any{e.Name, e.DType.String(), e.Shape} })
	return json.Marshal([2]any{c.Format, items})
}

func listFile(c *ops.Call, root *Root, path string) error {
	return withFile(root, path, func(_ source, found Header) error {
		text, err := found.listing()
		if err == nil {
			c.Results[0], err = tensor.FromBytes(tensor.Uint8, tensor.Shape{len(text)}, text)
		}
		return err
	})
}

// readFile takes every tensor from one open file, so a replacement cannot mix two versions.
func readFile(c *ops.Call, root *Root, path string) error {
	return withFile(root, path, func(s source, found Header) error {
		text, err := found.listing()
		if err != nil {
			return err
		}
		if !bytes.Equal(text, c.Args[1].Bytes()) {
			return status.Errorf(status.FailedPrecondition, "it was replaced while it was being read")
		}
		rows, first, count := tensor.Data[int64](c.Args[2]), c.Attrs.Int("first"), len(c.Out)-1
		sameDType := func(e Entry, out ops.Spec) bool { return e.DType == out.DType }
		if first < 0 || first > len(found.Entries)-count || (len(rows) != 0 && len(rows) != 3*count) ||
			!slices.EqualFunc(found.Entries[first:][:count], c.Out[:count], sameDType) {
			return status.Invalidf("dtypes and rows do not match its %d tensors", len(found.Entries))
		}
		c.Results[count] = tensor.Of(tensor.Shape{len(s.version)}, s.version[:]...)
		for i, e := range found.Entries[first:][:count] {
			var chosen *selection
			if len(rows) > 0 {
				chosen = &selection{int(rows[3*i]), int(rows[3*i+1]), int(rows[3*i+2])}
			}
			if c.Results[i], err = readEntry(c.Context, s, e, chosen); err != nil {
				return err
			}
		}
		return nil
	})
}

// selection is count rows, from start on in steps.
type selection struct{ start, step, count int }

func (r *selection) within(shape tensor.Shape) bool {
	switch {
	case len(shape) == 0 || r.count <= 0:
		return len(shape) > 0 && r.count == 0
	case r.start < 0 || r.start >= shape[0]:
		return false
	case r.step > 0:
		return r.count-1 <= (shape[0]-1-r.start)/r.step
	}
	return r.step < 0 && r.count-1 <= -(r.start/r.step)
}

// readEntry returns an owned tensor of the chosen rows, or of all if rows is nil.
func readEntry(ctx context.Context, s source, e Entry, rows *selection) (*tensor.Tensor, error) {
	shape := slices.Clone(e.Shape)
	if rows != nil {
		if !rows.within(shape) {
			return nil, status.Errorf(status.OutOfRange, "a tensor of shape %v has no such rows", shape)
		}
		shape[0] = rows.count
	}
	// Data in Fortran order is the row-major data of the transpose.
	if e.Fortran {
		slices.Reverse(shape)
	}
	out, err := tensor.New(e.DType, shape)
	if err != nil {
		return nil, err
	}
	if err := (&reader{ctx: ctx, source: s}).readRows(out.Bytes(), e, rows); err != nil {
		out.Release()
		return nil, err
	}
	normalise(out, e.BigEndian)
	if !e.Fortran || len(shape) < 2 {
		return out, nil
	}
	reversed := make([]int64, len(shape))
	for i := range reversed {
		reversed[i] = int64(len(shape) - 1 - i)
	}
	return ops.Apply(ctx, "Transpose", nil, out, tensor.Of(tensor.Shape{len(shape)}, reversed...))
}

type reader struct {
	ctx context.Context
	source
	window []byte
}

func (r *reader) readRows(out []byte, e Entry, rows *selection) error {
	if rows == nil || len(out) == 0 {
		return r.readRun(out, e.Offset)
	}
	// The file holds one or more blocks, each with a piece of every row.
	piece, blocks := e.Shape[1:].Size()*e.DType.Size(), 1
	if e.Fortran {
		piece, blocks = e.DType.Size(), e.Shape[1:].Size()
	}
	first, block := e.Offset+int64(rows.start*piece), e.Shape[0]*piece
	if rows.step == 1 || rows.count == 1 {
		return r.readStrided(out, first, rows.count*piece, block)
	}
	for i, size := 0, rows.count*piece; i < blocks; i++ {
		if err := r.readStrided(out[i*size:][:size], first+int64(i*block), piece, rows.step*piece); err != nil {
			return err
		}
	}
	return nil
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
		if err := r.ctx.Err(); err != nil {
			return err
		}
		if err := r.fill(chunk, offset); err != nil {
			return err
		}
		offset += chunkBytes
	}
	return nil
}

// normalise makes numbers little-endian and bools 0 or 1, as kernels expect.
func normalise(t *tensor.Tensor, bigEndian bool) {
	data, width := t.Bytes(), t.DType().Size()
	if tensor.Complexes.Has(t.DType()) {
		width /= 2
	}
	if t.DType() == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	} else if bigEndian {
		for number := range slices.Chunk(data, width) {
			slices.Reverse(number)
		}
	}
}
