package arg_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/create"
	_ "github.com/tensorwire/tensorwire/core/ops/index"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	_ "github.com/tensorwire/tensorwire/core/ops/layout"
	_ "github.com/tensorwire/tensorwire/core/ops/random"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomAttrs(rng *rand.Rand) ops.Attrs {
	attrs := ops.Attrs{
		"dtype": pick(rng, tensor.Float32, tensor.Float64, tensor.Int64), "type": pick(rng, tensor.Int8, tensor.Complex128),
		"num": rng.Int64N(4), "num_split": rng.Int64N(4), "squeeze_dims": pick(rng, nil, []int64{0}, []int64{-1, 1}),
		"shape": pick(rng, tensor.UnknownRank, tensor.Shape{-1}, tensor.Shape{2, -1}, tensor.Shape{-5}),
	}
	for _, name := range []string{"axis", "batch_dims", "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"} {
		attrs[name] = pick[int64](rng, 0, 0, 0, 0, 0, 1, 1, 2, -1, math.MinInt64)
	}
	return attrs
}

// fixedAttrs is by op.
var fixedAttrs = map[string]ops.Attrs{
	"TwDraws":    {"draw": "StatelessRandomNormalV2"},
	"TwDrawPart": {"draw": "StatelessRandomNormalV2"}, "TwRecut": {"N": int64(1)}, "TwRoute": {"N": int64(1)},
	"TwShard": {"axes": []int64{0}},
}

// randomInputs gives small integer tensors that often, but not always, fit the op.
func randomInputs(t *testing.T, rng *rand.Rand, def *ops.Def) (inputs []*tensor.Tensor) {
	t.Helper()
	n, listLength := rng.IntN(3), rng.IntN(3)
	for _, input := range def.InputArgs() {
		count, dtype := 1, input.DType
		if input.IsList() {
			count = listLength
		}
		if dtype == tensor.Invalid {
			dtype = tensor.Int64
		}
		for range count {
			shape := pick(rng, tensor.Shape{}, tensor.Shape{}, tensor.Shape{n}, tensor.Shape{n}, tensor.Shape{n},
				tensor.Shape{rng.IntN(4)}, tensor.Shape{n, 2}, tensor.Shape{3, n}, tensor.Shape{2, 1, 3})
			values := make([]int, shape.Size())
			for i := range values {
				if values[i] = pick(rng, 0, 0, 1, 1, 1, 2, 3, -1, -2); dtype == tensor.Int64 && rng.IntN(12) == 0 {
					values[i] = pick(rng, math.MaxInt64, math.MinInt64, 1<<32, 1<<62, -1<<62)
				}
			}
			if dtype == tensor.Uint64 {
				shape, values = tensor.Shape{map[string]int{"key": 1, "counter": 2}[input.Name]}, nil
			}
			if slices.Contains([]string{"bounds", "have", "want"}, input.Name) && rng.IntN(4) > 0 {
				shape, values = tensor.Shape{2}, []int{0, n}
			}
			if dtype == tensor.Bool {
				inputs = append(inputs, tensor.Of(shape, lists.Map(values, func(n int) bool { return n > 0 })...))
				continue
			}
			value, err := tensor.Zeros(dtype, shape)
			if err != nil || arg.PutInts(value, values) != nil {
				t.Fatal(err)
			}
			inputs = append(inputs, value)
		}
	}
	return inputs
}

// blurred forgets some values and sizes, as a client or a trace does.
func blurred(rng *rand.Rand, inputs []*tensor.Tensor) (specs []ops.Spec) {
	for _, input := range inputs {
		spec := ops.SpecOf(input)
		if rng.IntN(2) == 0 {
			spec.Value, spec.Shape = nil, slices.Clone(spec.Shape)
			for i, n := range spec.Shape {
				spec.Shape[i] = pick(rng, n, n, tensor.Unknown)
			}
		}
		specs = append(specs, spec)
	}
	return specs
}

// sizedByKernel lists the ops whose shape rules leave sizes open even with all the facts.
var sizedByKernel = []string{"TwMask", "TwRecut", "TwRoute"}

// checkCall reports whether the op ran.
func checkCall(t *testing.T, rng *rand.Rand, op *ops.Op, inputs []*tensor.Tensor) bool {
	t.Helper()
	fail := func(problem any) {
		described := ""
		for _, input := range inputs {
			values, _ := input.Ints()
			described += fmt.Sprintf("\n%v %v", input.Shape(), values)
		}
		t.Fatalf("%v\nattributes %v, inputs:%s", problem, op.Attrs, described)
	}
	early := ops.Call{Op: op, In: blurred(rng, inputs)}
	earlyErr := early.Infer()
	call := ops.Call{Op: op, Context: context.Background(), Args: inputs}
	err := call.Prepare()
	if err == nil {
		err = call.Run()
	}
	defer tensor.ReleaseAll(call.Results)
	for _, err := range []error{earlyErr, err} {
		if status.CodeOf(err) == status.Internal {
			fail(err)
		}
	}
	if err != nil {
		return false
	}
	if earlyErr != nil {
		fail(fmt.Sprintf("a valid call was refused with %+v: %v", early.In, earlyErr))
	}
	for i, result := range call.Results {
		agrees := call.Out[i].Shape.Equal
		if slices.Contains(sizedByKernel, op.Name) {
			agrees = call.Out[i].Shape.Compatible
		}
		if !early.Out[i].Shape.Compatible(result.Shape()) || !agrees(result.Shape()) {
			fail(fmt.Sprintf("shape %v was foretold as %v from %+v", result.Shape(), early.Out[i].Shape, early.In))
		}
	}
	return true
}

// Whatever the inputs, an op must not panic or leak, and what its shape rule says
// from part of the facts must hold once it has them all.
func TestShapeRulesGuardTheirKernels(t *testing.T) {
	tensor.SetLimit(1 << 20)
	defer tensor.SetLimit(0)
	for _, name := range ops.Names() {
		if name == "Const" || ops.Lookup(name).Kernel == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			rng, ran, live := rand.New(rand.NewPCG(1, 2)), 0, tensor.LiveBytes()
			for round := 0; round < 1000 || (ran < 20 && round < 100_000); round++ {
				attrs := ops.Lookup(name).Pick(randomAttrs(rng))
				maps.Copy(attrs, fixedAttrs[name])
				op, _ := ops.Bind(name, attrs)
				inputs := randomInputs(t, rng, op.Def)
				if checkCall(t, rng, op, inputs) {
					ran++
				}
				tensor.ReleaseAll(inputs)
			}
			if ran == 0 || tensor.LiveBytes() != live {
				t.Errorf("%d calls ran, and left %d bytes alive", ran, tensor.LiveBytes()-live)
			}
		})
	}
}
