package tensor

import "fmt"

// DType is an element type. The values are TensorFlow's, and all are below 32.
type DType uint8

// The dtypes. String, Resource and Variant tensors hold an object, not bytes.
const (
	Invalid    DType = 0
	Float32    DType = 1
	Float64    DType = 2
	Int32      DType = 3
	Uint8      DType = 4
	Int16      DType = 5
	Int8       DType = 6
	String     DType = 7
	Complex64  DType = 8
	Int64      DType = 9
	Bool       DType = 10
	BFloat16   DType = 14
	Uint16     DType = 17
	Complex128 DType = 18
	Float16    DType = 19
	Resource   DType = 20
	Variant    DType = 21
	Uint32     DType = 22
	Uint64     DType = 23
)

var dtypes = [256]struct {
	name string
	size int
}{
	Float32: {"float32", 4}, Float64: {"float64", 8}, Float16: {"float16", 2}, BFloat16: {"bfloat16", 2},
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Complex64: {"complex64", 8}, Complex128: {"complex128", 16}, Bool: {"bool", 1},
	String: {"string", 0}, Resource: {"resource", 0}, Variant: {"variant", 0},
}

// Size is the bytes per element, and 0 for dtypes that hold an object.
func (d DType) Size() int { return dtypes[d].size }

var fractionBits = [256]int{Float16: 10, BFloat16: 7, Float32: 23, Float64: 52}

// FractionBits is the number of bits after the binary point in a dtype of Floats.
func (d DType) FractionBits() int { return fractionBits[d] }

// Infinity returns the bits of positive infinity in a dtype of Floats.
func (d DType) Infinity() uint64 { return 1<<(8*d.Size()-1) - 1<<d.FractionBits() }

// Real returns the dtype of a complex dtype's real and imaginary parts, and any other dtype as it is.
func (d DType) Real() DType {
	switch d {
	case Complex64:
		return Float32
	case Complex128:
		return Float64
	}
	return d
}

// Valid reports whether d is one of the dtypes above.
func (d DType) Valid() bool { return dtypes[d].name != "" }

func (d DType) String() string {
	if !d.Valid() {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// ParseDType is the inverse of DType.String.
func ParseDType(name string) (DType, bool) {
	for d := Float32; d <= Uint64; d++ {
		if d.Valid() && dtypes[d].name == name {
			return d, true
		}
	}
	return Invalid, false
}

// DTypeSet is a bit set of dtypes.
type DTypeSet uint32

// Common sets. Plain holds every dtype that is stored as bytes.
const (
	Bools     DTypeSet = 1 << Bool
	Signed    DTypeSet = 1<<Int8 | 1<<Int16 | 1<<Int32 | 1<<Int64
	Unsigned  DTypeSet = 1<<Uint8 | 1<<Uint16 | 1<<Uint32 | 1<<Uint64
	Halves    DTypeSet = 1<<Float16 | 1<<BFloat16
	Complexes DTypeSet = 1<<Complex64 | 1<<Complex128
	Indices   DTypeSet = 1<<Int32 | 1<<Int64
	Integers           = Signed | Unsigned
	Floats             = Halves | 1<<Float32 | 1<<Float64
	Reals              = Integers | Floats
	Inexact            = Floats | Complexes
	Numbers            = Reals | Complexes
	Plain              = Numbers | Bools
	Any                = Plain | 1<<String | 1<<Resource | 1<<Variant
)

// Has reports whether d is in the set.
func (s DTypeSet) Has(d DType) bool { return s>>d&1 != 0 }

// F16 holds the bits of an IEEE half-precision number.
type F16 uint16

// BF16 holds the bits of a bfloat16 number.
type BF16 uint16

// Element is any Go type that stores one element.
type Element interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// byZero gives the dtype of each element type, by its zero value.
var byZero = map[any]DType{
	float32(0): Float32, float64(0): Float64, F16(0): Float16, BF16(0): BFloat16,
	int8(0): Int8, int16(0): Int16, int32(0): Int32, int64(0): Int64,
	uint8(0): Uint8, uint16(0): Uint16, uint32(0): Uint32, uint64(0): Uint64,
	complex64(0): Complex64, complex128(0): Complex128, false: Bool,
}

// DTypeOf returns the dtype that T stores.
func DTypeOf[T Element]() DType { return byZero[*new(T)] }
