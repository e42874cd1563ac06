package tfserver

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func TestUploadsAreReadAsOrdinaryDecodingReadsThem(t *testing.T) {
	content := make([]byte, 4*minZeroCopy)
	for i := range content {
		content[i] = byte(i % 251)
	}
	whole, _ := proto.Marshal(&tfpb.EnqueueRequest{ContextId: 1, Queue: []*tfpb.QueueItem{{Item: &tfpb.QueueItem_SendTensor{
		SendTensor: &tfpb.SendTensorOp{OpId: 5, DeviceName: "CPU:0", Tensors: []*tfpb.TensorProto{{
			Dtype: tfpb.DataType_DT_INT32, TensorShape: tfcodec.EncodeShape(tensor.Shape{minZeroCopy}), TensorContent: content,
		}}},
	}}}})
	read := func(data []byte) bool {
		var frames mem.BufferSlice
		for frame := range slices.Chunk(data, 1000) {
			frames = append(frames, mem.SliceBuffer(frame))
		}
		var m streamed
		if !m.readUpload(frames) {
			return false
		}
		defer m.upload.Release()
		m.request.GetQueue()[0].GetSendTensor().GetTensors()[0].TensorContent = m.upload.Bytes()
		if want := new(tfpb.EnqueueRequest); proto.Unmarshal(data, want) != nil || !proto.Equal(&m.request, want) {
			t.Errorf("a request that starts with %x was read differently", data[:64])
		}
		return true
	}
	if !read(whole) || read(whole[:len(whole)-20]) {
		t.Error("a sound upload was refused, or a truncated one taken")
	}
	for at := range 48 {
		for bit := range 8 {
			damaged := bytes.Clone(whole)
			damaged[at] ^= 1 << bit
			read(damaged)
		}
	}
}
