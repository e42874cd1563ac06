package hlo

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// A program cannot be cancelled, so its loops may do only so much work. If they need more, the
// program changes nothing, and the host takes them through their iterations instead.
const (
	loopBudget = 1 << 38
	// iterationCost is the least work that an iteration counts for.
	iterationCost = 1 << 18
	outOfTurns    = -1
)

// ambient lists the places that hold the state and the given variables' values, having filled any that are nil.
func (b *Builder) ambient(written []*Value) []**Value {
	if b.budget == nil {
		b.budget = b.Int(loopBudget)
	}
	if b.failed == nil {
		b.failed, b.detail = b.Int(0), b.Int(0)
	}
	places := []**Value{&b.failed, &b.detail, &b.budget}
	for _, handle := range written {
		if b.Read(handle); !slices.Contains(places, &handle.variable.value) {
			places = append(places, &handle.variable.value)
		}
	}
	return places
}

func load(places []**Value) []*Value {
	values := make([]*Value, len(places))
	for i, place := range places {
		values[i] = *place
	}
	return values
}

// store sets the places from the last of values, and returns the others.
func store(places []**Value, values []*Value) []*Value {
	own := len(values) - len(places)
	for i, place := range places {
		*place = values[own+i]
	}
	return values[:own:own]
}

func requireSameTypes(a, b []*Value) {
	if !slices.EqualFunc(Types(a), Types(b), Type.Same) {
		Decline("the shape of a value depends on the way that a branch or loop takes")
	}
}

// If gives the values of one of two functions, by a scalar bool. written lists the variables that either may write.
func (b *Builder) If(condition *Value, written []*Value, ifTrue, ifFalse func() []*Value) []*Value {
	places, ok := b.ambient(written), b.ok
	before, mayFail := load(places), false
	var results [2][]*Value
	var regions [2]Region
	for i, branch := range []func() []*Value{ifTrue, ifFalse} {
		regions[i] = b.Region(nil, func([]*Value) []*Value {
			own := branch()
			results[i] = slices.Concat(own, load(places))
			return results[i]
		})
		mayFail = mayFail || b.ok != ok
		store(places, before)
		b.ok = ok
	}
	requireSameTypes(results[0], results[1])
	values := store(places, b.EmitAll("if", Types(results[0]), "", []*Value{condition}, regions[:]...))
	if mayFail {
		b.ok = b.failed.Is(EQ, b.Int(0))
	}
	return values
}

// While replaces values by body(values) for as long as test(values) holds. Both may check, and write the listed variables.
func (b *Builder) While(values, written []*Value, test func([]*Value) *Value, body func([]*Value) []*Value) []*Value {
	b.hasLoop = true
	// StableHLO's condition can only read, so the test is made before the loop and at the end of the body.
	holds := test(values)
	places := b.ambient(written)
	first := slices.Concat([]*Value{holds}, values, load(places))
	condition := b.Region(Types(first), func(args []*Value) []*Value {
		store(places, args)
		return []*Value{args[0].And(b.failed.Is(EQ, b.Int(0))).And(b.budget.Is(GT, b.Int(0)))}
	})
	step := b.Region(Types(first), func(args []*Value) []*Value {
		b.ok = nil
		work := b.work
		next := body(store(places, args)[1:])
		requireSameTypes(next, values)
		holds := test(next)
		b.budget = b.budget.Sub(b.Int(iterationCost + b.work - work))
		last := slices.Concat([]*Value{holds}, next, load(places))
		requireSameTypes(last, first)
		return last
	})
	last := store(places, b.EmitAll("while", Types(first), "", first, condition, step))
	b.ok = b.failed.Is(EQ, b.Int(0))
	b.noteFailure(last[0].Not(), outOfTurns, nil)
	for _, v := range b.variables {
		v.undoes = v.undoes || v.value != v.first
	}
	return last[1:]
}

// Repeat replaces values by body(i, values) for each int64 i from 0 up to count. body may not call Require.
func (b *Builder) Repeat(count *Value, values []*Value, body func(i *Value, values []*Value) []*Value) []*Value {
	outer := b.state
	defer func() { b.state = outer }()
	first := slices.Concat([]*Value{b.Int(0)}, values)
	b.state = state{}
	condition := b.Region(Types(first), func(args []*Value) []*Value { return []*Value{args[0].Is(LT, count.Convert(tensor.Int64))} })
	step := b.Region(Types(first), func(args []*Value) []*Value {
		next := body(args[0], args[1:])
		if b.ok != nil {
			Decline("a check cannot be repeated")
		}
		return slices.Concat([]*Value{args[0].Add(b.Int(1))}, next)
	})
	return b.EmitAll("while", Types(first), "", first, condition, step)[1:]
}
