package files

import (
	"encoding/json"
	"io"
	"os"
	"slices"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Format reads and writes one kind of file or store.
type Format struct {
	// Claims reports whether a path is of this format: a file with such first bytes, or, if start is nil, a directory.
	Claims func(root *Root, path string, start []byte) bool
	// Open opens one part. Unless names is nil, it may leave out the arrays that are not named.
	Open func(job *Job, path string, names []string) (Part, error)
	// Begin puts into a new, empty target what no share writes.
	Begin func(target Target, plan *Plan) error
	// Write puts one worker's shares on the disk. There is at most one for each array, in their order.
	Write func(job *Job, target Target, plan *Plan, shares []Share) error
}

var formats = map[string]Format{"": plain}

// RegisterFormat adds a format. Call it from init.
func RegisterFormat(name string, format Format) { formats[name] = format }

// Part is an open file or store.
type Part interface {
	io.Closer
	Describe() Contents
	Read(job *Job, reads []Read) error
}

// Contents is what a part holds.
type Contents struct {
	// Kind names the format for people. Parts that are joined have one kind.
	Kind string
	// Single says that it is one array with no name, rather than a set of them.
	Single bool
	Arrays []Array
}

// Array describes a tensor or a column.
type Array struct {
	Name  string
	DType tensor.DType
	Shape tensor.Shape
	// Err says why it cannot be read. An Optional array is left out unless it is asked for.
	Err      error `json:"-"`
	Optional bool  `json:"-"`
}

// NotNumbers describes an array of something that a tensor cannot hold.
func NotNumbers(name, holds string) Array {
	return Array{Name: name, Optional: true, Err: status.Errorf(status.DType, "it holds %.100s, which a tensor cannot", holds)}
}

// Len is the number of rows. An array of rank 0 counts as one row.
func (a Array) Len() int {
	if len(a.Shape) == 0 {
		return 1
	}
	return a.Shape[0]
}

// RowBytes is the size of one row.
func (a Array) RowBytes() int { return a.rowShape().Size() * a.DType.Size() }

func (a Array) rowShape() tensor.Shape { return a.Shape[min(len(a.Shape), 1):] }

// Read asks for some rows of a part's array. Out has exactly their size, which is not 0.
type Read struct {
	Array int
	Rows  Rows
	Out   []byte
}

// Rows is Count indices, from Start on in steps that may be negative.
type Rows struct{ Start, Step, Count int }

// At returns index number i.
func (r Rows) At(i int) int { return r.Start + i*r.Step }

// Between returns those of r that lie in [lo, hi), counted from lo, and how many come before them in r.
func (r Rows) Between(lo, hi int) (some Rows, before int) {
	reaching := func(distance, step int) int { return min((max(distance, 0)+step-1)/step, r.Count) }
	var end int
	if r.Step > 0 {
		before, end = reaching(lo-r.Start, r.Step), reaching(hi-r.Start, r.Step)
	} else {
		before, end = reaching(r.Start-hi+1, -r.Step), reaching(r.Start-lo+1, -r.Step)
	}
	return Rows{r.At(before) - lo, r.Step, end - before}, before
}

func (r Rows) within(length int) bool {
	switch {
	case r.Step == 0 || r.Step > max(length, 1) || r.Step < -max(length, 1):
		return false
	case r.Count <= 0:
		return r.Count == 0
	case r.Start < 0 || r.Start >= length:
		return false
	case r.Step > 0:
		return r.Count-1 <= (length-1-r.Start)/r.Step
	}
	return r.Count-1 <= -(r.Start / r.Step)
}

// Plan says what a write makes. The client gives it as JSON.
type Plan struct {
	Format string
	// Directory says that the result is one, rather than a file.
	Directory bool
	Single    bool
	Arrays    []Array
	// Header is the start of a .npy or safetensors file.
	Header []byte
	// Version and Chunks, which has a shape for each array, are for Zarr.
	Version int
	Chunks  []tensor.Shape

	entries []Entry // of Header, once it is parsed
}

// Target is the file or directory that a write fills, before that gets its final name.
type Target struct {
	Folder *os.Root
	Name   string
}

// Share is Count consecutive rows of an array, from row First on, in one or more pieces.
type Share struct {
	Array, First, Count int
	Pieces              [][]byte
}

// Bytes returns len(scratch) of the share's bytes, from an offset on. They are copied to scratch
// only if they are not in one piece.
func (s Share) Bytes(offset int, scratch []byte) []byte {
	rest := scratch
	for _, piece := range s.Pieces {
		skipped := min(offset, len(piece))
		if piece, offset = piece[skipped:], offset-skipped; len(rest) == len(scratch) && len(piece) >= len(rest) {
			return piece[:len(rest)]
		}
		rest = rest[copy(rest, piece):]
	}
	return scratch
}

func decodeInput(t *tensor.Tensor, into any) error {
	if err := json.Unmarshal(t.Bytes(), into); err != nil {
		return status.Invalidf("an input is not the JSON that the op takes: %v", err)
	}
	return nil
}

func checkArrays(arrays []Array) error {
	for _, a := range arrays {
		if !a.DType.Valid() || !tensor.Plain.Has(a.DType) {
			return status.Errorf(status.DType, "a file cannot hold a %v tensor", a.DType)
		}
		if _, err := tensor.ByteSize(a.DType, a.Shape); err != nil {
			return err
		}
	}
	return nil
}

// Normalise makes numbers little-endian and bools 0 or 1, as kernels expect.
func Normalise(data []byte, dtype tensor.DType, bigEndian bool) {
	if dtype == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	} else if bigEndian {
		for number := range slices.Chunk(data, dtype.Real().Size()) {
			slices.Reverse(number)
		}
	}
}

// CopyStrided copies n elements of a size to offset at of dst. Strides are in bytes; that of dst may be negative.
func CopyStrided(dst []byte, at, dstStride int, src []byte, srcStride, n, size int) {
	switch {
	case dstStride == size && srcStride == size:
		copy(dst[at:at+n*size], src[:n*size])
	case size == 8:
		for i := range n {
			*(*[8]byte)(dst[at+i*dstStride:]) = [8]byte(src[i*srcStride:])
		}
	case size == 4:
		for i := range n {
			*(*[4]byte)(dst[at+i*dstStride:]) = [4]byte(src[i*srcStride:])
		}
	default:
		for i := range n {
			copy(dst[at+i*dstStride:][:size], src[i*srcStride:])
		}
	}
}

// Repeat fills out, which is not empty, with copies of an element.
func Repeat(out, element []byte) {
	for n := copy(out, element); n < len(out); {
		n += copy(out[n:], out[:n])
	}
}
