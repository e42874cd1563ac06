// Package codecs undoes the compressors and checksums that Zarr stores use.
package codecs

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Decoder returns the bytes that src stands for, which are the start of either dst or src. It fails
// if dst is too short for them, and writes nothing beyond its length.
type Decoder func(dst, src []byte) ([]byte, error)

var (
	errShort = errors.New("it ends early")
	errLong  = errors.New("it holds too many bytes")
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

// Zstd decodes Zstandard frames.
func Zstd(dst, src []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	out, err := decoder.DecodeAll(src, dst[:0:len(dst)])
	switch {
	case err != nil:
		return nil, err
	case len(out) > len(dst):
		return nil, errLong
	case len(out) > 0 && &out[0] != &dst[0]:
		copy(dst, out)
	}
	return dst[:len(out)], nil
}

// stream decodes to the end, where formats keep their checksums.
func stream[R io.Reader](open func(io.Reader) (R, error)) Decoder {
	return func(dst, src []byte) ([]byte, error) {
		reader, err := open(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		for filled := 0; ; {
			room := dst[filled:]
			if len(room) == 0 {
				room = make([]byte, 1)
			}
			n, err := reader.Read(room)
			switch filled += n; {
			case filled > len(dst):
				return nil, errLong
			case errors.Is(err, io.EOF):
				return dst[:filled], nil
			case err != nil:
				return nil, err
			}
		}
	}
}

// The decoders of streams.
var (
	Gzip  = stream(gzip.NewReader)
	Zlib  = stream(zlib.NewReader)
	Bzip2 = stream(func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil })
)

func lz4Block(dst, src []byte) ([]byte, error) {
	n, err := lz4.UncompressBlock(src, dst)
	return dst[:n], err
}

// LZ4 decodes a block that follows its size in four bytes, as numcodecs writes it.
func LZ4(dst, src []byte) ([]byte, error) {
	if len(src) < 4 {
		return nil, errShort
	}
	return lz4Block(dst, src[4:])
}

func snappyBlock(dst, src []byte) ([]byte, error) {
	if n, err := snappy.DecodedLen(src); err == nil && n > len(dst) {
		return nil, errLong
	}
	return snappy.Decode(dst, src)
}

// CRC32C checks the checksum at the end, and leaves it off.
func CRC32C(_, src []byte) ([]byte, error) {
	end := len(src) - 4
	if end < 0 {
		return nil, errShort
	}
	if crc32.Checksum(src[:end], crc32.MakeTable(crc32.Castagnoli)) != binary.LittleEndian.Uint32(src[end:]) {
		return nil, errors.New("its checksum is wrong")
	}
	return src[:end], nil
}

// Shuffle returns the decoder of elements of a size whose first bytes were stored first, and so on.
func Shuffle(size int) Decoder {
	return func(dst, src []byte) ([]byte, error) {
		if len(src) > len(dst) {
			return nil, errLong
		}
		unshuffleBytes(dst, src, max(size, 1))
		return dst[:len(src)], nil
	}
}
