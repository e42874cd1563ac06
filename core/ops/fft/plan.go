package fft

import (
	"math"
	"math/cmplx"
	"slices"
	"sync"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// largestRadix is the largest prime factor that is cheaper in a pass of its
// own than through a convolution.
const largestRadix = 31

// plan is an immutable forward transform of one length.
type plan struct {
	n int
	// A length with small factors has a pass for each radix. roots[j] is exp(-2πij/n).
	radices []int
	roots   []complex128
	// Any other is a convolution with a chirp (Bluestein), done by transforms of a longer length.
	longer        *plan
	chirp, filter []complex128
	// halfRoots[j] is exp(-πij/n), for real transforms of twice the length.
	halfRoots []complex128
}

// memory gives zeroed or uninitialised numbers.
type memory func(n int) []complex128

// arena is counted memory for one call.
type arena []*tensor.Tensor

// take panics with the status when memory runs out, which becomes the kernel's error.
func (a *arena) take(n int) []complex128 {
	t, err := tensor.New(tensor.Complex128, tensor.Shape{n})
	if err != nil {
		panic(err)
	}
	*a = append(*a, t)
	return tensor.Data[complex128](t)
}

func (a *arena) release() { tensor.ReleaseAll(*a) }

// A few short plans are kept. Longer ones cost little beside their transform.
const (
	keptPlans  = 8
	keptLength = 1 << 14
)

var recent struct {
	sync.Mutex
	plans []*plan
}

// planFor returns a plan, which may live in the arena. It has halfRoots if forReals.
func planFor(n int, forReals bool, a *arena) *plan {
	if n > keptLength {
		return newPlan(n, forReals, a.take)
	}
	recent.Lock()
	defer recent.Unlock()
	var p *plan
	if i := slices.IndexFunc(recent.plans, func(p *plan) bool { return p.n == n }); i >= 0 {
		p = recent.plans[i]
		recent.plans = slices.Delete(recent.plans, i, i+1)
	} else {
		p = newPlan(n, true, func(n int) []complex128 { return make([]complex128, n) })
	}
	recent.plans = slices.Insert(recent.plans[:min(len(recent.plans), keptPlans-1)], 0, p)
	return p
}

func newPlan(n int, forReals bool, take memory) *plan {
	p := &plan{n: n}
	if forReals {
		p.halfRoots = fillRoots(take(n/2+1), 2*n)
	}
	if radices, ok := factor(n); ok {
		p.radices, p.roots = radices, fillRoots(take(n), n)
		return p
	}
	m := smoothAtLeast(2*n - 1)
	p.longer, p.chirp, p.filter = newPlan(m, false, take), take(n), take(m)
	var temporary arena
	defer temporary.release()
	pulse := temporary.take(m)
	clear(pulse)
	for j, square := 0, 0; j < n; j, square = j+1, (square+2*j+1)%(2*n) {
		p.chirp[j] = root(square, 2*n)
		pulse[j] = scaled(cmplx.Conj(p.chirp[j]), 1/float64(m))
		pulse[(m-j)%m] = pulse[j]
	}
	copy(p.filter, p.longer.passes(pulse, p.filter))
	return p
}

func factor(n int) (radices []int, ok bool) {
	for ; n%4 == 0; n /= 4 {
		radices = append(radices, 4)
	}
	for radix := 2; radix <= largestRadix; radix++ {
		for ; n%radix == 0; n /= radix {
			radices = append(radices, radix)
		}
	}
	return radices, n == 1
}

// smoothAtLeast returns the first number from n on without a prime factor above 5.
func smoothAtLeast(n int) int {
	best := math.MaxInt
	for fives := 1; fives < 2*n; fives *= 5 {
		for odd := fives; odd < 2*n; odd *= 3 {
			m := odd
			for m < n {
				m *= 2
			}
			best = min(best, m)
		}
	}
	return best
}

// root returns exp(-2πij/n) for j in [0, n), exactly on the axes.
func root(j, n int) complex128 {
	quarters := (8*j + n) / (2 * n)
	sin, cos := math.Sincos(math.Pi / 2 * float64(4*j-quarters*n) / float64(n))
	z := complex(cos, -sin)
	for range quarters {
		z = timesMinusI(z)
	}
	return z
}

// fillRoots sets table[j] to root(j, n). In a long table, most are a product of two.
func fillRoots(table []complex128, n int) []complex128 {
	const block = 1024
	for j := range min(block, len(table)) {
		table[j] = root(j, n)
	}
	for start := block; start < len(table); start += block {
		first := root(start, n)
		for j := range min(block, len(table)-start) {
			table[start+j] = first * table[j]
		}
	}
	return table
}

// room is how long forward's buffers must be.
func (p *plan) room() int {
	if p.longer != nil {
		return p.longer.n
	}
	return p.n
}

// forward transforms x[:n], overwrites both buffers, and returns the part of one that has the result.
func (p *plan) forward(x, y []complex128) []complex128 {
	if p.longer == nil {
		return p.passes(x, y)
	}
	for j, c := range p.chirp {
		x[j] *= c
	}
	clear(x[p.n:])
	// The inverse transform is the forward one between two conjugations.
	for j, z := range p.longer.passes(x, y) {
		x[j] = cmplx.Conj(z * p.filter[j])
	}
	result := p.longer.passes(x, y)[:p.n]
	for j, c := range p.chirp {
		result[j] = cmplx.Conj(result[j]) * c
	}
	return result
}
