package tfdoor

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// streamed is a request from a stream. If it is one large send_tensor, the content
// goes from gRPC's frames straight into the tensor, which saves two copies of three.
type streamed struct {
	request tfpb.EnqueueRequest
	// upload, unless nil, is owned, and is the tensor whose content the request lacks.
	upload *tensor.Tensor
}

// margin bounds what an upload's request holds before the content, and after it.
const margin = 2048

// contentPath leads through queue, send_tensor and tensors to tensor_content.
var contentPath = []protowire.Number{3, 3, 2, contentField}

// readUpload reports whether data is a sound upload. If not, ordinary decoding will say what it is.
func (m *streamed) readUpload(data mem.BufferSlice) bool {
	if data.Len() < minLent {
		return false
	}
	head := make([]byte, margin)
	copyRange(head, data, 0)
	rest, start, end, found := cutField(head, contentPath)
	if !found || end > data.Len() || data.Len()-end > margin {
		return false
	}
	tail := make([]byte, data.Len()-end)
	copyRange(tail, data, end)
	if proto.Unmarshal(append(rest, tail...), &m.request) != nil || len(m.request.GetQueue()) != 1 {
		return false
	}
	tensors := m.request.GetQueue()[0].GetSendTensor().GetTensors()
	if len(tensors) != 1 {
		return false
	}
	dtype, _ := tfcodec.DecodeDType(tensors[0].GetDtype())
	shape, err := tfcodec.DecodeShape(tensors[0].GetTensorShape())
	if err != nil || !tensor.Numbers.Has(dtype) { // bools need checking
		return false
	}
	if size, err := tensor.ByteSize(dtype, shape); err != nil || size != end-start {
		return false
	}
	if m.upload, err = tensor.New(dtype, shape); err == nil {
		copyRange(m.upload.Bytes(), data, start)
	}
	return err == nil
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

// storeUpload is storeTensors for a tensor that has been read already, and stays the caller's.
func (s *session) storeUpload(item *tfpb.SendTensorOp, t *tensor.Tensor) error {
	on, err := s.cluster.Load().local(item.GetDeviceName())
	if err == nil {
		s.handles.put(handleID{op: item.GetOpId()}, held(t.Retain(), on))
	}
	return err
}
