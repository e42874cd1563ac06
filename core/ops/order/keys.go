package order

import (
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/tensor"
)

type (
	// word holds the bits of an element of any real dtype.
	word interface {
		uint8 | uint16 | uint32 | uint64
	}
	// key is an unsigned number that is ordered as its element is.
	key interface{ uint32 | uint64 }
)

// direction is the order to sort in.
type direction uint8

const (
	ascending     direction = iota // NaNs last
	descending                     // NaNs last
	greatestFirst                  // descending, with NaNs first
)

// codec maps elements to keys. Both zeros have one key, as have all NaNs.
type codec[K key] struct {
	// flip is the bits to invert first: for an integer, that gives its key.
	flip K
	// For floats: the sign bit, the bits of infinity, and the key of NaNs.
	sign, inf, nan K
}

func codecOf[K key](dtype tensor.DType, way direction) codec[K] {
	sign := K(1) << (8*dtype.Size() - 1)
	if !tensor.Floats.Has(dtype) {
		var c codec[K]
		if tensor.Signed.Has(dtype) {
			c.flip = sign
		}
		if way != ascending {
			c.flip ^= sign<<1 - 1
		}
		return c
	}
	c := codec[K]{sign: sign, inf: K(dtype.Infinity()), nan: sign + K(dtype.Infinity()) + 1}
	if way != ascending {
		c.flip = sign
	}
	if way == greatestFirst {
		c.nan = sign - c.inf - 1
	}
	return c
}

func (c codec[K]) isFloat() bool { return c.sign != 0 }

// isNaN takes an element's bits.
func (c codec[K]) isNaN(bits K) bool { return c.sign != 0 && bits&^c.sign > c.inf }

// key puts a float as far below or above the sign bit as its magnitude says.
func (c codec[K]) key(bits K) K {
	bits ^= c.flip
	if c.sign == 0 {
		return bits
	}
	k := c.sign + bits
	if bits >= c.sign {
		k = c.sign<<1 - bits
	}
	if bits&^c.sign > c.inf {
		k = c.nan
	}
	return k
}

// encode makes keys of elements that lie stride apart. It reports whether any
// of them is a NaN or a negative zero, which decode cannot give back.
func encode[W word, K key](keys []K, x []W, stride int, c codec[K]) (lossy bool) {
	if !c.isFloat() {
		for i := range keys {
			keys[i] = K(x[i*stride]) ^ c.flip
		}
		return false
	}
	if stride == 1 {
		var done int
		done, lossy = encodeVectors(keys, x, c)
		keys, x = keys[done:], x[done:]
	}
	top := 8*unsafe.Sizeof(W(0)) - 1
	for i := range keys { // c.key without a branch on the sign, which no CPU could predict
		bits := K(x[i*stride])
		magnitude, negative := bits&^c.sign, -((bits ^ c.flip) >> top)
		keys[i] = c.sign + (magnitude ^ negative) - negative
		if magnitude > c.inf {
			keys[i], lossy = c.nan, true
		} else if bits == c.sign {
			lossy = true
		}
	}
	return lossy
}

// decode undoes encode. keys may be the memory of x.
func decode[W word, K key](x []W, stride int, keys []K, c codec[K]) {
	if !c.isFloat() {
		for i, k := range keys {
			x[i*stride] = W(k ^ c.flip)
		}
		return
	}
	if stride == 1 {
		done := decodeVectors(x, keys, c)
		keys, x = keys[done:], x[done:]
	}
	top := 8*unsafe.Sizeof(K(0)) - 1
	var reversed K
	if c.flip != 0 {
		reversed = ^reversed
	}
	for i, k := range keys {
		signed := ((k - c.sign) ^ reversed) - reversed
		negative := -(signed >> top)
		x[i*stride] = W((signed ^ negative) - negative | c.sign&negative)
	}
}

// specials returns where the zeros and the NaNs begin among sorted keys.
func (c codec[K]) specials(keys []K) (zeros, nans int) {
	zeros, _ = slices.BinarySearch(keys, c.sign)
	nans, _ = slices.BinarySearch(keys, c.nan)
	return zeros, nans
}

// restore copies x's zeros and NaNs over the decoded ones, which begin at the
// given positions, so that they keep their signs and their order. It returns the next positions.
func restore[W word, K key](sorted []W, stride int, x []W, from lanes, zeros, nans int, c codec[K]) (int, int) {
	for i := range from.n {
		if bits := x[i*from.stride]; K(bits)&^c.sign == 0 {
			sorted[zeros*stride] = bits
			zeros++
		} else if c.isNaN(K(bits)) {
			sorted[nans*stride] = bits
			nans++
		}
	}
	return zeros, nans
}

// as views the start of a slice as another type that is no larger.
func as[To, From any](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}
