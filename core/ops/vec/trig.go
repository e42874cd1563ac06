package vec

import (
	"math"
	"math/bits"
)

// Package math reduces angles with too few digits of π: math.Sin(math.Pi) has only the first 14
// digits right, and larger arguments fare worse. So these reduce first, and then call it.

// Sin is the sine.
func Sin(x float64) float64 { return sine(x, 0) }

// Cos is the cosine.
func Cos(x float64) float64 { return sine(x, 1) }

// sine returns sin(x + quarters π/2).
func sine(x float64, quarters int) float64 {
	r, quadrant := reduceAngle(x)
	switch (quadrant + quarters) & 3 {
	case 0:
		return math.Sin(r)
	case 1:
		return math.Cos(r)
	case 2:
		return -math.Sin(r)
	}
	return -math.Cos(r)
}

// Tan is the tangent.
func Tan(x float64) float64 {
	r, quadrant := reduceAngle(x)
	t := r + r*r*r/3 // math.Tan drops this term while it still counts
	if math.Abs(r) > 0x1p-20 {
		t = math.Tan(r)
	}
	if quadrant&1 != 0 {
		return -1 / t
	}
	return t
}

// π/2 is the sum of these, of which the first two are exact as float64.
const (
	halfPiHi  = 0x1.921fb54442d18p+0
	halfPiMid = 0x1.1a62633145c07p-54
	halfPiLo  = math.Pi/2 - halfPiHi - halfPiMid
)

// reduceAngle returns r, about π/4 at most in size, such that x = r + quadrant π/2 modulo 2π.
func reduceAngle(x float64) (r float64, quadrant int) {
	switch a := math.Abs(x); {
	case a < math.Pi/4:
		return x, 0
	case !(a <= math.MaxFloat64):
		return math.NaN(), 0
	case a <= 0x1p40:
		n := math.RoundToEven(x * (2 / math.Pi))
		return math.FMA(-n, halfPiLo, math.FMA(-n, halfPiMid, math.FMA(-n, halfPiHi, x))), int(int64(n) & 3)
	case x < 0:
		r, quadrant = reduceFarAngle(a)
		return -r, -quadrant
	}
	return reduceFarAngle(x)
}

// twoOverPi holds the binary digits of 2/π, after a word of zeros.
var twoOverPi = [...]uint64{
	0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
	0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
	0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
	0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
	0xf0cfbc209af4361d,
}

// reduceFarAngle is Payne and Hanek's method: it multiplies x by only those digits of 2/π
// that affect the product's last two whole bits and its fraction.
func reduceFarAngle(x float64) (r float64, quadrant int) {
	raw := math.Float64bits(x)
	mantissa, exponent := raw&(1<<52-1)|1<<52, int(raw>>52)-1075
	first := uint(exponent - 2 + 64)
	digits := func(i uint) uint64 {
		return twoOverPi[first/64+i]<<(first%64) | twoOverPi[first/64+i+1]>>(64-first%64)
	}
	carried, _ := bits.Mul64(mantissa, digits(2))
	hi, lo := bits.Mul64(mantissa, digits(1))
	lo, carry := bits.Add64(lo, carried, 0)
	hi += mantissa*digits(0) + carry
	// Read as signed, the fraction is the distance to the nearest whole number.
	fractionHi, fractionLo := int64(hi<<2|lo>>62), lo<<2
	fraction := math.FMA(float64(fractionHi>>11), 0x1p-53, float64(uint64(fractionHi&0x7ff)<<42|fractionLo>>22)*0x1p-106)
	fraction += float64(fractionLo&(1<<22-1)) * 0x1p-128
	return math.FMA(fraction, halfPiHi, fraction*halfPiMid), int((hi + 1<<61) >> 62)
}
