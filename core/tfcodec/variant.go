package tfcodec

import (
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/ops/variant"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// A variant travels as a string whose element is a VariantTensorDataProto. An
// optional's metadata is one byte, set if it has a value. A list's is varints:
// how many items are unset, their positions, the dtype and the limit; and then
// the items' shape as a message.
const (
	listType     = "tensorflow::TensorList"
	optionalType = "tensorflow::data::Optional"
)

func (c Codec) encodeVariant(t *tensor.Tensor) ([]byte, error) {
	v, ok := t.Object().(*variant.Value)
	if !ok {
		return nil, status.Errorf(status.Unimplemented, "this variant tensor cannot cross between processes")
	}
	message := &tfpb.VariantTensorDataProto{TypeName: optionalType, Metadata: []byte{0}}
	var unset []byte
	for i, item := range v.Items {
		if item == nil {
			unset = binary.AppendUvarint(unset, uint64(i))
			continue
		}
		encoded, err := c.ViewTensor(item)
		if err != nil {
			return nil, err
		}
		message.Tensors = append(message.Tensors, encoded)
	}
	switch v.Kind {
	case variant.Some:
		message.Metadata[0] = 1
	case variant.List:
		head := append(binary.AppendUvarint(nil, uint64(len(v.Items)-len(message.Tensors))), unset...)
		head = binary.AppendUvarint(binary.AppendUvarint(head, uint64(v.DType)), uint64(v.Limit))
		shape, _ := proto.Marshal(EncodeShape(v.Shape)) // it holds only numbers
		message.TypeName, message.Metadata = listType, append(head, shape...)
	}
	// Items may share their memory here, but not in a message.
	if size := proto.Size(message); size >= 1<<31 {
		return nil, status.Errorf(status.ResourceExhausted, "a list of %d bytes is too large for one message", size)
	}
	data, err := proto.Marshal(message)
	return joinStrings([]string{string(data)}), err
}

func errMalformedVariant() error { return status.Invalidf("a variant tensor is malformed") }

func (c Codec) decodeVariant(message *tfpb.TensorProto, shape tensor.Shape, padding *allowance) (*tensor.Tensor, error) {
	if len(shape) != 0 {
		return nil, status.Errorf(status.Unimplemented, "a variant tensor must be a scalar, not of shape %v", shape)
	}
	data := &tfpb.VariantTensorDataProto{}
	if listed := message.GetVariantVal(); len(listed) == 1 {
		data = listed[0]
	} else if elements, err := splitStrings(message.GetTensorContent(), 1); err != nil || proto.Unmarshal([]byte(elements[0]), data) != nil {
		return nil, errMalformedVariant()
	}
	v, unset, err := describeVariant(data)
	if err != nil {
		return nil, err
	}
	if c.depth++; c.depth > variant.MaxDepth {
		return nil, errMalformedVariant()
	}
	given := data.GetTensors()
	v.Items = make([]*tensor.Tensor, len(given)+len(unset))
	for i := range v.Items {
		switch {
		case len(unset) > 0 && unset[0] == uint64(i):
			unset = unset[1:]
		case len(given) == 0:
			err = errMalformedVariant()
		default:
			v.Items[i], err = c.decodeTensor(given[0], padding)
			given = given[1:]
		}
		if err != nil {
			tensor.ReleaseAll(v.Items)
			return nil, err
		}
	}
	return variant.Wrap(v)
}

// describeVariant returns a value without its items, and the positions of those that are unset.
func describeVariant(data *tfpb.VariantTensorDataProto) (v *variant.Value, unset []uint64, err error) {
	metadata := data.GetMetadata()
	switch name := data.GetTypeName(); {
	case name == optionalType && len(metadata) == 1 && metadata[0] != 0:
		return &variant.Value{Kind: variant.Some}, nil, nil
	case name == optionalType:
		return &variant.Value{Kind: variant.None}, nil, nil
	case name != listType:
		return nil, nil, status.Errorf(status.Unimplemented, "Tensorwire has no variant of type %.100q", name)
	}
	intact := true
	next := func() uint64 {
		number, size := binary.Uvarint(metadata)
		intact, metadata = intact && size > 0, metadata[max(size, 0):]
		return number
	}
	for count := min(next(), variant.MaxLength); count > 0 && intact; count-- {
		unset = append(unset, next())
	}
	dtype, limit, shape := next(), next(), &tfpb.TensorShapeProto{}
	if !intact || proto.Unmarshal(metadata, shape) != nil {
		return nil, nil, errMalformedVariant()
	}
	v = &variant.Value{Limit: int(int32(limit))}
	if v.DType, err = DecodeDType(tfpb.DataType(dtype)); err == nil {
		v.Shape, err = DecodeShape(shape)
	}
	return v, unset, err
}
