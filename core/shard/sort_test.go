package shard

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// tied gives floats of which many are equal, among them both zeros and NaNs of both signs.
func tied(shape ...int) *tensor.Tensor {
	t := floats(shape...)
	for i, x := range tensor.Data[float64](t) {
		if tensor.Data[float64](t)[i] = math.Trunc(x / 2); math.Abs(x) > 9 {
			tensor.Data[float64](t)[i] = math.Copysign(math.NaN(), x)
		}
	}
	return t
}

func tiedComplex(n int) *tensor.Tensor {
	return apply("Complex", ops.Attrs{"Tout": tensor.Complex128}, tied(n), apply("ReverseV2", nil, tied(n), ints(0)))
}

func TestSorts(t *testing.T) {
	for _, op := range []string{"TwSort", "TwArgSort"} {
		down := ops.Attrs{"descending": true}
		check(t,
			example{op: op, in: []*tensor.Tensor{tied(50)}},
			example{op: op, attrs: down, in: []*tensor.Tensor{cast(tied(50), tensor.Float16)}},
			example{op: op, attrs: down, in: []*tensor.Tensor{cast(floats(31), tensor.Int8)}},
			example{op: op, in: []*tensor.Tensor{tiedComplex(40)}},
			example{op: op, attrs: ops.Attrs{"axis": int64(0)}, in: []*tensor.Tensor{tied(20, 2)}},
			example{op: op, attrs: ops.Attrs{"axis": int64(1)}, in: []*tensor.Tensor{tied(2, 9, 3)}},
			example{op: op, attrs: ops.Attrs{"axis": int64(0)}, in: []*tensor.Tensor{tied(5, 30)}},
			example{op: op, in: []*tensor.Tensor{floats(0)}},
			example{op: op, in: []*tensor.Tensor{floats(0, 3)}},
			example{op: op, attrs: ops.Attrs{"axis": int64(1)}, in: []*tensor.Tensor{floats(3)}},
		)
	}
}

// Long runs take several rounds of samples, and several blocks to merge.
func TestLongSortsAreExactAndKeepTheirBounds(t *testing.T) {
	const n = 30000
	falling := apply("Range", nil, integer(n), integer(0), integer(-1))
	for seed, x := range []*tensor.Tensor{floats(n), tied(n), falling, apply("ZerosLike", nil, falling), tied(n/2, 2)} {
		for _, op := range []string{"TwSort", "TwArgSort"} {
			e := example{op: op, attrs: ops.Attrs{"axis": int64(0), "descending": seed%2 == 1}, in: []*tensor.Tensor{x}}
			for rng, hidden := rand.New(rand.NewPCG(uint64(seed), 0)), op == "TwSort" && seed < 2; ; {
				r := e.trial(rng, &Mesh{Devices: []int{1, 2, 3, 4, 5}, Shape: []int{5}}, false, hidden)
				if l := r.Inputs[0].Layout; l == nil || l.Axis != 0 {
					continue
				}
				plan := must(Make(r.Request))
				pieces := must(run(plan, r.values, r.devices))[0]
				if !slices.Equal(must(assemble(plan.Results[0].Layout, pieces)).Bytes(), apply(op, e.attrs, x).Bytes()) {
					t.Errorf("%s of input %d differs", op, seed)
				}
				if !slices.EqualFunc(pieces, r.values, func(a, b *tensor.Tensor) bool { return a.Shape().Equal(b.Shape()) }) {
					t.Errorf("%s of input %d has other bounds", op, seed)
				}
				break
			}
		}
	}
}

func TestSortsInTheMemoryOfTheirRuns(t *testing.T) {
	defer func(old int) { minBlockBytes = old }(minBlockBytes)
	minBlockBytes = 1
	TestSorts(t)
}

func TestInterpolation(t *testing.T) {
	defer func(old int) { minBlockBytes = old }(minBlockBytes)
	for _, minBlockBytes = range []int{1, 1 << 20} {
		for _, knots := range []int{1, 4, 70} {
			table := apply("TwSort", nil, apply("Round", nil, floats(knots)))
			for _, x := range []*tensor.Tensor{floats(50), tied(8, 5), floats(2), floats(), floats(0)} {
				check(t, example{op: "TwInterp", in: []*tensor.Tensor{x, table, floats(knots)}})
			}
		}
	}
}

func TestTopK(t *testing.T) {
	for _, k := range []int64{0, 3, 20, 21} {
		check(t,
			example{op: "TopKV2", in: []*tensor.Tensor{tied(20), integer(k)}, plain: []int{1}},
			example{op: "TopKV2", in: []*tensor.Tensor{tied(2, 20), integer(k)}, plain: []int{1}},
		)
	}
}

func TestSearches(t *testing.T) {
	sorted := func(shape ...int) *tensor.Tensor { return apply("TwSort", nil, tied(shape...)) }
	for _, op := range []string{"LowerBound", "UpperBound"} {
		check(t,
			example{op: op, in: []*tensor.Tensor{sorted(1, 30), tied(1, 25)}},
			example{op: op, in: []*tensor.Tensor{sorted(2, 40), tied(2, 3)}},
			example{op: op, in: []*tensor.Tensor{sorted(1, 1), tied(1, 25)}},
			example{op: op, in: []*tensor.Tensor{sorted(1, 0), tied(1, 4)}},
		)
	}
	check(t,
		example{op: "TwIsIn", in: []*tensor.Tensor{tied(4, 5), tied(3, 4)}},
		example{op: "TwIsIn", in: []*tensor.Tensor{tied(40), tied(3)}},
		example{op: "TwIsIn", in: []*tensor.Tensor{tied(), tied(9)}},
		example{op: "TwIsIn", in: []*tensor.Tensor{tied(9), tied()}},
		example{op: "TwIsIn", in: []*tensor.Tensor{tied(9), tied(0)}},
		example{op: "TwIsIn", in: []*tensor.Tensor{tiedComplex(30), tiedComplex(40)}},
	)
}

func TestDistinctElements(t *testing.T) {
	for _, op := range []string{"TwUniqueValues", "TwUniqueCounts", "TwUniqueAll", "UniqueWithCounts"} {
		for _, x := range []*tensor.Tensor{tied(60), cast(floats(25), tensor.Int32), tiedComplex(30), floats(0), floats(1), tied(24, 2)} {
			check(t, example{op: op, in: []*tensor.Tensor{x}})
		}
	}
	long := cast(apply("Mul", nil, floats(4000), tensor.Of(nil, 200.0)), tensor.Int16)
	check(t,
		example{op: "Unique", in: []*tensor.Tensor{tied(9)}},
		example{op: "TwUniqueValues", in: []*tensor.Tensor{long}},
		example{op: "TwUniqueValues", attrs: ops.Attrs{"equal_nan": true}, in: []*tensor.Tensor{tiedComplex(60)}},
		example{op: "TwUniqueValues", attrs: ops.Attrs{"equal_nan": true}, in: []*tensor.Tensor{cast(tied(60), tensor.Float16)}},
	)
}

func TestFewLinesAreIndexedWhereTheyLie(t *testing.T) {
	table := Joined(1, slices.Repeat([]*Layout{{Spec: ops.Spec{DType: tensor.Float64, Shape: tensor.Shape{2, 1000}}, Axis: Whole}}, 3))
	plan := must(Make(Request{
		Op: must(ops.Bind("GatherV2", ops.Attrs{"batch_dims": int64(1)})), Mesh: testMeshes[0],
		Inputs: []Input{
			{Mesh: testMeshes[0], Layout: table}, {Spec: ops.Spec{DType: tensor.Int64, Shape: tensor.Shape{2, 3}}}, {Spec: ops.SpecOf(integer(1))},
		},
	}))
	for _, change := range plan.Changes {
		if change.Bytes > 1000 {
			t.Errorf("it moves %v", change)
		}
	}
}
