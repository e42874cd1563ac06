package vec

import (
	"math"
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
)

// This file has the steps of softmaxes and norms. Each takes as many elements of its other
// slices as its first has. A destination may be one of the sources.

// The kinds of code, from the slowest.
const (
	portable = iota
	avx2
	avx512
)

// level is the best that the CPU runs. Only tests lower it.
var level = portable

// What runRow computes.
const (
	rowPeak = iota
	rowSum
	rowDot
	rowSquares
	rowShift
	rowWeigh
	rowAffine
	rowMix
	rowKeep
)

const (
	// longestRun stays in the first cache, and bounds the error of a sum in float32.
	longestRun = 2048
	// keepLanes divides the lengths that rowKeep takes.
	keepLanes = 16
)

func start[T any](x []T, n int) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(x[:n])) }

// Peak returns the greatest element that is not a NaN, or -Inf.
func Peak[T Float](x []T) T {
	if level != portable {
		return T(runRow(rowPeak, x, nil, nil, nil, 0, 0, T(math.Inf(-1))))
	}
	peak := T(math.Inf(-1))
	for _, value := range x {
		if value > peak {
			peak = value
		}
	}
	return peak
}

// Sum returns the sum of x.
func Sum[T Float](x []T) T { return total(rowSum, x, x, 0) }

// Dot returns the sum of x y.
func Dot[T Float](x, y []T) T { return total(rowDot, x, y[:len(x)], 0) }

// Squares returns the sum of (x - centre)².
func Squares[T Float](x []T, centre T) T { return total(rowSquares, x, x, centre) }

func total[T Float](which int, x, y []T, centre T) T {
	sum := 0.0
	switch {
	case level != portable:
		for lo := 0; lo < len(x); lo += longestRun {
			n := min(longestRun, len(x)-lo)
			sum += runRow(which, x[lo:][:n], nil, start(y[lo:], n), nil, centre, 0, 0)
		}
	case which == rowSum:
		for _, value := range x {
			sum += float64(value)
		}
	case which == rowDot:
		for i, value := range x {
			sum += float64(value * y[i])
		}
	default:
		for _, value := range x {
			sum += float64((value - centre) * (value - centre))
		}
	}
	return T(sum)
}

// Shift sets dst to (x - a) b + c.
func Shift[T Float](dst, x []T, a, b, c T) {
	if x = x[:len(dst)]; level != portable {
		runRow(rowShift, x, start(dst, len(x)), nil, nil, a, b, c)
		return
	}
	for i, value := range x {
		dst[i] = (value-a)*b + c
	}
}

// Weigh sets dst to (x - a) b y.
func Weigh[T Float](dst, x []T, a, b T, y []T) {
	if x = x[:len(dst)]; level != portable {
		runRow(rowWeigh, x, start(dst, len(x)), start(y, len(x)), nil, a, b, 0)
		return
	}
	for i, value := range x {
		dst[i] = (value - a) * b * y[i]
	}
}

// Affine sets dst to (x - a) b y + z.
func Affine[T Float](dst, x []T, a, b T, y, z []T) {
	if x = x[:len(dst)]; level != portable {
		runRow(rowAffine, x, start(dst, len(x)), start(y, len(x)), start(z, len(x)), a, b, 0)
		return
	}
	for i, value := range x {
		dst[i] = (value-a)*b*y[i] + z[i]
	}
}

// Mix sets dst to x a + y b + c.
func Mix[T Float](dst, x []T, a T, y []T, b, c T) {
	if x = x[:len(dst)]; level != portable {
		runRow(rowMix, x, start(dst, len(x)), start(y, len(x)), nil, a, b, c)
		return
	}
	for i, value := range x {
		dst[i] = value*a + c + y[i]*b
	}
}

// Keep sets dst to x where kept is not 0, and elsewhere to other.
func Keep[T Float](dst, x []T, kept []byte, other T) {
	n := len(dst)
	if level != portable && n >= keepLanes {
		whole, last := n&^(keepLanes-1), n-keepLanes
		if runRow(rowKeep, x[:whole], start(dst, n), start(kept, n), nil, other, 0, 0); whole < n {
			runRow(rowKeep, x[last:n], start(dst[last:], keepLanes), start(kept[last:], keepLanes), nil, other, 0, 0)
		}
		return
	}
	for i, value := range x[:n] {
		dst[i] = [2]T{other, value}[min(kept[i], 1)]
	}
}

// ExpTotal sets dst to exp(x - shift), and returns the sum of that. No element may be above shift.
func ExpTotal[T Float](dst, x []T, shift T) T {
	sum := 0.0
	for lo := 0; lo < len(dst); lo += longestRun {
		to := dst[lo:min(lo+longestRun, len(dst))]
		from := x[lo:][:len(to)]
		if unsafe.Sizeof(shift) == 4 && level != portable {
			sum += float64(exponentials32(as[float32](to), as[float32](from), float32(shift)))
			continue
		}
		Shift(to, from, shift, 1, 0)
		if unsafe.Sizeof(shift) == 8 && level != portable && exponentials64() != nil {
			exponentials64().Run(len(to), start(to, len(to)), start(to, len(to)), nil, nil)
		} else {
			for i, value := range to {
				to[i] = T(Exp(float64(value)))
			}
		}
		sum += float64(Sum(to))
	}
	return T(sum)
}

var exponentials64 = sync.OnceValue(func() *cloops.Loop { return cloops.Best().Loop("Exp", "float64", 8, 8) })

// as takes a slice whose elements are known to be of type U.
func as[U, T Float](x []T) []U { return unsafe.Slice((*U)(start(x, len(x))), len(x)) }
