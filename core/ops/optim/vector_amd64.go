//go:build goexperiment.simd

package optim

import (
	"simd/archsimd"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/vec"
)

// Each method does the leading elements as the portable loop would, and returns how many.

const lanes = 8

func splat(x float64) archsimd.Float32x8 { return archsimd.BroadcastFloat32x8(float32(x)) }

func at(x []float32, i int) *archsimd.Float32x8 {
	return (*archsimd.Float32x8)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(x)), 4*i))
}

func (r *sgd) vectors(a arrays[float32]) int {
	if !vec.Enabled() {
		return 0
	}
	defer archsimd.ClearAVXUpperBits()
	gradient, p, buffer, n := a[0], a[1], a[2], len(a[0])&^(lanes-1)
	decays, first, nesterov := r.decay != 0, r.first, r.nesterov
	sign, lr, decay, momentum, admitted := splat(r.sign), splat(r.lr), splat(r.decay), splat(r.momentum), splat(r.admitted)
	for i := 0; i < n; i += lanes {
		g, value := at(gradient, i).Mul(sign), *at(p, i)
		if decays {
			g = g.Add(decay.Mul(value))
		}
		if buffer != nil {
			moving := g
			if !first {
				moving = momentum.Mul(*at(buffer, i)).Add(admitted.Mul(g))
			}
			if *at(buffer, i) = moving; nesterov {
				g = g.Add(momentum.Mul(moving))
			} else {
				g = moving
			}
		}
		*at(p, i) = value.Sub(lr.Mul(g))
	}
	return n
}

func (r *adamW) vectors(a arrays[float32]) int {
	if !vec.Enabled() {
		return 0
	}
	defer archsimd.ClearAVXUpperBits()
	gradient, p, means, squares, peaks, n := a[0], a[1], a[2], a[3], a[4], len(a[0])&^(lanes-1)
	sign, kept, admitted1, beta2 := splat(r.sign), splat(r.kept), splat(r.admitted1), splat(r.beta2)
	admitted2, unbias2, eps, size := splat(r.admitted2), splat(r.unbias2), splat(r.eps), splat(r.size)
	for i := 0; i < n; i += lanes {
		g, mean := at(gradient, i).Mul(sign), *at(means, i)
		mean = mean.Add(admitted1.Mul(g.Sub(mean)))
		square := beta2.Mul(*at(squares, i)).Add(admitted2.Mul(g).Mul(g))
		*at(means, i), *at(squares, i) = mean, square
		if peaks != nil {
			peak := *at(peaks, i)
			square = square.Add(peak).Merge(square.Max(peak), square.IsNaN().Or(peak.IsNaN()))
			*at(peaks, i) = square
		}
		*at(p, i) = kept.Mul(*at(p, i)).Sub(size.Mul(mean).Div(square.Sqrt().Mul(unbias2).Add(eps)))
	}
	return n
}
