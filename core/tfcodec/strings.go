package tfcodec

import (
	"encoding/binary"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// joinStrings writes every length as a varint, and then every string.
func joinStrings(elements []string) (content []byte) {
	for _, s := range elements {
		content = binary.AppendUvarint(content, uint64(len(s)))
	}
	for _, s := range elements {
		content = append(content, s...)
	}
	return content
}

func splitStrings(content []byte, count int) ([]string, error) {
	malformed := func() error { return status.Invalidf("the tensor's content does not hold %d strings", count) }
	if count > len(content) {
		return nil, malformed()
	}
	lengths := make([]uint64, count)
	for i := range lengths {
		var n int
		if lengths[i], n = binary.Uvarint(content); n <= 0 {
			return nil, malformed()
		}
		content = content[n:]
	}
	elements, text := make([]string, count), string(content)
	for i, length := range lengths {
		if length > uint64(len(text)) {
			return nil, malformed()
		}
		elements[i], text = text[:length], text[length:]
	}
	if text != "" {
		return nil, malformed()
	}
	return elements, nil
}

func decodeStrings(message *tfpb.TensorProto, shape tensor.Shape, padding *allowance) (*tensor.Tensor, error) {
	count, listed := shape.Size(), message.GetStringVal()
	if content := message.GetTensorContent(); len(content) > 0 {
		elements, err := splitStrings(content, count)
		if err != nil {
			return nil, err
		}
		return tensor.NewObject(tensor.String, shape, elements, nil), nil
	}
	if len(listed) > count {
		return nil, status.Invalidf("%d strings do not fit a tensor of shape %v", len(listed), shape)
	}
	// The copies share their text here, but not once the tensor is sent on.
	each := int(unsafe.Sizeof(""))
	if len(listed) > 0 {
		each += len(listed[len(listed)-1])
	}
	if err := padding.spend(min(count-len(listed), MaxPadding) * each); err != nil {
		return nil, err
	}
	elements, last := make([]string, count), ""
	for i := range elements {
		if i < len(listed) {
			last = string(listed[i])
		}
		elements[i] = last
	}
	return tensor.NewObject(tensor.String, shape, elements, nil), nil
}

func errResource() error {
	return status.Errorf(status.Unimplemented, "a variable's handle cannot travel by value here")
}

func (c Codec) encodeResource(t *tensor.Tensor) ([]byte, error) {
	if c.EncodeResource == nil {
		return nil, errResource()
	}
	handle, err := c.EncodeResource(t)
	if err != nil {
		return nil, err
	}
	data, err := proto.Marshal(handle)
	if err != nil {
		return nil, status.Invalidf("cannot encode a variable's handle: %v", err)
	}
	return joinStrings([]string{string(data)}), nil
}

func (c Codec) decodeResource(message *tfpb.TensorProto, shape tensor.Shape) (*tensor.Tensor, error) {
	if c.DecodeResource == nil {
		return nil, errResource()
	}
	if len(shape) != 0 {
		return nil, status.Errorf(status.Unimplemented, "a resource tensor must be a scalar, not of shape %v", shape)
	}
	if listed := message.GetResourceHandleVal(); len(listed) == 1 && len(message.GetTensorContent()) == 0 {
		return c.DecodeResource(listed[0])
	}
	elements, err := splitStrings(message.GetTensorContent(), 1)
	if err != nil {
		return nil, err
	}
	handle := &tfpb.ResourceHandleProto{}
	if err := proto.Unmarshal([]byte(elements[0]), handle); err != nil {
		return nil, status.Invalidf("a resource tensor does not hold a handle: %v", err)
	}
	return c.DecodeResource(handle)
}
