package fft

import "math/cmplx"

func timesMinusI(z complex128) complex128        { return complex(imag(z), -real(z)) }
func scaled(z complex128, by float64) complex128 { return complex(real(z)*by, imag(z)*by) }

type vectorPass func(x, y, roots []complex128, stride int)

// These are nil unless the CPU can run them. vectorPasses is by radix, for strides above 1.
var (
	vectorPasses     [6]vectorPass
	vectorFirstPass4 func(x, y, roots []complex128)
)

// passes runs Stockham's self-sorting algorithm, back and forth between x and y.
//
// Before a pass, x interleaves `stride` sequences that are still to be
// transformed. The pass cuts each into `radix` parts, combines the elements
// that are a part's length apart, and leaves radix times as many sequences.
func (p *plan) passes(x, y []complex128) []complex128 {
	x, y = x[:p.n], y[:p.n]
	stride := 1
	for _, radix := range p.radices {
		switch {
		case stride > 1 && radix < len(vectorPasses) && vectorPasses[radix] != nil:
			vectorPasses[radix](x, y, p.roots, stride)
		case radix == 4 && p.n > 4 && vectorFirstPass4 != nil:
			vectorFirstPass4(x, y, p.roots)
		case radix == 4 && stride == 1:
			firstPass4(x, y, p.roots)
		case radix == 4:
			pass4(x, y, p.roots, stride)
		case radix == 2:
			pass2(x, y, p.roots, stride)
		case radix == 3:
			pass3(x, y, p.roots, stride)
		case radix == 5:
			pass5(x, y, p.roots, stride)
		default:
			passOdd(x, y, p.roots, stride, radix)
		}
		x, y, stride = y, x, stride*radix
	}
	return x
}

func pass2(x, y, roots []complex128, stride int) {
	part := len(x) / 2
	for at := 0; at < part; at += stride {
		w := roots[at]
		x1, y0, y1 := x[at+part:][:stride], y[2*at:][:stride], y[2*at+stride:][:stride]
		for q, a := range x[at:][:stride] {
			y0[q], y1[q] = a+x1[q], (a-x1[q])*w
		}
	}
}

func pass3(x, y, roots []complex128, stride int) {
	const sin60 = 0.86602540378443864676
	part := len(x) / 3
	for at := 0; at < part; at += stride {
		w1, w2 := roots[at], roots[2*at]
		x1, x2 := x[at+part:][:stride], x[at+2*part:][:stride]
		y0, y1, y2 := y[3*at:][:stride], y[3*at+stride:][:stride], y[3*at+2*stride:][:stride]
		for q, a := range x[at:][:stride] {
			sum := x1[q] + x2[q]
			even, odd := a-scaled(sum, 0.5), timesMinusI(scaled(x1[q]-x2[q], sin60))
			y0[q], y1[q], y2[q] = a+sum, (even+odd)*w1, (even-odd)*w2
		}
	}
}

// firstPass4 is pass4 for a stride of 1, where its inner loop would be all overhead.
func firstPass4(x, y, roots []complex128) {
	part := len(x) / 4
	x1, x2, x3 := x[part:][:part], x[2*part:][:part], x[3*part:][:part]
	for at, a := range x[:part] {
		s0, d0, s1, d1 := a+x2[at], a-x2[at], x1[at]+x3[at], timesMinusI(x1[at]-x3[at])
		out := (*[4]complex128)(y[4*at:])
		out[0], out[1], out[2], out[3] = s0+s1, (d0+d1)*roots[at], (s0-s1)*roots[2*at], (d0-d1)*roots[3*at]
	}
}

func pass4(x, y, roots []complex128, stride int) {
	part := len(x) / 4
	for at := 0; at < part; at += stride {
		w1, w2, w3 := roots[at], roots[2*at], roots[3*at]
		x0, x1, x2, x3 := x[at:][:stride], x[at+part:][:stride], x[at+2*part:][:stride], x[at+3*part:][:stride]
		out := y[4*at:]
		y0, y1, y2, y3 := out[:stride], out[stride:][:stride], out[2*stride:][:stride], out[3*stride:][:stride]
		if at == 0 { // the roots are 1
			for q, a := range x0 {
				s0, d0, s1, d1 := a+x2[q], a-x2[q], x1[q]+x3[q], timesMinusI(x1[q]-x3[q])
				y0[q], y1[q], y2[q], y3[q] = s0+s1, d0+d1, s0-s1, d0-d1
			}
			continue
		}
		for q, a := range x0 {
			s0, d0, s1, d1 := a+x2[q], a-x2[q], x1[q]+x3[q], timesMinusI(x1[q]-x3[q])
			y0[q] = s0 + s1
			y2[q] = (s0 - s1) * w2
			y1[q] = (d0 + d1) * w1
			y3[q] = (d0 - d1) * w3
		}
	}
}

const (
	cos72, sin72   = 0.30901699437494742410, 0.95105651629515357212
	cos144, sin144 = -0.80901699437494742410, 0.58778525229247312917
)

func pass5(x, y, roots []complex128, stride int) {
	part := len(x) / 5
	for at := 0; at < part; at += stride {
		w1, w2, w3, w4 := roots[at], roots[2*at], roots[3*at], roots[4*at]
		for q := range stride {
			i, o := at+q, 5*at+q
			a, b, c, d, e := x[i], x[i+part], x[i+2*part], x[i+3*part], x[i+4*part]
			s1, d1, s2, d2 := b+e, timesMinusI(b-e), c+d, timesMinusI(c-d)
			y[o] = a + s1 + s2
			even, odd := a+scaled(s1, cos72)+scaled(s2, cos144), scaled(d1, sin72)+scaled(d2, sin144)
			y[o+stride], y[o+4*stride] = (even+odd)*w1, (even-odd)*w4
			even, odd = a+scaled(s1, cos144)+scaled(s2, cos72), scaled(d1, sin144)-scaled(d2, sin72)
			y[o+2*stride], y[o+3*stride] = (even+odd)*w2, (even-odd)*w3
		}
	}
}

// passOdd is pass5 for any odd radix.
func passOdd(x, y, roots []complex128, stride, radix int) {
	part, half := len(x)/radix, radix/2
	var turns [largestRadix]complex128
	for j := range radix {
		turns[j] = cmplx.Conj(roots[j*part])
	}
	var sums, differences [largestRadix/2 + 1]complex128
	for at := 0; at < part; at += stride {
		for q := range stride {
			i, o := at+q, radix*at+q
			total := x[i]
			for j := 1; j <= half; j++ {
				a, b := x[i+j*part], x[i+(radix-j)*part]
				sums[j], differences[j] = a+b, timesMinusI(a-b)
				total += sums[j]
			}
			y[o] = total
			for k := 1; k <= half; k++ {
				even, odd, turn := x[i], complex128(0), 0
				for j := 1; j <= half; j++ {
					if turn += k; turn >= radix {
						turn -= radix
					}
					even += scaled(sums[j], real(turns[turn]))
					odd += scaled(differences[j], imag(turns[turn]))
				}
				y[o+k*stride], y[o+(radix-k)*stride] = (even+odd)*roots[k*at], (even-odd)*roots[(radix-k)*at]
			}
		}
	}
}
