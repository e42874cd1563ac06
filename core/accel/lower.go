package accel

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// variant is the steps from an entry on, as far as they can be one program for certain arguments.
type variant struct {
	guards hlo.Guards
	// end is the position after its last step. If that is the entry's own, the rest is not set.
	end int
	*hlo.Program
	// gives lists the slots of the program's values.
	gives []slot
	// compiled is nil if the program has no text.
	compiled *compiled
	// hasLoop is the position of its first step that holds a loop, or end.
	hasLoop int
}

// lower makes the variant for such inputs, with no step from limit on.
func (r *run) lower(e *entry, in *inputs, limit int) *variant {
	v := &variant{end: limit}
	for v.end > e.at {
		w := newWriter(r.Program, e, in)
		reached, err := w.write(v)
		if v.guards = append(v.guards, w.Guards()...); err == nil {
			break
		}
		if status.CodeOf(err) == status.Internal {
			r.device.set.compiler.log.Warn("an op could not be written for the accelerator", "error", err)
		}
		v.end, v.Program = min(reached, v.end-1), nil
	}
	if v.Program != nil && v.Text != nil {
		v.compiled, v.Text = r.device.set.compiler.find(v.Text), nil
	}
	return v
}

// writer writes steps as StableHLO.
type writer struct {
	*hlo.Builder
	program *Program
	entry   *entry
	values  map[slot]*hlo.Value
}

func newWriter(p *Program, e *entry, in *inputs) *writer {
	w := &writer{Builder: hlo.NewBuilder(&in.host), program: p, entry: e, values: map[slot]*hlo.Value{}}
	w.Eager = p.eager
	for i, v := range e.live {
		switch t := *in.places[i]; {
		case in.handles[i] == nil:
			w.values[v] = w.Arg(i, typeOfTensor(t))
		case in.same[i] != i:
			w.values[v] = w.values[e.live[in.same[i]]]
		default:
			var value *hlo.Type
			if t != nil {
				value = new(typeOfTensor(t))
			}
			holds := ops.SpecOf(in.handles[i]).Holds
			w.values[v] = w.Variable(i, hlo.Type{DType: holds.DType, Shape: holds.Shape}, value)
		}
	}
	return w
}

// write fills in a variant that ends at v.end, or else returns the position of the step that stops that.
func (w *writer) write(v *variant) (reached int, err error) {
	defer status.Recover(&err)
	b := w.entry.block
	v.gives, v.hasLoop = nil, v.end
	for reached = w.entry.at; reached < v.end; reached++ {
		s := b.steps[reached]
		if w.step(s); s.holdsLoop() {
			v.hasLoop = min(v.hasLoop, reached)
		}
		for _, out := range s.out {
			if !b.neededFrom(out, v.end) {
				continue
			}
			if v.gives = append(v.gives, out); w.values[out].DType == tensor.Resource {
				hlo.Decline("a program cannot give a variable")
			}
		}
	}
	v.Program = w.Finish(w.all(v.gives))
	return reached, nil
}

func (s *step) holdsLoop() bool {
	return s.loops || slices.ContainsFunc(s.blocks, func(b *block) bool { return slices.ContainsFunc(b.steps, (*step).holdsLoop) })
}

func (w *writer) value(v slot) *hlo.Value {
	if w.values[v] == nil {
		w.values[v] = w.Literal(w.program.constants[v])
	}
	return w.values[v]
}

func (w *writer) all(slots []slot) []*hlo.Value { return lists.Map(slots, w.value) }

func (w *writer) bind(slots []slot, values []*hlo.Value) {
	for i, v := range slots {
		w.values[v] = values[i]
	}
}

func (w *writer) block(b *block) []*hlo.Value {
	for _, s := range b.steps {
		w.step(s)
	}
	return w.all(b.results)
}

func (w *writer) step(s *step) {
	if s.op != nil {
		first := w.Checks()
		w.bind(s.out, w.Step(s.op, w.all(s.in)))
		w.Blame(first, s.blame)
		return
	}
	// Variables come from outside any construct, since no program makes one.
	written := slices.DeleteFunc(lists.Map(s.writes, func(v slot) *hlo.Value { return w.values[v] }),
		func(v *hlo.Value) bool { return v == nil || v.DType != tensor.Resource })
	if !s.loops {
		side := func(i int) func() []*hlo.Value { return func() []*hlo.Value { return w.block(s.blocks[i]) } }
		w.bind(s.out, w.If(w.value(s.in[0]), written, side(1), side(0)))
		return
	}
	part := func(i int, carried []*hlo.Value) []*hlo.Value {
		w.bind(s.out, carried)
		return w.block(s.blocks[i])
	}
	w.bind(s.out, w.While(w.all(s.in), written,
		func(carried []*hlo.Value) *hlo.Value { return part(0, carried)[0] },
		func(carried []*hlo.Value) []*hlo.Value { return part(1, carried) }))
}
