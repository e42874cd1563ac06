package tfserver

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensorflow/tfrpc"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// call is one call of a whole function, which this worker drives.
type call struct {
	*session
	// opID names the results on whichever tasks make them.
	opID   int64
	on     device.Name
	inputs []operand
	step   *step
}

// call partitions a function, and runs its components here and on the other tasks.
func (s *session) call(ctx context.Context, op *tfpb.Operation, on device.Name, inputs []operand) (*tfpb.QueueResponse, error) {
	in, err := s.functions.plan(op, on, inputs)
	if err != nil {
		return nil, err
	}
	defer in.Release()
	for _, component := range in.Components {
		if slices.ContainsFunc(component.Results, func(r function.Result) bool { return r.Member != graph.Whole }) {
			return nil, status.Errorf(status.Unimplemented, "function %s returns a packed value", op.GetName())
		}
	}
	c := &call{s, op.GetId(), on, inputs, s.newStep(-1 - rand.Int64())}
	defer c.step.end()
	defer context.AfterFunc(ctx, func() { c.step.abort(status.Convert(context.Cause(ctx))) })()
	replies, err := c.runAll(in.Components)
	for _, component := range in.Components {
		c.cleanUp(component, err != nil)
	}
	if err != nil {
		return nil, err
	}
	return c.merge(in, replies), nil
}

// runAll gives a reply for each component. The first failure stops the others.
func (c *call) runAll(components []*function.Component) ([]*tfpb.QueueResponse, error) {
	replies, ended := make([]*tfpb.QueueResponse, len(components)), make(chan error, len(components))
	for i, component := range components {
		run := func() {
			var err error
			if replies[i], err = c.run(component); err != nil {
				c.step.abort(err)
			}
			ended <- err
		}
		if i < len(components)-1 {
			go run()
		} else {
			run()
		}
	}
	var failure error
	for range components {
		if <-ended != nil {
			failure = context.Cause(c.step.ctx)
		}
	}
	return replies, failure
}

func (c *call) run(component *function.Component) (_ *tfpb.QueueResponse, err error) {
	defer status.Recover(&err)
	args, numbers := make([]operand, len(component.Args)), make([]int32, len(component.Results))
	for i, arg := range component.Args {
		if args[i] = c.inputs[arg.Index]; arg.Member != graph.Whole {
			args[i] = args[i].members[arg.Member]
		}
	}
	for i, result := range component.Results {
		numbers[i] = int32(result.Index)
	}
	if component.Task != c.home.TaskName() {
		return c.runThere(component, args, numbers)
	}
	results, err := c.runHere(c.step.ctx, c.step, component, c.on, args)
	if err != nil {
		return nil, err
	}
	return c.answer(c.opID, numbers, results, func(i int) device.Name { return component.Results[i].Device })
}

func (c *call) runThere(component *function.Component, args []operand, numbers []int32) (*tfpb.QueueResponse, error) {
	conn, err := c.peer(component.Task)
	if err != nil {
		return nil, err
	}
	op := &tfpb.Operation{
		Id: c.opID, Name: component.Name, Device: component.Task.Over(device.Name{Type: "CPU"}).String(),
		IsFunction: true, IsComponentFunction: true, FuncStepId: c.step.id,
	}
	for _, arg := range args {
		if arg.remote != nil {
			op.OpInputs = append(op.OpInputs, arg.handleInput())
			continue
		}
		message, err := encode(c.codec, arg.tensor)
		if err != nil {
			return nil, err
		}
		op.OpInputs = append(op.OpInputs, &tfpb.Operation_Input{Item: &tfpb.Operation_Input_Tensor{Tensor: message}})
	}
	response, err := conn.Eager.RunComponentFunction(c.step.ctx,
		&tfpb.RunComponentFunctionRequest{ContextId: c.id, Operation: op, OutputNum: numbers})
	if err != nil {
		return nil, relayed(tfrpc.FromGRPC(err), component.Task)
	}
	given := len(response.GetShape())
	if c.opID == byValue {
		given = len(response.GetTensor())
	}
	if given != len(numbers) {
		return nil, status.Errorf(status.Internal, "%v gave %d results, not %d", component.Task, given, len(numbers))
	}
	return &tfpb.QueueResponse{Shape: response.GetShape(), Tensor: response.GetTensor()}, nil
}

// cleanUp ends the step on a component's task. The client deletes a failed
// call's results only on the task that it called, so dropResults does the rest.
func (c *call) cleanUp(component *function.Component, dropResults bool) {
	here := component.Task == c.home.TaskName()
	items := []*tfpb.QueueItem{{Item: &tfpb.QueueItem_CleanupFunction{CleanupFunction: &tfpb.CleanupFunctionOp{StepId: c.step.id}}}}
	if dropResults && c.opID != byValue {
		for _, result := range component.Results {
			handle := &tfpb.RemoteTensorHandle{OpId: c.opID, OutputNum: int32(result.Index)}
			items = append(items, &tfpb.QueueItem{Item: &tfpb.QueueItem_HandleToDecref{HandleToDecref: handle}})
			if here {
				_ = c.handles.delete(idOf(handle)) // it is missing if this component failed too
			}
		}
	}
	if !here {
		c.cleanUpOn(component.Task, items...)
	}
}

// merge describes the results in the function's order.
func (c *call) merge(in *function.Instance, replies []*tfpb.QueueResponse) *tfpb.QueueResponse {
	merged := &tfpb.QueueResponse{}
	if c.opID == byValue {
		merged.Tensor = make([]*tfpb.TensorProto, in.NumResults)
	} else {
		merged.Shape, merged.Device = make([]*tfpb.TensorShapeProto, in.NumResults), make([]string, in.NumResults)
	}
	for k, component := range in.Components {
		for i, result := range component.Results {
			if c.opID == byValue {
				merged.Tensor[result.Index] = replies[k].GetTensor()[i]
				continue
			}
			if merged.Shape[result.Index] = replies[k].GetShape()[i]; result.Device != c.on {
				merged.Device[result.Index] = result.Device.String()
			}
		}
	}
	return merged
}
