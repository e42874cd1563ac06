//go:build !noparquet

package parquet

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

// Spark writes two things that Arrow's codecs do not read: LZ4 in Hadoop's frames, and no bytes at
// all for the values of a page of nulls.
func init() {
	all := compress.Codecs
	for _, kind := range []compress.Compression{all.Snappy, all.Gzip, all.Brotli, all.Zstd, all.Lz4Raw} {
		if codec, err := compress.GetCodec(kind); err == nil {
			compress.RegisterCodec(kind, lenient{codec})
		}
	}
	if blocks, err := compress.GetCodec(all.Lz4Raw); err == nil {
		compress.RegisterCodec(all.Lz4, hadoop{blocks})
	}
}

type lenient struct{ compress.Codec }

func (l lenient) DecodeWithError(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return compress.Decode(l.Codec, dst, src)
}

// hadoop decodes blocks that each follow their decoded and their stored size. Some writers give
// the same name to one bare block.
type hadoop struct{ compress.Codec }

func (h hadoop) DecodeWithError(dst, src []byte) ([]byte, error) {
	out, in := dst, src
	for len(in) >= 8 {
		decoded, stored := int(binary.BigEndian.Uint32(in)), int(binary.BigEndian.Uint32(in[4:]))
		if decoded > len(out) || stored > len(in)-8 {
			break
		}
		if block, err := compress.Decode(h.Codec, out[:decoded:decoded], in[8:][:stored]); err != nil || len(block) != decoded {
			break
		}
		out, in = out[decoded:], in[8+stored:]
	}
	if len(in) == 0 && len(out) == 0 {
		return dst, nil
	}
	return compress.Decode(h.Codec, dst, src)
}
