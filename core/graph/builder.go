package graph

import (
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// At says where a node was traced and where it should run. The zero value says nothing.
type At struct {
	// Scope is a full or partial device.
	Scope device.Name
	// With, if set, puts the node on that value's device whatever the scope.
	With Value
	// Site is the token that errors carry as status.Error.Site.
	Site int64
}

// Builder traces one function, and keeps the accesses to each variable in
// program order. Distinct resource arguments must be distinct variables. A
// Builder and those nested in it belong to one goroutine at a time. A method
// that fails leaves the trace usable.
type Builder struct {
	name     string
	graph    Graph
	parent   *Builder
	args     int
	captures []Value         // of the parent, in the order of their Arg nodes
	captured map[Value]Value // from a value of an enclosing trace to ours
	order    programOrder
	ended    bool
}

// Closure is a traced function with the values that it took from the enclosing
// trace. Those are its last arguments.
type Closure struct {
	*Function
	Captures []Value
}

var functionsTraced atomic.Int64

func uniqueName(name string) string {
	return Identifier(name) + "_" + strconv.FormatInt(functionsTraced.Add(1), 10)
}

// NewBuilder starts the trace of a function. The name is for messages.
func NewBuilder(name string) *Builder { return &Builder{name: name} }

// Nested starts the trace of a branch, loop part or callee, which may use the
// values of b and of the traces around b.
func (b *Builder) Nested(name string) *Builder {
	return &Builder{name: name, parent: b, captured: map[Value]Value{}}
}

// Arg adds the next argument. Whether it is packed is told when the function
// is instantiated. A variable has dtype Resource, and its value's spec in Holds.
func (b *Builder) Arg(spec ops.Spec) (Value, error) {
	if len(b.captures) > 0 {
		return Value{}, status.Invalidf("the arguments of %s must be added before it captures a value", b.name)
	}
	if !spec.DType.Valid() {
		return Value{}, status.Errorf(status.DType, "an argument cannot have %v", spec.DType)
	}
	if err := spec.Shape.Check(spec.DType); err != nil {
		return Value{}, err
	}
	spec.Value = nil
	return b.addArg(spec)
}

func (b *Builder) addArg(spec ops.Spec) (Value, error) {
	n := NewNode(Structural("_Arg", nil), nil, spec)
	n.Slot = Slot{b.args, Whole}
	if err := b.add(n, At{}); err != nil {
		return Value{}, err
	}
	b.args++
	return n.Value(), nil
}

// Const adds the present value of t, which the caller still owns. Shape rules can see it.
func (b *Builder) Const(t *tensor.Tensor, at At) (Value, error) {
	if t.DType() == tensor.Resource {
		return Value{}, status.Errorf(status.DType, "a variable must be an argument, not a constant")
	}
	kept, err := t.Keep()
	if err != nil {
		return Value{}, err
	}
	n := NewConst(tensor.Collected(kept))
	return n.Value(), b.add(n, at)
}

// Op adds an op, which may be ops.Foreign, and returns its outputs.
func (b *Builder) Op(op *ops.Op, inputs []Value, at At) ([]Value, error) {
	if KindOf(op.Name) > NoOp {
		return nil, status.At(status.Invalidf("cannot be traced as an op"), op.Name, "", at.Site)
	}
	in, err := b.own(inputs)
	if err != nil {
		return nil, status.At(err, op.Name, "", at.Site)
	}
	call := ops.Call{Op: op, In: Specs(in)}
	if err := call.Infer(); err != nil {
		return nil, status.At(err, op.Name, "", at.Site)
	}
	n := NewNode(op, in, call.Out...)
	if err := b.add(n, at); err != nil {
		return nil, err
	}
	return n.Outputs(), nil
}

// Member selects one member of a packed value. The index is checked on instantiation.
func (b *Builder) Member(packed Value, index int, at At) (Value, error) {
	v, err := b.Capture(packed)
	if err != nil {
		return Value{}, err
	}
	n := Forward("TwPackedMember", ops.Attrs{"index": int64(index)}, v)
	return n.Value(), b.add(n, at)
}

// Pack makes one packed value of members, which must be placed on distinct devices.
func (b *Builder) Pack(members []Value, at At) (Value, error) {
	in, err := b.own(members)
	if err != nil {
		return Value{}, err
	}
	if len(in) == 0 {
		return Value{}, status.Invalidf("cannot pack nothing")
	}
	spec := in[0].Spec()
	for _, v := range in {
		if spec, err = Either(spec, v.Spec()); err != nil {
			return Value{}, status.Prefixf(err, "the members of a packed value differ")
		}
	}
	n := NewNode(Structural("TwPackMembers", nil), in, spec)
	return n.Value(), b.add(n, at)
}

// Finish ends the trace. Only a nested one has captures.
func (b *Builder) Finish(results []Value) (Closure, error) {
	values, err := b.own(results)
	if err != nil {
		return Closure{}, err
	}
	g := &Graph{Nodes: b.graph.Nodes}
	for i, v := range values {
		g.Results = append(g.Results, Result{v, Slot{i, Whole}})
	}
	captures := b.captures
	*b = Builder{name: b.name, ended: true}
	f, err := NewFunction(uniqueName(b.name), g)
	return Closure{f, captures}, err
}

// Capture returns v as a value of this trace. The other methods do so by themselves.
func (b *Builder) Capture(v Value) (Value, error) {
	switch {
	case v.Node == nil || v.Index < 0 || v.Index >= len(v.Node.Out):
		return Value{}, status.Invalidf("not a traced value")
	case b.ended:
		return Value{}, b.endedError()
	case v.Node.tracedBy == b:
		return v, nil
	case b.parent == nil:
		return Value{}, status.Errorf(status.FailedPrecondition,
			"a value traced in %s is used outside that trace; return it from there instead", v.Node.Function)
	}
	outer, err := b.parent.Capture(v)
	if err != nil {
		return Value{}, err
	}
	inner, ok := b.captured[outer]
	if !ok {
		if inner, err = b.addArg(outer.Spec()); err != nil {
			return Value{}, err
		}
		b.captures, b.captured[outer] = append(b.captures, outer), inner
	}
	return inner, nil
}

func (b *Builder) endedError() error {
	return status.Errorf(status.FailedPrecondition, "the trace of %s has ended", b.name)
}

func (b *Builder) own(values []Value) (owned []Value, err error) {
	if b.ended {
		return nil, b.endedError()
	}
	owned = slices.Clone(values)
	for i, v := range values {
		if owned[i], err = b.Capture(v); err != nil {
			return nil, err
		}
	}
	return owned, nil
}

func (b *Builder) add(n *Node, at At) (err error) {
	if b.ended {
		return b.endedError()
	}
	if len(b.graph.Nodes) >= MaxNodes {
		return TooLarge(b.name)
	}
	if at.With.Node != nil {
		if n.With, err = b.Capture(at.With); err != nil {
			return err
		}
	}
	if at.Scope != (device.Name{}) {
		n.Scope = at.Scope
	}
	b.graph.Add(n)
	n.Name, n.Function, n.Site, n.tracedBy = n.Op.Name+"_"+strconv.Itoa(n.ID), b.name, at.Site, b
	b.order.add(n)
	return nil
}

// Identifier makes text into a name that TensorFlow accepts for a function or a node.
func Identifier(text string) string {
	const maxLength = 120
	name := []byte(text[:min(len(text), maxLength)])
	letter := func(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
	for i, c := range name {
		if !letter(c) && (c < '0' || c > '9') {
			name[i] = '_'
		}
	}
	if len(name) == 0 || !letter(name[0]) {
		return "f" + string(name)
	}
	return string(name)
}
