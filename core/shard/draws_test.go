package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func keyed(first *tensor.Tensor, more ...*tensor.Tensor) []*tensor.Tensor {
	key, counter := tensor.Of(tensor.Shape{1}, uint64(7)), tensor.Of(tensor.Shape{2}, ^uint64(2), 5)
	return append(operands(first, key, counter, tensor.Of(nil, int32(1))), more...)
}

func TestDrawsDoNotDependOnTheLayout(t *testing.T) {
	for name, dtypes := range map[string][]tensor.DType{
		"StatelessRandomUniformV2": {tensor.Float16, tensor.Float64}, "StatelessRandomNormalV2": {tensor.Float32, tensor.Float64},
		"StatelessTruncatedNormalV2": {tensor.Float32, tensor.Float64}, "StatelessRandomUniformFullIntV2": {tensor.Uint32},
	} {
		for i, dtype := range dtypes {
			check(t, example{op: name, attrs: ops.Attrs{"dtype": dtype}, in: keyed(ints(7, int64(3+2*i))), plain: []int{0}})
		}
	}
	check(t,
		// So wide a span that many are drawn again.
		example{op: "StatelessRandomUniformIntV2", in: keyed(ints(41), integer(-1<<62), integer(3<<61)), plain: []int{0}},
		example{op: "StatelessRandomUniformIntV2", in: keyed(ints(2), integer(0), integer(9)), plain: []int{0}},
		example{op: "StatelessRandomUniformIntV2", in: keyed(ints(2), integer(9), integer(9)), plain: []int{0}},
		example{op: "StatelessShuffle", in: keyed(floats(900))},
		example{op: "StatelessShuffle", in: keyed(floats(2, 3))},
		example{op: "StatelessShuffle", in: keyed(floats(0))},
	)
}
