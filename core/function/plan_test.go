package function_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/function"
	"github.com/tensorwire/tensorwire/core/graph"
	"github.com/tensorwire/tensorwire/core/graph/passes"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var plans = map[string]func(b tracer) (values, function.Options){
	"eager_rule": func(b tracer) (values, function.Options) {
		big, small, other, local := b.arg(9), b.arg(), b.arg(), b.arg(9, 9)
		beside := b.on(w2)
		beside.at.With = small
		return values{
			b.op("AddV2", small, big), b.op("Mul", other, small), b.op("Sub", local, small), b.op("Neg", local), beside.op("Neg", big),
		}, inputsOn(w0, w1, w2, client)
	},
	"simplified": func(b tracer) (values, function.Options) {
		x, six := b.arg(), b.op("Mul", b.num(2), b.num(3))
		b.on(w2).op("Neg", x)
		twice := b.op("Mul", b.on(w1).op("AddV2", x, six), b.on(w1).op("AddV2", x, six))
		options := inputsOn(w0)
		options.OutputDevices = []device.Name{nowhere, w0b, nowhere}
		return values{b.op("Identity", twice), b.op("Sub", x, six), b.on(w1).op("Neg", x)}, options
	},
	"variables": func(b tracer) (values, function.Options) {
		u, v := b.variable(), b.variable()
		must(b.Call(b.closure(nil, func(b tracer, _ values) values {
			b.on(w2).op("AssignAddVariableOp", u, b.num(1))
			b.op("AssignVariableOp", v, b.num(2))
			return nil
		}), nil, b.at))
		return values{b.read(u), v}, inputsOn(w0, w1)
	},
	"pinned": func(b tracer) (values, function.Options) {
		v, x := b.variable(), b.arg()
		b.op("AssignAddVariableOp", v, b.op("Neg", x))
		options := inputsOn(w1, client)
		options.Default, options.Pinned, options.PushClientInputs = w0, true, true
		return values{b.op("Identity", b.read(v))}, options
	},
	"packed": func(b tracer) (values, function.Options) {
		p, x := b.arg(), b.arg()
		sum := b.op("AddV2", p, x)
		return values{sum, b.on(w1).op("Neg", sum)}, function.Options{Inputs: []function.Input{{Members: device.Set{w0, w1}}, {Device: w0}}}
	},
	"cond": func(b tracer) (values, function.Options) {
		x := b.arg()
		return b.cond(b.op("Less", x, b.num(0)),
			func(b tracer, _ values) values { return values{b.on(w1).op("Neg", x)} },
			func(b tracer, _ values) values { return values{b.num(0)} }), inputsOn(w0)
	},
	"while": func(b tracer) (values, function.Options) {
		x := b.arg()
		return b.repeat(b.num(5), func(b tracer, s values) values {
			return values{b.on(w1).op("AddV2", s[1], b.op("Mul", x, s[0]))}
		}, b.num(0)), inputsOn(w0)
	},
}

func TestGoldenPlans(t *testing.T) {
	for name, build := range plans {
		t.Run(name, func(t *testing.T) {
			b := trace(name)
			results, options := build(b)
			explanation := must(function.Explain(b.done(results...), options))
			must(json.Marshal(explanation))
			var text strings.Builder
			for _, stage := range explanation.Stages {
				if stage.Pass == "place" {
					fmt.Fprintf(&text, "# placed\n%v", stage.Listing)
				}
			}
			for _, part := range explanation.Parts {
				fmt.Fprintf(&text, "\n# %s\n%v", part.Task, part.Listing)
			}
			text.WriteString("\n# transfers\n")
			for _, x := range explanation.Transfers {
				fmt.Fprintf(&text, "%s %s -> %s control=%v loop=%v\n", x.Node, x.From, x.To, x.Control, x.InLoop)
			}
			got, path := short.Replace(text.String()), "testdata/"+name+".golden"
			if *update {
				must(0, os.WriteFile(path, []byte(got), 0o644))
			}
			if got != string(must(os.ReadFile(path))) {
				t.Errorf("the plan differs from %s; review it and run with -update:\n%s", path, got)
			}
		})
	}
}

func TestPartialNames(t *testing.T) {
	for _, c := range []struct {
		scope       string
		home, want  device.Name
		soft        bool
		code        status.Code
		description string
	}{
		{scope: "/job:worker/task:0", want: w0},
		{scope: "/device:CPU:1", want: w0b},
		{scope: "/job:worker", home: w1, want: w1},
		{scope: "/job:worker", soft: true, code: status.InvalidArgument, description: "w0, w0b, w1, w2"},
		{scope: "/job:ps", code: status.NotFound, description: "no device matches"},
		{scope: "/job:ps", home: w2, soft: true, want: w2},
	} {
		b := trace("scoped")
		options := inputsOn(client)
		options.Default, options.SoftPlacement = c.home, c.soft
		in, err := function.New(nil).Instantiate(b.done(b.on(must(device.Parse(c.scope))).op("Neg", b.arg())), options)
		if c.code != status.OK {
			expectError(t, err, c.code, c.description, "function scoped")
		} else if got := in.Components[1].Results[0].Device; got != c.want {
			t.Errorf("%s gave %v, want %v", c.scope, got, c.want)
		}
	}
}

func TestRefusedInstantiations(t *testing.T) {
	packed := function.Options{Devices: cluster, Inputs: []function.Input{{Members: device.Set{w0, w1}}}}
	outputs, stock := inputsOn(w0), inputsOn(client)
	outputs.OutputDevices, stock.Capabilities = []device.Name{w0, w1}, map[device.Name]device.Capabilities{w0.TaskName(): {}}
	for words, c := range map[string]struct {
		options function.Options
		code    status.Code
		body    func(b tracer, x value) value
	}{
		"1 arguments, not 2": {inputsOn(w0, w0), status.InvalidArgument, func(_ tracer, x value) value { return x }},
		"2 output devices":   {outputs, status.InvalidArgument, func(_ tracer, x value) value { return x }},
		"member 2":           {packed, status.InvalidArgument, func(b tracer, x value) value { return must(b.Member(x, 2, b.at)) }},
		"is not packed":      {inputsOn(w0), status.InvalidArgument, func(b tracer, x value) value { return must(b.Member(x, 0, b.at)) }},
		"no member on w2":    {packed, status.InvalidArgument, func(b tracer, x value) value { return b.on(w2).op("Neg", x) }},
		"cannot be nested":   {packed, status.InvalidArgument, func(b tracer, x value) value { return must(b.Pack(values{x}, b.at)) }},
		"two are on w0":      {inputsOn(w0), status.InvalidArgument, func(b tracer, x value) value { return must(b.Pack(values{x, x}, b.at)) }},
		"in mid-function":    {stock, status.Unimplemented, func(b tracer, x value) value { return b.on(w0).op("Neg", b.op("Neg", x)) }},
		"condition cannot be packed": {packed, status.InvalidArgument, func(b tracer, x value) value {
			return b.repeat(x, func(b tracer, s values) values { return values{b.op("Neg", s[1])} }, x)[0]
		}},
		`"Conv9D"`: {inputsOn(w0), status.Unimplemented, func(b tracer, x value) value {
			return must(b.Op(ops.Foreign("Conv9D", nil, []tensor.DType{tensor.Int64}), values{x}, b.at))[0]
		}},
	} {
		b := trace("refused")
		_, err := function.New(nil).Instantiate(b.done(c.body(b, b.arg())), c.options)
		expectError(t, err, c.code, words)
	}
}

func TestAFailingOptimizationIsLeftOut(t *testing.T) {
	broken := []passes.Pass{
		{Name: "fails", Run: func(g *graph.Graph) error { g.Results = nil; return errors.New("no") }},
		{Name: "panics", Run: func(g *graph.Graph) error { g.Nodes[0].In = g.Nodes[1].In; panic("no") }},
		{Name: "mangles", Run: func(g *graph.Graph) error { g.SetNodes(g.Nodes[1:]); return nil }},
	}
	b := trace("sturdy")
	options := inputsOn(w0)
	options.Optimizations = &passes.Optimizations{BeforePlacement: broken, AfterPlacement: broken, AfterPartitioning: broken}
	in := must(function.New(nil).Instantiate(b.done(b.op("Neg", b.arg())), options))
	expect(t, must(call(t.Context(), in, scalar(3))), -3)
	if len(in.Warnings) != 9 || !strings.Contains(in.Warnings[2], `"mangles"`) {
		t.Errorf("the warnings are %q", in.Warnings)
	}
}

func chain(nodes int) *graph.Function {
	b := trace("chain")
	v, x := b.variable(), b.arg()
	for i := range nodes / 4 {
		x = b.on(cluster[1+i/8%4]).op("AddV2", x, b.num(1))
		b.op("AssignAddVariableOp", v, b.op("Neg", x))
	}
	return b.done(x)
}

func TestALongChainRuns(t *testing.T) {
	checkLeaks(t)
	expect(t, must(call(t.Context(), instantiate(chain(10_000), inputsOn(w0, w0)), newVariable(scalar(0)), scalar(0))), 2500)
}

func TestLimitsAreRefusedBeforeInlining(t *testing.T) {
	for calls, code := range map[int]status.Code{1: status.InvalidArgument, 2: status.ResourceExhausted} {
		callee, err := graph.NewBuilder("leaf").Finish(nil)
		for level := 0; err == nil && level <= graph.MaxDepth; level++ {
			b := graph.NewBuilder("caller")
			for range calls {
				must(b.Call(callee, nil, graph.At{}))
			}
			callee, err = b.Finish(nil)
		}
		expectError(t, err, code, "more than")
	}
}

func TestTracingMistakes(t *testing.T) {
	b := trace("mistaken")
	x, pair, triple := b.arg(), b.arg(2), b.arg(3)
	_, err := b.Op(must(ops.Bind("AddV2", nil)), values{pair, triple}, graph.At{Site: 5})
	expectError(t, err, status.InvalidArgument, "AddV2", "do not broadcast")

	var escaped value
	gives := func(v value) graph.Closure {
		return b.closure(nil, func(b tracer, _ values) values { escaped = b.op("Identity", v); return values{v} })
	}
	pred := b.op("Less", x, x)
	_, err = b.Cond(x, gives(x), gives(x), nil, b.at)
	expectError(t, err, status.DType, "must be a bool")
	_, err = b.Cond(pred, gives(x), gives(pred), nil, b.at)
	expectError(t, err, status.DType, "branches differ")
	_, err = b.Call(gives(x), values{x}, b.at)
	expectError(t, err, status.InvalidArgument, "arguments")
	_, err = b.While(b.closure(values{pair}, func(tracer, values) values { return values{pred} }),
		b.closure(values{pair}, func(tracer, values) values { return values{triple} }), values{pair}, b.at)
	expectError(t, err, status.InvalidArgument, "must have shape (2,), not (3,)")
	_, err = b.Finish(values{escaped})
	expectError(t, err, status.FailedPrecondition, "outside that trace")
	b.done()
	_, err = b.Arg(x.Spec())
	expectError(t, err, status.FailedPrecondition, "has ended")
}
