package shard

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Place is a mesh, a part of one that has its last axes, or a device. Its methods add steps
// to the plan, which drops those that nothing needs. A method that fails ends the plan.
type Place struct {
	*planner
	devices []int
	shape   []int
	// inner is set for a part of a mesh, where nothing is split unless it is asked for.
	inner bool
}

// Len is the number of positions along the first axis.
func (p Place) Len() int { return p.shape[0] }

// At returns the place at a position.
func (p Place) At(i int) Place {
	each := len(p.devices) / p.Len()
	return Place{p.planner, p.devices[i*each:][:each], p.shape[1:], true}
}

func (p Place) isDevice() bool { return len(p.shape) == 0 }

func (p Place) same(q Place) bool {
	return slices.Equal(p.devices, q.devices) && slices.Equal(p.shape, q.shape)
}

// Call is one op for a rule to plan. Its inputs are at its place, or outside.
type Call struct {
	Place
	Of  *ops.Op
	In  []*Array
	Out []ops.Spec
	// InPlace says that the one output replaces the first input, and should keep its layout.
	InPlace bool
}

// Rule plans a call and returns its outputs, or nil to leave it to the op's Axes.
type Rule func(c *Call) []*Array

// rules is by op, and is written only while the package is initialised.
var rules = map[string]Rule{}

func register(rule Rule, names ...string) {
	for _, name := range names {
		rules[name] = rule
	}
}

// Apply plans an op here, wherever its inputs are, and returns its outputs.
func (p Place) Apply(op *ops.Op, in ...*Array) []*Array { return p.apply(op, in, false) }

// Update is Apply for an op that gives its first input, changed. It keeps that one's layout.
func (p Place) Update(op *ops.Op, in ...*Array) *Array { return p.apply(op, in, true)[0] }

func (p Place) apply(op *ops.Op, in []*Array, inPlace bool) []*Array {
	inferred := p.infer(op, in)
	in = lists.Map(in, p.Bring)
	if p.isDevice() {
		return p.emit(op, in, inferred, p)
	}
	c := &Call{Place: p, Of: op, In: in, Out: inferred, InPlace: inPlace}
	var out []*Array
	if rule := rules[op.Name]; rule != nil && c.ranksKnown() {
		out = rule(c)
	}
	if out == nil {
		out = c.ByAxes()
	}
	if out == nil {
		out = c.Undivided()
	}
	for i, spec := range inferred {
		if out[i].DType != spec.DType || !out[i].Shape.Compatible(spec.Shape) {
			p.Must(status.Errorf(status.Internal, "bug in Tensorwire: the plan of %s gives %v %v, not %v %v",
				op.Name, out[i].DType, out[i].Shape, spec.DType, spec.Shape))
		}
		out[i] = p.Bring(out[i]).knowing(spec.Shape)
	}
	return out
}

func (c *Call) ranksKnown() bool {
	return !slices.ContainsFunc(append(specs(c.In), c.Out...), func(spec ops.Spec) bool { return !spec.Shape.HasRank() })
}

// Bind returns the op of that name.
func (p Place) Bind(name string, attrs ops.Attrs) *ops.Op {
	op, err := ops.Bind(name, attrs)
	p.Must(err)
	return op
}

// All is Apply for an op that is given by name.
func (p Place) All(name string, attrs ops.Attrs, in ...*Array) []*Array {
	return p.Apply(p.Bind(name, attrs), in...)
}

// With is All for an op of one output.
func (p Place) With(name string, attrs ops.Attrs, in ...*Array) *Array {
	return p.All(name, attrs, in...)[0]
}

// Op is With for an op that needs no attributes.
func (p Place) Op(name string, in ...*Array) *Array { return p.With(name, nil, in...) }

// Cast converts x, unless it has the dtype.
func (p Place) Cast(x *Array, dtype tensor.DType) *Array {
	if x.DType == dtype {
		return x
	}
	return p.With("Cast", ops.Attrs{"DstT": dtype}, x)
}

// Concat joins arrays here along an axis.
func (p Place) Concat(axis int, parts ...*Array) *Array {
	filled := slices.DeleteFunc(slices.Clone(parts), func(x *Array) bool { return x.Shape[axis] == 0 })
	switch len(filled) {
	case 0:
		return p.Bring(parts[0])
	case 1:
		return p.Bring(filled[0])
	}
	return p.Op("ConcatV2", append(filled, p.Int(axis))...)
}

// Each returns what piece gives for each position.
func (p Place) Each(piece func(at Place, i int) *Array) []*Array {
	pieces := make([]*Array, p.Len())
	for i := range pieces {
		pieces[i] = piece(p.At(i), i)
	}
	return pieces
}

// Join makes an array of a piece for each position. They are equal if axis is Whole.
func (p Place) Join(axis int, pieces []*Array) *Array {
	pieces = p.Each(func(at Place, i int) *Array { return at.Bring(pieces[i]) })
	return &Array{Spec: joinedSpec(axis, specs(pieces)), Axis: axis, Pieces: pieces, at: p, cut: new(cut)}
}

// Map is Join of Each.
func (p Place) Map(axis int, piece func(at Place, i int) *Array) *Array {
	return p.Join(axis, p.Each(piece))
}

// Piecewise applies an op to the inputs' pieces, and returns the pieces of each output.
func (c *Call) Piecewise(op *ops.Op, in ...*Array) [][]*Array {
	var out [][]*Array
	for i := range c.Len() {
		results := c.At(i).apply(c.forPiece(op, in, i), lists.Map(in, func(x *Array) *Array { return x.Piece(i) }), c.InPlace)
		if i == 0 {
			out = make([][]*Array, len(results))
		}
		for j, result := range results {
			out[j] = append(out[j], result)
		}
	}
	return out
}

// Undivided plans a call on whole arrays: at every position if they all have
// the inputs and little is gained by sharing the result, and otherwise at the first.
func (c *Call) Undivided() []*Array {
	large := func(x *Array) bool { return x.IsSplit() || x.Outside() && c.WorthSplitting(x.Spec) && x.Value == nil }
	grows := slices.ContainsFunc(c.Out, c.WorthSplitting) && totalBytes(c.Out) > totalBytes(specs(c.In))
	if c.Of.Stateful || c.Of.Slow || grows || slices.ContainsFunc(c.In, large) {
		return c.Gathered()
	}
	return lists.Map(c.Piecewise(c.Of, c.In...), func(pieces []*Array) *Array { return c.Join(Whole, pieces) })
}

// Gathered plans a call at the first position, which gets all of each input.
func (c *Call) Gathered() []*Array {
	if slices.ContainsFunc(c.In, (*Array).IsSplit) && c.Len() > 1 && totalBytes(specs(c.In)) > 0 {
		c.plan.Gathers = max(c.plan.Gathers, totalBytes(specs(c.In)))
	}
	if slices.ContainsFunc(c.Out, func(spec ops.Spec) bool { return !spec.Shape.Known() }) {
		for _, x := range c.In {
			c.Known(x) // which may tell the sizes
		}
	}
	return lists.Map(c.At(0).apply(c.Of, c.In, c.InPlace), c.Distribute)
}

// Decomposed is the rule that plans each step of the op's decomposition.
func Decomposed(c *Call) []*Array {
	return c.decompose(c.Of, c.In, func(op *ops.Op, in []*Array) []*Array { return c.Apply(op, in...) })
}

// stepper plans one step of a decomposition.
type stepper func(op *ops.Op, in []*Array) []*Array

func (p Place) decompose(op *ops.Op, in []*Array, plan stepper) []*Array {
	b, err := ops.Build(op, op.Decompose, specs(in))
	p.Must(err)
	values := slices.Clone(in)
	pick := func(v ops.Value) *Array { return values[v.Index] }
	for _, step := range b.Steps {
		if step.Op.Name == "Const" {
			values = append(values, p.Constant(ops.Attr[*tensor.Tensor](step.Op.Attrs, "value")))
		} else {
			values = append(values, plan(step.Op, lists.Map(step.In, pick))...)
		}
	}
	return lists.Map(b.Results, pick)
}
