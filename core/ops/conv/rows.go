package conv

import (
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Where a channel has fewer elements in an image than a line holds, as after a linear layer, vectors
// run along the whole image: a row. What belongs to a channel is then repeated for each of its columns.

// mostColumns is how many of a row's are taken at a time.
const mostColumns = 1024

func scaleRows[T float](y, x []T, shape tensor.Shape, e *epilogue[T]) {
	const leastRows = 32 // to repay listing the columns' formulas
	plane, width, k := shape[2:].Size(), shape[1:].Size(), kernelsFor[T]()
	parallel.For(shape[0], max(copyGrain/width, leastRows), func(lo, hi int) {
		formulas := new([3][mostColumns]T)
		centres, scales, offsets := &formulas[0], &formulas[1], &formulas[2]
		for left := 0; left < width; left += mostColumns {
			n, vectors := min(mostColumns, width-left), 0
			for i := range n {
				f := e.of((left + i) / plane)
				centres[i], scales[i], offsets[i] = f.centre, f.scale, f.offset
			}
			if k != nil {
				vectors = n / square * square
			}
			for at := lo*width + left; at < hi*width; at += width {
				dst, src, addend := y[at:][:n], x[at:][:n], e.addendFrom(at)
				if vectors > 0 {
					k.affineRow(address(dst), address(src), address(addend), address(formulas[:]), vectors, float32(e.low), float32(e.high))
				}
				for i := vectors; i < n; i++ {
					value := (src[i]-centres[i])*scales[i] + offsets[i]
					if addend != nil {
						value += addend[i]
					}
					dst[i] = min(max(value, e.low), e.high)
				}
			}
		}
	})
}

// rowTotals is channelTotals for at most mostColumns columns.
func rowTotals[T float](totals []total, shape tensor.Shape, first int, x, y []T, centres func(i int) (a, b T)) {
	const mostRows = 64 // are summed in T, before they join a total
	plane, width := shape[2:].Size(), shape[1:].Size()
	n, compiled := len(totals)*plane, cloops.Best().Fold("MomentRows", tensor.DTypeOf[T]().String())
	columns := make([]T, 4*n)
	as, bs, sums, products := columns[:n], columns[n:2*n], columns[2*n:3*n], columns[3*n:]
	for i := range n {
		as[i], bs[i] = centres(i / plane)
	}
	for top := 0; top < shape[0] && n > 0; top += mostRows {
		rows, start := min(mostRows, shape[0]-top), top*width+first*plane
		xs, ys := x[start:][:(rows-1)*width+n], y[start:][:(rows-1)*width+n]
		if compiled != 0 && chosen != nil {
			compiled.Run(tensor.BytesOf(columns), tensor.BytesOf(xs), tensor.BytesOf(ys), n, rows, width)
		} else {
			for at := 0; at < len(xs); at += width {
				for i := range n {
					sums[i], products[i] = sums[i]+(xs[at+i]-as[i]), products[i]+(xs[at+i]-as[i])*(ys[at+i]-bs[i])
				}
			}
		}
		for j := range totals {
			for i := j * plane; i < (j+1)*plane; i++ {
				totals[j] = total{totals[j].sum + float64(sums[i]), totals[j].product + float64(products[i])}
			}
		}
		clear(columns[2*n:])
	}
}
