package elementwise

import (
	"math/rand/v2"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// run applies an op, leaving the inputs with the caller.
func run(t testing.TB, name string, attrs ops.Attrs, inputs ...*tensor.Tensor) *tensor.Tensor {
	t.Helper()
	for _, input := range inputs {
		input.Retain()
	}
	out, err := ops.Apply(t.Context(), name, attrs, inputs...)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	t.Cleanup(out.Release)
	return out
}

func counting(shape tensor.Shape, step int32) *tensor.Tensor {
	values := make([]int32, shape.Size())
	for i := range values {
		values[i] = int32(i) * step
	}
	return tensor.Of(shape, values...)
}

func sourceOf(position int, in, out tensor.Shape) (element int) {
	stride := 1
	for i := 1; i <= len(in); i++ {
		element += position % out[len(out)-i] % in[len(in)-i] * stride
		position /= out[len(out)-i]
		stride *= in[len(in)-i]
	}
	return element
}

func TestBroadcastingReadsTheRightElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, 1, 2, 3, 3, 7, 33, longRow, block - 1, block + 1, 2500}
	for range 400 {
		var full tensor.Shape
		for range random.IntN(6) {
			if n := sizes[random.IntN(len(sizes))]; max(full.Size(), 1)*n < 200_000 && full.Size() > 0 {
				full = append(full, n)
			}
		}
		var shapes [2]tensor.Shape
		for i := range shapes {
			for _, n := range full[random.IntN(len(full)+1)/2:] {
				shapes[i] = append(shapes[i], []int{1, n}[random.IntN(2)])
			}
		}
		t.Run("", func(t *testing.T) {
			x, y := counting(shapes[0], 1), counting(shapes[1], 7919)
			defer x.Release()
			defer y.Release()
			out := run(t, "Sub", nil, x, y)
			for i, got := range tensor.Data[int32](out) {
				if want := int32(sourceOf(i, shapes[0], out.Shape()) - 7919*sourceOf(i, shapes[1], out.Shape())); got != want {
					t.Fatalf("%v - %v: element %d is %d, not %d", shapes[0], shapes[1], i, got, want)
				}
			}
		})
	}
}
