package random

import (
	"bytes"
	"context"
	"math"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestPhiloxGivesThePublishedAnswer(t *testing.T) {
	got := make([]uint32, 16)
	stream{key: 0x299f31d0_a4093822, low: 0x85a308d3_243f6a88, high: 0x03707344_13198a2e}.read(got)
	if want := []uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}; !slices.Equal(got[:4], want) {
		t.Errorf("got %x, want %x", got[:4], want)
	}
}

func TestVectorAndPortableWordsAgree(t *testing.T) {
	for _, low := range []uint64{0, 5 << 40, math.MaxUint32 - 7, math.MaxUint64 - 7} {
		s, got, want := stream{key: math.MaxUint64 - 9, low: low, high: 3<<32 | 4}, make([]uint32, 108), make([]uint32, 108)
		s.read(got)
		s.readPortable(want)
		if !slices.Equal(got, want) {
			t.Errorf("they differ from counter %x", low)
		}
	}
}

func TestDrawsDoNotDependOnThreads(t *testing.T) {
	defer parallel.SetThreads(0)
	for _, name := range []string{"StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2"} {
		var draws [2][]byte
		for i, threads := range []int{1, 4} {
			parallel.SetThreads(threads)
			out, err := ops.Apply(context.Background(), name, nil, tensor.Of(tensor.Shape{1}, int32(3*grain+1)),
				tensor.Of(tensor.Shape{1}, uint64(7)), tensor.Of[uint64](tensor.Shape{2}, 0, 9), tensor.Of(nil, int32(philox)))
			if err != nil {
				t.Fatal(err)
			}
			draws[i] = bytes.Clone(out.Bytes())
			out.Release()
		}
		if !bytes.Equal(draws[0], draws[1]) {
			t.Errorf("%s differs on one thread and four", name)
		}
	}
}

func TestSeededOpsGoOnAsInTensorFlow(t *testing.T) {
	op, _ := ops.Bind("RandomUniform", ops.Attrs{"dtype": tensor.Float32, "seed": int64(3), "seed2": int64(4)})
	shape := tensor.Of(tensor.Shape{1}, int32(3))
	defer shape.Release()
	for _, want := range []float32{0.94819844, 0.2204107} {
		c := ops.Call{Op: op, Args: []*tensor.Tensor{shape}}
		if c.Prepare() != nil || c.Run() != nil {
			t.Fatal("the op failed")
		}
		if got := tensor.Data[float32](c.Results[0])[2]; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		tensor.ReleaseAll(c.Results)
	}
}

func BenchmarkWords(b *testing.B) {
	words := make([]uint32, 2*chunk)
	for name, read := range map[string]func(stream, []uint32){"fastest": stream.read, "portable": stream.readPortable} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				read(stream{}, words)
			}
		})
	}
}
