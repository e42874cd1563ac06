// Names for code that is written once for both kinds of float. They follow BITS, which is 32 or 64.

#define OF_TYPE(single, double) JOIN(OF_TYPE_, BITS)(single, double)
#define OF_TYPE_32(single, double) single
#define OF_TYPE_64(single, double) double

typedef uint32 words32 __attribute__((vector_size(BYTES)));
typedef uint64 words64 __attribute__((vector_size(BYTES)));

// R is the element, V a vector of those, and U one of their bits. N gives a name for each kind.
#define R JOIN(float, BITS)
#define V JOIN(floats, BITS)
#define U JOIN(words, BITS)
#define N(name) JOIN(name##_float, BITS)
#define Pair N(pair)
#define SUFFIX OF_TYPE(ps, pd)
#define LANES (BYTES * 8 / BITS)

#define FRACTION OF_TYPE(23, 52)
#define BIAS OF_TYPE(127, 1023)
#define SMALLEST OF_TYPE(0x1p-126, 0x1p-1022)
// Adding ROUNDER leaves the nearest integer, plus BIAS, in the low bits.
#define ROUNDER OF_TYPE(0x1.8p23 + 127, 0x1.8p52 + 1023)
// Adding SIXTEENTHS leaves the nearest number of sixteenths there.
#define SIXTEENTHS K(OF_TYPE(0x1.8p19, 0x1.8p48))
#define INF __builtin_inf()
#define NOT_A_NUMBER __builtin_nan("")

// K is a number in every lane.
#define K(x) INTRINSIC(set1)((R)(x))
#define load(at) INTRINSIC(loadu)(at)
#define store(at, x) INTRINSIC(storeu)(at, x)
// These round once: a b + c, a b - c and c - a b.
#define mul_add(a, b, c) INTRINSIC(fmadd)(a, b, c)
#define mul_sub(a, b, c) INTRINSIC(fmsub)(a, b, c)
#define less_product(a, b, c) INTRINSIC(fnmadd)(a, b, c)
#define root(x) INTRINSIC(sqrt)(x)
#define floored(x) rounded(x, _MM_FROUND_TO_NEG_INF)
// These give x if either is NaN.
#define at_most(x, limit) INTRINSIC(min)(limit, x)
#define at_least(x, limit) INTRINSIC(max)(limit, x)
#define within(x, limit) at_least(at_most(x, K(limit)), K(-(limit)))

#define sign_of(x) ((U)(x) & (U)K(-0.0))
#define magnitude(x) ((V)((U)(x) & ~(U)K(-0.0)))
// with_sign takes a y that has no sign, or has that of x already.
#define with_sign(y, x) ((V)((U)(y) | sign_of(x)))

#define below(a, b) compare(a, _CMP_LT_OQ, b)
#define not_below(a, b) compare(a, _CMP_NLT_UQ, b)
#define equal(a, b) compare(a, _CMP_EQ_OQ, b)
#define unordered(a, b) compare(a, _CMP_UNORD_Q, b)
#define any(mask) (lanes_of(mask) != 0)
#define all(mask) (lanes_of(mask) == (1u << LANES) - 1)

#define polynomial(x, fit) N(polynomial_of)(x, fit, sizeof(fit) / sizeof *(fit))

#define LN2 0.693147180559945309417
#define LOG2_E 1.442695040888963407360
// The product of LN2_HI and any exponent is exact.
#define LN2_HI OF_TYPE(0x1.62e4p-1, 0x1.62e42feep-1)
#define LN2_LO OF_TYPE(1.428606820309417232e-6, 1.908214929270587816e-10)
#define SQRT_HALF 0.707106781186547524401
#define HALF_PI_HI 0x1.921fb54442d18p+0
#define HALF_PI_MID 0x1.1a62633145c07p-54
