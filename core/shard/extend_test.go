package shard

import (
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestPaddingRepeatingAndRotating(t *testing.T) {
	x, widths := floats(13, 4), func(ns ...int64) *tensor.Tensor { return tensor.Of(tensor.Shape{len(ns) / 2, 2}, ns...) }
	check(t,
		withParameters("Pad", nil, x, widths(1, 1, 0, 2)),
		withParameters("Pad", nil, floats(0, 2), widths(30, 0, 0, 0)),
		withParameters("Pad", nil, floats(), widths()),
		example{op: "PadV2", in: operands(x, widths(0, 20, 3, 0), floats()), plain: []int{1}},
		withParameters("Tile", nil, x, ints(1, 3)),
		withParameters("Tile", nil, x, ints(2, 2)),
		withParameters("Tile", nil, floats(1, 4), ints(7, 5)),
		withParameters("Tile", nil, x, ints(0, 2)),
		withParameters("Tile", nil, floats(), ints()),
		withParameters("Roll", nil, x, ints(1), ints(0)),
		withParameters("Roll", nil, x, ints(-20, 3, 1), ints(0, -1, 0)),
		withParameters("Roll", nil, floats(0, 3), ints(1), ints(0)),
		withParameters("ReverseV2", nil, x, ints(0)),
		withParameters("ReverseV2", nil, x, ints(-1, 0)),
		withParameters("ReverseV2", nil, floats(0, 1), ints(0, 1)),
	)
	for _, kept := range [][2]int64{{0, -1}, {-1, 0}, {1, 2}, {-1, -1}, {1 << 62, 0}} {
		check(t, withParameters("MatrixBandPart", nil, floats(2, 5, 4), integer(kept[0]), integer(kept[1])))
	}
}

func TestWindows(t *testing.T) {
	x := floats(12, 5)
	for _, w := range []struct {
		offset         int64
		shape, strides []int64
		overlaps       bool
	}{
		{0, []int64{5}, []int64{6}, false},              // a diagonal
		{0, []int64{5, 12}, []int64{1, 5}, false},       // the transpose
		{59, []int64{2, 6}, []int64{-2, -10}, false},    // backwards
		{3, []int64{50}, []int64{1}, false},             // a flat slice
		{1, []int64{7, 4}, []int64{2, 14}, false},       // across the ends of rows
		{10, []int64{2, 2}, []int64{1, 2}, false},       // within a row
		{7, []int64{}, []int64{}, false},                // one element
		{0, []int64{0, 3}, []int64{1, 1}, false},        // none
		{0, []int64{10, 5, 3}, []int64{5, 1, 5}, true},  // sliding down
		{0, []int64{12, 3, 3}, []int64{5, 1, 1}, true},  // sliding across
		{10, []int64{50, 2, 2}, []int64{0, 1, 2}, true}, // broadcast
		{30, []int64{20, 20}, []int64{-1, 1}, true},     // a Toeplitz matrix
		{50, []int64{3, 3}, []int64{5, 1}, false},       // out of range
	} {
		args := operands(integer(w.offset), ints(w.shape...), ints(w.strides...))
		check(t, withParameters("TwWindowGather", nil, x, args...))
		shape := ops.ShapeOfInts(w.shape)
		for _, value := range []tensor.Shape{shape, shape[min(1, len(shape)):]} {
			if in := append(append(operands(x), args...), apply("Exp", nil, floats(value...))); !w.overlaps {
				check(t, example{op: "TwWindowScatter", in: in, plain: []int{1, 2, 3}, inPlace: true})
			}
		}
	}
	for _, picks := range operands(tensor.Of[int64](tensor.Shape{4, 1}, 0, -1, 2, 2), ints()) {
		check(t, withParameters("TwWindowCoordinates", nil, picks, integer(0), ints(5, 12), ints(1, 5), ints(12, 5)))
	}
}

func TestCorrelations(t *testing.T) {
	for _, each := range [][4]int{{20, 3, -2, 22}, {20, 3, 0, 18}, {20, 18, 0, 3}, {3, 20, -19, 22}, {5, 2, 9, 4}, {5, 2, 0, 0}} {
		in := operands(floats(each[0]), floats(each[1]), integer(int64(each[2])), integer(int64(each[3])))
		check(t, example{op: "TwCorrelate", in: in, plain: []int{2, 3}})
	}
}

func TestOpsOfNeuralNetworks(t *testing.T) {
	logits := floats(5, 4)
	check(t,
		example{op: "Softmax", in: operands(logits)},
		example{op: "LogSoftmax", in: operands(floats(7))},
		example{op: "SoftmaxCrossEntropyWithLogits", in: operands(logits, apply("Abs", nil, logits))},
		example{op: "SoftmaxCrossEntropyWithLogits", in: operands(logits, floats(4))},
		example{op: "SparseSoftmaxCrossEntropyWithLogits", in: operands(logits, ints(0, 3, 1, 1, 2))},
		example{op: "SparseSoftmaxCrossEntropyWithLogits", in: operands(logits, ints(0, 3, 1, 4, 2))},
		example{op: "L2Loss", in: operands(logits)},
		example{op: "PreventGradient", in: operands(logits)},
		example{op: "BiasAdd", in: operands(logits, floats(4))},
		example{op: "BiasAdd", attrs: ops.Attrs{"data_format": "NCHW"}, in: operands(floats(2, 3, 4), floats(3))},
		example{op: "BiasAddGrad", in: operands(floats(2, 3, 4))},
	)
}
