package accel

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tensorwire/tensorwire/core/exec/graphrun"
	"github.com/tensorwire/tensorwire/core/exec/profile"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// run is one execution of a program.
type run struct {
	*Program
	ctx context.Context
	// name and host are those of the device and of its worker's CPU.
	name, host string
	// label, function and site say in a profile what was launched.
	label, function string
	site            int64
	// waiting, unless nil, is called before anything that may take long.
	waiting func()

	// values holds an owned tensor for each slot that is set.
	values   []*tensor.Tensor
	recorder *profile.Recorder
}

// program takes the tensors out of args, and returns owned results.
func (r *run) program(p *Program, args []*tensor.Tensor) (results []*tensor.Tensor, err error) {
	r.Program, r.values, r.recorder = p, make([]*tensor.Tensor, p.slots), graphrun.RecorderOf(r.ctx)
	copy(r.values, args)
	clear(args)
	defer func() {
		if tensor.ReleaseAll(r.values); err != nil {
			tensor.ReleaseAll(results)
			results, err = nil, final(err)
		}
	}()
	defer status.Recover(&err)
	if results, err = r.block(p.root); err != nil {
		return nil, err
	}
	for i := range results {
		if err := r.move(&results[i]); err != nil {
			return results, err
		}
	}
	return results, nil
}

// final keeps executors from running again what lacked the host's memory, since its arguments are gone.
func final(err error) error {
	if !tensor.IsShortage(err) {
		return err
	}
	reworded := *status.Convert(err)
	reworded.Msg = strings.ReplaceAll(reworded.Msg, tensor.ShortagePrefix, "the host has no room for ")
	return &reworded
}

func (r *run) wait() {
	if r.waiting != nil {
		r.waiting()
	}
}

func (r *run) move(place **tensor.Tensor) error {
	if !r.device.holds(*place) && len((*place).Bytes()) > maxRecentBytes {
		r.wait()
	}
	return r.device.move(place)
}

func (r *run) onHost(t *tensor.Tensor) (*tensor.Tensor, error) {
	if waits(t) {
		r.wait()
	}
	return t.OnHost()
}

// span records the time from now until the result is called.
func (r *run) span(series profile.Series) func() {
	if r.recorder == nil {
		return func() {}
	}
	start := time.Now()
	return func() { r.recorder.Span(series, start) }
}

// retained returns the owned value of a slot.
func (r *run) retained(v slot) *tensor.Tensor {
	if constant := r.constants[v]; constant != nil {
		return constant.Retain()
	}
	return r.values[v].Retain()
}

// set takes over values.
func (r *run) set(slots []slot, values []*tensor.Tensor) {
	for i, v := range slots {
		r.values[v].Release()
		r.values[v] = values[i]
	}
}

// block returns owned results.
func (r *run) block(b *block) ([]*tensor.Tensor, error) {
	for at := 0; at < len(b.steps); {
		if r.ctx.Err() != nil {
			return nil, context.Cause(r.ctx)
		}
		e := r.entry(b, at)
		end, err := r.segment(e)
		if end == at && err == nil {
			end, err = at+1, r.stepOnHost(b.steps[at])
			r.releaseBefore(b, end, b.steps[at].out)
		}
		if err != nil {
			return nil, err
		}
		at = end
		r.releaseBefore(b, end, e.own)
	}
	results := lists.Map(b.results, r.retained)
	r.releaseBefore(b, len(b.steps)+1, b.results)
	return results, nil
}

// releaseBefore drops those of the slots that only steps before a position needed.
func (r *run) releaseBefore(b *block, position int, slots []slot) {
	for _, v := range slots {
		if !b.neededFrom(v, position) {
			r.values[v].Release()
			r.values[v] = nil
		}
	}
}

// stepOnHost runs an op on the CPU, or takes a branch or loop through its blocks.
func (r *run) stepOnHost(s *step) error {
	if s.op != nil {
		if err := r.opOnHost(s); err != nil {
			return s.blame(err)
		}
		return nil
	}
	r.wait()
	if s.loops {
		return r.loop(s)
	}
	holds, err := r.truth(r.retained(s.in[0]))
	if err != nil {
		return err
	}
	taken := s.blocks[0]
	if holds {
		taken = s.blocks[1]
	}
	return r.into(s.out, taken)
}

func (r *run) into(slots []slot, b *block) error {
	results, err := r.block(b)
	if err == nil {
		r.set(slots, results)
	}
	return err
}

func (r *run) loop(s *step) error {
	for r.set(s.out, lists.Map(s.in, r.retained)); ; {
		results, err := r.block(s.blocks[0])
		if err != nil {
			return err
		}
		if holds, err := r.truth(results[0]); err != nil || !holds {
			return err
		}
		if r.ctx.Err() != nil {
			return context.Cause(r.ctx)
		}
		if err := r.into(s.out, s.blocks[1]); err != nil {
			return err
		}
	}
}

// truth takes over a scalar bool.
func (r *run) truth(condition *tensor.Tensor) (bool, error) {
	defer condition.Release()
	t, err := r.onHost(condition)
	if err != nil {
		return false, err
	}
	defer t.Release()
	return slices.Contains(t.Bytes(), 1), nil
}
