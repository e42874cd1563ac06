package blas

import (
	"context"
	"math"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// leastSymmetric is the side from which a symmetric product is cut into squares.
const leastSymmetric = 128

// symmetric reports whether one factor is the other's transpose.
func (p *Product) symmetric() bool {
	return &p.A.Data[0] == &p.B.Data[0] && p.A.Stride == p.B.Stride && p.M == p.N && p.A.Form != p.B.Form
}

// sharesHalf reports whether runSymmetric serves.
func (p *Product) sharesHalf() bool {
	plain := !p.Adds && p.Bias == nil && p.RowBias == nil
	return plain && (p.DType == tensor.Float32 || p.DType == tensor.Float64) && p.N >= leastSymmetric && p.symmetric()
}

// runSymmetric computes the squares on and below the diagonal, and mirrors those below.
// The ones on it are symmetric themselves, and so half the work: they come last.
func runSymmetric(ctx context.Context, p Product, threads, rounds int) error {
	// An even number of them pairs up.
	parts := 2 * int(math.Ceil(math.Sqrt(float64(threads*rounds))/2))
	side := ((p.N+parts-1)/parts + tileEdge - 1) / tileEdge * tileEdge
	var corners [][2]int
	for top := 0; top < p.N; top += side {
		for left := 0; left < top; left += side {
			corners = append(corners, [2]int{top, left})
		}
	}
	for top := 0; top < p.N; top += side {
		corners = append(corners, [2]int{top, top})
	}
	grain := 1
	if threads < parallel.Threads() {
		grain = (len(corners) + threads - 1) / threads
	}
	parallel.For(len(corners), grain, func(lo, hi int) {
		for i := lo; i < hi && ctx.Err() == nil; i++ {
			top, left := corners[i][0], corners[i][1]
			tile := p.Tile(top, left, side, side)
			if tile.runTile(); left < top {
				p.mirror(top, left, side)
			}
		}
	})
	return ctx.Err()
}

// mirror copies what a square of a result of float32 or float64 has below the diagonal to above it.
func (p *Product) mirror(top, left, side int) {
	if bottom := min(top+side, p.N); p.DType == tensor.Float32 {
		mirror(View[float32](p.C.Data), p.C.Stride, top, bottom, left, left+side)
	} else {
		mirror(View[float64](p.C.Data), p.C.Stride, top, bottom, left, left+side)
	}
}

func mirror[T any](c []T, stride, top, bottom, left, right int) {
	const block = 16
	for ; top < bottom; top += block {
		end := min(top+block, bottom)
		for j := left; j < min(right, end); j++ {
			for i := max(top, j+1); i < end; i++ {
				c[j*stride+i] = c[i*stride+j]
			}
		}
	}
}
