package tfserver

import (
	"context"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/exec"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/proto/tfpb"
)

// runComponent runs a component in the step that the operation names, and fails the step if it fails.
func (s *session) runComponent(ctx context.Context, op *tfpb.Operation, numbers []int32) (*tfpb.QueueResponse, error) {
	step, err := s.steps.join(s, op.GetFuncStepId())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { step.abort(status.Convert(context.Cause(ctx))) })
	defer stop()
	reply, err := s.runInStep(ctx, step, op, numbers)
	if err != nil {
		step.abort(err)
	}
	if ctx.Err() != nil { // the caller is gone, or its cleanup may have come first
		s.steps.end(step.id)
		for i := range reply.GetShape() {
			_ = s.handles.delete(outputID(op.GetId(), numbers, i))
		}
	}
	return reply, err
}

func (s *session) runInStep(ctx context.Context, step *step, op *tfpb.Operation, numbers []int32) (*tfpb.QueueResponse, error) {
	on, err := s.cluster.Load().local(op.GetDevice())
	if err != nil {
		return nil, err
	}
	c, err := s.functions.component(op, on)
	if err != nil {
		return nil, err
	}
	if len(numbers) > 0 && len(numbers) != len(c.Results) {
		return nil, status.Invalidf("function %s has %d results, but %d output numbers were given", c.Name, len(c.Results), len(numbers))
	}
	inputs, err := s.inputs(op, on)
	if err != nil {
		return nil, err
	}
	defer releaseAll(inputs)
	results, err := s.runHere(ctx, step, c, on, inputs)
	if err != nil {
		return nil, err
	}

	return s.answer(op.GetId(), numbers, results, func(i int) device.Name {
		if name := c.Results[i].Device; s.cluster.Load().isHome(name) {
			return name
		}
		return on
	})
}

// runHere returns the owned results of a component of this task.
func (s *session) runHere(
	ctx context.Context, step *step, c *function.Component, on device.Name, inputs []operand,
) ([]*tensor.Tensor, error) {
	args, err := s.gather(ctx, inputs, on)
	if err != nil {
		return nil, err
	}
	defer tensor.ReleaseAll(args)
	job := &exec.Job{Start: func(args []*tensor.Tensor, done func([]*tensor.Tensor, error)) { c.Run(step.ctx, step, args, done) }}
	return s.execute(job, args, len(c.Results))
}
