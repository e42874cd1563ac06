package shard

import (
	"cmp"
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Input is what a plan knows of an op's input.
type Input struct {
	// Spec describes a plain tensor, and Mesh and Layout any other.
	Spec   ops.Spec
	Mesh   *Mesh
	Layout *Layout
	// Ready says that a plain tensor exists, and so cannot fail.
	Ready bool
}

// Request is one op to plan.
type Request struct {
	Op     *ops.Op
	Inputs []Input
	Mesh   *Mesh
	// InPlace asks for a last step on each device that may overwrite its piece of the first input.
	InPlace bool
	// Like, if set, is the layout that the one output must have. Unless it is Known, it is from Loose.
	Like *Layout
}

// Beside is the Device of a step that runs where its first input is.
const Beside = -1

// Step is an op on one device, or a copy to it.
type Step struct {
	// Op is nil for a copy.
	Op      *ops.Op
	Device  int
	In, Out []int
	// Last lists the values that no later step or result needs, but for the inputs and constants.
	Last []int
	// Overwrites says that the first input is in Last, and that the one output may take its memory.
	Overwrites bool
	// Kind is that of the Change that a copy is part of, if any.
	Kind string
}

// Result is an output of a plan.
type Result struct {
	Layout *Layout
	// Values has one for each device.
	Values []int
}

// The kinds of Change.
const (
	AllGather     = "all_gather"
	AllReduce     = "all_reduce"
	AllToAll      = "all_to_all"
	Exchange      = "exchange"
	Gather        = "gather"
	ReduceScatter = "reduce_scatter"
	Scatter       = "scatter"
	Shift         = "shift"
)

// Change sums up the copies of one kind between a mesh's devices.
type Change struct {
	Kind string
	// Bytes counts an unknown size as 1.
	Bytes int
}

// Plan is the steps of one op. It is immutable. Its values are numbered,
// starting with the inputs, of which one on a mesh has a value for each device.
type Plan struct {
	Values    int
	Constants map[int]*tensor.Tensor
	Steps     []Step
	// Writes follows Steps if the request was InPlace. It has for each device the op
	// in place on its piece, or no Op for one that stays. If an input fails, they all do.
	Writes  []Step
	Results []Result
	Changes []Change
	// Gathers is the size of the inputs if one device needs them all, and otherwise 0.
	Gathers int
	// Wants lists the inputs whose values would allow a better plan.
	Wants []int
}

type planner struct {
	plan          Plan
	minSplitBytes int
	steps         []step
	values        []value
	inputs        map[*Array]int
	copies        map[[2]int]*Array // by value and device
	kind          string            // of the copies that are being planned
}

type step struct {
	Step
	bytes int // that a copy moves
}

type value struct {
	step    int  // that gives it, or -1
	certain bool // it cannot fail
	array   *Array
}

// Make plans an op.
func Make(r Request) (plan *Plan, err error) {
	defer status.Recover(&err)
	pl := &planner{minSplitBytes: r.Mesh.MinSplitBytes, inputs: map[*Array]int{}, copies: map[[2]int]*Array{}}
	pl.plan.Constants = map[int]*tensor.Tensor{}
	p, in := pl.place(r.Mesh), lists.Map(r.Inputs, pl.input)
	for i, x := range in {
		pl.inputs[x] = i
	}
	switch {
	case r.InPlace:
		pl.finishInPlace(in[0], p.writes(r.Op, in[0], in[1:]))
	case r.Like != nil && !r.Like.Known():
		pl.finish(p.inside(p.loosely(p.Apply(r.Op, in...)[0], r.Like)))
	case r.Like != nil:
		pl.finish(p.inside(p.Like(p.Apply(r.Op, in...)[0], p.array(r.Like))))
	default:
		pl.finish(lists.Map(p.Apply(r.Op, in...), p.settle)...)
	}
	return &pl.plan, nil
}

func (pl *planner) place(m *Mesh) Place {
	return Place{planner: pl, devices: m.Devices, shape: m.Shape}
}

func (pl *planner) input(in Input) *Array {
	if in.Layout != nil {
		return pl.place(in.Mesh).array(in.Layout)
	}
	if !IsParameter(in.Spec) {
		in.Spec.Value = nil
	}
	return pl.newValue(in.Spec, Place{planner: pl}, value{step: -1, certain: in.Ready})
}

// array numbers the next values as the pieces of an array.
func (p Place) array(l *Layout) *Array {
	if l.Pieces == nil {
		return p.newValue(l.Spec, p, value{step: -1})
	}
	pieces := p.Each(func(at Place, i int) *Array { return at.array(l.Pieces[i]) })
	return &Array{Spec: l.Spec, Axis: l.Axis, Pieces: pieces, at: p, cut: l.cut}
}

func (pl *planner) newValue(spec ops.Spec, at Place, v value) *Array {
	v.array = &Array{Spec: spec, Axis: Whole, at: at, id: len(pl.values)}
	pl.values = append(pl.values, v)
	return v.array
}

// Must ends the plan if there is an error.
func (*planner) Must(err error) {
	if err != nil {
		panic(status.Convert(err))
	}
}

// Known returns the elements of an input that holds axes, sizes or bounds. If they
// are on a device, an eager op waits for them and is planned again; a graph cannot.
func (pl *planner) Known(x *Array) ([]int, bool) {
	values, known := x.Ints()
	if i, isInput := pl.inputs[x]; !known && isInput && IsParameter(x.Spec) && !slices.Contains(pl.plan.Wants, i) {
		pl.plan.Wants = append(pl.plan.Wants, i)
	}
	return values, known
}

// Naming counts the copies that are planned until done is called as
// a change of that kind, unless they are part of another.
func (pl *planner) Naming(kind string) (done func()) {
	if pl.kind != "" {
		return func() {}
	}
	pl.kind = kind
	return func() { pl.kind = "" }
}

func (pl *planner) infer(op *ops.Op, in []*Array) []ops.Spec {
	call := ops.Call{Op: op, In: specs(in)}
	pl.Must(call.Infer())
	return call.Out
}

// emit adds an op on one device, or outside.
func (pl *planner) emit(op *ops.Op, in []*Array, out []ops.Spec, at Place) []*Array {
	s := Step{Op: op, Device: Beside, In: ids(in)}
	if at.devices != nil {
		s.Device = at.devices[0]
	}
	results := lists.Map(out, func(spec ops.Spec) *Array {
		spec.Value = nil
		return pl.newValue(spec, at, value{step: len(pl.steps)})
	})
	s.Out = ids(results)
	s.Overwrites = len(in) > 0 && len(out) == 1 && !op.Stateful && in[0].at.same(at) && !in[0].Outside() &&
		in[0].DType == out[0].DType && out[0].Shape.Known() && in[0].Shape.Equal(out[0].Shape) && !slices.Contains(s.In[1:], s.In[0])
	pl.steps = append(pl.steps, step{Step: s})
	return results
}

// copy adds a copy to a device, unless there is one.
func (pl *planner) copy(x *Array, to Place) *Array {
	key := [2]int{x.id, to.devices[0]}
	if pl.copies[key] == nil {
		pl.copies[key] = pl.emit(nil, nil, []ops.Spec{x.Spec}, to)[0]
		s := &pl.steps[len(pl.steps)-1]
		if s.In = []int{x.id}; !x.Outside() {
			s.Kind, s.bytes = cmp.Or(pl.kind, Exchange), x.Bytes()
		}
	}
	return pl.copies[key]
}

func ids(arrays []*Array) []int { return lists.Map(arrays, func(x *Array) int { return x.id }) }

func (pl *planner) finish(results ...*Array) {
	var kept []int
	for _, x := range results {
		result := Result{x.layout(), ids(x.leaves())}
		pl.plan.Results, kept = append(pl.plan.Results, result), append(kept, result.Values...)
	}
	pl.prune(kept)
}

// prune gives the plan the steps that have effects or lead to the kept values.
func (pl *planner) prune(kept []int) {
	plan, needed := &pl.plan, make([]bool, len(pl.values))
	for _, id := range kept {
		needed[id] = true
	}
	for _, s := range slices.Backward(pl.steps) {
		if len(s.Out) > 0 && !slices.ContainsFunc(s.Out, func(id int) bool { return needed[id] }) {
			continue
		}
		for _, id := range slices.Concat(s.In, s.Out) {
			if !needed[id] && pl.values[id].step >= 0 {
				s.Last = append(s.Last, id)
			}
			needed[id] = true
		}
		s.Overwrites = s.Overwrites && slices.Contains(s.Last, s.In[0])
		plan.Steps = append(plan.Steps, s.Step)
		plan.count(Change{s.Kind, s.bytes})
	}
	slices.Reverse(plan.Steps)
	slices.Reverse(plan.Changes)
	for id := range plan.Constants {
		if !needed[id] {
			delete(plan.Constants, id)
		}
	}
	plan.Values = len(pl.values)
}

func (plan *Plan) count(change Change) {
	if i := slices.IndexFunc(plan.Changes, func(c Change) bool { return c.Kind == change.Kind }); i >= 0 {
		plan.Changes[i].Bytes += change.Bytes
	} else if change.Bytes > 0 {
		plan.Changes = append(plan.Changes, change)
	}
}
