package files

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// A .npy file is the magic, two bytes of version, the header's length (two
// bytes in version 1, four in 2 and 3), a Python dict as text, and the data.
const (
	npyMagic     = "\x93NUMPY"
	npyMaxHeader = 1 << 20
)

var npyDTypes = [...]string{
	tensor.Bool: "b1", tensor.Int8: "i1", tensor.Int16: "i2", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint16: "u2", tensor.Uint32: "u4", tensor.Uint64: "u8",
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8", tensor.Complex64: "c8", tensor.Complex128: "c16",
}

// npyAliases holds NumPy's other spellings of those, as on a 64-bit Unix. Other writers use them.
var npyAliases = map[string]string{
	"?": "b1", "b": "i1", "h": "i2", "i": "i4", "l": "i8", "q": "i8", "n": "i8", "p": "i8",
	"B": "u1", "H": "u2", "I": "u4", "L": "u8", "Q": "u8", "N": "u8", "P": "u8",
	"e": "f2", "f": "f4", "d": "f8", "F": "c8", "D": "c16",
	"byte": "i1", "short": "i2", "intc": "i4", "int": "i8", "int_": "i8", "intp": "i8", "long": "i8", "longlong": "i8",
	"ubyte": "u1", "ushort": "u2", "uintc": "u4", "uint": "u8", "uintp": "u8", "ulong": "u8", "ulonglong": "u8",
	"bool_": "b1", "half": "f2", "single": "f4", "float": "f8", "double": "f8", "csingle": "c8", "complex": "c16", "cdouble": "c16",
}

// NumPyCode is NumPy's name for a dtype without its byte order, such as "f8", or "" if it has none.
func NumPyCode(dtype tensor.DType) string { return npyDTypes[dtype] }

// NumPyDType reads a descr that has no byte order.
func NumPyDType(code string) (tensor.DType, bool) {
	for dtype, short := range npyDTypes {
		if short != "" && (code == short || npyAliases[code] == short || code == tensor.DType(dtype).String()) {
			return tensor.DType(dtype), true
		}
	}
	return tensor.Invalid, false
}

func parseNPY(s source) (e Entry, err error) {
	prefix, err := s.section(0, 12)
	if err != nil {
		return e, err
	}
	start, length := int64(12), int64(binary.LittleEndian.Uint32(prefix[8:]))
	switch major, minor := prefix[6], prefix[7]; {
	case major < 1 || major > 3 || minor != 0:
		return e, status.Invalidf("its .npy format version is %d.%d, not 1.0, 2.0 or 3.0", major, minor)
	case major == 1:
		start, length = 10, length&0xffff
	}
	if length > npyMaxHeader {
		return e, status.Invalidf("its header is damaged: it claims to take %d bytes", length)
	}
	text, err := s.section(start, length)
	if err != nil {
		return e, err
	}
	if e, err = parseNPYDict(string(text)); err != nil {
		return e, err
	}
	if err := checkShape(e.DType, e.Shape); err != nil {
		return e, err
	}
	e.Offset = start + length
	if end := e.Offset + e.bytes(); end > s.size {
		return e, truncated(s.size, end)
	}
	return e, nil
}

func parseNPYDict(text string) (e Entry, err error) {
	l := literal{rest: text}
	var descr string
	seen := map[string]bool{}
	l.sequence("{", "}", func() {
		key := l.quoted()
		l.expect(":")
		seen[key] = true
		switch {
		case key == "descr" && l.accept("["):
			err, l.failed = status.Errorf(status.DType, "it holds a structured array, which a tensor cannot"), true
		case key == "descr":
			descr = l.quoted()
		case key == "fortran_order":
			if e.Fortran = l.accept("True"); !e.Fortran {
				l.expect("False")
			}
		case key == "shape":
			e.Shape = tensor.Shape{}
			l.sequence("(", ")", func() { e.Shape = append(e.Shape, l.number()) })
		default:
			l.failed = true
		}
	})
	if err != nil {
		return e, err
	}
	if l.failed || len(seen) != 3 || strings.TrimSpace(l.rest) != "" {
		return e, status.Invalidf("its header is damaged: %.200q", strings.TrimSpace(text))
	}
	code, ok := descr, false
	if code != "" && strings.Contains("<>|=", code[:1]) {
		code, e.BigEndian = code[1:], code[0] == '>'
	}
	if e.DType, ok = NumPyDType(code); ok {
		return e, nil
	}
	if strings.HasPrefix(code, "O") {
		return e, status.Errorf(status.DType, "it holds pickled Python objects, which are never loaded")
	}
	return e, status.Errorf(status.DType, "it holds dtype %.40q, which a tensor cannot", descr)
}

// literal scans the little of Python's syntax that a header needs.
type literal struct {
	rest   string
	failed bool
}

func (l *literal) accept(token string) (ok bool) {
	l.rest, ok = strings.CutPrefix(strings.TrimLeft(l.rest, " \t\r\n"), token)
	return ok
}

func (l *literal) expect(token string) {
	if !l.accept(token) {
		l.failed = true
	}
}

func (l *literal) sequence(opening, closing string, item func()) {
	l.expect(opening)
	for !l.failed && !l.accept(closing) {
		if item(); !l.accept(",") {
			l.expect(closing)
			return
		}
	}
}

func (l *literal) quoted() (text string) {
	l.accept("u") // Python 2
	quote := `'`
	if !l.accept(quote) {
		quote = `"`
		l.expect(quote)
	}
	text, rest, closed := strings.Cut(l.rest, quote)
	l.rest, l.failed = rest, l.failed || !closed
	return text
}

func (l *literal) number() int {
	l.accept("")
	rest := strings.TrimLeft(l.rest, "0123456789")
	n, err := strconv.Atoi(l.rest[:len(l.rest)-len(rest)])
	l.rest, l.failed = rest, l.failed || err != nil
	l.accept("L") // Python 2
	return n
}
