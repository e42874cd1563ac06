package tfrpc

import (
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const (
	minLarge = 32 << 10
	// margin bounds what a message holds before a large tensor's content, and after it.
	margin = 2048
)

// ReadLarge decodes a message that is mostly one tensor's content, which path
// leads to. The content goes from gRPC's frames straight into the owned result,
// which saves two copies of three; described returns the rest of that tensor
// from the decoded message. For any other message the result is nil.
func ReadLarge(data mem.BufferSlice, path []protowire.Number, message proto.Message, described func() *tfpb.TensorProto) *tensor.Tensor {
	if data.Len() < minLarge {
		return nil
	}
	head := make([]byte, margin)
	copyRange(head, data, 0)
	rest, start, end, found := cutField(head, path)
	if !found || end > data.Len() || data.Len()-end > margin {
		return nil
	}
	tail := make([]byte, data.Len()-end)
	copyRange(tail, data, end)
	if proto.Unmarshal(append(rest, tail...), message) != nil {
		return nil
	}
	dtype, _ := tfcodec.DecodeDType(described().GetDtype())
	shape, err := tfcodec.DecodeShape(described().GetTensorShape())
	if err != nil || !tensor.Numbers.Has(dtype) { // bools need checking
		return nil
	}
	if size, err := tensor.ByteSize(dtype, shape); err != nil || size != end-start {
		return nil
	}
	t, err := tensor.New(dtype, shape)
	if err != nil {
		return nil
	}
	copyRange(t.Bytes(), data, start)
	return t
}

// cutField takes the start of a message, and finds the first bytes field along
// path. It returns what comes before that field, with the lengths around it as
// they are without it, and where the field's content starts and ends.
func cutField(head []byte, path []protowire.Number) (before []byte, start, end int, found bool) {
	for at := 0; ; {
		number, kind, tagSize := protowire.ConsumeTag(head[at:])
		if tagSize < 0 {
			return nil, 0, 0, false
		}
		value := at + tagSize
		if number != path[0] || kind != protowire.BytesType {
			size := protowire.ConsumeFieldValue(number, kind, head[value:])
			if at = value + size; size < 0 {
				return nil, 0, 0, false
			}
			continue
		}
		length, size := protowire.ConsumeVarint(head[value:])
		inside := value + size
		if size < 0 || length >= 1<<31 {
			return nil, 0, 0, false
		}
		if len(path) == 1 {
			return slices.Clone(head[:at]), inside, inside + int(length), true
		}
		inner, start, end, found := cutField(head[inside:], path[1:])
		before = protowire.AppendVarint(slices.Clone(head[:value]), length-uint64(end-len(inner)))
		return append(before, inner...), inside + start, inside + end, found && end <= int(length)
	}
}

// copyRange fills dst from data, starting at an offset.
func copyRange(dst []byte, data mem.BufferSlice, offset int) {
	for _, buffer := range data {
		piece := buffer.ReadOnlyData()
		skipped := min(offset, len(piece))
		dst, offset = dst[copy(dst, piece[skipped:]):], offset-skipped
	}
}

// receiving is the codec of one RecvTensor call.
type receiving struct {
	encoding.CodecV2
	large *tensor.Tensor // owned, if the answer was large
}

func newReceiving() *receiving { return &receiving{CodecV2: encoding.GetCodecV2(grpcproto.Name)} }

// Name leaves the content type as it is for other calls.
func (*receiving) Name() string { return "" }

func (r *receiving) Unmarshal(data mem.BufferSlice, message any) error {
	if response, ok := message.(*tfpb.RecvTensorResponse); ok && r.large == nil {
		// The path leads through tensor to tensor_content.
		if r.large = ReadLarge(data, []protowire.Number{1, 4}, response, response.GetTensor); r.large != nil {
			return nil
		}
	}
	return r.CodecV2.Unmarshal(data, message)
}

// Frames is a buffer pool for gRPC. Its own loses its frames to each
// collection, and a large message then faults in fresh pages for all of them.
var Frames mem.BufferPool = make(framePool, 2048)

const frameBytes = 16 << 10

type framePool chan *[]byte

func (p framePool) Get(length int) *[]byte {
	if length <= frameBytes/2 || length > frameBytes {
		return mem.DefaultBufferPool().Get(length)
	}
	select {
	case frame := <-p:
		*frame = (*frame)[:length]
		return frame
	default:
		frame := make([]byte, length, frameBytes)
		return &frame
	}
}

func (p framePool) Put(buffer *[]byte) {
	if cap(*buffer) != frameBytes {
		mem.DefaultBufferPool().Put(buffer)
		return
	}
	select {
	case p <- buffer:
	default:
	}
}
