package strided

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/tensorwire/tensorwire/core/tensor"
)

func noise(t testing.TB, rng *rand.Rand, dtype tensor.DType, shape tensor.Shape) *tensor.Tensor {
	t.Helper()
	out, err := tensor.New(dtype, shape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(out.Release)
	_, _ = rand.NewChaCha8([32]byte{byte(rng.Uint32()), byte(rng.Uint32())}).Read(out.Bytes())
	return out
}

// randomWindow permutes, steps through and reverses the axes of a new tensor.
func randomWindow(t *testing.T, rng *rand.Rand, dtype tensor.DType, shape tensor.Shape, mayRepeat bool) Window {
	t.Helper()
	order := rng.Perm(len(shape))
	if rng.IntN(2) == 0 {
		for i := range order {
			order[i] = len(order) - 1 - i
		}
	}
	w, size := Window{Strides: make([]int, len(shape))}, 1
	for _, axis := range order {
		step := []int{1, 1, 1, 1, 1, 2, -1, 0}[rng.IntN(8)]
		if step == 0 && !mayRepeat {
			step = 1
		}
		w.Strides[axis] = step * size
		if step < 0 {
			w.Offset += (shape[axis] - 1) * size
		}
		size *= max(shape[axis]*max(step, -step), 1)
	}
	w.Tensor = noise(t, rng, dtype, tensor.Shape{size})
	return w
}

func TestCopyAgreesWithOneElementAtATime(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	dtypes := []tensor.DType{tensor.Int8, tensor.Float16, tensor.Float32, tensor.Float64, tensor.Complex128}
	shapes := []tensor.Shape{{}, {1}, {70001}, {3, 5}, {259, 301}, {5000, 3}, {2, 9000}, {7, 1, 66, 5}, {2, 3, 4, 5, 6}}
	for round := range 3 * len(dtypes) * len(shapes) {
		dtype, shape := dtypes[round%len(dtypes)], shapes[round%len(shapes)]
		dst, src := randomWindow(t, rng, dtype, shape, false), randomWindow(t, rng, dtype, shape, true)
		want, width := bytes.Clone(dst.Tensor.Bytes()), dtype.Size()
		for i := range shape.Size() {
			to, from := dst.Offset, src.Offset
			for axis, n := range shape {
				to, from, i = to+i%n*dst.Strides[axis], from+i%n*src.Strides[axis], i/n
			}
			copy(want[to*width:][:width], src.Tensor.Bytes()[from*width:])
		}
		Copy(dst, src, shape)
		if !bytes.Equal(dst.Tensor.Bytes(), want) {
			t.Fatalf("%v %v: wrong copy from strides %v to %v", dtype, shape, src.Strides, dst.Strides)
		}
	}
}

func TestExtractViewsOnlyMostOfABuffer(t *testing.T) {
	whole := noise(t, rand.New(rand.NewPCG(1, 2)), tensor.Uint8, tensor.Shape{100})
	most, _ := Extract(Window{whole, 40, []int{1}}, tensor.Shape{60})
	defer most.Release()
	if &most.Bytes()[0] != &whole.Bytes()[40] {
		t.Error("60 of 100 bytes were copied")
	}
	part, _ := Extract(Whole(most), tensor.Shape{40})
	defer part.Release()
	if !part.Exclusive() || !bytes.Equal(part.Bytes(), whole.Bytes()[40:80]) {
		t.Error("40 bytes of a view on 100 are not a copy")
	}
}

func BenchmarkTranspose(b *testing.B) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		for _, shape := range []tensor.Shape{{128, 128}, {1024, 1024}, {1000, 1000}, {4096, 4096}} {
			b.Run(dtype.String()+shape.String(), func(b *testing.B) {
				rng := rand.New(rand.NewPCG(1, 2))
				dst, src := noise(b, rng, dtype, shape), noise(b, rng, dtype, shape)
				b.SetBytes(int64(len(src.Bytes())))
				for b.Loop() {
					Copy(Whole(dst), Window{src, 0, []int{1, shape[0]}}, shape)
				}
			})
		}
	}
}
