package conv

import (
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Where a channel has fewer elements in an image than a line holds, as after a linear layer, vectors
// run along the whole image: a row. What belongs to a channel is then repeated for each of its columns.

// mostColumns is how many of a row's are taken at a time.
const mostColumns = 512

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
	const mostRows = 32 // are summed in T, before they join a total
	plane, width, k := shape[2:].Size(), shape[1:].Size(), kernelsFor[T]()
	n, vectors, columns := len(totals)*plane, 0, new([4][mostColumns]T)
	as, bs, sums, products := &columns[0], &columns[1], &columns[2], &columns[3]
	for i := range n {
		as[i], bs[i] = centres(i / plane)
	}
	if k != nil {
		vectors = n / square * square
	}
	for row := range shape[0] {
		xs, ys := x[row*width+first*plane:][:n], y[row*width+first*plane:][:n]
		if vectors > 0 {
			k.sumRow(address(columns[:]), address(xs), address(ys), vectors)
		}
		for i := vectors; i < n; i++ {
			sums[i], products[i] = sums[i]+(xs[i]-as[i]), products[i]+(xs[i]-as[i])*(ys[i]-bs[i])
		}
		if (row+1)%mostRows != 0 && row+1 < shape[0] {
			continue
		}
		for j := range totals {
			for i := j * plane; i < (j+1)*plane; i++ {
				totals[j] = total{totals[j].sum + float64(sums[i]), totals[j].product + float64(products[i])}
			}
		}
		clear(columns[2:])
	}
}
