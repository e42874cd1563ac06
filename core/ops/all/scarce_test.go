package all

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Kernels that need temporaries may run out of memory at any of them. They must
// then say so, free the rest and leave their inputs fit to be run again.
func TestKernelsSurviveScarceMemory(t *testing.T) {
	halves := make([]tensor.F16, 24)
	for i := range halves {
		halves[i] = tensor.ToF16(float32(i * 7 % 5))
	}
	matrix, cube := tensor.Of(tensor.Shape{4, 6}, halves...), tensor.Of(tensor.Shape{2, 3, 4}, halves...)
	vector := tensor.Of(tensor.Shape{24}, halves...)
	one, ends := tensor.Of[int32](nil, 1), tensor.Of[int32](tensor.Shape{2}, 0, 2)
	labels := tensor.Of[int64](tensor.Shape{4}, 0, 5, 2, 2)
	scalar := tensor.Of(nil, 2.0)
	defer tensor.ReleaseAll([]*tensor.Tensor{scalar, matrix, cube, vector, one, ends, labels})
	for name, args := range map[string][]*tensor.Tensor{
		"Mean": {cube, ends}, "ArgMax": {cube, one}, "Cumsum": {cube, one},
		"TwSort": {cube}, "TwArgSort": {cube}, "TopKV2": {cube, one}, "Where": {cube}, "TwIsIn": {cube, vector},
		"TwUniqueAll": {cube}, "TwUniqueCounts": {cube}, "TwUniqueValues": {cube}, "UniqueWithCounts": {vector},
		"TwNorm": {cube, scalar, scalar}, "TwNormGrad": {cube, cube, scalar},
		"Softmax": {cube}, "LogSoftmax": {cube}, "L2Loss": {cube}, "BiasAddGrad": {cube},
		"SoftmaxCrossEntropyWithLogits": {matrix, matrix}, "SparseSoftmaxCrossEntropyWithLogits": {matrix, labels},
	} {
		t.Run(name, func(t *testing.T) { runWithEveryLimit(t, name, args) })
	}
}

func runWithEveryLimit(t *testing.T, name string, args []*tensor.Tensor) {
	defer tensor.SetLimit(0)
	apply := func() ([]*tensor.Tensor, error) {
		for _, arg := range args {
			arg.Retain()
		}
		return ops.ApplyAll(t.Context(), name, nil, args...)
	}
	want, err := apply()
	if err != nil {
		t.Fatal(err)
	}
	defer tensor.ReleaseAll(want)
	before := tensor.LiveBytes()
	for room := int64(0); ; room += 2 {
		tensor.SetLimit(before + room)
		got, err := apply()
		same := slices.EqualFunc(got, want, func(a, b *tensor.Tensor) bool { return bytes.Equal(a.Bytes(), b.Bytes()) })
		tensor.ReleaseAll(got)
		switch leaked := tensor.LiveBytes() - before; {
		case leaked != 0:
			t.Fatalf("with room for %d bytes, %d leaked", room, leaked)
		case err == nil && same:
			return
		case status.CodeOf(err) != status.ResourceExhausted:
			t.Fatalf("with room for %d bytes: wrong results, error %v", room, err)
		}
	}
}
