package files

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A safetensors file is the header's length in eight bytes, the header in
// JSON, and the tensors' data, without gaps.
const (
	safetensorsMaxHeader = 100_000_000
	safetensorsMaxValues = 1024 // in the description of one tensor
)

var safetensorsDTypes = [...]string{
	tensor.Bool: "BOOL", tensor.Int8: "I8", tensor.Int16: "I16", tensor.Int32: "I32", tensor.Int64: "I64",
	tensor.Uint8: "U8", tensor.Uint16: "U16", tensor.Uint32: "U32", tensor.Uint64: "U64",
	tensor.Float16: "F16", tensor.BFloat16: "BF16", tensor.Float32: "F32", tensor.Float64: "F64", tensor.Complex64: "C64",
}

func parseSafetensors(s source) ([]Entry, error) {
	prefix, err := s.section(0, 8)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix)
	if length > safetensorsMaxHeader {
		return nil, status.Invalidf("it is not a .npy or safetensors file")
	}
	text, err := s.section(8, int64(length))
	if err != nil {
		return nil, err
	}
	// A decoder keeps the order of the names, which is all that orders empty tensors.
	items := json.NewDecoder(bytes.NewReader(text))
	if first, _ := items.Token(); first != json.Delim('{') || !json.Valid(text) || !utf8.Valid(text) {
		return nil, status.Invalidf("its header is damaged: it is not a JSON object in UTF-8")
	}
	end := 8 + int64(length)
	var entries []Entry
	for items.More() {
		var item json.RawMessage
		key, _ := items.Token() // the text is valid
		name, _ := key.(string)
		if _ = items.Decode(&item); name == "__metadata__" {
			continue
		}
		e, err := parseSafetensorsItem(name, item)
		if err != nil {
			return nil, status.Prefixf(err, "tensor %.200q", name)
		}
		e.Offset += end
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.bytes(), b.bytes()))
	})
	for _, e := range entries {
		if e.Offset != end {
			return nil, status.Invalidf("its header is damaged: tensor %.200q overlaps another or follows a gap", e.Name)
		}
		end += e.bytes()
	}
	switch {
	case end > s.size:
		return nil, truncated(s.size, end)
	case end < s.size:
		return nil, status.Invalidf("it has %d bytes after its last tensor", s.size-end)
	}
	return entries, nil
}

func parseSafetensorsItem(name string, text []byte) (e Entry, err error) {
	var item struct {
		DType   string  `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	// Millions of numbers would take seconds to read.
	if bytes.Count(text, []byte(",")) > safetensorsMaxValues {
		return e, status.Invalidf("its header is damaged: no tensor has so long a shape or so many data_offsets")
	}
	if json.Unmarshal(text, &item) != nil || item.Shape == nil || len(item.Offsets) != 2 {
		return e, status.Invalidf("its header is damaged: it needs a dtype, a shape and two data_offsets")
	}
	dtype := tensor.DType(max(slices.Index(safetensorsDTypes[:], item.DType), 0))
	if dtype == tensor.Invalid {
		return e, status.Errorf(status.DType, "it holds dtype %.40q, which a tensor cannot", item.DType)
	}
	if err := checkShape(dtype, item.Shape); err != nil {
		return e, err
	}
	e = Entry{Name: name, DType: dtype, Shape: item.Shape, Offset: item.Offsets[0]}
	if e.Offset < 0 || e.Offset > 1<<62 || item.Offsets[1] != e.Offset+e.bytes() {
		return e, status.Invalidf("its header is damaged: data_offsets %v do not fit shape %v", item.Offsets, e.Shape)
	}
	return e, nil
}
