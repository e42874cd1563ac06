package zarr

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// metadata has the fields of both versions.
type metadata struct {
	Version int             `json:"zarr_format"`
	Shape   tensor.Shape    `json:"shape"`
	Fill    json.RawMessage `json:"fill_value"`

	DType      json.RawMessage `json:"dtype"`
	Chunks     tensor.Shape    `json:"chunks"`
	Order      string          `json:"order"`
	Separator  string          `json:"dimension_separator"`
	Compressor *extension      `json:"compressor"`
	Filters    []extension     `json:"filters"`

	NodeType     string      `json:"node_type"`
	DataType     extension   `json:"data_type"`
	Grid         extension   `json:"chunk_grid"`
	Keys         extension   `json:"chunk_key_encoding"`
	Codecs       []extension `json:"codecs"`
	Transformers []extension `json:"storage_transformers"`
}

// extension is a name with options. Version 3 writes the name alone or both in an object, and
// version 2 an object of the options and "id".
type extension struct {
	name    string
	options json.RawMessage
}

func (e *extension) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &e.name) == nil {
		return nil
	}
	var fields struct {
		Name, ID      string
		Configuration json.RawMessage
	}
	err := json.Unmarshal(text, &fields)
	if e.name, e.options = fields.Name, fields.Configuration; fields.ID != "" {
		e.name, e.options = fields.ID, bytes.Clone(text)
	}
	return err
}

func (e extension) decode(options any) error {
	if e.options != nil && json.Unmarshal(e.options, options) != nil {
		return damaged("the options of %.100q are not valid", e.name)
	}
	return nil
}

func unsupported(what, name string) error {
	return status.Errorf(status.Unimplemented, "it uses the %s %.100q, which is not supported", what, name)
}

// array is an array whose metadata has been checked.
type array struct {
	files.Array
	path string
	// A chunk's key is prefix and its indices, with separator between them.
	prefix, separator string
	fill              []byte
	chunk             *coding
}

func (a *array) key(index []int) string {
	var words []string
	if a.prefix != "" {
		words = append(words, a.prefix)
	}
	for _, i := range index {
		words = append(words, strconv.Itoa(i))
	}
	return cmp.Or(strings.Join(words, a.separator), "0")
}

// array returns one even with an error, which may not matter to a reader of other arrays.
func (m *metadata) array(old bool) (a *array, err error) {
	a = &array{Array: files.Array{Shape: m.Shape}}
	var codecs []extension
	switch {
	case old && m.Version == 2:
		codecs, err = m.readVersion2(a)
	case !old && m.Version == 3 && m.NodeType == "array":
		codecs, err = m.Codecs, m.readVersion3(a)
	default:
		err = damaged("it is not an array or group of Zarr 2 or 3")
	}
	if err != nil {
		return a, err
	}
	if _, err := tensor.ByteSize(a.DType, a.Shape); err != nil || a.Shape == nil || m.Chunks == nil || len(m.Chunks) != len(a.Shape) {
		return a, damaged("the shape %v and the chunks %v do not fit", tensor.Tuple(a.Shape), tensor.Tuple(m.Chunks))
	}
	if a.separator != "." && a.separator != "/" {
		return a, damaged("the separator of keys is %.20q", a.separator)
	}
	if a.fill = fillOf(m.Fill, a.DType); a.fill == nil {
		return a, damaged("the fill value %.100s is no %v", string(m.Fill), a.DType)
	}
	if a.Shape.Size() > 0 {
		a.chunk, err = newCoding(codecs, m.Chunks, a.DType)
	}
	return a, err
}

// readVersion2 returns the codecs that mean the same in version 3.
func (m *metadata) readVersion2(a *array) (codecs []extension, err error) {
	var name string
	if m.DType == nil || m.Order != "C" && m.Order != "F" {
		return nil, damaged("it needs a dtype and an order")
	}
	_ = json.Unmarshal(m.DType, &name) // that of records is a list
	if a.DType, _ = files.NumPyDType(strings.TrimLeft(name, "<>|=")); a.DType == tensor.Invalid {
		return nil, files.NotNumbers("", "dtype "+string(m.DType)).Err
	}
	a.separator = cmp.Or(m.Separator, ".")
	if m.Order == "F" {
		codecs = append(codecs, extension{"transpose", []byte(`{"order": "F"}`)})
	}
	endian := `{"endian": "little"}`
	if name[0] == '>' {
		endian = `{"endian": "big"}`
	}
	codecs = append(append(codecs, extension{"bytes", []byte(endian)}), m.Filters...)
	if m.Compressor != nil {
		codecs = append(codecs, *m.Compressor)
	}
	return codecs, nil
}

func (m *metadata) readVersion3(a *array) error {
	var grid struct {
		Shape tensor.Shape `json:"chunk_shape"`
	}
	var keys struct{ Separator string }
	switch a.DType, _ = tensor.ParseDType(m.DataType.name); {
	case m.DataType.name == "":
		return damaged("it needs a data_type")
	case !tensor.Plain.Has(a.DType):
		return files.NotNumbers("", "dtype "+strconv.Quote(m.DataType.name)).Err
	case len(m.Transformers) > 0:
		return unsupported("storage transformer", m.Transformers[0].name)
	case m.Grid.name != "regular":
		return unsupported("chunk grid", m.Grid.name)
	case m.Keys.name == "default":
		a.prefix, keys.Separator = "c", "/"
	case m.Keys.name == "v2":
		keys.Separator = "."
	default:
		return unsupported("encoding of keys", m.Keys.name)
	}
	err := cmp.Or(m.Grid.decode(&grid), m.Keys.decode(&keys))
	m.Chunks, a.separator = grid.Shape, keys.Separator
	return err
}

// fillOf returns the bytes of an element, or nil if the JSON is none.
func fillOf(value json.RawMessage, dtype tensor.DType) []byte {
	size, text := dtype.Size(), strings.Trim(string(value), `"`)
	number, notNumber := strconv.ParseFloat(text, 64)
	var bits uint64
	var err error
	switch {
	case text == "" || text == "null" || text == "false":
		return make([]byte, size)
	case tensor.Complexes.Has(dtype):
		var parts []json.RawMessage
		if json.Unmarshal(value, &parts) != nil {
			parts = []json.RawMessage{value, nil}
		}
		if len(parts) == 2 {
			if both := slices.Concat(fillOf(parts[0], dtype.Real()), fillOf(parts[1], dtype.Real())); len(both) == size {
				return both
			}
		}
		return nil
	case dtype == tensor.Bool:
		if text == "true" || number != 0 {
			return []byte{1}
		}
		err = notNumber
	case strings.HasPrefix(text, "0x"):
		bits, err = strconv.ParseUint(text[2:], 16, 8*size)
	case tensor.Integers.Has(dtype):
		if notNumber == nil && strings.ContainsAny(text, ".eE") {
			text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if tensor.Unsigned.Has(dtype) {
			bits, err = strconv.ParseUint(text, 10, 8*size)
		} else {
			var signed int64
			signed, err = strconv.ParseInt(text, 10, 8*size)
			bits = uint64(signed)
		}
	default:
		bits, err = floatBits(number, dtype), notNumber
	}
	if err != nil {
		return nil
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:size]
}

func floatBits(number float64, dtype tensor.DType) uint64 {
	switch {
	case math.IsNaN(number): // Go's has another bit set
		return dtype.Infinity() | 1<<(dtype.FractionBits()-1)
	case dtype == tensor.Float16:
		return uint64(tensor.ToF16(float32(number)))
	case dtype == tensor.BFloat16:
		return uint64(tensor.ToBF16(float32(number)))
	case dtype == tensor.Float32:
		return uint64(math.Float32bits(float32(number)))
	}
	return math.Float64bits(number)
}
