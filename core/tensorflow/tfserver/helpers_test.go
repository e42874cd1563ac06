package tfserver

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	_ "github.com/tensorwire/tensorwire/core/ops/all"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/core/worker"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const incarnation = 77

// shorthand makes requests in text format readable.
var shorthand = strings.NewReplacer(
	"$W0", `"/job:w/replica:0/task:0/device:CPU:0"`, "$W1", `"/job:w/replica:0/task:1/device:CPU:0"`,
	"$SECOND", `"/job:w/replica:0/task:0/device:CPU:1"`,
	"$TWO", "{dtype: DT_FLOAT float_val: 2}", "$FLOAT", "value {type: DT_FLOAT}",
)

func parse[M proto.Message](t testing.TB, message M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(shorthand.Replace(text)), message); err != nil {
		t.Fatal(err)
	}
	return message
}

type testWorker struct {
	*tfrpc.Conn
	t       testing.TB
	server  *Server
	address string
}

// startWorkers returns workers that share context 1, and checks afterwards that they free everything.
func startWorkers(t testing.TB, count int) []*testWorker {
	var workers []*testWorker
	t.Cleanup(func() {
		eventually(t, "every tensor is freed", func() bool {
			runtime.GC() // constants are collected
			return tensor.LiveBytes() == 0
		})
	})
	for range count {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		w := &testWorker{t: t, address: listener.Addr().String(), server: New()}
		config, steps := worker.Config{Job: "w", Devices: 2, Log: slog.New(slog.DiscardHandler)}, &w.server.steps
		server := w.server.NewServer(worker.Host{Config: config, Incarnation: incarnation, Base: context.Background()}, grpc.WaitForHandlers(true))
		go server.Serve(listener)
		w.Conn, _ = tfrpc.Dial(w.address, nil)
		t.Cleanup(func() {
			w.Close()
			server.Stop()
			if w.server.Close(worker.ErrStopping); steps.Len() != 0 {
				t.Errorf("%d steps are left", steps.Len())
			}
		})
		workers = append(workers, w)
	}
	cluster, devices := "", ""
	for i, w := range workers {
		cluster += fmt.Sprintf("tasks {key: %d value: %q}", i, w.address)
		devices += fmt.Sprintf(`cluster_device_attributes {name: $W%d incarnation: %d}`, i, incarnation)
	}
	for i, w := range workers {
		w.create(fmt.Sprintf(`context_id: 1 server_def {job_name: "w" task_index: %d cluster {job {name: "w" %s}}} %s`, i, cluster, devices))
	}
	return workers
}

// eventually polls for what nothing announces.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came to be that %s", what)
		}
	}
}

func (w *testWorker) create(text string) {
	w.t.Helper()
	if _, err := w.Eager.CreateContext(context.Background(), parse(w.t, &tfpb.CreateContextRequest{}, text)); err != nil {
		w.t.Fatal(err)
	}
}

func (w *testWorker) request(id uint64, items ...string) *tfpb.EnqueueRequest {
	w.t.Helper()
	request := &tfpb.EnqueueRequest{ContextId: id}
	for _, item := range items {
		request.Queue = append(request.Queue, parse(w.t, &tfpb.QueueItem{}, item))
	}
	return request
}

// try returns the reply to the last item.
func (w *testWorker) try(id uint64, items ...string) (*tfpb.QueueResponse, error) {
	w.t.Helper()
	response, err := w.Eager.Enqueue(context.Background(), w.request(id, items...))
	if err != nil {
		return nil, tfrpc.FromGRPC(err)
	}
	return response.GetQueueResponse()[len(items)-1], nil
}

func (w *testWorker) do(id uint64, items ...string) *tfpb.QueueResponse {
	w.t.Helper()
	reply, err := w.try(id, items...)
	if err != nil {
		w.t.Fatal(err)
	}
	return reply
}

func (w *testWorker) wantNumber(reply *tfpb.QueueResponse, want float32) {
	w.t.Helper()
	value, err := tfcodec.Codec{}.DecodeTensor(reply.GetTensor()[0])
	if err != nil {
		w.t.Fatal(err)
	}
	defer value.Release()
	if got := tensor.Data[float32](value)[0]; got != want {
		w.t.Errorf("got %v, want %v", got, want)
	}
}

func wantCode(t testing.TB, err error, code status.Code) {
	t.Helper()
	if status.CodeOf(err) != code {
		t.Errorf("got code %d (%v), want %d", status.CodeOf(err), err, code)
	}
}

func input(op int, device string) string {
	return fmt.Sprintf("op_inputs {remote_handle {op_id: %d device: %s}}", op, device)
}

func fetch(op int, device string) string {
	return `operation {id: -1 name: "Identity" ` + input(op, device) + "}"
}

func send(op int) string {
	return `operation {name: "_Send" ` + input(op, "$W0") + ` attrs {key: "tensor_name" value {s: "x"}}
		attrs {key: "send_device" value {s: $W0}} attrs {key: "recv_device" value {s: $W1}}
		attrs {key: "send_device_incarnation" value {i: 77}}}`
}

func variableOp(id int, sharedName string) string {
	return fmt.Sprintf(`operation {id: %d name: "VarHandleOp" attrs {key: "dtype" $FLOAT} attrs {key: "shared_name" value {s: %q}}}`, id, sharedName)
}

func assign(op int) string {
	return `operation {name: "AssignVariableOp" ` + input(op, "$W0") + ` op_inputs {tensor $TWO}}`
}

func read(handle string) string {
	return `operation {id: -1 name: "ReadVariableOp" attrs {key: "dtype" $FLOAT} ` + handle + "}"
}

// relay doubles its argument on the second task, and then applies an op on the first. It returns both values.
func relay(op string) string {
	return `register_function {function_def {
		signature {name: "relay" input_arg {name: "x" type: DT_FLOAT}
			output_arg {name: "far" type: DT_FLOAT} output_arg {name: "near" type: DT_FLOAT}}
		node_def {name: "a" op: "AddV2" input: ["x", "x"] device: $W1}
		node_def {name: "b" op: "` + op + `" input: ["a:z:0", "x"] device: $W0}
		ret {key: "far" value: "a:z:0"} ret {key: "near" value: "b:` + map[string]string{"Mul": "z", "MatMul": "product"}[op] + `:0"}}}`
}
