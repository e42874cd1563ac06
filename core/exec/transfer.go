package exec

import (
	"context"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Runner is a process's share of a function call. Run is like Job.Start.
type Runner interface {
	Run(ctx context.Context, r rendezvous.Rendezvous, args []*tensor.Tensor, done func([]*tensor.Tensor, error))
	// Demand returns an estimate of the bytes that a run holds, and whether it may never end.
	Demand() (bytes int64, loops bool)
}

// Running returns the Job.Start that runs r in the step.
func (s *Step) Running(r Runner) func([]*tensor.Tensor, func([]*tensor.Tensor, error)) {
	s.runner = r
	return func(args []*tensor.Tensor, done func([]*tensor.Tensor, error)) { r.Run(s.ctx, s, args, done) }
}

// Sending returns the Job.Start of a copy's first half: one input, no output.
func (s *Step) Sending(edge rendezvous.Edge) func([]*tensor.Tensor, func([]*tensor.Tensor, error)) {
	return func(args []*tensor.Tensor, done func([]*tensor.Tensor, error)) { done(nil, s.Send(edge, args[0])) }
}

// Receiving returns the Job.Start of a copy's second half: no input, one output.
func (s *Step) Receiving(edge rendezvous.Edge) func([]*tensor.Tensor, func([]*tensor.Tensor, error)) {
	return func(_ []*tensor.Tensor, done func([]*tensor.Tensor, error)) {
		s.Recv(edge, func(value rendezvous.Value, err error) {
			if err == nil && value == nil {
				err = status.Invalidf("received no value")
			}
			s.whenItFits(value, func() { done([]*tensor.Tensor{value}, err) })
		})
	}
}
