package order

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// searchEven is searchRows for one row that rises about evenly, as a histogram's edges do. It works
// out each place, and comparisons then correct that. It reports whether the table is such a row.
func searchEven[T float32 | float64](out, table, values *tensor.Tensor, upper bool) bool {
	row, wanted := tensor.Data[T](table), tensor.Data[T](values)
	n := len(row)
	if table.Shape()[0] != 1 || n < 2 || n > len(wanted) {
		return false
	}
	low := float64(row[0])
	scale := float64(n-1) / (float64(row[n-1]) - low)
	for i, x := range row {
		if even := scale > 0 && math.Abs((float64(x)-low)*scale-float64(i)) < 0.25; !even {
			return false
		}
	}
	found := indicesOf(out)
	parallel.For(len(wanted), 8*searchGrain, func(first, last int) {
		row, found, low, scale, upper := row, found, low, scale, upper // in registers
		for i, x := range wanted[first:last] {
			place := len(row) // where NaNs go too
			if guess := (float64(x)-low)*scale + 1; guess < 0 {
				place = 0
			} else if guess < float64(len(row)) {
				place = int(guess)
			}
			for place < len(row) && row[place] <= x {
				place++
			}
			for place > 0 && row[place-1] >= x && (!upper || row[place-1] > x) {
				place--
			}
			found.set(first+i, place)
		}
	})
	return true
}
