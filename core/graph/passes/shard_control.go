package passes

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/shard"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// sharedSpread chooses one for a value that comes from two places: the first of theirs whose sizes
// are all known, or else one that splits the same axes as the first that is split. Otherwise it is plain.
func sharedSpread(spec ops.Spec, choices ...Spread) Spread {
	for _, spread := range choices {
		if spread.Mesh != nil && spread.Layout.Known() && spec.Shape.Known() {
			return spread
		}
	}
	for _, spread := range choices {
		if spread.Mesh != nil && spread.Layout.SplitAnywhere() && spec.Shape.HasRank() && tensor.Plain.Has(spec.DType) {
			return Spread{spread.Mesh, shard.Loose(spec, spread.Layout.Axes(), spread.Mesh.Shape)}
		}
	}
	return Spread{}
}

// takeSpread cuts the values of one that is spread so from the front of a list.
func takeSpread(spread Spread, values *[]graph.Value) spreadValue {
	count := 1
	if spread.Mesh != nil {
		count = len(spread.Mesh.Devices)
	}
	v := spreadValue{spread, (*values)[:count]}
	*values = (*values)[count:]
	return v
}

func (s *sharder) branch(b *graph.Builder, n *graph.Node, in []spreadValue) []spreadValue {
	var builders [2]*graph.Builder
	var results, given [2][]spreadValue
	for i, callee := range n.Callees {
		builders[i] = b.Nested(callee.Name)
		results[i] = s.inline(builders[i], callee, in[1:])
	}
	out := slices.Clone(results[0])
	for j, spec := range n.Out {
		if spec.DType == tensor.Resource && out[j].Mesh != nil {
			if !slices.Equal(out[j].values, results[1][j].values) {
				panic(status.Convert(n.Fail(status.Invalidf("the branches cannot give different variables of a mesh"))))
			}
			continue
		}
		out[j] = spreadValue{Spread: sharedSpread(spec, results[0][j].Spread, results[1][j].Spread)}
		for i, branch := range builders {
			given[i] = append(given[i], s.convert(branch, n, results[i][j], out[j].Spread))
		}
	}
	predicate := s.convert(b, n, in[0], Spread{}).values[0]
	ifTrue, ifFalse := status.Must(builders[0].Finish(flatten(given[0]))), status.Must(builders[1].Finish(flatten(given[1])))
	values := status.Must(b.Cond(predicate, ifTrue, ifFalse, nil, graph.At{Site: n.Site}))
	for j := range out {
		if out[j].values == nil {
			out[j] = takeSpread(out[j].Spread, &values)
		}
	}
	return out
}

// loop gives each value of the state the layout that the body gives it in the first iteration.
func (s *sharder) loop(b *graph.Builder, n *graph.Node, in []spreadValue) []spreadValue {
	condition, body := n.Callees[0], n.Callees[1]
	var carried []int // the others are handed on unchanged, and so are captured
	spreads := make([]Spread, len(in))
	for i, v := range in {
		if body.Returned(i) != i {
			carried, spreads[i] = append(carried, i), sharedSpread(n.Out[i], v.Spread)
		}
	}
	begin := func(f *graph.Function) (*graph.Builder, []spreadValue) {
		part, args := b.Nested(f.Name), slices.Clone(in)
		for _, i := range carried {
			args[i] = argument(part, n.Out[i], spreads[i])
		}
		return part, s.inline(part, f, args)
	}
	state := func(part *graph.Builder, values []spreadValue) (converted []graph.Value) {
		for _, i := range carried {
			converted = append(converted, s.convert(part, n, values[i], spreads[i]).values...)
		}
		return converted
	}

	before := len(s.changes)
	_, next := begin(body)
	for _, i := range carried {
		spreads[i] = sharedSpread(n.Out[i], next[i].Spread, spreads[i])
	}
	s.changes = s.changes[:before]
	first := state(b, in)

	s.loops++
	test, holds := begin(condition)
	tested := status.Must(test.Finish(s.gatherAll(test, n, holds)))
	step, next := begin(body)
	stepped := status.Must(step.Finish(state(step, next)))
	s.loops--

	out, last := slices.Clone(in), status.Must(b.While(tested, stepped, first, graph.At{Site: n.Site}))
	for _, i := range carried {
		out[i] = takeSpread(spreads[i], &last)
	}
	return out
}
