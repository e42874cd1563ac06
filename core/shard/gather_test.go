package shard

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// indicesInto gives indices of a shape, some negative, which run in turn over axes of those sizes.
func indicesInto(sizes []int, shape ...int) *tensor.Tensor {
	t := must(tensor.New(tensor.Int64, shape))
	rng := rand.New(rand.NewPCG(uint64(t.Size()), 1))
	for i := range tensor.Data[int](t) {
		n := sizes[i%len(sizes)]
		tensor.Data[int](t)[i] = rng.IntN(2*n) - n
	}
	return t
}

func flags(shape ...int) *tensor.Tensor {
	return apply("Greater", nil, floats(shape...), tensor.Of(nil, 0.0))
}

func TestPositions(t *testing.T) {
	narrow := func(n int32) *tensor.Tensor { return tensor.Of(nil, n) }
	check(t,
		example{op: "Range", in: operands(integer(3), integer(40), integer(4)), plain: []int{0, 1, 2}},
		example{op: "Range", in: operands(integer(3), integer(1), integer(-1)), plain: []int{0, 1, 2}},
		example{op: "Range", in: operands(integer(3), integer(9), integer(1))},
		example{op: "Range", in: operands(narrow(0), narrow(math.MaxInt32), narrow(1<<29+1)), plain: []int{0, 1, 2}},
		example{op: "Where", in: operands(flags(17))},
		example{op: "Where", in: operands(flags(5, 4, 3))},
		example{op: "Where", in: operands(flags(1, 9))},
		example{op: "Where", in: operands(flags(0, 2))},
		example{op: "Where", in: operands(flags())},
		example{op: "TwRepeatIndices", in: operands(ints(2, 0, 3, 1, 0, 0, 4))},
		example{op: "TwRepeatIndices", in: operands(ints(2, 0, 3, -1))},
		example{op: "OneHot", attrs: ops.Attrs{"axis": int64(1)}, in: operands(indicesInto([]int{4}, 5, 3), narrow(4), floats(), tensor.Of(nil, 0.0)), plain: []int{1}},
	)
}

func TestGathers(t *testing.T) {
	along := func(table, indices *tensor.Tensor, axis, batch int64) example {
		return example{op: "GatherV2", attrs: ops.Attrs{"batch_dims": batch}, in: operands(table, indices, integer(axis)), plain: []int{2}}
	}
	at := func(table, indices *tensor.Tensor) example {
		return example{op: "GatherNd", in: operands(table, indices)}
	}
	check(t,
		along(floats(90), indicesInto([]int{90}, 70), 0, 0),
		along(floats(40, 3), cast(indicesInto([]int{40}, 4, 5), tensor.Int32), 0, 0),
		along(floats(3, 2), indicesInto([]int{3}, 70), 0, 0),
		along(floats(9, 4), integer(-2), 0, 0),
		along(floats(9, 4), ints(), 0, 0),
		along(floats(9, 4), ints(1, 9), 0, 0),
		along(floats(0, 4), ints(0), 0, 0),
		along(floats(3, 20, 2), indicesInto([]int{20}, 2, 3), -2, 0),
		along(floats(5, 6), indicesInto([]int{6}, 5, 2), 1, 1),
		along(floats(2, 3, 20, 2), indicesInto([]int{20}, 2, 3, 9), 2, 2),
		at(floats(9, 8, 2), indicesInto([]int{9, 8}, 11, 2)),
		at(floats(9, 8), indicesInto([]int{9, 8}, 2, 1, 3, 2)),
		at(floats(9, 8), ints(-1, 3)),
		at(floats(9, 8), ints(2, 8)),
		at(floats(9, 8), indicesInto(nil, 3, 0)),
	)
}

func TestScatters(t *testing.T) {
	for _, name := range []string{"TensorScatterUpdate", "TensorScatterAdd", "TwScatterMax"} {
		into := func(in ...*tensor.Tensor) example { return example{op: name, in: in, inPlace: true} }
		check(t,
			into(floats(30), indicesInto([]int{30}, 35, 1), floats(35)),
			into(floats(4, 2), indicesInto([]int{4}, 6, 7, 1), floats(6, 7, 2)),
			into(floats(7, 6, 2), indicesInto([]int{7, 6}, 3, 4, 2), floats(3, 4, 2)),
			into(floats(7, 6), ints(-3), floats(6)),
			into(floats(7, 6), ints(1, 6), floats()),
			into(floats(7, 6), indicesInto(nil, 0, 1), floats(0, 6)),
			into(floats(3, 2), indicesInto(nil, 4, 0), floats(4, 3, 2)),
		)
	}
	half := func(t *tensor.Tensor) *tensor.Tensor { return cast(t, tensor.Float16) }
	check(t,
		example{op: "TwScatterMin", in: operands(flags(3), indicesInto([]int{3}, 5, 1), flags(5))},
		example{op: "TensorScatterAdd", in: operands(half(floats(2)), indicesInto([]int{2}, 90, 1), half(floats(90)))},
		example{op: "ScatterNd", in: operands(indicesInto([]int{3}, 40, 1), floats(40, 2), ints(3, 2)), plain: []int{2}},
		example{op: "ScatterNd", in: operands(indicesInto([]int{30}, 8, 1), floats(8, 4), ints(30, 4)), plain: []int{2}},
		example{op: "UnsortedSegmentSum", in: operands(floats(12, 3), indicesInto([]int{4}, 12), integer(4)), plain: []int{2}},
	)
}

func TestMasks(t *testing.T) {
	picked := func(x, mask *tensor.Tensor) *tensor.Tensor { return apply("Neg", nil, apply("TwMask", nil, x, mask)) }
	write := func(in ...*tensor.Tensor) example { return example{op: "TwMaskUpdate", in: in, inPlace: true} }
	check(t,
		example{op: "TwMask", in: operands(floats(300), flags(300))},
		example{op: "TwMask", in: operands(floats(7, 5, 2), flags(7, 5))},
		example{op: "TwMask", in: operands(floats(7, 2), flags(6))},
		write(floats(30), flags(30), picked(floats(30), flags(30))),
		write(floats(7, 5, 2), flags(7, 5), picked(floats(7, 5, 2), flags(7, 5))),
		write(floats(7, 5, 2), flags(7, 5), floats(1, 2)),
		write(floats(30), flags(30), floats(29)),
	)
}

func TestOpsThatScatterOrFill(t *testing.T) {
	check(t,
		example{op: "UnsortedSegmentSum", in: operands(floats(6, 2), indicesInto([]int{40}, 6), integer(40)), plain: []int{2}},
		example{op: "TwHistogram", in: operands(floats(30), tensor.Of(tensor.Shape{3}, -5.0, 0, 9))},
		example{op: "TwSumRuns", in: operands(floats(12, 2), ints(0, 1, 7, 7, 2, 11))},
		example{op: "TwMaxRuns", in: operands(floats(12), ints(3, 9, 0))},
		example{op: "TwMinRuns", in: operands(floats(12), ints(3, -1))},
		example{op: "InvertPermutation", in: operands(ints(3, 0, 4, 1, 2))},
		example{op: "InvertPermutation", in: operands(ints(3, 0, 3, 1, 2))},
		example{op: "InvertPermutation", in: operands(ints(1, 0, 3))},
		example{op: "DynamicStitch", in: operands(cast(ints(6, 0, 2, 0), tensor.Int32), cast(integer(2), tensor.Int32), floats(4, 2), floats(2))},
		example{op: "DynamicStitch", in: operands(cast(ints(1, -1), tensor.Int32), floats(2))},
		example{op: "TwFillLike", in: operands(floats(5, 4), integer(1))},
	)
}
