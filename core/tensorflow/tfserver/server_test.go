package tfserver

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

const storeTwo = `send_tensor {op_id: 1 tensors $TWO}`

var malformed = map[string]status.Code{
	``:                           status.InvalidArgument,
	`operation {name: "Conv2D"}`: status.Unimplemented,
	`operation {name: "f" is_function: true}`:                                                    status.NotFound,
	`operation {name: "f" is_component_function: true}`:                                          status.NotFound,
	`operation {name: "AddV2" op_inputs {tensor $TWO}}`:                                          status.InvalidArgument,
	`operation {name: "Neg" op_inputs {}}`:                                                       status.InvalidArgument,
	`operation {name: "NoOp" device: $W1}`:                                                       status.InvalidArgument,
	`operation {name: "_Send" op_inputs {tensor $TWO}}`:                                          status.InvalidArgument,
	`operation {name: "_Recv" op_inputs {tensor $TWO}}`:                                          status.InvalidArgument,
	`operation {name: "AddV2" op_inputs {tensor $TWO} op_inputs {remote_handle {op_id: 1}}}`:     status.InvalidArgument,
	`operation {name: "AddV2" op_inputs {tensor $TWO} ` + input(9, "$W0") + `}`:                  status.InvalidArgument,
	`operation {name: "AddV2" op_inputs {tensor $TWO} ` + input(1, "$W1") + `}`:                  status.InvalidArgument,
	`operation {name: "TensorListLength" op_inputs {tensor {dtype: DT_VARIANT variant_val {}}}}`: status.Unimplemented,
	`operation {name: "TensorListLength" op_inputs {tensor {dtype: DT_VARIANT
		variant_val {type_name: "tensorflow::TensorList" metadata: "\x01\x05\x01\x00" tensors $TWO}}}}`: status.InvalidArgument,
	`operation {name: "TensorListReserve" attrs {key: "element_dtype" $FLOAT}
		op_inputs {tensor {dtype: DT_INT32 int_val: -1}} op_inputs {tensor {dtype: DT_INT32 int_val: 2000000000}}}`: status.InvalidArgument,
	read(`op_inputs {tensor {dtype: DT_RESOURCE resource_handle_val {device: $W0 name: "none"}}}`): status.FailedPrecondition,
	read(`op_inputs {tensor {dtype: DT_RESOURCE resource_handle_val {device: $W1}}}`):              status.InvalidArgument,
	`send_tensor {op_id: 2 tensors $TWO tensors {dtype: DT_FLOAT tensor_content: "x"}}`:            status.InvalidArgument,
	`send_packed_handle {op_id: 2}`: status.InvalidArgument,
	`send_packed_handle {op_id: 2 handles {local_handle {device: $W0 tensor $TWO}} handles {}}`: status.InvalidArgument,
	`handle_to_decref {op_id: 9}`:                     status.InvalidArgument,
	`register_function {}`:                            status.InvalidArgument,
	`register_function {is_component_function: true}`: status.InvalidArgument,
	`remove_function {function_name: "f"}`:            status.InvalidArgument,
}

func TestMalformedItemsGetErrors(t *testing.T) {
	w := startWorkers(t, 1)[0]
	w.do(1, storeTwo)
	for item, code := range malformed {
		if _, err := w.try(1, item); status.CodeOf(err) != code {
			t.Errorf("%s gave code %d, not %d: %v", item, status.CodeOf(err), code, err)
		}
	}
	w.wantNumber(w.do(1, fetch(1, "$W0")), 2)
	if handles := w.server.Clients()[0].GetLiveTensors(); handles != 1 {
		t.Errorf("the failures left %d handles", handles-1)
	}
	_, err := w.Eager.CreateContext(t.Context(), &tfpb.CreateContextRequest{})
	wantCode(t, tfrpc.FromGRPC(err), status.InvalidArgument)
	for key, code := range map[string]status.Code{"nonsense": status.InvalidArgument, "a;1;b;x;0:0": status.Aborted} {
		_, err = w.Worker.RecvTensor(t.Context(), &tfpb.RecvTensorRequest{RendezvousKey: key})
		wantCode(t, tfrpc.FromGRPC(err), code)
	}
}

// The context has no other task, so no input can make the worker dial.
func FuzzEnqueue(f *testing.F) {
	w := startWorkers(f, 1)[0]
	seeds := [][]string{{variableOp(2, ""), assign(2), fetch(2, "$W0")}, {relay("Mul"), callRelay(3)}, {send(1)}}
	for item := range malformed {
		seeds = append(seeds, []string{item})
	}
	for _, items := range seeds {
		data, _ := proto.Marshal(w.request(2, append([]string{storeTwo}, items...)...))
		f.Add(data)
	}
	tensor.SetLimit(1 << 28)
	f.Fuzz(func(t *testing.T, data []byte) {
		request := &tfpb.EnqueueRequest{}
		if proto.Unmarshal(data, request) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.server.CreateContext(ctx, parse(t, &tfpb.CreateContextRequest{}, `context_id: 2 server_def {job_name: "w"}`))
		request.ContextId = 2
		if _, err := w.server.Enqueue(ctx, request); err != nil && strings.Contains(err.Error(), "bug in Tensorwire") {
			t.Error(err)
		}
	})
}

func TestContextsShareOnlyNamedVariables(t *testing.T) {
	w := startWorkers(t, 1)[0]
	w.create(`context_id: 2 server_def {job_name: "w"}`)
	w.create(`context_id: 3 server_def {job_name: "w" default_session_config {isolate_session_state: true}}`)
	w.do(1, storeTwo, variableOp(2, ""), assign(2), variableOp(3, "shared"), assign(3), relay("Mul"))
	byValue := "op_inputs {tensor {" + prototext.Format(w.do(1, fetch(2, "$W0")).GetTensor()[0]) + "}}"
	w.wantNumber(w.do(1, read(byValue)), 2)
	for item, code := range map[string]status.Code{
		fetch(1, "$W0"): status.InvalidArgument, `handle_to_decref {op_id: 1}`: status.InvalidArgument,
		read(byValue): status.FailedPrecondition, `operation {name: "relay" is_function: true}`: status.NotFound,
	} {
		_, err := w.try(2, item)
		wantCode(t, err, code)
	}
	_, err := w.try(1, `handle_to_decref {op_id: 2}`, read(byValue))
	wantCode(t, err, status.FailedPrecondition)

	w.Eager.CloseContext(t.Context(), &tfpb.CloseContextRequest{ContextId: 1})
	w.wantNumber(w.do(2, variableOp(1, "shared"), read(input(1, "$W0"))), 2)
	_, err = w.try(3, variableOp(1, "shared"), read(input(1, "$W0")))
	wantCode(t, err, status.FailedPrecondition)
	w.do(3, assign(1))
}

func TestViews(t *testing.T) {
	w := startWorkers(t, 1)[0]
	w.do(1, storeTwo)
	update := func(view uint64) error {
		_, err := w.Eager.UpdateContext(t.Context(), &tfpb.UpdateContextRequest{ContextId: 1, ContextViewId: view})
		return tfrpc.FromGRPC(err)
	}
	wantCode(t, update(2), status.InvalidArgument)
	wantCode(t, update(1), status.OK)
	w.Eager.CloseContext(t.Context(), &tfpb.CloseContextRequest{ContextId: 1})
	_, err := w.Eager.CreateContext(t.Context(), parse(t, &tfpb.CreateContextRequest{}, `context_id: 1 server_def {job_name: "w"}`))
	wantCode(t, tfrpc.FromGRPC(err), status.InvalidArgument)
	if alive, _ := w.Eager.KeepAlive(t.Context(), &tfpb.KeepAliveRequest{ContextId: 1}); alive.GetContextViewId() != 1 {
		t.Errorf("an older view has had an effect: %v", alive)
	}
	w.wantNumber(w.do(1, fetch(1, "$W0")), 2)
	_, err = w.Eager.WaitQueueDone(t.Context(), &tfpb.WaitQueueDoneRequest{ContextId: 1})
	wantCode(t, err, status.OK)

	w.create(`context_id: 1 context_view_id: 1 server_def {job_name: "w"}`)
	_, err = w.try(1, fetch(1, "$W0"))
	wantCode(t, err, status.InvalidArgument)
	w.create(`context_id: 2 clear_existing_contexts: true server_def {job_name: "w"}`)
	wantCode(t, update(2), status.Aborted)
}

func TestStreamsSteerFailuresToWhereTheyAreSeen(t *testing.T) {
	w := startWorkers(t, 1)[0]
	run := func(items ...string) (answered int, err error) {
		calls, _ := w.Eager.StreamingEnqueue(t.Context())
		for _, item := range items {
			calls.Send(w.request(1, item))
		}
		for ; answered < len(items) && err == nil; answered++ {
			_, err = calls.Recv()
		}
		return answered, tfrpc.FromGRPC(err)
	}
	if last, err := run(`operation {name: "Assert"}`, storeTwo, `sync_remote_executor_for_stream {}`); last != 3 || err == nil {
		t.Errorf("a failed op without outputs was reported at item %d: %v", last, err)
	}
	_, err := run(`operation {id: 5 name: "Conv2D"}`, `send_tensor {op_id: 6 tensors $TWO}`)
	wantCode(t, err, status.Unimplemented)
	_, err = run(fetch(6, "$W0"))
	wantCode(t, err, status.Unimplemented)
	_, err = run(send(5), fetch(1, "$W0"))
	wantCode(t, err, status.OK)
	_, err = w.pull()
	wantCode(t, err, status.Unimplemented)
}

func (w *testWorker) pull() (*tensor.Tensor, error) {
	edge, _ := tfrpc.ParseKey(strings.ReplaceAll(shorthand.Replace("$W0;4d;$W1;x;0:0"), `"`, ""))
	return w.RecvTensor(w.t.Context(), 1, edge, tfcodec.Codec{})
}

func TestLargeTensorsAreLentAndReturned(t *testing.T) {
	w := startWorkers(t, 1)[0]
	w.do(1, `send_tensor {op_id: 1 tensors {dtype: DT_FLOAT tensor_shape {dim {size: 1000} dim {size: 300}} float_val: [1, 2]}}`,
		send(1), send(1), `handle_to_decref {op_id: 1}`)
	value, err := w.pull()
	if err != nil {
		t.Fatal(err)
	}
	defer value.Release()
	if data := tensor.Data[float32](value); !value.Shape().Equal(tensor.Shape{1000, 300}) || data[0] != 1 || data[len(data)-1] != 2 {
		t.Errorf("got shape %v, from %v to %v", value.Shape(), data[0], data[len(data)-1])
	}
}

func callRelay(id int) string {
	return fmt.Sprintf(`operation {id: %d name: "relay" is_function: true device: $SECOND %s}`, id, input(1, "$W0"))
}

// wantTidy waits until a worker holds no more than so many handles and components, and no step but that of its copies.
func (w *testWorker) wantTidy(handles int64, components int) {
	w.t.Helper()
	s, _ := w.server.session(1)
	eventually(w.t, "the call is cleaned up", func() bool {
		s.functions.mu.Lock()
		defer s.functions.mu.Unlock()
		return w.server.Clients()[0].GetLiveTensors() == handles && len(s.functions.components) == components && w.server.steps.Len() == 1
	})
}

func TestCallsAcrossWorkersCleanUp(t *testing.T) {
	workers := startWorkers(t, 2)
	near, far := workers[0], workers[1]
	reply := near.do(1, storeTwo, relay("Mul"), callRelay(2))
	if got := fmt.Sprintf("%q", reply.GetDevice()); got != shorthand.Replace("[$W1 $W0]") {
		t.Errorf("the results are on %s", got)
	}
	near.wantNumber(near.do(1, fetch(2, "$W1")), 4)
	near.wantNumber(near.do(1, callRelay(byValue)), 4)
	far.wantTidy(1, 1)

	near.do(1, `remove_function {function_name: "relay"}`, relay("MatMul"))
	_, err := near.try(1, callRelay(3))
	wantCode(t, err, status.InvalidArgument)
	near.do(1, `remove_function {function_name: "relay"}`)
	far.wantTidy(1, 0)
	near.wantTidy(2, 0)

	far.Eager.CloseContext(t.Context(), &tfpb.CloseContextRequest{ContextId: 1})
	_, err = near.try(1, fetch(2, "$W1"))
	if wantCode(t, err, status.Aborted); !strings.Contains(err.Error(), "GRPC error information from remote target /job:w") {
		t.Errorf("%q does not say which task failed", err)
	}
}

func TestAnEndlessCallStopsWithItsCaller(t *testing.T) {
	w := startWorkers(t, 1)[0]
	define := func(name, dtype, node, result string) string {
		return fmt.Sprintf(`register_function {function_def {node_def {name: "n" %s} ret {key: "y" value: %q}
			signature {name: %q input_arg {name: "x" type: DT_FLOAT} output_arg {name: "y" type: %s}}}}`, node, result, name, dtype)
	}
	w.do(1, storeTwo, define("always", "DT_BOOL", `op: "Equal" input: ["x", "x"]`, "n:z:0"),
		define("negate", "DT_FLOAT", `op: "Neg" input: "x"`, "n:y:0"),
		define("spin", "DT_FLOAT", `op: "While" input: "x"
			attr {key: "cond" value {func {name: "always"}}} attr {key: "body" value {func {name: "negate"}}}`, "n:output:0"))
	ctx, cancel := context.WithCancel(t.Context())
	go w.Eager.Enqueue(ctx, w.request(1, `operation {id: 2 name: "spin" `+input(1, "$W0")+"}"))
	eventually(t, "the call runs", func() bool { return w.server.steps.Len() == 2 })
	cancel()
	w.wantTidy(1, 0)
}

func TestAWorkerWithTwoNamesDoesNotAskItselfForEver(t *testing.T) {
	w := startWorkers(t, 1)[0]
	w.create(fmt.Sprintf(`context_id: 2 server_def {job_name: "w" cluster {job {name: "w" tasks {key: 1 value: %q}}}}`, w.address))
	_, err := w.try(2, fetch(1, "$W1"))
	wantCode(t, err, status.InvalidArgument)
}
