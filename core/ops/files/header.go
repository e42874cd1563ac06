package files

import (
	"io"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Entry is one tensor of a file. The parsers see to it that its data lies within the file.
type Entry struct {
	Name      string
	DType     tensor.DType
	Shape     tensor.Shape
	Offset    int64 // from the start of the file
	Fortran   bool
	BigEndian bool
}

func (e *Entry) bytes() int64 { return int64(e.Shape.Size() * e.DType.Size()) }

// Header is what a file's header says.
type Header struct {
	// Format is "npy", with one entry, or "safetensors".
	Format string
	// Entries are in the order of their data.
	Entries []Entry
	// Needs, unless it is 0, is how many bytes ParseStart must have to go on.
	Needs int64
}

var (
	errZip     = status.Invalidf("it is a zip archive, not a .npy or safetensors file (only tw.load reads .npz; unpack a Zarr store)")
	errForeign = status.Invalidf("it is not a .npy or safetensors file")
)

// ParseStart reads a header from the first bytes of a file of that size, for a caller that reads
// a stream. It never asks for a byte of the data. An archive has the format "zip" and no entries.
func ParseStart(start []byte, size int64) (Header, error) {
	reader := prefixReader{start: start}
	found, err := parseHeader(source{ReaderAt: &reader, size: size})
	switch {
	case reader.needs > 0:
		return Header{Needs: reader.needs}, nil
	case err == errZip: //nolint:errorlint // it is never wrapped
		return Header{Format: "zip"}, nil
	}
	return found, err
}

// prefixReader notes a read that goes beyond the bytes that it has.
type prefixReader struct {
	start []byte
	needs int64
}

func (r *prefixReader) ReadAt(data []byte, offset int64) (int, error) {
	if end := offset + int64(len(data)); end > int64(len(r.start)) {
		r.needs = end
		return 0, io.EOF
	}
	return copy(data, r.start[offset:]), nil
}

// source is a file of a known size.
type source struct {
	io.ReaderAt
	size int64
}

func truncated(size, needed int64) error {
	return status.Invalidf("it is truncated: it has %d bytes of at least %d", size, needed)
}

// section reads a part of the header, after checking that the file is long enough.
func (s source) section(offset, length int64) ([]byte, error) {
	if length > s.size-offset {
		return nil, truncated(s.size, offset+length)
	}
	data := make([]byte, length)
	return data, Fill(s, data, offset)
}

// Fill reads all of data from a file that was long enough when it was opened.
func Fill(file io.ReaderAt, data []byte, offset int64) error {
	n, err := file.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case err == io.EOF:
		return status.Invalidf("it was truncated while it was being read")
	}
	return err
}

// parseHeader tells the format from the first bytes, whatever the file is called.
func parseHeader(s source) (Header, error) {
	start, err := s.section(0, min(s.size, 9))
	switch text := string(start); {
	case err != nil:
		return Header{}, err
	case strings.HasPrefix(text, npyMagic):
		e, err := parseNPY(s)
		return Header{Format: "npy", Entries: []Entry{e}}, err
	// A header's length may begin like a zip archive, but then goes on with zeros.
	case len(text) == 9 && text[4:8] == "\x00\x00\x00\x00" && strings.Contains("{ \t\r\n", text[8:]):
		entries, err := parseSafetensors(s)
		return Header{Format: "safetensors", Entries: entries}, err
	case strings.HasPrefix(text, "PK\x03\x04"), strings.HasPrefix(text, "PK\x05\x06"):
		return Header{}, errZip
	case strings.HasPrefix(text, "PAR1"):
		return Header{}, status.Invalidf("it is Parquet, which only a worker reads, with tw.read")
	case len(text) < 9:
		return Header{}, status.Invalidf("it is truncated, or not a .npy or safetensors file: it has %d bytes", s.size)
	}
	return Header{}, errForeign
}

func checkShape(dtype tensor.DType, shape tensor.Shape) error {
	if _, err := tensor.ByteSize(dtype, shape); err != nil {
		return status.Invalidf("its header is damaged: %v", err)
	}
	return nil
}
