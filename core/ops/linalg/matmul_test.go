package linalg

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func TestProductsInEveryFormAndShape(t *testing.T) {
	parallel.SetThreads(4)
	defer parallel.SetThreads(0)
	sizes := [][3]int{{2, 3, 2}, {0, 3, 2}, {3, 0, 2}, {1, 200, 1}, {1, 30, 20}, {20, 30, 1}, {20, 1, 30}, {9, 10, 11}, {530, 3, 490}}
	onBothBackends(t, func(t *testing.T, _ bool) {
		rng := rand.New(rand.NewPCG(1, 1))
		for _, dtype := range append(nativeDTypes[:4:4], tensor.Int32) {
			for _, s := range sizes {
				a, b := randomDense(rng, dtype, s[0], s[1]), randomDense(rng, dtype, s[1], s[2])
				want := a.times(b)
				for flags := range 8 {
					flipA, flipB, adjoint := flags&1 != 0, flags&2 != 0, flags&4 != 0
					if adjoint && !tensor.Complexes.Has(dtype) {
						continue
					}
					x, y := a, b
					if flipA {
						x = a.flipped(adjoint)
					}
					if flipB {
						y = b.flipped(adjoint)
					}
					name, attrs := "MatMul", ops.Attrs{"transpose_a": flipA, "transpose_b": flipB}
					if adjoint {
						name, attrs = "BatchMatMulV2", ops.Attrs{"adj_x": flipA, "adj_y": flipB}
					}
					expectClose(t, fmt.Sprint(dtype, attrs), mustRun(t, name, attrs, dtype, x, y)[0], want, 0)
				}
			}
		}
	})
}

func TestTiledMatrixVectorProducts(t *testing.T) {
	parallel.SetThreads(3)
	defer parallel.SetThreads(0)
	onBothBackends(t, func(t *testing.T, _ bool) {
		rng := rand.New(rand.NewPCG(2, 2))
		a, v := randomDense(rng, tensor.Float32, 801, 700), randomDense(rng, tensor.Float32, 700, 1)
		want, aT := a.times(v), a.flipped(false)
		expectClose(t, "A·v", mustRun(t, "MatMul", nil, tensor.Float32, a, v)[0], want, 0)
		expectClose(t, "Aᵀᵀ·v", mustRun(t, "MatMul", ops.Attrs{"transpose_a": true}, tensor.Float32, aT, v)[0], want, 0)
		expectClose(t, "vᵀ·Aᵀ", mustRun(t, "MatMul", ops.Attrs{"transpose_a": true}, tensor.Float32, v, aT)[0], want.flipped(false), 0)
	})
}

func TestStacksOfDotProducts(t *testing.T) {
	onBothBackends(t, func(t *testing.T, _ bool) {
		rng := rand.New(rand.NewPCG(7, 7))
		for _, dtype := range nativeDTypes {
			a, b := randomDense(rng, dtype, 3000, 1, 37), randomDense(rng, dtype, 3000, 37, 1)
			row, column := randomDense(rng, dtype, 1, 37), randomDense(rng, dtype, 37, 1)
			for _, pair := range [][2]dense{{a, b}, {row, b}, {a, column}} {
				x, y := pair[0], pair[1]
				want := x.times(y)
				expectClose(t, "x·y", mustRun(t, "BatchMatMulV2", nil, dtype, x, y)[0], want, 0)
				expectClose(t, "xᴴᴴ·y", mustRun(t, "BatchMatMulV2", ops.Attrs{"adj_x": true}, dtype, x.flipped(true), y)[0], want, 0)
				expectClose(t, "x·yᴴᴴ", mustRun(t, "BatchMatMulV2", ops.Attrs{"adj_y": true}, dtype, x, y.flipped(true))[0], want, 0)
			}
		}
	})
}

func TestZeroTimesInfinityIsNaN(t *testing.T) {
	onBothBackends(t, func(t *testing.T, _ bool) {
		a, b := dense{tensor.Shape{8, 8}, make([]complex128, 64)}, dense{tensor.Shape{8, 8}, make([]complex128, 64)}
		b.values[0] = complex(math.Inf(1), 0)
		if got := mustRun(t, "MatMul", nil, tensor.Float64, a, b)[0].values; !cmplx.IsNaN(got[8]) || got[9] != 0 {
			t.Fatalf("got %v", got[8:10])
		}
	})
}

func TestManyConcurrentProducts(t *testing.T) {
	useOpenBLAS(t)
	rng := rand.New(rand.NewPCG(3, 3))
	a, b := randomDense(rng, tensor.Float64, 3, 40, 50), randomDense(rng, tensor.Float64, 3, 50, 30)
	want := a.times(b)
	results := make([][]dense, 200)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i], _ = run(t, "BatchMatMulV2", nil, tensor.Float64, a, b) })
	}
	group.Wait()
	for _, result := range results {
		expectClose(t, "product", result[0], want, 0)
	}
}

func TestLargeProductIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	a, _ := tensor.Zeros(tensor.Float32, tensor.Shape{512, 512})
	if _, err := ops.Apply(ctx, "MatMul", nil, a.Retain(), a); status.CodeOf(err) != status.Cancelled {
		t.Fatalf("got %v", err)
	}
}

func BenchmarkMatMul(b *testing.B) {
	useOpenBLAS(b)
	for _, n := range []int{4, 8, 128, 1024} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			x := randomDense(rand.New(rand.NewPCG(4, 4)), tensor.Float32, n, n).tensor(tensor.Float32)
			defer x.Release()
			for b.Loop() {
				out, _ := ops.Apply(b.Context(), "MatMul", nil, x.Retain(), x.Retain())
				out.Release()
			}
		})
	}
}
