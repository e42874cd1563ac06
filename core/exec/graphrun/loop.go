package graphrun

import (
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// loopState is a frame's present activation.
type loopState struct {
	active    bool
	id        uint64
	iteration int64
	// busy counts what the iteration still waits for: steps that are ready or
	// running, active loops within it, and Enters that have not run.
	busy int
	// invariants is for every iteration, and next for the following one.
	invariants, next []held
}

// held is a step's owned output, or nil if the step was dead.
type held struct {
	step  int32
	value *tensor.Tensor
}

func (l *loopState) release() {
	for _, list := range [][]held{l.invariants, l.next} {
		for i := range list {
			list[i].value.Release()
			list[i].value = nil
		}
	}
	l.invariants, l.next, l.active = l.invariants[:0], l.next[:0], false
}

// retire notes that one of the things that a frame's iteration waits for is over.
func (r *run) retire(frame int32) {
	loop := &r.loops[frame]
	if loop.busy--; loop.busy == 0 && frame != 0 {
		r.turning = append(r.turning, frame)
	}
}

// enter takes over t, and starts the loop if this is its first Enter.
func (r *run) enter(i int32, s *step, t *tensor.Tensor) {
	loop, outer, f := &r.loops[s.inner], &r.loops[s.frame], &r.frames[s.inner]
	if !loop.active {
		loop.active, loop.iteration, loop.busy = true, 0, f.enters
		loop.id = frameID(outer.id, outer.iteration, f.nameHash)
		outer.busy++
		r.reset(f)
	}
	if s.invariant {
		loop.invariants = append(loop.invariants, held{i, t.RetainIfAny()})
	}
	r.pass(s, t)
	r.retire(s.inner)
}

func (r *run) reset(f *frame) {
	copy(r.progress[f.firstStep:f.endStep], r.initial[f.firstStep:f.endStep])
}

// nextIteration follows a frame's finished iteration with the next, or ends the loop.
func (r *run) nextIteration(index int32) {
	loop, f := &r.loops[index], &r.frames[index]
	tensor.ReleaseAll(r.slots[f.firstSlot:f.endSlot])
	again := len(loop.next) > 0
	for _, exit := range f.exits {
		switch s, exited := &r.steps[exit], r.progress[exit].exited; {
		case exited && again:
			r.fail(s.node.Fail(status.Invalidf("leaves a loop that goes on")))
			return
		case !exited && !again:
			r.passDead(s)
		}
	}
	if !again {
		loop.release()
		r.retire(f.parent)
		return
	}
	loop.iteration++
	loop.busy = 1
	r.reset(f)
	for _, h := range loop.invariants {
		r.pass(&r.steps[h.step], h.value.RetainIfAny())
	}
	for _, h := range loop.next {
		r.pass(&r.steps[h.step], h.value)
	}
	clear(loop.next)
	loop.next = loop.next[:0]
	r.retire(index)
}
