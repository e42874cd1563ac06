package optim

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
)

// Products are converted before they are added, which keeps a compiler from fusing the two.
// So every processor gives the same bits, and replicas stay equal.

// sign is what a gradient is multiplied by.
func sign(flags ops.Attrs) float64 {
	if flags.Bool("maximize") {
		return -1
	}
	return 1
}

type sgd struct {
	sign, lr, decay, momentum, admitted float64
	first, nesterov                     bool
}

func newSGD(flags ops.Attrs, step int64, n []float64) rule {
	return &sgd{sign(flags), n[0], n[1], n[2], 1 - n[3], step == 1, flags.Bool("nesterov")}
}

func (r *sgd) singles(a arrays[float32]) { sgdFrom(r, a, r.vectors(a)) }
func (r *sgd) doubles(a arrays[float64]) { sgdFrom(r, a, 0) }

//nolint:unconvert // the conversions prevent fusing
func sgdFrom[T float](r *sgd, a arrays[T], start int) {
	gradient, p, buffer := a[0], a[1], a[2]
	sign, lr, decay, momentum, admitted := T(r.sign), T(r.lr), T(r.decay), T(r.momentum), T(r.admitted)
	decays, first, nesterov := r.decay != 0, r.first, r.nesterov
	for i := start; i < len(p); i++ {
		g := T(gradient[i] * sign)
		if decays {
			g += T(decay * p[i])
		}
		if buffer != nil {
			moving := g
			if !first {
				moving = T(momentum*buffer[i]) + T(admitted*g)
			}
			if buffer[i] = moving; nesterov {
				g += T(momentum * moving)
			} else {
				g = moving
			}
		}
		p[i] -= T(lr * g)
	}
}

// adamW holds what the step's number and the options come to.
type adamW struct{ sign, kept, admitted1, beta2, admitted2, unbias2, eps, size float64 }

func newAdamW(flags ops.Attrs, step int64, n []float64) rule {
	lr, decay, beta1, beta2, eps, t := n[0], n[1], n[2], n[3], n[4], float64(step)
	return &adamW{
		sign: sign(flags), kept: 1 - float64(lr*decay), admitted1: 1 - beta1, beta2: beta2, admitted2: 1 - beta2,
		unbias2: 1 / math.Sqrt(1-math.Pow(beta2, t)), eps: eps, size: lr / (1 - math.Pow(beta1, t)),
	}
}

func (r *adamW) singles(a arrays[float32]) { adamWFrom(r, a, r.vectors(a)) }
func (r *adamW) doubles(a arrays[float64]) { adamWFrom(r, a, 0) }

//nolint:unconvert // the conversions prevent fusing
func adamWFrom[T float](r *adamW, a arrays[T], start int) {
	gradient, p, means, squares, peaks := a[0], a[1], a[2], a[3], a[4]
	sign, kept, admitted1, beta2 := T(r.sign), T(r.kept), T(r.admitted1), T(r.beta2)
	admitted2, unbias2, eps, size := T(r.admitted2), T(r.unbias2), T(r.eps), T(r.size)
	for i := start; i < len(p); i++ {
		g := T(gradient[i] * sign)
		mean := means[i] + T(admitted1*(g-means[i]))
		square := T(beta2*squares[i]) + T(T(admitted2*g)*g)
		means[i], squares[i] = mean, square
		if peaks != nil {
			square = max(square, peaks[i])
			peaks[i] = square
		}
		p[i] = T(kept*p[i]) - T(size*mean)/(T(T(math.Sqrt(float64(square)))*unbias2)+eps)
	}
}
