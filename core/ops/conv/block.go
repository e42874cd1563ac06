package conv

import (
	"context"

	"github.com/tensorwire/tensorwire/core/ops/blas"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// libraryWidth and libraryRows are the sides of the blocks that go to BLAS.
const libraryWidth, libraryRows = 256, 96

// block is the part of a product that one panel serves. It sets, or adds to, the sums of count rows.
// The offsets of rows, and the sums, go on to a multiple of tileRows.
type block[T float] struct {
	sums, source, panel []T
	rows, terms         []int
	count               int
	strip               strip
	adds                bool
}

func (b *block[T]) multiply(ctx context.Context, w *workspace) {
	k := kernelsFor[T]()
	switch {
	case k == nil && b.strip.lanewise:
		b.multiplyLanes()
	case k == nil:
		b.multiplyByLibrary(ctx, w)
	case b.strip.lanewise:
		k.lanewise(address(b.sums), address(b.source), address(b.panel), b.rows, b.terms, b.adds)
	default:
		b.multiplyByTiles(k)
	}
}

// multiplyByTiles takes a last row or two singly, where that is less work than a tile that overhangs.
func (b *block[T]) multiplyByTiles(k *kernelSet) {
	tiles, tiled := k.tiles[b.strip.width/lanes-1], len(b.rows)
	if rest := b.count % tileRows; rest == 1 || rest == 2 && b.strip.width > 2*lanes {
		tiled = b.count - rest
	}
	if tiled > 0 {
		tiles.several(address(b.sums), address(b.source), address(b.panel), b.rows[:tiled], b.terms, b.adds)
	}
	if tiled < b.count {
		tiles.single(address(b.sums[tiled*b.strip.width:]), address(b.source), address(b.panel), b.rows[tiled:b.count], b.terms, b.adds)
	}
}

func (b *block[T]) multiplyLanes() {
	for i, row := range b.rows[:b.count] {
		sums := (*[lanes]T)(b.sums[i*lanes:])
		for j := 0; j < b.strip.count; j += 4 {
			var s0, s1, s2, s3 T
			for k, term := range b.terms {
				x, y := (*[4]T)(b.source[row+term+j:]), (*[4]T)(b.panel[k*lanes+j:])
				s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
			}
			if b.adds {
				s0, s1, s2, s3 = s0+sums[j], s1+sums[j+1], s2+sums[j+2], s3+sums[j+3]
			}
			sums[j], sums[j+1], sums[j+2], sums[j+3] = s0, s1, s2, s3
		}
	}
}

// multiplyByLibrary gathers a few rows at a time into a matrix.
func (b *block[T]) multiplyByLibrary(ctx context.Context, w *workspace) {
	depth, width := len(b.terms), b.strip.width
	for top := 0; top < b.count; top += libraryRows {
		rows := b.rows[top:min(top+libraryRows, b.count)]
		left, sums := sized[T](&w.left, len(rows)*depth), b.sums[top*width:][:len(rows)*width]
		for i, row := range rows {
			to := left[i*depth:][:len(b.terms)]
			for k, term := range b.terms {
				to[k] = b.source[row+term]
			}
		}
		part := sums
		if b.adds {
			part = sized[T](&w.part, len(sums))
		}
		matrix := func(data []T, stride int) blas.Matrix {
			return blas.Matrix{Data: tensor.BytesOf(data), Stride: stride, Form: blas.AsStored}
		}
		call := blas.Product{
			DType: tensor.DTypeOf[T](), M: len(rows), N: b.strip.count, K: depth,
			A: matrix(left, depth), B: matrix(b.panel, width), C: matrix(part, width),
		}
		if call.Run(ctx, 1) != nil {
			return // run reports the context's error
		}
		for i := 0; b.adds && i < len(sums); i += width {
			for j, value := range part[i:][:b.strip.count] {
				sums[i+j] += value
			}
		}
	}
}
