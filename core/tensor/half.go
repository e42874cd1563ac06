package tensor

import "math"

// Float32 widens h exactly.
func (h F16) Float32() float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude >= 0x7c00:
		return math.Float32frombits(sign | 0x7f800000 | magnitude<<13)
	case magnitude < 0x0400:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<13 + (127-15)<<23))
}

// ToF16 rounds f to the nearest half, ties to even.
func ToF16(f float32) F16 {
	bits := math.Float32bits(f)
	sign, magnitude := F16(bits>>16&0x8000), bits&0x7fffffff
	switch {
	case magnitude > 0x7f800000:
		return sign | 0x7e00
	case magnitude >= (127+16)<<23:
		return sign | 0x7c00
	case magnitude < (127-14)<<23:
		// Adding 0.5 leaves the count of 2^-24 steps, rounded, in the low bits.
		return sign | F16(math.Float32bits(math.Float32frombits(magnitude)+0.5)-math.Float32bits(0.5))
	}
	magnitude -= (127 - 15) << 23
	return sign | F16((magnitude+0xfff+magnitude>>13&1)>>13)
}

// Float32 widens b exactly.
func (b BF16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// ToBF16 rounds f to the nearest bfloat16, ties to even.
func ToBF16(f float32) BF16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > 0x7f800000 {
		return BF16(bits>>16 | 0x40)
	}
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Widen sets to from the elements of t, which has a dtype of Halves, starting at element lo.
func (t *Tensor) Widen(lo int, to []float32) {
	if t.dtype == BFloat16 {
		for i, b := range Data[BF16](t)[lo:][:len(to)] {
			to[i] = b.Float32()
		}
		return
	}
	for i, h := range Data[F16](t)[lo:][:len(to)] {
		to[i] = h.Float32()
	}
}

// Narrow is the reverse of Widen. It rounds to nearest.
func (t *Tensor) Narrow(lo int, from []float32) {
	bits := Data[uint16](t)[lo:][:len(from)]
	for i, f := range from {
		if t.dtype == BFloat16 {
			bits[i] = uint16(ToBF16(f))
		} else {
			bits[i] = uint16(ToF16(f))
		}
	}
}
