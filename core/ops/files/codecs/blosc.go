package codecs

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// A Blosc chunk is a header, the offset of each block, and the blocks. A block is one compressed
// stream, or one for each byte of an element, and each stream follows its length. The header has a
// version, another, flags, the element's size, and in four bytes each the sizes of the data, of a
// block and of the chunk. No Go library reads this without C.
const (
	bloscHeader = 16

	bytesShuffled = 1 << 0
	notCompressed = 1 << 1
	bitsShuffled  = 1 << 2
	notSplit      = 1 << 4

	// Blocks are split only for elements of up to mostStreams bytes, and into streams of leastStream or more.
	mostStreams, leastStream = 16, 128
)

// bloscDecoders go by the top three bits of the flags.
var bloscDecoders = [8]Decoder{bloscLZ, lz4Block, snappyBlock, Zlib, Zstd}

func uint32At(data []byte, offset int) int { return int(binary.LittleEndian.Uint32(data[offset:])) }

// Blosc decodes a chunk of Blosc 1.
func Blosc(dst, src []byte) ([]byte, error) {
	if len(src) < bloscHeader || len(src) < uint32At(src, 12) {
		return nil, errShort
	}
	flags, element, size, blockSize := src[2], int(src[3]), uint32At(src, 4), uint32At(src, 8)
	switch decode := bloscDecoders[flags>>5]; {
	case src[0] != 2:
		return nil, fmt.Errorf("its Blosc format is %d, not 2", src[0])
	case size > len(dst):
		return nil, errLong
	case flags&notCompressed != 0:
		return dst[:copy(dst[:size], src[bloscHeader:])], nil
	case decode == nil || element == 0 || blockSize == 0:
		return nil, errors.New("its Blosc header is not valid")
	case len(src) < bloscHeader+4*((size+blockSize-1)/blockSize):
		return nil, errShort
	}
	shuffled, err := tensor.New(tensor.Uint8, tensor.Shape{min(blockSize, size)})
	if err != nil {
		return nil, err
	}
	defer shuffled.Release()
	for i := 0; i*blockSize < size; i++ {
		block, streams := dst[i*blockSize:min((i+1)*blockSize, size)], 1
		if flags&notSplit == 0 && len(block) == blockSize && element <= mostStreams && blockSize/element >= leastStream {
			streams = element
		}
		var unshuffle func(dst, src []byte, size int)
		plain := shuffled.Bytes()[:len(block)]
		switch {
		case flags&bytesShuffled != 0 && element > 1:
			unshuffle = unshuffleBytes
		case flags&bitsShuffled != 0 && len(block)/element%8 == 0: // Blosc leaves other blocks as they are
			unshuffle = unshuffleBits
		default:
			plain = block
		}
		if err := decodeStreams(plain, src[min(uint32At(src, bloscHeader+4*i), len(src)):], streams, bloscDecoders[flags>>5]); err != nil {
			return nil, err
		}
		if unshuffle != nil {
			unshuffle(block, plain, element)
		}
	}
	return dst[:size], nil
}

func decodeStreams(block, src []byte, streams int, decode Decoder) error {
	if len(block)%streams != 0 {
		return errors.New("its Blosc blocks do not hold whole elements")
	}
	for size := len(block) / streams; len(block) > 0; block = block[size:] {
		if len(src) < 4 || uint32At(src, 0) > len(src)-4 {
			return errShort
		}
		stored := src[4:][:uint32At(src, 0)]
		if src = src[4+len(stored):]; len(stored) == size {
			copy(block, stored)
		} else if out, err := decode(block[:size:size], stored); err != nil {
			return err
		} else if len(out) != size {
			return errShort
		}
	}
	return nil
}

// bloscLZ decodes Blosc's own compressor. The top three bits of a token are 0 for a run of literal
// bytes, whose length is in the other five, or else the length of a repeat, whose distance starts there.
func bloscLZ(dst, src []byte) ([]byte, error) {
	const longRepeat, farDistance = 7, 1<<13 - 1
	read, written := 0, 0
	next := func() int { // beyond the end it gives 0, which ends every loop
		if read++; read > len(src) {
			return 0
		}
		return int(src[read-1])
	}
	for read < len(src) {
		token := next()
		length, low := token>>5, token&31
		if length == 0 || read == 1 { // the first token's top bits are a marker
			if read+low+1 > len(src) || written+low+1 > len(dst) {
				return nil, errShort
			}
			written += copy(dst[written:], src[read:read+low+1])
			read += low + 1
			continue
		}
		for more := length == longRepeat; more; {
			extra := next()
			length, more = length+extra, extra == 255
		}
		distance := low<<8 + next()
		if distance == farDistance {
			distance += next() << 8
			distance += next()
		}
		from, end := written-distance-1, written+length+2
		if read > len(src) || from < 0 || end > len(dst) {
			return nil, errors.New("it repeats bytes that it does not have")
		}
		for written < end {
			written += copy(dst[written:end], dst[from:written])
		}
	}
	return dst[:written], nil
}

// unshuffleBytes leaves the bytes after the last whole element as they are.
func unshuffleBytes(dst, src []byte, size int) {
	n := len(src) / size
	copy(dst[n*size:], src[n*size:])
	if size%4 != 0 {
		for j := range size {
			for i, b := range src[j*n:][:n] {
				dst[i*size+j] = b
			}
		}
		return
	}
	for j := 0; j < size; j += 4 {
		a, b, c, d := src[j*n:][:n], src[(j+1)*n:][:n], src[(j+2)*n:][:n], src[(j+3)*n:][:n]
		for i := range a {
			binary.LittleEndian.PutUint32(dst[i*size+j:], uint32(a[i])|uint32(b[i])<<8|uint32(c[i])<<16|uint32(d[i])<<24)
		}
	}
}

// unshuffleBits reads a row for each bit of an element, which holds that bit of every element.
func unshuffleBits(dst, src []byte, size int) {
	row := len(src) / size / 8
	copy(dst[row*8*size:], src[row*8*size:])
	for j := range size {
		for i := range row {
			var square uint64
			for bit := range 8 {
				square |= uint64(src[(8*j+bit)*row+i]) << (8 * bit)
			}
			// Transpose the 8 × 8 bits, by swapping ever larger squares across the diagonal.
			square = swapBits(swapBits(swapBits(square, 7, 0x00aa00aa00aa00aa), 14, 0x0000cccc0000cccc), 28, 0xf0f0f0f0)
			for k := range 8 {
				dst[(8*i+k)*size+j] = byte(square >> (8 * k))
			}
		}
	}
}

// swapBits exchanges the bits of a mask with those that are a distance above them.
func swapBits(x uint64, distance int, mask uint64) uint64 {
	differ := (x ^ x>>distance) & mask
	return x ^ differ ^ differ<<distance
}
