package tfserver

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/metadata"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// runOp runs an op that is no function, and returns its owned results.
func (s *session) runOp(ctx context.Context, op *tfpb.Operation, on device.Name, inputs []operand) ([]*tensor.Tensor, error) {
	name, kind := op.GetName(), graph.KindOf(op.GetName())
	if kind != graph.Send && kind != graph.Recv && ops.Lookup(name) == nil {
		return nil, status.Errorf(status.Unimplemented, "Tensorwire has no op named %.200q", name)
	}
	attrs, err := tfcodec.DecodeOpAttrs(name, op.GetAttrs())
	if err != nil {
		return nil, err
	}
	args, err := s.gather(ctx, inputs, on)
	if err != nil {
		return nil, err
	}
	defer tensor.ReleaseAll(args)
	if kind == graph.Send || kind == graph.Recv {
		return s.copy(ctx, kind, attrs, args)
	}
	bound, err := s.seeded.bind(name, attrs, on)
	if err != nil {
		return nil, err
	}
	// The client does not say how many outputs it expects.
	call := ops.Call{Op: bound, Args: args}
	if err := call.Prepare(); err != nil {
		return nil, err
	}
	return s.execute(&exec.Job{Op: bound, Device: on.String()}, args, len(call.Out))
}

// outcome is the exec.Reporter that a caller waits on.
type outcome struct {
	ended sync.WaitGroup
	err   error
}

func (o *outcome) Report(_ *exec.Job, _ []*tensor.Tensor, err error) {
	o.err = err
	o.ended.Done()
}

// execute runs a job on args, which stay the caller's, and returns its owned results.
func (s *session) execute(job *exec.Job, args []*tensor.Tensor, outputs int) ([]*tensor.Tensor, error) {
	var o outcome
	job.Reporter, job.Inputs, job.Outputs = &o, make([]*exec.Future, len(args)), make([]*exec.Future, outputs)
	for i, arg := range args {
		job.Inputs[i] = exec.Ready(arg.Retain())
	}
	for i := range job.Outputs {
		job.Outputs[i] = new(exec.Future)
	}
	o.ended.Add(1)
	s.executor.Submit(job)
	if o.ended.Wait(); o.err != nil {
		return nil, o.err
	}
	results := make([]*tensor.Tensor, outputs)
	for i, future := range job.Outputs {
		results[i], _ = future.Result()
		results[i].Retain()
		future.Release()
	}
	return results, nil
}

// gather returns an owned tensor for each input of work on a device.
func (s *session) gather(ctx context.Context, inputs []operand, on device.Name) (_ []*tensor.Tensor, err error) {
	args := make([]*tensor.Tensor, len(inputs))
	for i, input := range inputs {
		if args[i], err = s.tensorOf(ctx, input, on); err != nil {
			tensor.ReleaseAll(args)
			return nil, err
		}
	}
	return args, nil
}

func (s *session) tensorOf(ctx context.Context, o operand, on device.Name) (*tensor.Tensor, error) {
	switch {
	case o.tensor != nil:
		return o.tensor.Retain(), nil
	case o.remote != nil:
		return s.fetch(ctx, o)
	}
	i := slices.IndexFunc(o.members, func(member operand) bool { return member.device == on })
	if i < 0 {
		return nil, status.Invalidf("a packed tensor has no member on %v", on)
	}
	return s.tensorOf(ctx, o.members[i], on)
}

// fetchHeader marks a request that fetch made.
const fetchHeader = "tensorwire-fetch"

// fetch asks another task for a tensor that it holds.
func (s *session) fetch(ctx context.Context, o operand) (*tensor.Tensor, error) {
	// If a cluster gives this worker two names, it would otherwise ask itself for ever.
	if len(metadata.ValueFromIncomingContext(ctx, fetchHeader)) > 0 {
		return nil, idOf(o.remote).missing()
	}
	response, err := s.ask(metadata.AppendToOutgoingContext(ctx, fetchHeader, "1"), o.device, &tfpb.QueueItem{Item: &tfpb.QueueItem_Operation{Operation: &tfpb.Operation{
		Id: byValue, Name: "Identity", Device: o.device.String(), OpInputs: []*tfpb.Operation_Input{o.handleInput()},
	}}})
	if err != nil {
		return nil, err
	}
	if replies := response.GetQueueResponse(); len(replies) == 1 && len(replies[0].GetTensor()) == 1 {
		return s.codec.DecodeTensor(replies[0].GetTensor()[0])
	}
	return nil, status.Errorf(status.Internal, "%v did not return the tensor that it was asked for", o.device.TaskName())
}

// handleInput names a remote operand to the task that holds it.
func (o operand) handleInput() *tfpb.Operation_Input {
	where := o.device.String()
	return &tfpb.Operation_Input{Item: &tfpb.Operation_Input_RemoteHandle{RemoteHandle: &tfpb.RemoteTensorHandle{
		OpId: o.remote.GetOpId(), OutputNum: o.remote.GetOutputNum(), Device: where, OpDevice: where, Dtype: o.remote.GetDtype(),
	}}}
}

// ask has the task of a device finish items in this context.
func (s *session) ask(ctx context.Context, whom device.Name, items ...*tfpb.QueueItem) (*tfpb.EnqueueResponse, error) {
	conn, err := s.peer(whom)
	if err != nil {
		return nil, err
	}
	response, err := conn.Eager.Enqueue(ctx, &tfpb.EnqueueRequest{ContextId: s.id, Queue: items})
	return response, relayed(tfrpc.FromGRPC(err), whom)
}

func edgeOf(attrs ops.Attrs) (rendezvous.Edge, error) {
	return tfrpc.ParseKey(tfrpc.FormatKey(rendezvous.Edge{
		Key: rendezvous.Key{Name: attrs.Str("tensor_name")}, From: attrs.Str("send_device"), To: attrs.Str("recv_device"),
		Incarnation: uint64(ops.Attr[int64](attrs, "send_device_incarnation")),
	}))
}

// copy runs one half of an eager copy between tasks.
func (s *session) copy(ctx context.Context, kind graph.Kind, attrs ops.Attrs, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if err := graph.CheckArity(kind, len(args)); err != nil {
		return nil, err
	}
	edge, err := edgeOf(attrs)
	if err != nil {
		return nil, err
	}
	if kind == graph.Send {
		return nil, s.copies.Send(edge, args[0].Retain())
	}
	ctx, done := s.during(ctx)
	defer done()
	value, err := s.copies.receive(ctx, edge)
	if err == nil && value == nil {
		err = status.Invalidf("received no value")
	}
	return []*tensor.Tensor{value}, err
}

// maxSeeded bounds each generation of seededOps.
const maxSeeded = 4096

// seededOps remembers the random ops that were given seeds, since a bound op
// holds its place in their stream. Those not used lately start over. The zero value is ready.
type seededOps struct {
	mu            sync.Mutex
	recent, older map[string]*ops.Op
}

func (c *seededOps) bind(name string, attrs ops.Attrs, on device.Name) (*ops.Op, error) {
	op, err := ops.BindLeniently(name, attrs)
	if err != nil || attrs.Int("seed") == 0 && attrs.Int("seed2") == 0 {
		return op, err
	}
	key := on.String() + name + graph.Fingerprint(attrs)
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.recent[key]; known != nil {
		return known, nil
	}
	if known := c.older[key]; known != nil {
		op = known
	}
	if c.recent == nil || len(c.recent) >= maxSeeded {
		c.recent, c.older = map[string]*ops.Op{}, c.recent
	}
	c.recent[key] = op
	return op, nil
}
