// Package tfcodec converts tensors, shapes, attributes and functions to and
// from TensorFlow's messages. Whatever it decodes may be hostile: it answers
// with errors, and allocates little more than the size of its input.
package tfcodec

import (
	"encoding/binary"
	"slices"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// MaxPadding bounds the bytes that one message may leave to be filled in by
// repeating the last value of a short list, where no memory limit does: in a
// client, and for strings. TensorFlow writes every uniform constant that way.
const MaxPadding = 64 << 20

// Codec converts tensors. The zero value refuses resources.
type Codec struct {
	// DecodeResource returns an owned scalar Resource tensor for a handle.
	DecodeResource func(*tfpb.ResourceHandleProto) (*tensor.Tensor, error)
	// EncodeResource describes a Resource tensor.
	EncodeResource func(*tensor.Tensor) (*tfpb.ResourceHandleProto, error)

	depth int // of the variants around what is being decoded
}

// DecodeDType refuses the dtypes that Tensorwire does not have.
func DecodeDType(dtype tfpb.DataType) (tensor.DType, error) {
	if dtype < 0 || dtype > 255 || !tensor.DType(dtype).Valid() {
		return tensor.Invalid, status.Errorf(status.DType, "Tensorwire has no dtype %v", dtype)
	}
	return tensor.DType(dtype), nil
}

// EncodeShape converts a shape, which may be partly or wholly unknown.
func EncodeShape(shape tensor.Shape) *tfpb.TensorShapeProto {
	if !shape.HasRank() {
		return &tfpb.TensorShapeProto{UnknownRank: true}
	}
	dims, message := make([]tfpb.TensorShapeProto_Dim, len(shape)), &tfpb.TensorShapeProto{}
	message.Dim = make([]*tfpb.TensorShapeProto_Dim, len(shape))
	for i, size := range shape {
		dims[i].Size, message.Dim[i] = int64(size), &dims[i]
	}
	return message
}

// DecodeShape converts a shape, which may be partly or wholly unknown. nil is a scalar's.
func DecodeShape(message *tfpb.TensorShapeProto) (tensor.Shape, error) {
	if message.GetUnknownRank() {
		return tensor.UnknownRank, nil
	}
	shape := make(tensor.Shape, len(message.GetDim()))
	for i, dim := range message.GetDim() {
		if shape[i] = int(dim.GetSize()); shape[i] < tensor.Unknown {
			return nil, status.Invalidf("a shape cannot have size %d", shape[i])
		}
	}
	return shape, shape.Check(tensor.Uint8)
}

// EncodeTensor returns a message that holds a copy of t.
func (c Codec) EncodeTensor(t *tensor.Tensor) (*tfpb.TensorProto, error) {
	message, err := c.ViewTensor(t)
	if err == nil && tensor.Plain.Has(t.DType()) {
		message.TensorContent = slices.Clone(message.TensorContent)
	}
	return message, err
}

// ViewTensor is EncodeTensor without the copy: the message is valid while t is owned.
func (c Codec) ViewTensor(t *tensor.Tensor) (message *tfpb.TensorProto, err error) {
	message = &tfpb.TensorProto{Dtype: tfpb.DataType(t.DType()), TensorShape: EncodeShape(t.Shape())}
	switch t.DType() {
	case tensor.String:
		elements, _ := t.Object().([]string)
		message.TensorContent = joinStrings(elements)
	case tensor.Resource:
		message.TensorContent, err = c.encodeResource(t)
	case tensor.Variant:
		message.TensorContent, err = c.encodeVariant(t)
	default:
		message.TensorContent = t.Bytes()
	}
	return message, err
}

// DecodeTensor returns an owned tensor.
func (c Codec) DecodeTensor(message *tfpb.TensorProto) (*tensor.Tensor, error) {
	padding := allowance(MaxPadding)
	return c.decodeTensor(message, &padding)
}

// allowance is the padding that a message may still ask for, in bytes.
type allowance int

func (a *allowance) spend(bytes int) error {
	if *a -= allowance(bytes); *a < 0 {
		return status.Errorf(status.ResourceExhausted,
			"tensors leave more than %d MiB to be filled in with their last value; send their contents instead", MaxPadding>>20)
	}
	return nil
}

func (c Codec) decodeTensor(message *tfpb.TensorProto, padding *allowance) (*tensor.Tensor, error) {
	dtype, err := DecodeDType(message.GetDtype())
	if err != nil {
		return nil, err
	}
	shape, err := DecodeShape(message.GetTensorShape())
	if err != nil {
		return nil, err
	}
	if !shape.Known() {
		return nil, status.Invalidf("a tensor cannot have shape %v", shape)
	}
	var t *tensor.Tensor
	switch {
	case dtype == tensor.String:
		return decodeStrings(message, shape, padding)
	case dtype == tensor.Resource:
		return c.decodeResource(message, shape)
	case dtype == tensor.Variant:
		return c.decodeVariant(message, shape, padding)
	case len(message.GetTensorContent()) > 0:
		t, err = tensor.FromBytes(dtype, shape, message.GetTensorContent())
	default:
		t, err = padded(dtype, shape, listedBytes(message, dtype), padding)
	}
	if err == nil && dtype == tensor.Bool {
		for i, b := range t.Bytes() {
			t.Bytes()[i] = min(b, 1) // kernels rely on it
		}
	}
	return t, err
}

// listedBytes returns the elements of the list for a plain dtype, as a tensor stores them.
func listedBytes(message *tfpb.TensorProto, dtype tensor.DType) []byte {
	switch dtype {
	case tensor.Float32:
		return tensor.BytesOf(message.GetFloatVal())
	case tensor.Float64:
		return tensor.BytesOf(message.GetDoubleVal())
	case tensor.Complex64:
		return tensor.BytesOf(message.GetScomplexVal())
	case tensor.Complex128:
		return tensor.BytesOf(message.GetDcomplexVal())
	case tensor.Int64:
		return tensor.BytesOf(message.GetInt64Val())
	case tensor.Uint32:
		return tensor.BytesOf(message.GetUint32Val())
	case tensor.Uint64:
		return tensor.BytesOf(message.GetUint64Val())
	case tensor.Bool:
		return tensor.BytesOf(message.GetBoolVal())
	case tensor.Float16, tensor.BFloat16:
		return narrowed(message.GetHalfVal(), 2)
	default:
		return narrowed(message.GetIntVal(), dtype.Size())
	}
}

func narrowed(values []int32, size int) []byte {
	data := make([]byte, 0, len(values)*size+4)
	for i, v := range values {
		data = binary.LittleEndian.AppendUint32(data, uint32(v))[:(i+1)*size]
	}
	return data
}

func padded(dtype tensor.DType, shape tensor.Shape, listed []byte, padding *allowance) (*tensor.Tensor, error) {
	size, err := tensor.ByteSize(dtype, shape)
	if err != nil {
		return nil, err
	}
	if len(listed) > size || len(listed)%dtype.Size() != 0 {
		return nil, status.Invalidf("the listed values do not fit a %v tensor of shape %v", dtype, shape)
	}
	if tensor.Limit() == 0 {
		if err := padding.spend(size - len(listed)); err != nil {
			return nil, err
		}
	}
	if len(listed) == 0 {
		return tensor.Zeros(dtype, shape)
	}
	t, err := tensor.New(dtype, shape)
	if err != nil {
		return nil, err
	}
	tail := t.Bytes()[copy(t.Bytes(), listed)-dtype.Size():]
	for filled := dtype.Size(); filled < len(tail); {
		filled += copy(tail[filled:], tail[:filled])
	}
	return t, nil
}
