package graphrun

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// execute runs or starts a ready step.
func (r *run) execute(i int32) {
	s, dead := &r.steps[i], r.progress[i].dead
	switch {
	case s.edge != nil:
		r.transfer(i, s, dead)
		return
	case dead:
		r.skip(i, s)
	case s.kind == graph.Compute:
		r.compute(i, s)
		return
	default:
		r.route(i, s)
	}
	r.retire(s.frame)
}

func (r *run) skip(i int32, s *step) {
	tensor.ReleaseAll(r.slots[s.first:s.end])
	switch s.kind {
	case graph.Enter:
		r.enter(i, s, nil)
	case graph.Exit, graph.NextIteration: // nextIteration deals with these
	default:
		r.passDead(s)
	}
}

// route runs a live step that has no kernel.
func (r *run) route(i int32, s *step) {
	switch s.kind {
	case graph.Const:
		r.pass(s, s.constant.Retain())
	case graph.NoOp:
		r.signal(s, false)
	case graph.Switch:
		r.fork(s)
	case graph.Merge:
		r.merge(s, r.progress[i].chosen)
	case graph.Enter:
		r.enter(i, s, r.take(s.first))
	case graph.NextIteration:
		loop := &r.loops[s.frame]
		loop.next = append(loop.next, held{i, r.take(s.first)})
	case graph.Exit:
		r.progress[i].exited = true
		r.pass(s, r.take(s.first))
	default:
		r.pass(s, r.take(s.first))
	}
}

func (r *run) fork(s *step) {
	pred := r.take(s.first + 1)
	taken, ok := truth(pred)
	pred.Release()
	if !ok {
		r.fail(s.node.Fail(status.Errorf(status.DType, "a %v value cannot be a condition", pred.DType())))
		return
	}
	r.emit(s.outputs[1-taken], nil)
	r.emit(s.outputs[taken], r.take(s.first))
	r.signal(s, false)
}

// truth gives 1 for a scalar that is not zero and, as in TensorFlow, for any other tensor that is not empty.
func truth(t *tensor.Tensor) (taken int, ok bool) {
	data, holds := t.Bytes(), false
	switch dtype := t.DType(); {
	case !(tensor.Bools | tensor.Reals).Has(dtype):
		return 0, false
	case len(t.Shape()) > 0:
		holds = len(data) > 0
	case tensor.Floats.Has(dtype) && data[len(data)-1] == 0x80:
		data = data[:len(data)-1] // the sign alone makes no difference
		fallthrough
	default:
		holds = slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
	}
	if holds {
		return 1, true
	}
	return 0, true
}

func (r *run) merge(s *step, chosen int32) {
	if uses := s.outputs[1]; len(uses) > 0 {
		index, err := tensor.New(tensor.Int32, nil)
		if err != nil {
			r.fail(s.node.Fail(err))
			return
		}
		tensor.Data[int32](index)[0] = chosen
		r.emit(uses, index)
	}
	r.pass(s, r.take(s.first+chosen))
}

func (r *run) take(slot int32) *tensor.Tensor {
	t := r.slots[slot]
	r.slots[slot] = nil
	return t
}

// pass ends a step whose first output is t, which it takes over. The step is dead if t is nil.
func (r *run) pass(s *step, t *tensor.Tensor) {
	r.signal(s, t == nil)
	r.emit(s.outputs[0], t)
}

func (r *run) passDead(s *step) {
	for _, uses := range s.outputs {
		r.emit(uses, nil)
	}
	r.signal(s, true)
}

// emit takes over t and makes each use an owner, so whichever runs last may overwrite it.
func (r *run) emit(uses []target, t *tensor.Tensor) {
	if len(uses) == 0 {
		t.Release()
	}
	for k, use := range uses {
		if t != nil && k < len(uses)-1 {
			t.Retain()
		}
		switch {
		case use.step == noStep:
			r.slots[use.slot] = t
		case r.steps[use.step].kind == graph.Merge:
			r.offer(use, t)
		default:
			r.slots[use.slot] = t
			r.arrive(use.step, t == nil)
		}
	}
}

// offer gives a Merge one of its inputs. It takes the first live one, and is dead if none is.
func (r *run) offer(use target, t *tensor.Tensor) {
	state := &r.progress[use.step]
	switch {
	case state.candidates == 0:
		t.Release()
	case t != nil:
		state.candidates, state.chosen = 0, use.slot-r.steps[use.step].first
		r.slots[use.slot] = t
		r.arrive(use.step, false)
	default:
		if state.candidates--; state.candidates == 0 {
			r.arrive(use.step, true)
		}
	}
}

func (r *run) signal(s *step, dead bool) {
	for _, next := range s.controls {
		r.arrive(next, dead && r.steps[next].kind != graph.Merge)
	}
}

func (r *run) arrive(i int32, dead bool) {
	state := &r.progress[i]
	state.dead = state.dead || dead
	if state.waiting--; state.waiting == 0 {
		r.makeReady(i)
		r.loops[r.steps[i].frame].busy++
	}
}

func (r *run) makeReady(i int32) {
	if r.steps[i].edge != nil {
		r.urgent = append(r.urgent, i)
	} else {
		r.ready.add(i)
	}
}
