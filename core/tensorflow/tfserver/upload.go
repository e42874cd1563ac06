package tfserver

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// streamed is a request from a stream. If it is one large send_tensor, the content
// goes from gRPC's frames straight into the tensor, which saves two copies of three.
type streamed struct {
	request tfpb.EnqueueRequest
	// upload, unless nil, is owned, and is the tensor whose content the request lacks.
	upload *tensor.Tensor
}

// contentPath leads through queue, send_tensor and tensors to tensor_content.
var contentPath = []protowire.Number{3, 3, 2, contentField}

// readUpload reports whether data is a sound upload. If not, ordinary decoding will say what it is.
func (m *streamed) readUpload(data mem.BufferSlice) bool {
	m.upload = tfrpc.ReadLarge(data, contentPath, &m.request, func() *tfpb.TensorProto {
		if queue := m.request.GetQueue(); len(queue) == 1 && len(queue[0].GetSendTensor().GetTensors()) == 1 {
			return queue[0].GetSendTensor().GetTensors()[0]
		}
		return nil
	})
	return m.upload != nil
}

// storeUpload is storeTensors for a tensor that has been read already, and stays the caller's.
func (s *session) storeUpload(item *tfpb.SendTensorOp, t *tensor.Tensor) error {
	on, err := s.cluster.Load().local(item.GetDeviceName())
	if err == nil {
		s.handles.put(handleID{op: item.GetOpId()}, held(t.Retain(), on))
	}
	return err
}
