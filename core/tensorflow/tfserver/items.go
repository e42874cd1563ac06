package tfserver

import (
	"context"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// byValue is the op id that asks for the outputs themselves, and stores none.
const byValue = -1

// enqueue does each of a request's items, until one fails.
func (srv *Server) enqueue(
	ctx context.Context, request *tfpb.EnqueueRequest, do func(*session, context.Context, *tfpb.QueueItem) (*tfpb.QueueResponse, error),
) (*tfpb.EnqueueResponse, error) {
	s, err := srv.session(request.GetContextId())
	if err != nil {
		return nil, err
	}
	response := &tfpb.EnqueueResponse{QueueResponse: make([]*tfpb.QueueResponse, len(request.GetQueue()))}
	for i, item := range request.GetQueue() {
		if response.QueueResponse[i], err = do(s, ctx, item); err != nil {
			return nil, err
		}
		if response.QueueResponse[i] == nil {
			response.QueueResponse[i] = &tfpb.QueueResponse{}
		}
	}
	return response, nil
}

// finish may return a nil reply for an empty one.
func (s *session) finish(ctx context.Context, item *tfpb.QueueItem) (*tfpb.QueueResponse, error) {
	switch item := item.GetItem().(type) {
	case *tfpb.QueueItem_Operation:
		return s.operate(ctx, item.Operation)
	case *tfpb.QueueItem_HandleToDecref:
		return nil, s.handles.delete(idOf(item.HandleToDecref))
	case *tfpb.QueueItem_SendTensor:
		return nil, s.storeTensors(item.SendTensor)
	case *tfpb.QueueItem_SendPackedHandle:
		return nil, s.storePacked(item.SendPackedHandle)
	case *tfpb.QueueItem_RegisterFunction:
		return nil, s.functions.register(item.RegisterFunction)
	case *tfpb.QueueItem_RemoveFunction:
		return nil, s.functions.remove(item.RemoveFunction.GetFunctionName())
	case *tfpb.QueueItem_CleanupFunction:
		s.steps.end(item.CleanupFunction.GetStepId())
		return nil, nil
	case *tfpb.QueueItem_SyncRemoteExecutorForStream:
		return nil, nil // the items before it are finished
	}
	return nil, status.Invalidf("a queue item is empty, or of a kind that Tensorwire does not know")
}

func (s *session) operate(ctx context.Context, op *tfpb.Operation) (*tfpb.QueueResponse, error) {
	if op.GetIsComponentFunction() {
		return s.runComponent(ctx, op, nil)
	}
	on, err := s.cluster.Load().local(op.GetDevice())
	if err != nil {
		return nil, err
	}
	inputs, err := s.inputs(op, on)
	if err != nil {
		return nil, err
	}
	defer releaseAll(inputs)
	if op.GetIsFunction() || ops.Lookup(op.GetName()) == nil && s.functions.lookup(op.GetName()) != nil {
		return s.call(ctx, op, on, inputs)
	}
	results, err := s.runOp(ctx, op, on, inputs)
	if err != nil {
		return nil, status.At(err, op.GetName(), on.String(), 0)
	}
	return s.answer(op.GetId(), nil, results, func(int) device.Name { return on })
}

// outputID names result i, which is output numbers[i], or output i if there are no numbers.
func outputID(op int64, numbers []int32, i int) handleID {
	if len(numbers) > 0 {
		return handleID{op, numbers[i]}
	}
	return handleID{op, int32(i)}
}

// answer takes over an operation's results, and stores or returns them.
func (s *session) answer(
	id int64, numbers []int32, results []*tensor.Tensor, deviceOf func(int) device.Name,
) (_ *tfpb.QueueResponse, err error) {
	defer tensor.ReleaseAll(results)
	reply := &tfpb.QueueResponse{}
	for i, t := range results {
		if id == byValue {
			message, err := encode(s.codec, t)
			if err != nil {
				return nil, err
			}
			reply.Tensor = append(reply.Tensor, message)
			continue
		}
		s.handles.put(outputID(id, numbers, i), held(t.Retain(), deviceOf(i)))
		reply.Shape = append(reply.Shape, tfcodec.EncodeShape(t.Shape()))
	}
	return reply, nil
}
