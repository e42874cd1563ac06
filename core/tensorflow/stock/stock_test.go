package stock_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/tensorwire/tensorwire/core/eager"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/remote"
	"github.com/tensorwire/tensorwire/core/remote/native"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/stock"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfgrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fake is as strict about handles as a stock worker. Every op returns its input, except that StopGradient fails.
type fake struct {
	tfgrpc.UnimplementedEagerServiceServer
	tfgrpc.UnimplementedWorkerServiceServer
	devices []string
	// garble, unless nil, changes every answer.
	garble func(*tfpb.EnqueueResponse)

	mu      sync.Mutex
	tensors map[int64]*tfpb.TensorProto
	emptied chan struct{}
}

func (f *fake) GetStatus(context.Context, *tfpb.GetStatusRequest) (*tfpb.GetStatusResponse, error) {
	response := &tfpb.GetStatusResponse{}
	for _, name := range f.devices {
		response.DeviceAttributes = append(response.DeviceAttributes, &tfpb.DeviceAttributes{Name: name, Incarnation: 1})
	}
	return response, nil
}

func (*fake) CreateContext(context.Context, *tfpb.CreateContextRequest) (*tfpb.CreateContextResponse, error) {
	return &tfpb.CreateContextResponse{}, nil
}

func (f *fake) Enqueue(_ context.Context, request *tfpb.EnqueueRequest) (*tfpb.EnqueueResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	response := &tfpb.EnqueueResponse{}
	for _, item := range request.GetQueue() {
		answer, err := f.run(item)
		if err != nil {
			return nil, tfrpc.ToGRPC(err)
		}
		response.QueueResponse = append(response.QueueResponse, answer)
	}
	if f.garble != nil {
		f.garble(response)
	}
	if len(f.tensors) == 0 && f.emptied != nil {
		close(f.emptied)
		f.emptied = nil
	}
	return response, nil
}

func (f *fake) run(item *tfpb.QueueItem) (*tfpb.QueueResponse, error) {
	if upload := item.GetSendTensor(); upload != nil {
		f.tensors[upload.GetOpId()] = upload.GetTensors()[0]
		return &tfpb.QueueResponse{}, nil
	}
	op, handle := item.GetOperation(), item.GetHandleToDecref()
	if op != nil {
		handle = op.GetOpInputs()[0].GetRemoteHandle()
	}
	t := f.tensors[handle.GetOpId()]
	switch {
	case t == nil:
		return nil, status.Errorf(status.NotFound, "no such handle")
	case op == nil:
		delete(f.tensors, handle.GetOpId())
		return &tfpb.QueueResponse{}, nil
	case op.GetName() == "StopGradient":
		return nil, status.Errorf(status.OutOfRange, "refused")
	case op.GetId() == -1:
		return &tfpb.QueueResponse{Tensor: []*tfpb.TensorProto{t}}, nil
	}
	f.tensors[op.GetId()] = t
	return &tfpb.QueueResponse{Shape: []*tfpb.TensorShapeProto{t.GetTensorShape()}}, nil
}

const cpu = "/job:a/replica:0/task:3/device:CPU:0"

var caller = eager.Caller{Wait: exec.Forever}

type client struct {
	*eager.Context
	cluster *eager.Cluster
}

// connect serves f, or no service at all if it is nil.
func connect(t *testing.T, f *fake) (client, error) {
	listener, server := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), grpc.NewServer()
	if f != nil {
		f.tensors = map[int64]*tfpb.TensorProto{}
		tfgrpc.RegisterEagerServiceServer(server, f)
		tfgrpc.RegisterWorkerServiceServer(server, f)
	}
	go server.Serve(listener)
	c := client{Context: eager.NewContext()}
	c.cluster = c.NewCluster(remote.Options{FailureTimeout: time.Minute, Lease: time.Hour}, native.Dial, stock.NewDialer())
	t.Cleanup(func() {
		_ = c.cluster.Close(exec.Forever)
		server.Stop()
	})
	return c, c.cluster.Connect([]eager.Task{{Job: "worker", Address: listener.Addr().String()}}, time.Minute, exec.Forever)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c client) upload(n int64) *eager.Handle {
	local := c.Local(tensor.Of(nil, n))
	defer local.Release()
	return must(c.Copy(caller, local, c.cluster.Members()[0].Devices[0]))
}

// chain takes over h, and fetches the result of some ops on it.
func (c client) chain(h *eager.Handle, names ...string) (int64, error) {
	for _, name := range names {
		h = must(c.Execute(&eager.Request{Caller: caller, Op: must(ops.Bind(name, nil)), Inputs: []*eager.Handle{h}, Consume: true}, nil))[0]
	}
	defer h.Release()
	t, err := c.Fetch(caller, h)
	if err != nil {
		return 0, err
	}
	defer t.Release()
	return tensor.Data[int64](t)[0], nil
}

func TestFailuresStayApartAndNothingIsLeft(t *testing.T) {
	f := &fake{devices: []string{cpu}}
	c := must(connect(t, f))
	last := c.upload(0)
	var group sync.WaitGroup
	for worker := range int64(8) {
		group.Go(func() {
			for i := range int64(30) {
				middle, want := "Identity", status.OK
				if (worker+i)%5 == 0 {
					middle, want = "StopGradient", status.OutOfRange
				}
				n := worker*100 + i
				if got, err := c.chain(c.upload(n), "Identity", middle, "Identity"); status.CodeOf(err) != want || err == nil && got != n {
					t.Errorf("%d came back as %d, %v", n, got, err)
				}
			}
		})
	}
	group.Wait()
	emptied := make(chan struct{})
	f.mu.Lock()
	f.emptied = emptied
	f.mu.Unlock()
	last.Release()
	<-emptied
}

func TestServersThatCannotBeUsedAreRefused(t *testing.T) {
	for words, f := range map[string]*fake{
		"neither":       nil,
		"no CPU":        {devices: []string{"/device:GPU:0"}},
		"distinct name": {devices: []string{cpu, cpu}},
		"nonsense":      {devices: []string{"nonsense"}},
	} {
		if _, err := connect(t, f); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q, got %v", words, err)
		}
	}
}

func TestWrongAnswersAreErrors(t *testing.T) {
	each := func(change func(*tfpb.QueueResponse)) func(*tfpb.EnqueueResponse) {
		return func(r *tfpb.EnqueueResponse) {
			for _, answer := range r.GetQueueResponse() {
				change(answer)
			}
		}
	}
	long := &tfpb.TensorShapeProto{Dim: []*tfpb.TensorShapeProto_Dim{{Size: 7}}}
	for words, garble := range map[string]func(*tfpb.EnqueueResponse){
		"0 answers":   func(r *tfpb.EnqueueResponse) { r.Reset() },
		"0 results":   each(func(a *tfpb.QueueResponse) { a.Shape = nil }),
		"0 tensors":   each(func(a *tfpb.QueueResponse) { a.Tensor = nil }),
		"gives shape": each(func(a *tfpb.QueueResponse) { a.Shape = []*tfpb.TensorShapeProto{long} }),
		"float32":     each(func(a *tfpb.QueueResponse) { a.Tensor = []*tfpb.TensorProto{{Dtype: tfpb.DataType_DT_FLOAT}} }),
	} {
		c := must(connect(t, &fake{devices: []string{cpu}, garble: garble}))
		if _, err := c.chain(c.upload(1), "Identity"); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q, got %v", words, err)
		}
	}
}
