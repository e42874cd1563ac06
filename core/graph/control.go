package graph

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Call adds a call of another function. The scope applies to those of its nodes that have none.
func (b *Builder) Call(callee Closure, args []Value, at At) ([]Value, error) {
	in, err := b.own(slices.Concat(args, callee.Captures))
	if err != nil {
		return nil, err
	}
	return b.addFunctional("StatefulPartitionedCall", in, at, callee.Function)
}

// Cond adds a choice between two functions of args by a scalar bool.
func (b *Builder) Cond(pred Value, ifTrue, ifFalse Closure, args []Value, at At) ([]Value, error) {
	if _, err := b.own(slices.Concat([]Value{pred}, args)); err != nil {
		return nil, err
	}
	if err := checkPredicate(pred.Spec()); err != nil {
		return nil, status.At(err, "If", "", at.Site)
	}
	captures, callees, err := shareCaptures(len(args), false, ifTrue, ifFalse)
	if err != nil {
		return nil, status.At(err, "If", "", at.Site)
	}
	in, err := b.own(slices.Concat([]Value{pred}, args, captures))
	if err != nil {
		return nil, err
	}
	return b.addFunctional("If", in, at, callees...)
}

// While adds a loop that replaces state by body(state) as long as cond(state)
// holds, and returns the last state. A size may change from one iteration to
// the next only if it is Unknown in the arguments of cond and body.
func (b *Builder) While(cond, body Closure, state []Value, at At) ([]Value, error) {
	if err := checkLoop(cond, body, len(state)); err != nil {
		return nil, status.At(err, "While", "", at.Site)
	}
	captures, callees, err := shareCaptures(len(state), true, cond, body)
	if err != nil {
		return nil, status.At(err, "While", "", at.Site)
	}
	in, err := b.own(slices.Concat(state, captures))
	if err != nil {
		return nil, err
	}
	out, err := b.addFunctional("While", in, at, callees...)
	if err != nil {
		return nil, err
	}
	return out[:len(state)], nil
}

func checkLoop(cond, body Closure, state int) error {
	if n := len(cond.Graph.Results); n != 1 {
		return status.Invalidf("the condition must give one value, not %d", n)
	}
	if n := len(body.Graph.Results); n != state {
		return status.Invalidf("the body must give %d values like its state, not %d", state, n)
	}
	return checkPredicate(cond.Graph.Results[0].Spec())
}

func checkPredicate(spec ops.Spec) error {
	if spec.DType != tensor.Bool {
		return status.Errorf(status.DType, "the condition must be a bool, not %v", spec.DType)
	}
	if !spec.Shape.Compatible(nil) {
		return status.Invalidf("the condition must be a scalar, not of shape %v", spec.Shape)
	}
	return nil
}

func (b *Builder) addFunctional(op string, in []Value, at At, callees ...*Function) ([]Value, error) {
	n, err := NewFunctional(op, in, callees...)
	if err != nil {
		return nil, status.At(err, op, "", at.Site)
	}
	if err := b.add(n, at); err != nil {
		return nil, err
	}
	out := n.Outputs()
	for i, v := range out {
		if !v.IsResource() {
			continue
		}
		// A variable that is handed through keeps its identity.
		arg := callees[len(callees)-1].Returned(i)
		if arg >= 0 && (n.Kind != If || arg == callees[0].Returned(i)) {
			out[i] = n.Operands()[arg]
		}
	}
	return out, nil
}

// shareCaptures gives two closures one signature: their own arguments, then the
// captures of both. In a loop the second also returns those captures.
func shareCaptures(args int, loop bool, closures ...Closure) (captures []Value, callees []*Function, err error) {
	position := map[Value]int{}
	for _, c := range closures {
		if own := len(c.Args) - len(c.Captures); own != args {
			return nil, nil, status.Invalidf("function %s takes %d arguments, not %d", c.Name, own, args)
		}
		for _, v := range c.Captures {
			if _, ok := position[v]; !ok {
				position[v], captures = args+len(captures), append(captures, v)
			}
		}
	}
	for i, c := range closures {
		callee, handOn := c.Function, loop && i == 1 && len(captures) > 0
		if handOn || !slices.Equal(c.Captures, captures) {
			if callee, err = widen(c, captures, position, handOn); err != nil {
				return nil, nil, err
			}
		}
		callees = append(callees, callee)
	}
	return captures, callees, nil
}

// widen copies c's function, with the given captures in place of its own.
func widen(c Closure, captures []Value, position map[Value]int, handOn bool) (*Function, error) {
	g := c.Graph.Clone()
	own := len(c.Args) - len(c.Captures)
	args := make([]*Node, own+len(captures))
	for i, arg := range g.Args() {
		if i >= own {
			i = position[c.Captures[i-own]]
		}
		args[i] = arg
	}
	for i := own; i < len(args); i++ {
		if args[i] == nil {
			args[i] = NewNode(Structural("_Arg", nil), nil, captures[i-own].Spec())
		}
		args[i].Slot = Slot{i, Whole}
		if handOn {
			g.Results = append(g.Results, Result{args[i].Value(), Slot{i, Whole}})
		}
	}
	g.SetNodes(append(args, slices.DeleteFunc(g.Nodes, func(n *Node) bool { return n.Kind == Arg })...))
	return NewFunction(uniqueName(c.Name), g)
}

// NewFunctional returns a Call, If or While node, having checked its callees' signatures.
func NewFunctional(op string, in []Value, callees ...*Function) (n *Node, err error) {
	n = NewNode(Structural(op, nil), in)
	n.Callees = callees
	for _, callee := range callees {
		if err := callee.CheckArgs(Specs(n.Operands())); err != nil {
			return nil, err
		}
	}
	switch n.Kind {
	case If:
		n.Out, err = branchOutputs(callees[0].ResultSpecs(), callees[1].ResultSpecs())
	case While:
		n.Out, err = loopOutputs(callees[0], callees[1])
	default:
		n.Out = callees[0].ResultSpecs()
	}
	return n, err
}

// ResultSpecs returns what is known of the function's results.
func (f *Function) ResultSpecs() []ops.Spec { return lists.Map(f.Graph.Results, Result.Spec) }

// CheckArgs refuses arguments that do not fit the function.
func (f *Function) CheckArgs(args []ops.Spec) error {
	if len(args) != len(f.Args) {
		return status.Invalidf("function %s takes %d arguments, not %d", f.Name, len(f.Args), len(args))
	}
	for i, spec := range args {
		if err := Fits(spec, f.Args[i].Out[0]); err != nil {
			return status.Prefixf(err, "argument %d of function %s", i, f.Name)
		}
	}
	return nil
}

// Fits refuses a value that cannot be what is wanted.
func Fits(got, want ops.Spec) error {
	switch {
	case got.DType != want.DType:
		return status.Errorf(status.DType, "must be %v, not %v", want.DType, got.DType)
	case got.Holds != nil && want.Holds != nil:
		return Fits(*got.Holds, *want.Holds)
	case got.DType != tensor.Resource && !got.Shape.Compatible(want.Shape):
		return status.Invalidf("must have shape %v, not %v", want.Shape, got.Shape)
	}
	return nil
}

func branchOutputs(a, b []ops.Spec) (out []ops.Spec, err error) {
	if len(a) != len(b) {
		return nil, status.Invalidf("one branch gives %d values and the other %d", len(a), len(b))
	}
	for i := range a {
		if a[i], err = Either(a[i], b[i]); err != nil {
			return nil, status.Prefixf(err, "the branches differ in result %d", i)
		}
	}
	return a, nil
}

func loopOutputs(cond, body *Function) ([]ops.Spec, error) {
	out := body.ResultSpecs()
	if len(cond.Graph.Results) != 1 || len(out) != len(body.Args) {
		return nil, status.Invalidf("the condition must give one value, and the body one for each that it takes")
	}
	for i, arg := range body.Args {
		if err := Fits(out[i], arg.Out[0]); err != nil {
			return nil, status.Prefixf(err, "value %d of the loop's next state", i)
		}
		if returned := body.Returned(i); arg.Value().IsResource() && returned >= 0 && returned != i {
			return nil, status.Invalidf("value %d of the loop's state is a variable, so the body must return the same one", i)
		}
		out[i] = arg.Out[0]
	}
	return out, nil
}

// Either describes a value that may be a or b: sizes that differ become unknown.
func Either(a, b ops.Spec) (ops.Spec, error) {
	if a.DType != b.DType {
		return a, status.Errorf(status.DType, "dtypes %v and %v", a.DType, b.DType)
	}
	either := ops.Spec{DType: a.DType, Shape: tensor.UnknownRank}
	if a.Holds != nil && b.Holds != nil {
		holds, err := Either(*a.Holds, *b.Holds)
		if err != nil {
			return a, err
		}
		either.Holds = &holds
	}
	if a.Shape.HasRank() && b.Shape.HasRank() && len(a.Shape) == len(b.Shape) {
		either.Shape = slices.Clone(a.Shape)
		for i, size := range b.Shape {
			if size != either.Shape[i] {
				either.Shape[i] = tensor.Unknown
			}
		}
	}
	return either, nil
}
