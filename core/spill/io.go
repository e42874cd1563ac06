package spill

import (
	"io"
	"slices"
	"sync"
)

// A system call fails on a closed page, where our own code would have it opened. So spilled bytes
// pass through a buffer. Others are handed on as they are.
const bufferBytes = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

func spilled(data []byte) bool {
	a := current.Load()
	return a != nil && a.offset(data) < uintptr(len(a.memory))
}

// Reader can read into spilled memory.
type Reader struct{ From io.Reader }

func (r Reader) Read(data []byte) (int, error) {
	if !spilled(data) {
		return r.From.Read(data)
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	n, err := r.From.Read(buffer[:min(len(data), bufferBytes)])
	return copy(data, buffer[:n]), err
}

// ReaderAt can read into spilled memory.
type ReaderAt struct{ From io.ReaderAt }

// ReadAt implements io.ReaderAt.
func (r ReaderAt) ReadAt(data []byte, offset int64) (n int, err error) {
	if !spilled(data) {
		return r.From.ReadAt(data, offset)
	}
	rest := Reader{io.NewSectionReader(r.From, offset, int64(len(data)))}
	for more := 0; n < len(data) && err == nil; n += more {
		more, err = rest.Read(data[n:])
	}
	return n, err
}

// Writer can write spilled memory.
type Writer struct{ To io.Writer }

func (w Writer) Write(data []byte) (n int, err error) {
	if !spilled(data) {
		return w.To.Write(data)
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	for chunk := range slices.Chunk(data, bufferBytes) {
		more, err := w.To.Write(buffer[:copy(buffer[:], chunk)])
		if n += more; err != nil {
			return n, err
		}
	}
	return n, nil
}
