package tfserver

import (
	"context"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/core/worker"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const (
	// window is fixed, since measuring the best size costs a ping for nearly every small request.
	window = 64 << 20
	// streamWorkers keep their grown stacks between calls: a stock client makes one call for each deletion.
	streamWorkers = 4
	// writeBuffer gathers gRPC's 16 KiB frames, so that a large tensor wakes its reader seldom.
	writeBuffer = 1 << 20
	// minZeroCopy is the size from which a tensor is sent from, and read into, its own memory.
	minZeroCopy = 32 << 10
)

// NewServer implements worker.Adapter.
func (srv *Server) NewServer(host worker.Host, options ...grpc.ServerOption) *grpc.Server {
	srv.config = host
	server := grpc.NewServer(append(options,
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		experimental.BufferPool(tfrpc.Frames), grpc.ReadBufferSize(tfrpc.ReadBuffer),
		grpc.NumStreamWorkers(streamWorkers), grpc.WriteBufferSize(writeBuffer),
		// TensorFlow's gRPC pings freely, and by default a server hangs up on that.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
	)...)
	tfgrpc.RegisterEagerServiceServer(server, srv)
	server.RegisterService(workerService(srv), nil)
	return server
}

// workerService is written out because RecvTensor may answer with a zeroCopyResponse, which the generated one cannot.
func workerService(srv *Server) *grpc.ServiceDesc {
	return &grpc.ServiceDesc{
		ServiceName: tfgrpc.WorkerService_ServiceDesc.ServiceName,
		Methods: []grpc.MethodDesc{
			method("GetStatus", func(context.Context, *tfpb.GetStatusRequest) (any, error) {
				first := device.Name{Job: srv.config.Job, Task: srv.config.Task, Type: "CPU"}
				return &tfpb.GetStatusResponse{DeviceAttributes: srv.describe(first)}, nil
			}),
			method("RecvTensor", srv.recvTensor),
		},
	}
}

func method[Request any](name string, serve func(context.Context, *Request) (any, error)) grpc.MethodDesc {
	info := &grpc.UnaryServerInfo{FullMethod: "/" + tfgrpc.WorkerService_ServiceDesc.ServiceName + "/" + name}
	handle := func(ctx context.Context, request any) (any, error) {
		response, err := serve(ctx, request.(*Request))
		return response, tfrpc.ToGRPC(err)
	}
	return grpc.MethodDesc{MethodName: name, Handler: func(
		_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor,
	) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		if intercept == nil {
			return handle(ctx, request)
		}
		return intercept(ctx, request, info, handle)
	}}
}

// recvTensor waits until a value is sent, and returns it.
func (srv *Server) recvTensor(ctx context.Context, request *tfpb.RecvTensorRequest) (any, error) {
	edge, err := tfrpc.ParseKey(request.GetRendezvousKey())
	if err != nil {
		return nil, err
	}
	if edge.Incarnation != srv.config.Incarnation {
		return nil, status.Errorf(status.Aborted, "RecvTensor expects another incarnation of %.200s: the worker has restarted", edge.From)
	}
	value, err := srv.steps.Receive(ctx, request.GetStepId(), request.GetRendezvousKey())
	if err != nil || value == nil {
		return &tfpb.RecvTensorResponse{IsDead: true}, err
	}
	if size := len(value.Bytes()); size >= minZeroCopy && size <= tfrpc.MaxTensor {
		return newZeroCopyResponse(value), nil
	}
	defer value.Release()
	message, err := encode(tfcodec.Codec{EncodeResource: encodeResource}, value)
	return &tfpb.RecvTensorResponse{Tensor: message}, err
}

func encode(c tfcodec.Codec, t *tensor.Tensor) (*tfpb.TensorProto, error) {
	if err := tfrpc.CheckSize(len(t.Bytes())); err != nil {
		return nil, err
	}
	return c.EncodeTensor(t)
}

// zeroCopyResponse is a RecvTensorResponse whose content gRPC reads from the tensor itself.
// It is also the mem.BufferPool that the content is returned to.
type zeroCopyResponse struct {
	tensor  *tensor.Tensor
	content []byte
	// abandoned releases the tensor if gRPC drops the content, as it does when a connection breaks.
	abandoned runtime.Cleanup
}

func newZeroCopyResponse(t *tensor.Tensor) *zeroCopyResponse {
	l := &zeroCopyResponse{tensor: t, content: slices.Clip(t.Bytes())}
	l.abandoned = runtime.AddCleanup(l, (*tensor.Tensor).Release, t)
	return l
}

func (*zeroCopyResponse) Get(length int) *[]byte {
	data := make([]byte, length)
	return &data
}

func (l *zeroCopyResponse) Put(*[]byte) {
	l.abandoned.Stop()
	l.tensor.Release()
}

// The numbers of RecvTensorResponse.tensor and TensorProto.tensor_content.
const tensorField, contentField = 1, 4

func (l *zeroCopyResponse) marshal() (mem.BufferSlice, error) {
	inner, err := proto.Marshal(&tfpb.TensorProto{Dtype: tfpb.DataType(l.tensor.DType()), TensorShape: tfcodec.EncodeShape(l.tensor.Shape())})
	if err != nil {
		return nil, err
	}
	inner = protowire.AppendVarint(protowire.AppendTag(inner, contentField, protowire.BytesType), uint64(len(l.content)))
	head := protowire.AppendVarint(protowire.AppendTag(nil, tensorField, protowire.BytesType), uint64(len(inner)+len(l.content)))
	return mem.BufferSlice{mem.SliceBuffer(append(head, inner...)), mem.NewBuffer(&l.content, l)}, nil
}

// codec is gRPC's own, and knows loans and uploads.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if l, ok := message.(*zeroCopyResponse); ok {
		return l.marshal()
	}
	return c.CodecV2.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	if m, ok := message.(*streamed); ok {
		if m.readUpload(data) {
			return nil
		}
		message = &m.request
	}
	return c.CodecV2.Unmarshal(data, message)
}
