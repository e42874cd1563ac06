package passes

import (
	"slices"
	"strconv"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// pivots returns nodes that are live if pred is false and if it is true. Each
// task makes its own, so only pred itself is sent.
func (in *inliner) pivots(pred graph.Value, origin *graph.Node, r *region) (pivots [2]*graph.Node) {
	choice := in.emit(derived(graph.NewSwitch(pred, pred), origin), r)
	choice.Floating = true
	for i := range pivots {
		pivots[i] = in.add(derived(graph.Forward("Identity", nil, graph.Value{Node: choice, Index: i}), origin), nil)
		pivots[i].Floating = true
	}
	return pivots
}

// branch lowers an If.
func (in *inliner) branch(n *graph.Node, r *region) (values []graph.Value, done []*graph.Node) {
	pivots := in.pivots(n.In[0], n, r)
	var results [2][]graph.Value
	var tokens [2]graph.Value
	for i, callee := range n.Callees {
		side := &region{pivot: pivots[1-i], outer: r}
		var effects []*graph.Node
		results[i], effects = in.expand(callee, n.Operands(), side, n.Scope, n.After)
		for j, v := range results[i] {
			results[i][j] = in.confine(v, n, side)
		}
		if n.Stateful() {
			token := derived(newToken(), n)
			token.After = slices.Clone(effects)
			tokens[i] = in.emit(token, side).Value()
		}
	}
	for i, spec := range n.Out {
		values = append(values, in.add(derived(graph.NewMerge(spec, results[0][i], results[1][i]), n), r).Value())
	}
	if !n.Stateful() {
		return values, n.After
	}
	return values, []*graph.Node{in.add(derived(graph.NewMerge(tokens[0].Spec(), tokens[:]...), n), r)}
}

// newToken returns a constant that matters only by being live. It is empty, as TensorFlow's are.
func newToken() *graph.Node {
	empty, err := tensor.Zeros(tensor.Float32, tensor.Shape{0})
	if err != nil {
		panic(err)
	}
	return graph.NewConst(tensor.Collected(empty))
}

type loop struct {
	origin  *graph.Node
	frame   string
	entered map[graph.Value]graph.Value
}

// invariant returns v as every iteration of l sees it.
func (in *inliner) invariant(l *loop, v graph.Value) graph.Value {
	inner, ok := l.entered[v]
	if !ok {
		inner = in.add(derived(graph.NewEnter(l.frame, true, v), l.origin), nil).Value()
		l.entered[v] = inner
	}
	return inner
}

// carried is a value that one iteration hands to the next.
type carried struct {
	index int // among the loop's operands, or -1
	merge *graph.Node
}

// loop lowers a While. Variables that it uses are carried, although they do not
// change: their Enter and Exit then order its accesses among those around it,
// and the one-at-a-time iterations of the variable's task order them within it.
func (in *inliner) loop(n *graph.Node, r *region) (values []graph.Value, done []*graph.Node) {
	in.loops++
	l := &loop{n, graph.Identifier(n.Name) + "_loop" + strconv.Itoa(in.loops), map[graph.Value]graph.Value{}}
	test, body := &region{outer: r, loop: l}, &region{outer: r, loop: l}
	state, variables := in.enterLoop(l, r, test)
	test.pivot = variables[0].merge

	preds, effects := in.expand(n.Callees[0], slices.Clone(state), test, n.Scope, nil)
	cond := derived(graph.Forward("LoopCond", nil, preds[0]), n)
	cond.After = effects
	in.emit(cond, test)
	body.pivot = in.pivots(cond.Value(), n, test)[1]

	values = slices.Clone(n.In)
	forks := make([]*graph.Node, len(variables))
	for i, v := range variables {
		forks[i] = in.add(derived(graph.NewSwitch(v.merge.Value(), cond.Value()), n), body)
		exit := in.add(derived(graph.Forward("Exit", nil, forks[i].Value()), n), r)
		if v.index >= 0 {
			state[v.index], values[v.index] = graph.Value{Node: forks[i], Index: 1}, exit.Value()
		}
		if ordersLoop(variables, i) {
			done = append(done, exit)
		}
	}
	next, _ := in.expand(n.Callees[1], state, body, n.Scope, nil)
	for i, v := range variables {
		value := graph.Value{Node: forks[i], Index: 1}
		if v.index >= 0 {
			value = next[v.index]
		}
		v.merge.In[1] = in.emit(derived(graph.Forward("NextIteration", nil, value), n), body).Value()
	}
	if !n.Stateful() {
		return values, n.After
	}
	return values, done
}

// ordersLoop reports whether the loop's control edges attach to the i-th
// carried value. Variables come last, and without any the last value serves.
func ordersLoop(variables []carried, i int) bool {
	return i == len(variables)-1 || variables[i].merge.Value().IsResource()
}

// enterLoop returns the operands as the condition sees them, and those that are carried.
func (in *inliner) enterLoop(l *loop, outer, test *region) (state []graph.Value, variables []carried) {
	n, cond, body := l.origin, l.origin.Callees[0], l.origin.Callees[1]
	state = make([]graph.Value, len(n.In))
	var plain, handles []int
	for i, v := range n.In {
		switch {
		case !v.IsResource() && body.Returned(i) != i:
			plain = append(plain, i)
		case v.IsResource() && (cond.Uses[i].Used || body.Uses[i].Used):
			handles = append(handles, i)
		default:
			state[i] = in.invariant(l, v)
		}
	}
	carry := func(index int, first graph.Value, spec ops.Spec, orders bool) graph.Value {
		enter := derived(graph.NewEnter(l.frame, false, first), n)
		if orders && n.Stateful() {
			enter.After = slices.Clone(n.After)
		}
		in.emit(enter, outer)
		merge := in.add(derived(graph.NewMerge(spec, enter.Value(), enter.Value()), n), test)
		variables = append(variables, carried{index, merge})
		return merge.Value()
	}
	all := slices.Concat(plain, handles)
	for k, i := range all {
		state[i] = carry(i, n.In[i], n.Out[i], k >= len(plain) || k == len(all)-1)
	}
	if len(all) == 0 {
		token := in.constant(derived(newToken(), n), outer)
		carry(-1, token, token.Spec(), true)
	}
	return state, variables
}
