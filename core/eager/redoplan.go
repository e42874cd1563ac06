package eager

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/variable"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// happensOnce reports whether an op has an effect, or gives a result, that a second run would not share.
func happensOnce(op *ops.Op, usesVariable bool) bool {
	return op.Draws || op.Stateful && !usesVariable && op.Name != "Assert"
}

func (p *plan) traitsOf(op *ops.Op, inputs []*Handle) (t traits) {
	for i, h := range inputs {
		if h.DType() != tensor.Resource || h.sharded == nil {
			t.work += float32(h.Spec().Bytes())
			continue
		}
		t.work += float32(h.spec.Holds.Bytes())
		t.useVariable(i, len(inputs), h.device, h.sharded.current(), op.Access != ops.Read)
	}
	for _, result := range p.Results {
		t.work += float32(result.Layout.Bytes())
	}
	switch {
	case op.Name == assignOp:
		t.ignore(0, len(inputs))
	case op.Name == ops.VariableLikeOp:
		t.gap = gapUnset
	case op.Name == variable.MarkOp:
		t.gap = gapCleared
	case happensOnce(op, t.variables != nil):
		t.gap = gapOnce
	}
	return t
}

// planRecipe is newRecipe for an op.
func (h *history) planRecipe(name string, r *Request, p *plan, inputs []*Handle) *recipe {
	made := h.newRecipe(name, r.Site, p, inputs)
	made.group.gathers, made.group.exposed = p.Gathers, len(p.Results) == 0 && p.variables == nil
	// The failure might not happen again, and the old elements would then be others.
	if r.Consume && r.Op.Access == ops.Overwrite && inputs[0].failure() != nil {
		made.gap = gapCleared
	}
	return made
}

// needs picks the steps that lead to the wanted pieces.
func (p *plan) needs(j *job) {
	needed := make([]bool, p.Values)
	need := func(values []int) {
		for _, value := range values {
			needed[value] = true
		}
	}
	for k, mask := range j.outputs {
		for position := range marked(mask) {
			switch {
			case k >= len(p.Results):
				needed[p.starts[p.written[k-len(p.Results)]]+position] = true
			case p.Writes != nil:
				need(p.Writes[position].In)
			default:
				needed[p.Results[k].Values[position]] = true
			}
		}
	}
	j.steps = make([]bool, len(p.Steps))
	for i := len(p.Steps) - 1; i >= 0; i-- {
		s := &p.Steps[i]
		changes := func(value int) bool { return needed[value] && p.writes(s, value) }
		if slices.ContainsFunc(s.Out, func(value int) bool { return needed[value] }) || slices.ContainsFunc(s.In, changes) {
			j.steps[i] = true
			need(s.In)
		}
	}
	for i := range j.inputs {
		j.inputs[i] = needed[p.starts[i]:p.starts[i+1]]
	}
}

// writes reports whether one of a step's inputs is a piece of a variable that it changes.
func (p *plan) writes(s *shard.Step, value int) bool {
	return s.Op != nil && s.Op.Access != ops.Read &&
		slices.ContainsFunc(p.written, func(input int) bool { return p.starts[input] <= value && value < p.starts[input+1] })
}

func (p *plan) redo(re *replay, j *job, caller Caller, inputs [][]*Handle) (outputs [][]*Handle, err error) {
	run := re.ctx.newRun(caller, p, nil)
	run.hosts, run.values = re.hosts, append(run.values, slices.Concat(inputs...)...)
	for value, h := range run.values {
		run.owned[value] = h != nil
	}
	if run.start(p); p.Writes == nil && p.variables == nil {
		run.lastUses = p.lastUses
	}
	defer run.release()
	for i := range p.Steps {
		if !j.steps[i] {
			run.releaseLast(&p.Steps[i])
		} else if err := run.issue(&p.Steps[i]); err != nil {
			return nil, err
		}
	}
	for k, result := range p.Results {
		pieces := make([]*Handle, len(j.outputs[k]))
		for position := range marked(j.outputs[k]) {
			if p.Writes != nil {
				pieces[position] = run.write(p, position)
			} else {
				pieces[position] = run.values[result.Values[position]].Retain()
			}
		}
		outputs = append(outputs, pieces)
	}
	return re.appendWritten(outputs, j, caller, func(input int) []*Handle { return run.values[p.starts[input]:p.starts[input+1]] })
}

// Origin makes again, on a device, the piece that an assembled array has at a position. It must give the
// same elements or fail, and must not wait. The result is owned.
type Origin func(caller Caller, position int, on *Device) (*Handle, error)

var originTraits traits

func (Origin) about() *traits { return &originTraits }

func (Origin) needs(*job) {}

func (origin Origin) redo(re *replay, j *job, caller Caller, _ [][]*Handle) ([][]*Handle, error) {
	members := j.recipe.first.mesh.members
	pieces := make([]*Handle, len(members))
	for position := range marked(j.outputs[0]) {
		var err error
		if pieces[position], err = origin(caller, position, re.hosts.of(members[position])); err != nil {
			releasePresent(pieces)
			return nil, err
		}
	}
	return [][]*Handle{pieces}, nil
}
