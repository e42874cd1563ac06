//go:build !noparquet

package parquet

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

func TestPagesAsSparkCompressesThem(t *testing.T) {
	raw, _ := compress.GetCodec(compress.Codecs.Lz4Raw)
	block := func(data []byte) []byte { return raw.Encode(make([]byte, raw.CompressBound(int64(len(data)))), data) }
	frame := func(data []byte) []byte {
		sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(data))), uint32(len(block(data))))
		return append(sizes, block(data)...)
	}
	page := bytes.Repeat([]byte("0123456789"), 30)
	for name, c := range map[string]struct {
		kind         compress.Compression
		stored, want []byte
	}{
		"frames":     {compress.Codecs.Lz4, append(frame(page[:111]), frame(page[111:])...), page},
		"bare block": {compress.Codecs.Lz4, block(page), page},
		"nothing":    {compress.Codecs.Snappy, nil, nil},
	} {
		codec, err := compress.GetCodec(c.kind)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := compress.Decode(codec, make([]byte, len(c.want)), c.stored); err != nil || !bytes.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
