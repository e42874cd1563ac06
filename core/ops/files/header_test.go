package files

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	_ "github.com/tensorwire/tensorwire/core/ops/layout"
	"github.com/tensorwire/tensorwire/core/status"
)

func npyFile(version byte, dict string, dataBytes int) []byte {
	file := binary.LittleEndian.AppendUint32(append([]byte(npyMagic), version, 0), uint32(len(dict)))
	if version == 1 {
		file = file[:10]
	}
	return append(append(file, dict...), make([]byte, dataBytes)...)
}

func npyDict(descr, fortran, shape string) string {
	return fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n", descr, fortran, shape)
}

func safetensorsFile(header string, dataBytes int) []byte {
	file := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	return append(append(file, header...), make([]byte, dataBytes)...)
}

func jsonItem(name, dtype, shape string, begin, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

// A sample's want is its listing, or part of its error. The samples seed the fuzz targets.
type sample struct {
	file []byte
	want string
}

var npySamples = []sample{
	{npyFile(1, npyDict("'<f4'", "False", "(2, 3)"), 24), `["npy",[["","float32",[2,3]]]]`},
	{npyFile(2, npyDict("'>c16'", "True", "(1, 2, 2)"), 64), `["npy",[["","complex128",[1,2,2]]]]`},
	{npyFile(3, npyDict("'|b1'", "False", "()"), 1), `["npy",[["","bool",[]]]]`},
	{npyFile(1, `{u"shape":(0L,),"fortran_order":False,"descr":"<i8"}`, 0), `["npy",[["","int64",[0]]]]`},
	{npyFile(4, npyDict("'<f4'", "False", "()"), 4), "version is 4.0"},
	{npyFile(1, npyDict("'<f4'", "False", "(2, 3)"), 23), "truncated"},
	{npyFile(1, npyDict("'<f4'", "False", "(2, 3)"), 0)[:30], "truncated"},
	{npyFile(1, npyDict("'|O'", "False", "(1,)"), 8), "pickled"},
	{npyFile(1, npyDict("'<U3'", "False", "(1,)"), 12), `dtype "<U3"`},
	{npyFile(1, npyDict("[('a', '<f4')]", "False", "(1,)"), 4), "structured"},
	{npyFile(1, npyDict("'<f4'", "False", "(-1,)"), 4), "damaged"},
	{npyFile(1, npyDict("'<f4'", "False", "(4294967296, 4294967296)"), 0), "too large"},
	{npyFile(1, "{'descr': '<f4', 'shape': ()}", 4), "damaged"},
}

var safetensorsSamples = []sample{
	{
		safetensorsFile(`{"__metadata__":{"a":"b"},`+jsonItem("y", "BF16", "[2]", 4, 8)+","+jsonItem("x", "F32", "[]", 0, 4)+"} ", 8),
		`["safetensors",[["x","float32",[]],["y","bfloat16",[2]]]]`,
	},
	{safetensorsFile("{}", 0), `["safetensors",[]]`},
	{safetensorsFile("{"+jsonItem("x", "F32", "[2]", 0, 8)+"}", 7), "truncated"},
	{safetensorsFile("{"+jsonItem("x", "F32", "[2]", 0, 8)+"}", 9), "after its last tensor"},
	{safetensorsFile("{"+jsonItem("x", "F32", "[3]", 0, 8)+"}", 8), "do not fit"},
	{safetensorsFile("{"+jsonItem("x", "F32", "[-2]", 8, 0)+"}", 8), "negative"},
	{safetensorsFile("{"+jsonItem("x", "U8", "[2]", 0, 2)+","+jsonItem("y", "U8", "[2]", 1, 3)+"}", 3), "overlaps"},
	{safetensorsFile("{"+jsonItem("x", "F8_E5M2", "[2]", 0, 2)+"}", 2), `dtype "F8_E5M2"`},
	{safetensorsFile(`{"x":3}`, 0), "needs a dtype"},
	{safetensorsFile(`{"x":`, 0), "not a JSON object"},
	{[]byte("12345678{ is text"), "not a .npy or safetensors file"},
	{[]byte("PK\x03\x04 and more"), "zip archive"},
	{nil, "it has 0 bytes"},
}

func sourceOf(file []byte) source {
	return source{ReaderAt: bytes.NewReader(file), size: int64(len(file))}
}

func TestHeaders(t *testing.T) {
	for _, s := range append(npySamples[:len(npySamples):len(npySamples)], safetensorsSamples...) {
		found, err := parseHeader(sourceOf(s.file))
		items := lists.Map(found.Entries, func(e Entry) [3]any { return [3]any{e.Name, e.DType.String(), e.Shape} })
		listing, _ := json.Marshal([2]any{found.Format, items})
		got := string(listing)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, s.want) {
			t.Errorf("%q gave %s, want %s", s.file, got, s.want)
		}
	}
}

// fuzzFiles checks that a file is either refused as bad input, or can be read.
func fuzzFiles(f *testing.F, samples []sample) {
	for _, s := range samples {
		f.Add(s.file, 0, 1, 1)
		f.Add(s.file, 1, -1, 2)
	}
	f.Fuzz(func(t *testing.T, file []byte, start, step, count int) {
		found, err := parseHeader(sourceOf(file))
		if err != nil {
			if code := status.CodeOf(err); code != status.InvalidArgument && code != status.DType {
				t.Fatalf("code %d: %v", code, err)
			}
			return
		}
		for _, e := range found.Entries {
			a := Array{DType: e.DType, Shape: e.Shape}
			for _, rows := range []Rows{{0, 1, a.Len()}, {start, step, count}} {
				if !rows.within(a.Len()) || rows.Count*a.RowBytes() == 0 {
					continue
				}
				if err := readEntry(newJob(t.Context(), nil), sourceOf(file), e, rows, make([]byte, rows.Count*a.RowBytes())); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func FuzzNPY(f *testing.F)         { fuzzFiles(f, npySamples) }
func FuzzSafetensors(f *testing.F) { fuzzFiles(f, safetensorsSamples) }
