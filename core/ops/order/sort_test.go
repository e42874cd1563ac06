package order

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// distributions are the inputs that send a radix sort down its different paths.
var distributions = map[string]func(r *rand.Rand, i int) float64{
	"normal":   func(r *rand.Rand, _ int) float64 { return r.NormFloat64() },
	"few":      func(r *rand.Rand, _ int) float64 { return float64(r.IntN(3)) },
	"constant": func(*rand.Rand, int) float64 { return 7 },
	"falling":  func(_ *rand.Rand, i int) float64 { return float64(-i) },
	"any bits": func(r *rand.Rand, _ int) float64 { return math.Float64frombits(r.Uint64()) },
	"clusters": func(r *rand.Rand, _ int) float64 { return float64(r.IntN(2)) + math.Ldexp(r.Float64(), -r.IntN(50)) },
	"unsampled": func(r *rand.Rand, i int) float64 {
		if i%sampleStep == 0 {
			return -1e30
		}
		return 1 + r.Float64()
	},
	"special": func(r *rand.Rand, _ int) float64 {
		return math.Copysign([]float64{0, math.NaN(), math.Inf(1), r.Float64()}[r.IntN(4)], r.NormFloat64())
	},
}

func draw[T float32 | float64](name string, n int) []T {
	next, random, values := distributions[name], rand.New(rand.NewPCG(1, uint64(n))), make([]T, n)
	for i := range values {
		values[i] = T(next(random, i))
	}
	return values
}

func TestSortsAreStable(t *testing.T) {
	parallel.SetThreads(3)
	defer parallel.SetThreads(0)
	for name := range distributions {
		t.Run(name, func(t *testing.T) {
			for _, n := range []int{1, 3, 7, insertionLength, insertionLength + 1, 300, 5000} {
				for _, way := range []direction{ascending, descending, greatestFirst} {
					checkSort(t, draw[float32](name, n), way)
					checkSort(t, draw[float64](name, n), way)
				}
			}
			checkSort(t, draw[float32](name, cacheLength+1), descending)
			checkSort(t, draw[float64](name, 2*cacheLength+77), ascending)
		})
	}
}

// checkSort checks that the positions are strictly ordered by value and then
// position, which only the one stable order is, and that the values follow them.
func checkSort[T float32 | float64](t *testing.T, values []T, way direction) {
	t.Helper()
	x := tensor.Of(tensor.Shape{len(values)}, values...)
	result, _ := sorted(x, 0, way, false)
	positions, _ := sorted(x, 0, way, true)
	defer tensor.ReleaseAll([]*tensor.Tensor{x, result, positions})
	order, size := tensor.Data[int64](positions), x.DType().Size()
	for i, position := range order {
		if !slices.Equal(result.Bytes()[i*size:][:size], x.Bytes()[int(position)*size:][:size]) {
			t.Fatalf("%d %v, direction %d: value %d is not that of its position", len(values), x.DType(), way, i)
		}
		if i == 0 {
			continue
		}
		a, b := float64(values[order[i-1]]), float64(values[position])
		comparison := cmp.Compare(a, b) // NaNs are least
		if anyNaN := math.IsNaN(a) || math.IsNaN(b); anyNaN && way != greatestFirst || !anyNaN && way != ascending {
			comparison = -comparison
		}
		if cmp.Or(comparison, cmp.Compare(order[i-1], position)) >= 0 {
			t.Fatalf("%d %v, direction %d: %v at %d precedes %v at %d", len(values), x.DType(), way, a, order[i-1], b, position)
		}
	}
}

func TestMergesInTheMemoryOfARun(t *testing.T) {
	parallel.SetThreads(3)
	defer parallel.SetThreads(0)
	const n, foreign = 220_000, 90_000
	sortOf := func(values []float64) *tensor.Tensor {
		out, _ := ops.Apply(t.Context(), "TwSort", nil, tensor.Of(tensor.Shape{len(values)}, values...))
		return out
	}
	for _, name := range []string{"normal", "special", "falling"} {
		for _, start := range []int64{0, foreign / 2, foreign} {
			run, before, after := sortOf(draw[float64](name, n)), sortOf(draw[float64](name, foreign-7)), sortOf(draw[float64](name, 7))
			own, memory := tensor.Data[float64](run)[start:][:n-foreign], &run.Bytes()[0]
			want := sortOf(slices.Concat(tensor.Data[float64](before), own, tensor.Data[float64](after)))
			cuts := tensor.Of(tensor.Shape{3, 1, 3}, 0, 0, foreign-7, 0, start, start+n-foreign, 0, 0, 7)
			got, err := ops.Apply(t.Context(), "TwMerge", ops.Attrs{"index": int64(1), "whole": true},
				cuts, tensor.Of[int64](tensor.Shape{1}, n), before, run, after)
			if err != nil || &got.Bytes()[0] != memory || !slices.Equal(got.Bytes(), want.Bytes()) {
				t.Errorf("%s from %d: it is wrong or elsewhere, with error %v", name, start, err)
			}
			tensor.ReleaseAll([]*tensor.Tensor{got, want})
		}
	}
}

func BenchmarkSort(b *testing.B) {
	for _, shape := range []tensor.Shape{{1 << 20}, {1 << 24}, {1024, 1024}, {4096, 4096}} {
		n := shape.Size()
		for _, x := range []*tensor.Tensor{tensor.Of(shape, draw[float32]("normal", n)...), tensor.Of(shape, draw[float64]("normal", n)...)} {
			for _, name := range []string{"TwSort", "TwArgSort"} {
				b.Run(fmt.Sprintf("%s/%v/%v", name, x.DType(), []int(shape)), func(b *testing.B) {
					for b.Loop() {
						out, _ := ops.Apply(b.Context(), name, nil, x.Retain())
						out.Release()
					}
				})
			}
			x.Release()
		}
	}
}
