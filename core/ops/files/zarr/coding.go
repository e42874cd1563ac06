package zarr

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/ops/files/codecs"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var decoders = map[string]codecs.Decoder{
	"blosc": codecs.Blosc, "zstd": codecs.Zstd, "gzip": codecs.Gzip, "zlib": codecs.Zlib, "bz2": codecs.Bzip2, "lz4": codecs.LZ4,
}

// coding is how a chunk becomes bytes: its axes are permuted, its elements or inner chunks are laid
// out, and the result passes through codecs.
type coding struct {
	dtype tensor.DType
	// Axis i of what is stored, which has shape, is axis order[i] of the chunk.
	order     []int
	shape     tensor.Shape
	bigEndian bool
	// inner and index are set for a shard. The index has an offset and a length for each inner chunk.
	inner, index *coding
	indexAtStart bool
	// steps are in the order of writing.
	steps []step
}

type step struct {
	decode codecs.Decoder
	// checksum says that it only adds four bytes.
	checksum bool
}

// chunkShape returns the shape before the axes are permuted.
func (c *coding) chunkShape() tensor.Shape {
	shape := make(tensor.Shape, len(c.shape))
	for i, axis := range c.order {
		shape[axis] = c.shape[i]
	}
	return shape
}

// size returns the bytes of the chunk's elements.
func (c *coding) size() int { return c.shape.Size() * c.dtype.Size() }

// bound returns more bytes than a chunk takes after the first few steps, however badly they compress.
func (c *coding) bound(steps int) int {
	size := c.size()
	if c.inner != nil {
		size = size/c.inner.size()*c.inner.bound(len(c.inner.steps)) + c.index.bound(len(c.index.steps))
	}
	for _, s := range c.steps[:steps] {
		if size += 4; !s.checksum {
			size += size/8 + 1024
		}
	}
	return size
}

func newCoding(chain []extension, shape tensor.Shape, dtype tensor.DType) (*coding, error) {
	if size, err := tensor.ByteSize(dtype, shape); err != nil || size == 0 {
		return nil, damaged("a chunk has shape %v", tensor.Tuple(shape))
	}
	c := &coding{dtype: dtype, shape: shape, order: make([]int, len(shape))}
	for i := range c.order {
		c.order[i] = i
	}
	laidOut := false
	for _, codec := range chain {
		var options struct {
			Endian, DType, AsType string
			ElementSize           *int
			Location              *string
		}
		err := codec.decode(&options)
		name := strings.TrimPrefix(codec.name, "numcodecs.")
		sameType := options.AsType == "" || options.AsType == options.DType
		switch lays := name == "bytes" || name == "endian" || name == "sharding_indexed"; {
		case err != nil:
		case name == "bitround", name == "quantize" && sameType: // these only lose digits
		case laidOut && (lays || name == "transpose"):
			err = damaged("its codecs are out of order")
		case name == "transpose":
			err = c.transpose(codec)
		case name == "sharding_indexed":
			err, laidOut = c.shard(codec), true
		case lays:
			c.bigEndian, laidOut = options.Endian == "big", true
		case name == "crc32c" && laidOut && (options.Location == nil || *options.Location == "end"):
			c.steps = append(c.steps, step{codecs.CRC32C, true})
		case name == "shuffle" && laidOut:
			size := 4
			c.steps = append(c.steps, step{decode: codecs.Shuffle(*cmp.Or(options.ElementSize, &size))})
		case decoders[name] != nil && laidOut:
			c.steps = append(c.steps, step{decode: decoders[name]})
		default:
			err = unsupported("codec", codec.name)
		}
		if err != nil {
			return nil, err
		}
	}
	if !laidOut {
		return nil, damaged(`it lacks the codec "bytes"`)
	}
	return c, nil
}

func (c *coding) transpose(codec extension) error {
	var options struct{ Order json.RawMessage }
	_ = codec.decode(&options) // it has been decoded before
	axes := slices.Sorted(slices.Values(c.order))
	order := slices.Clone(axes)
	if string(options.Order) == `"F"` {
		slices.Reverse(order)
	} else if string(options.Order) != `"C"` && (json.Unmarshal(options.Order, &order) != nil || !slices.Equal(slices.Sorted(slices.Values(order)), axes)) {
		return damaged("%.100s is no order of %d axes", string(options.Order), len(axes))
	}
	c.order, c.shape = permuted(c.order, order), permuted(c.shape, order)
	return nil
}

func permuted[T any](items []T, order []int) []T {
	return lists.Map(order, func(i int) T { return items[i] })
}

func (c *coding) shard(codec extension) error {
	var options struct {
		Shape    tensor.Shape `json:"chunk_shape"`
		Codecs   []extension  `json:"codecs"`
		Index    []extension  `json:"index_codecs"`
		Location string       `json:"index_location"`
	}
	err := codec.decode(&options)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(c.shape, options.Shape, func(outer, inner int) bool { return inner > 0 && outer%inner == 0 }) {
		return damaged("chunks of %v do not fill a shard of %v", tensor.Tuple(options.Shape), c.shape)
	}
	var counts tensor.Shape
	for i, n := range options.Shape {
		counts = append(counts, c.shape[i]/n)
	}
	if c.inner, err = newCoding(options.Codecs, options.Shape, c.dtype); err != nil {
		return err
	}
	if c.index, err = newCoding(options.Index, append(counts, 2), tensor.Uint64); err != nil {
		return err
	}
	if c.index.inner != nil || slices.ContainsFunc(c.index.steps, func(s step) bool { return !s.checksum }) {
		return damaged("a shard's index must have a fixed size")
	}
	c.indexAtStart = options.Location == "start"
	return nil
}

// decode undoes the steps. The result is in into, which has the chunk's size, or in scratch if that is nil.
func (c *coding) decode(stored *io.SectionReader, into []byte, scratch *files.Scratch) (data []byte, err error) {
	if data = into; into == nil || len(c.steps) > 0 || stored.Size() != int64(len(into)) {
		if stored.Size() > int64(c.bound(len(c.steps))) {
			return nil, damagedChunk("it holds too many bytes")
		}
		if data, err = scratch.Get(int(stored.Size())); err != nil {
			return nil, err
		}
	}
	if err := files.Fill(stored, data, 0); err != nil {
		return nil, err
	}
	for i, s := range slices.Backward(c.steps) {
		buffer := into
		if !s.checksum && (into == nil || i > 0) {
			if buffer, err = scratch.Get(c.bound(i)); err != nil {
				return nil, err
			}
		}
		if data, err = s.decode(buffer, data); status.CodeOf(err) == status.Internal {
			return nil, damagedChunk("%v", err)
		} else if err != nil {
			return nil, err
		}
	}
	if c.inner == nil && len(data) != c.size() {
		return nil, damagedChunk("it holds %d bytes, not %d", len(data), c.size())
	}
	if into != nil && &data[0] != &into[0] {
		data = into[:copy(into, data)]
	}
	return data, nil
}

func damagedChunk(format string, args ...any) error {
	return status.Invalidf("it is truncated or damaged: "+format, args...)
}
