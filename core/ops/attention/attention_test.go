package attention

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/create"
	_ "github.com/tensorwire/tensorwire/core/ops/index"
	_ "github.com/tensorwire/tensorwire/core/ops/layout"
	_ "github.com/tensorwire/tensorwire/core/ops/linalg"
	"github.com/tensorwire/tensorwire/core/ops/reduce"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func cast(tb testing.TB, x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	return must(ops.Apply(tb.Context(), "Cast", ops.Attrs{"DstT": dtype}, x.Retain()))
}

// draw gives bools that are mostly true, large integers, or normal floats.
func draw(tb testing.TB, random *rand.Rand, dtype tensor.DType, shape ...int) *tensor.Tensor {
	x := must(tensor.New(tensor.Float64, shape))
	defer x.Release()
	for i := range x.Size() {
		value := random.NormFloat64()
		switch dtype {
		case tensor.Bool:
			value = max(value+0.5, 0)
		case tensor.Int64:
			value *= 1e15
		}
		tensor.Data[float64](x)[i] = value
	}
	return cast(tb, x, dtype)
}

// compare returns the kernel's results, having checked them against the decomposition's.
func compare(t *testing.T, name string, attrs ops.Attrs, args []*tensor.Tensor, tolerance float64) []*tensor.Tensor {
	op := must(ops.Bind(name, attrs))
	got, want := ops.Call{Op: op, Context: t.Context(), Args: args}, ops.Call{Op: op, Context: t.Context(), Args: args}
	for _, err := range []error{got.Prepare(), want.Prepare()} {
		must(0, err)
	}
	want.Results = make([]*tensor.Tensor, len(want.Out))
	must(0, got.Run())
	must(0, ops.RunDecomposed(&want))
	for i, x := range got.Results {
		a, b := tensor.Data[float64](cast(t, x, tensor.Float64)), tensor.Data[float64](cast(t, want.Results[i], tensor.Float64))
		if !x.Shape().Equal(want.Results[i].Shape()) {
			t.Fatalf("%s gives shape %v, and its decomposition %v", name, x.Shape(), want.Results[i].Shape())
		}
		for j := range a {
			if !(math.Abs(a[j]-b[j]) <= tolerance*(1+math.Abs(b[j]))) {
				t.Fatalf("%s %v: element %d of result %d of shape %v is %v, not %v", name, attrs, j, i, x.Shape(), a[j], b[j])
			}
		}
	}
	return got.Results
}

func TestKernelsAgreeWithDecompositions(t *testing.T) {
	all := kernelSets
	defer func() { kernelSets = all }()
	for sets := range len(all) + 1 {
		kernelSets = all[:sets]
		for seed := range uint64(60) {
			t.Run(fmt.Sprint(sets, "/", seed), func(t *testing.T) { testRandomCall(t, rand.New(rand.NewPCG(seed, uint64(sets)))) })
		}
	}
}

func testRandomCall(t *testing.T, random *rand.Rand) {
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	orOne := func(n int) int { return pick(n, n, 1) }
	group, queries, keys := pick(1, 1, 3), pick(0, 1, 1, 2, 7, 29, 130), pick(0, 1, 5, 8, 43, 43, 270)
	width, valueWidth := pick(0, 1, 8, 19, 32, 64), pick(0, 1, 16, 23, 112, 128)
	dtype := []tensor.DType{tensor.Float32, tensor.Float32, tensor.Float64, tensor.BFloat16, tensor.Float16}[random.IntN(5)]
	tolerance := map[tensor.DType]float64{tensor.Float64: 1e-12, tensor.Float32: 1e-4, tensor.BFloat16: 0.15, tensor.Float16: 0.02}[dtype]
	attrs := ops.Attrs{"scale": 0.2, "causal": pick(0, 1) == 1, "grouped": group > 1, "U": reduce.Accumulator(dtype)}
	mask, seeds := tensor.Of(nil, true), tensor.Of[int64](nil, 0)
	if pick(0, 1, 1) == 1 {
		mask = draw(t, random, []tensor.DType{tensor.Bool, dtype}[pick(0, 0, 1)], []int{orOne(2), orOne(group), orOne(queries), orOne(keys)}[pick(0, 0, 2, 3, 4):]...)
	}
	if pick(0, 0, 1) == 1 {
		attrs["dropout"], seeds = 0.3, draw(t, random, tensor.Int64, orOne(2), group, orOne(queries), 1)
	}
	args := []*tensor.Tensor{
		draw(t, random, dtype, orOne(2), orOne(group), queries, width), draw(t, random, dtype, orOne(2), 1, keys, width),
		draw(t, random, dtype, orOne(2), 1, keys, valueWidth), mask, seeds,
	}
	results := compare(t, "TwAttention", attrs, args, tolerance)
	gradients := draw(t, random, dtype, orOne(2), orOne(group), queries, valueWidth)
	compare(t, "TwAttentionGrad", attrs, append(args, results[0], results[1], gradients), tolerance)
}
