// Package tensor holds dtypes, shapes and dense row-major tensors whose
// memory is counted and lives outside the Go heap.
//
// Whoever is given a tensor "owned" calls Release once; Retain makes another
// owner. Only the holder of a new or Exclusive tensor writes to it.
package tensor

import (
	"unsafe"

	"github.com/tensorwire/tensorwire/core/status"
)

// Tensor is a typed, shaped view of a counted buffer.
type Tensor struct {
	shape Shape
	data  []byte
	buf   *buffer
	dtype DType
}

// New returns an owned tensor whose contents are unspecified.
func New(dtype DType, shape Shape) (*Tensor, error) {
	size, err := ByteSize(dtype, shape)
	if err != nil {
		return nil, err
	}
	buf, err := allocate(size)
	if err != nil {
		return nil, err
	}
	return &Tensor{shape: shape, data: buf.memory[:size], buf: buf, dtype: dtype}, nil
}

// Allocator is New, or another source of a tensor's memory.
type Allocator = func(DType, Shape) (*Tensor, error)

// ByteSize returns the bytes that such a tensor takes, or why there can be none.
func ByteSize(dtype DType, shape Shape) (int, error) {
	if !Plain.Has(dtype) {
		return 0, status.Errorf(status.DType, "a %v tensor is not stored as bytes", dtype)
	}
	if !shape.Known() {
		return 0, status.Invalidf("shape %v has a negative size", Tuple(shape))
	}
	if err := shape.Check(dtype); err != nil {
		return 0, err
	}
	return shape.Size() * dtype.Size(), nil
}

// Zeros returns an owned tensor of zeros.
func Zeros(dtype DType, shape Shape) (*Tensor, error) {
	t, err := New(dtype, shape)
	if err == nil {
		Clear(t.data)
	}
	return t, err
}

// FromBytes returns an owned copy of little-endian data.
func FromBytes(dtype DType, shape Shape, data []byte) (*Tensor, error) {
	if err := checkLength(dtype, shape, len(data)); err != nil {
		return nil, err
	}
	t, err := New(dtype, shape)
	if err == nil {
		Copy(t.data, data)
	}
	return t, err
}

func checkLength(dtype DType, shape Shape, length int) error {
	size, err := ByteSize(dtype, shape)
	if err == nil && size != length {
		return status.Invalidf("a %v tensor of shape %v takes %d bytes, not %d", dtype, shape, size, length)
	}
	return err
}

// Of returns an owned tensor of a few given values. It is for tests and small
// constants, and panics if they do not fill the shape or memory is exhausted.
func Of[T Element](shape Shape, values ...T) *Tensor {
	t, err := FromBytes(DTypeOf[T](), shape, BytesOf(values))
	if err != nil {
		panic(err)
	}
	return t
}

// BytesOf views elements as the bytes that a tensor stores.
func BytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

// Borrow wraps someone else's memory, which is never written, and calls
// release when the last owner is gone. The memory may change between calls
// from its owner, so anything that outlives such a call must use Keep.
func Borrow(dtype DType, shape Shape, data []byte, release func()) (*Tensor, error) {
	if err := checkLength(dtype, shape, len(data)); err != nil {
		return nil, err
	}
	buf := &buffer{release: release, borrowed: true, class: unpooled}
	buf.refs.Store(1)
	return &Tensor{shape: shape, data: data, buf: buf, dtype: dtype}, nil
}

// Until takes over t, and returns a borrowed tensor that stands for it. released is called after that one's last owner.
func (t *Tensor) Until(released func()) *Tensor {
	buf := &buffer{object: t, borrowed: true, class: unpooled, release: func() {
		t.Release()
		released()
	}}
	buf.refs.Store(1)
	return &Tensor{shape: t.shape, data: t.data, buf: buf, dtype: t.dtype}
}

// NewObject returns an owned String, Resource or Variant tensor that holds
// object ([]string for String). release, unless nil, runs after the last owner.
func NewObject(dtype DType, shape Shape, object any, release func()) *Tensor {
	buf := &buffer{object: object, release: release, class: unpooled}
	buf.refs.Store(1)
	return &Tensor{shape: shape, buf: buf, dtype: dtype}
}

// DType returns the element type.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the sizes, which the caller must not change.
func (t *Tensor) Shape() Shape { return t.shape }

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.shape.Size() }

// Bytes returns the elements' memory, valid while the tensor is owned.
func (t *Tensor) Bytes() []byte { return t.data }

// Object returns what NewObject was given, and nil for plain tensors.
func (t *Tensor) Object() any { return t.buf.object }

// Data views the memory as a slice of T, which need not be the tensor's own type.
func Data[T any](t *Tensor) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.data))), len(t.data)/int(unsafe.Sizeof(*new(T))))
}

// Ints copies out an int32 or int64 tensor, and reports whether t is one.
func (t *Tensor) Ints() ([]int, bool) {
	switch t.dtype {
	case Int32:
		return widen(Data[int32](t)), true
	case Int64:
		return widen(Data[int64](t)), true
	default:
		return nil, false
	}
}

func widen[T int32 | int64](values []T) []int {
	out := make([]int, len(values))
	for i, v := range values {
		out[i] = int(v)
	}
	return out
}

// Retain adds an owner and returns t.
func (t *Tensor) Retain() *Tensor {
	t.buf.refs.Add(1)
	return t
}

// RetainIfAny is Retain for a tensor that may be nil.
func (t *Tensor) RetainIfAny() *Tensor {
	if t == nil {
		return nil
	}
	return t.Retain()
}

// Release gives up one ownership. It does nothing on nil.
func (t *Tensor) Release() {
	if t != nil {
		t.buf.unref()
	}
}

// ReleaseAll releases each tensor and clears the slice.
func ReleaseAll(tensors []*Tensor) {
	for i, t := range tensors {
		t.Release()
		tensors[i] = nil
	}
}

// Borrowed reports whether the memory is someone else's.
func (t *Tensor) Borrowed() bool { return t.buf.borrowed }

// Exclusive reports whether the caller, an owner, may overwrite the memory.
func (t *Tensor) Exclusive() bool {
	return (t.buf.class != unpooled || t.buf.overwritable) && t.buf.refs.Load() == 1 && t.buf.pages.Load().writable()
}

// Overwritable returns an owned, Exclusive tensor over t's borrowed memory. It must not outlive t.
func (t *Tensor) Overwritable() *Tensor {
	buf := &buffer{overwritable: true, class: unpooled}
	buf.refs.Store(1)
	return &Tensor{shape: t.shape, data: t.data, buf: buf, dtype: t.dtype}
}

// Overlaps reports whether two tensors share a byte.
func (t *Tensor) Overlaps(other *Tensor) bool {
	a, b := uintptr(unsafe.Pointer(unsafe.SliceData(t.data))), uintptr(unsafe.Pointer(unsafe.SliceData(other.data)))
	return max(a, b) < min(a+uintptr(len(t.data)), b+uintptr(len(other.data)))
}

// SoleOwner reports whether the caller is the only owner, and so may change the tensor's object.
func (t *Tensor) SoleOwner() bool { return t.buf.refs.Load() == 1 }

// BufferBytes returns the bytes that t keeps alive, which for a view are more
// than its own. It is 0 for borrowed memory.
func (t *Tensor) BufferBytes() int { return t.buf.charged }

// Clone returns an owned copy of a plain tensor.
func (t *Tensor) Clone() (*Tensor, error) { return FromBytes(t.dtype, t.shape, t.data) }

// Keep returns an owned tensor that will always hold t's present value: t
// itself, or a copy if t is borrowed.
func (t *Tensor) Keep() (*Tensor, error) {
	if t.buf.borrowed {
		return t.Clone()
	}
	return t.Retain(), nil
}

// View returns an owned tensor over t's memory from a byte offset on. The
// view must lie within t.
func (t *Tensor) View(dtype DType, shape Shape, offset int) *Tensor {
	data := t.data[offset : offset+shape.Size()*dtype.Size() : len(t.data)]
	t.buf.refs.Add(1)
	return &Tensor{shape: shape, data: data, buf: t.buf, dtype: dtype}
}

// Reshaped returns an owned view with another shape of the same size.
func (t *Tensor) Reshaped(shape Shape) *Tensor { return t.View(t.dtype, shape, 0) }

// Collected takes over an owned tensor and returns one whose ownership ends
// when it is unreachable. Attributes and graphs hold such tensors, so they
// need no releasing. Retain it before its memory is used.
func Collected(t *Tensor) *Tensor {
	held := *t
	holdUntilCollected(&held)
	return &held
}
