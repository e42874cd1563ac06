package function_test

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/tensor"
	"github.com/tensorwire/tensorwire/core/tfcodec"
)

// statement is one step of a random program. It appends one value to those in
// sight, which operands index modulo their number.
type statement struct {
	Kind     string
	A, B     int
	Scope    device.Name
	Variable int
	Blocks   [2][]statement
}

const programVariables = 2

func drawBlock(t *rapid.T, depth int) []statement {
	kinds := []string{"AddV2", "Mul", "Sub", "Identity", "const", "read", "assign", "add", "hook"}
	if depth > 0 {
		kinds = append(kinds, "call", "cond", "cond", "while", "while")
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) statement {
		s := statement{
			Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), A: rapid.IntRange(0, 9).Draw(t, "a"), B: rapid.IntRange(0, 9).Draw(t, "b"),
			Scope:    rapid.SampledFrom(slices.Concat(device.Set{nowhere, nowhere}, cluster)).Draw(t, "scope"),
			Variable: rapid.IntRange(0, programVariables-1).Draw(t, "variable"),
		}
		if slices.Index(kinds, s.Kind) > slices.Index(kinds, "hook") {
			s.Blocks = [2][]statement{drawBlock(t, depth-1), drawBlock(t, depth-1)}
		}
		return s
	}), 0, 7).Draw(t, "block")
}

func recent[T any](sight []T, i int) T { return sight[len(sight)-1-i%len(sight)] }

// interpret is the reference: it returns all the values in sight at the end of the block.
func interpret(block []statement, sight, variables []int64) []int64 {
	sight = slices.Clone(sight)
	for _, s := range block {
		a, b, v := recent(sight, s.A), recent(sight, s.B), &variables[s.Variable]
		inner := func(i int, args ...int64) int64 {
			return recent(interpret(s.Blocks[i], slices.Concat(sight, args), variables), 0)
		}
		switch s.Kind {
		case "AddV2":
			a += b
		case "Mul":
			a *= b
		case "Sub":
			a -= b
		case "const":
			a = int64(s.A)
		case "read":
			a = *v
		case "assign":
			*v = a
		case "add":
			*v += a
		case "call":
			a = inner(0, a)
		case "cond":
			if a < b {
				a = inner(0, b)
			} else {
				a = inner(1, b)
			}
		case "while":
			for i := int64(0); ; i++ {
				if inner(1, i, a); i >= int64(s.B%4) {
					break
				}
				a = inner(0, i, a)
			}
		}
		sight = append(sight, a)
	}
	return sight
}

func traceBlock(outer tracer, block []statement, sight, variables values) values {
	sight = slices.Clone(sight)
	for _, s := range block {
		t, a, b, v := outer.on(s.Scope), recent(sight, s.A), recent(sight, s.B), variables[s.Variable]
		inner := func(i int) func(tracer, values) values {
			return func(t tracer, args values) values {
				return values{recent(traceBlock(t, s.Blocks[i], slices.Concat(sight, args), variables), 0)}
			}
		}
		switch s.Kind {
		case "Identity":
			a = t.op(s.Kind, a)
		case "hook":
			a = t.hook(a, pass)
		case "const":
			a = t.num(int64(s.A))
		case "read":
			a = t.read(v)
		case "assign":
			t.op("AssignVariableOp", v, a)
		case "add":
			t.op("AssignAddVariableOp", v, a)
		case "call":
			a = must(t.Call(t.closure(values{a}, inner(0)), values{a}, t.at))[0]
		case "cond":
			a = outer.cond(t.op("Less", a, b), inner(0), inner(1), b)[0]
		case "while":
			state := values{outer.num(0), a}
			cond := t.closure(state, func(t tracer, state values) values {
				inner(1)(t, state)
				return values{t.on(s.Scope).op("Less", state[0], t.num(int64(s.B%4)))}
			})
			body := t.closure(state, func(t tracer, state values) values {
				return append(values{t.op("AddV2", state[0], t.num(1))}, inner(0)(t, state)...)
			})
			a = must(t.While(cond, body, state, graph.At{}))[1]
		default:
			a = t.op(s.Kind, a, b)
		}
		sight = append(sight, a)
	}
	return sight
}

// viaLibrary instantiates f from its FunctionDefs.
func viaLibrary(f *graph.Function, options function.Options) *function.Instance {
	runtime := function.New(nil)
	addWithCallees(runtime, f)
	return must(runtime.InstantiateNamed(f.Name, nil, options))
}

func addWithCallees(runtime *function.Runtime, f *graph.Function) {
	must(0, runtime.Add(must(tfcodec.EncodeGraph(f.Name, f.Graph))))
	for _, n := range f.Graph.Nodes {
		for _, callee := range n.Callees {
			addWithCallees(runtime, callee)
		}
	}
}

func TestRandomProgramsGiveOneAnswerHoweverTheyAreSplit(t *testing.T) {
	checkLeaks(t)
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(0, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		program := drawBlock(t, 3)
		b := trace("random")
		variables := values{b.variable(), b.variable()}
		f := b.done(traceBlock(b, program, values{b.arg(), b.arg()}, variables)...)

		state := []int64{5, 7}
		want := slices.Concat(interpret(program, []int64{2, 3}, state), state)

		split := inputsOn(rapid.SliceOfN(rapid.SampledFrom(cluster), 4, 4).Draw(t, "inputs")...)
		split.PushClientInputs = rapid.Bool().Draw(t, "push")
		whole := inputsOn(client, client, client, client)
		whole.Devices, whole.SoftPlacement = nil, true
		for how, in := range map[string]*function.Instance{
			"whole": instantiate(f, whole), "split": instantiate(f, split), "decoded": viaLibrary(f, split),
		} {
			for range 2 { // the second run reuses the first one's state
				u, v := newVariable(scalar(5)), newVariable(scalar(7))
				got, err := call(t.Context(), in, u.Retain(), v.Retain(), scalar(2), scalar(3))
				got = append(got, valueOf(u), valueOf(v))
				tensor.ReleaseAll([]*tensor.Tensor{u, v})
				if err != nil || !slices.Equal(got, want) {
					t.Fatalf("%s: got %v, %v; want %v", how, got, err, want)
				}
			}
		}
	})
}
