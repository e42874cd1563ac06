// Arithmetic on vectors of integers that compilers do badly. Each takes the elements' bytes, and any vector as Words.

typedef VECTOR(uint64) Words;
typedef VECTOR(uint16) Shorts;

INLINE Words byte_products(Words x, Words y) {
	Shorts a = (Shorts)x, b = (Shorts)y;
	return (Words)((a * b & 0xff) | (a >> 8) * (b & 0xff00));
}

// signs_of has all ones in the negative elements.
INLINE Words signs_of(Words x, int bytes) {
	return bytes == 1 ? (Words)((VECTOR(int8))x < 0) : bytes == 2 ? (Words)((VECTOR(int16))x < 0)
		: bytes == 4 ? (Words)((VECTOR(int32))x < 0) : (Words)((VECTOR(int64))x < 0);
}

// By one divisor of 2 or more, an integer is divided by multiplying (Granlund and Montgomery, 1994).
struct divisor {
	uint64 factor;
	int shift;
};

INLINE struct divisor divisor_of(uint64 d, int bytes) {
	int shift = 63 - __builtin_clzll(d - 1);
	if (bytes == 1) return (struct divisor){0x10000 / (uint32)d + 1, 0};
	if (bytes == 8) return (struct divisor){((unsigned __int128)((uint64)1 << shift) << 64) / d + 1, shift};
	return (struct divisor){((uint64)1 << (8 * bytes + shift)) / d + 1, shift};
}

// quotients takes bytes, or wider elements that have no top bit.
INLINE Words quotients(Words x, struct divisor d, int bytes) {
	Shorts shorts = (Shorts)x, factor = (Shorts){0} + (uint16)d.factor;
	if (bytes == 1) return (Words)((Shorts)ON_INTEGERS(mulhi_epu16, shorts & 0xff, factor) | (Shorts)ON_INTEGERS(mulhi_epu16, shorts >> 8, factor) << 8);
	if (bytes == 2) return (Words)((Shorts)ON_INTEGERS(mulhi_epu16, shorts, factor) >> d.shift);
	// mul_epu32 multiplies the low halves of Words.
	Words by = (Words){0} + d.factor, low = (Words)ON_INTEGERS(mul_epu32, x, by) >> 32, high = (Words)ON_INTEGERS(mul_epu32, x >> 32, by);
	if (bytes == 4) return (Words)((VECTOR(uint32))(low | (high & 0xffffffff00000000)) >> d.shift);
	Words middle = high + low, other = (Words)ON_INTEGERS(mul_epu32, x, by >> 32) + (middle & 0xffffffff);
	return ((Words)ON_INTEGERS(mul_epu32, x >> 32, by >> 32) + (middle >> 32) + (other >> 32)) >> d.shift;
}
