package files

import (
	"io"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// entry is one tensor of a file. The parsers see to it that its data lies within the file.
type entry struct {
	name      string
	dtype     tensor.DType
	shape     tensor.Shape
	offset    int64 // from the start of the file
	fortran   bool
	bigEndian bool
}

func (e *entry) bytes() int64 { return int64(e.shape.Size() * e.dtype.Size()) }

// contents is what a file's header says.
type contents struct {
	// format is "npy", with one entry, or "safetensors".
	format string
	// entries are in the order of their data.
	entries []entry
}

// source is a file of a known size.
type source struct {
	io.ReaderAt
	size int64
	// version tells it from other files that have had its name.
	version [2]int64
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
	return data, s.fill(data, offset)
}

func (s source) fill(data []byte, offset int64) error {
	n, err := s.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case err == io.EOF: //nolint:errorlint // ReadAt does not wrap it
		return status.Invalidf("it was truncated while it was being read")
	}
	return err
}

// parseHeader tells the format from the first bytes, whatever the file is called.
func parseHeader(s source) (contents, error) {
	start, err := s.section(0, min(s.size, 9))
	switch text := string(start); {
	case err != nil:
		return contents{}, err
	case strings.HasPrefix(text, npyMagic):
		e, err := parseNPY(s)
		return contents{"npy", []entry{e}}, err
	// A header's length may begin like a zip archive, but then goes on with zeros.
	case len(text) == 9 && text[4:8] == "\x00\x00\x00\x00" && strings.Contains("{ \t\r\n", text[8:]):
		entries, err := parseSafetensors(s)
		return contents{"safetensors", entries}, err
	case strings.HasPrefix(text, "PK"):
		return contents{}, status.Invalidf("it is a zip archive, not a .npy or safetensors file (only tw.load reads .npz)")
	case len(text) < 9:
		return contents{}, status.Invalidf("it is truncated, or not a .npy or safetensors file: it has %d bytes", s.size)
	}
	return contents{}, status.Invalidf("it is not a .npy or safetensors file")
}

func checkShape(dtype tensor.DType, shape tensor.Shape) error {
	if _, err := tensor.ByteSize(dtype, shape); err != nil {
		return status.Invalidf("its header is damaged: %v", err)
	}
	return nil
}
