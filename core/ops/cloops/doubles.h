// The functions that are computed in float64. With single, the arguments are float32s, and the result
// need be good to only 31 bits, so that rounding it to a float32 is nearly always right.

#define fitted(x, name) (single ? polynomial(x, name##_fit_short) : polynomial(x, name##_fit_float64))

// A pair is hi + lo, where lo is far smaller.
typedef struct {
	V hi, lo;
} pair;

// ordered_sum takes an a that is zero, or not smaller than b.
INLINE pair ordered_sum(V a, V b) {
	V sum = a + b;
	return (pair){sum, b - (sum - a)};
}

INLINE pair product(V a, V b) {
	V hi = a * b;
	return (pair){hi, mul_sub(a, b, hi)};
}

// atanh_series returns 2 atanh(s) / s, for the s that is (m - 1) / (m + 1) of a split number.
INLINE V atanh_series(V s, int fine) {
	V z = s * s;
	return mul_add(fine ? polynomial(z, log_fit_powers) : polynomial(z, log_fit_short), z, K(2));
}

// short_log returns the logarithm to a base in which those of 2 and e are given.
INLINE V short_log(V x, double of_two, double of_e, int fine) {
	V n, m = N(split_any)(x, &n), s = (m - K(1)) / (m + K(1));
	return mul_add(s * K(of_e), atanh_series(s, fine), n * K(of_two));
}

// long_log takes each of those as two numbers. The first for 2 is as short as LN2_HI.
INLINE V long_log(V x, double two_hi, double two_lo, double e_hi, double e_lo) {
	V n, f = N(split_any)(x, &n) - K(1);
	pair half_square = product(f * K(0.5), f), lead = ordered_sum(f, -half_square.hi), part = product(lead.hi, K(e_hi));
	V rest = mul_add(lead.lo - half_square.lo + N(beyond_square)(f, half_square.hi), K(e_hi), mul_add(lead.hi, K(e_lo), part.lo));
	pair sum = ordered_sum(n * K(two_hi), part.hi);
	return pick(below(magnitude(n), K(INF)), sum.hi + (sum.lo + mul_add(n, K(two_lo), rest)), n);
}

INLINE V wide_log2(V x, int single) {
	return single ? short_log(x, 1, LOG2_E, 0) : long_log(x, 1, 0, 0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56);
}

INLINE V wide_log10(V x, int single) {
	if (single) return short_log(x, 0.301029995663981195214, 0.434294481903251827651, 0);
	return long_log(x, 0x1.34413508p-2, 1.1451100898021838e-10, 0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57);
}

// Below this, x is a short enough answer for a function that is x + O(x³).
#define LINEAR K(0x1p-16)
// Above this, x² + 1 rounds to x².
#define VAST K(0x1p28)

INLINE V wide_asinh(V x, int single) {
	V a = magnitude(x), length = root(mul_add(a, a, K(1)));
	if (single) return with_sign(pick(below(a, LINEAR), a, short_log(a + length, LN2, 1, 0)), x);
	Mask vast = below(VAST, a);
	return with_sign(N(log1p_times)(pick(vast, a - K(1), mul_add(a, a / (length + K(1)), a)), pick(vast, K(1), K(0))), x);
}

INLINE V wide_acosh(V x, int single) {
	x = pick(below(x, K(1)), K(NOT_A_NUMBER), x);
	if (single) return short_log(x + root(mul_sub(x, x, K(1))), LN2, 1, 0);
	V t = x - K(1);
	Mask vast = below(VAST, x);
	return N(log1p_times)(pick(vast, t, t + root(mul_add(t, t, t + t))), pick(vast, K(1), K(0)));
}

INLINE V wide_atanh(V x, int single) {
	V a = magnitude(x), rest = K(1) - a;
	if (single) return with_sign(pick(below(a, LINEAR), a, short_log((K(1) + a) / rest, LN2 / 2, 0.5, 0)), x);
	V t = pick(below(rest, K(0)), K(NOT_A_NUMBER), mul_add(a + a, a / rest, a + a));
	return with_sign(N(log1p_times)(t, K(0)) * K(0.5), x);
}

// hyperbolic returns sinh or cosh from those of the reduced argument, and so needs no division.
INLINE V hyperbolic(V x, int single, int odd) {
	const R *fit = single ? exp_fit_short : exp_fit_float64;
	int terms = (single ? sizeof exp_fit_short : sizeof exp_fit_float64) / sizeof *fit;
	V a = at_most(magnitude(x), K(single ? 90 : 711)), n, r = N(reduced)(a, &n);
	if (single) r = less_product(n, K(LN2), a);
	V z = r * r, sums[2];
	UNROLLED for (int i = terms - 1; i >= 0; i--) sums[i % 2] = i + 2 < terms ? mul_add(sums[i % 2], z, K(fit[i])) : K(fit[i]);
	// These are 2^n ± 2^-n, divided by 2^n.
	V falling = (V)((U)mul_add(single ? n : at_most(n, K(40)), K(-2), K(ROUNDER)) << FRACTION);
	V of_cosh = odd ? K(1) - falling : K(1) + falling, of_sinh = odd ? K(1) + falling : K(1) - falling;
	V y = scaled(of_cosh + mul_add(of_sinh, mul_add(sums[1], z * r, r), of_cosh * (sums[0] * z)), n - K(1));
	return odd ? with_sign(y, x) : y;
}

INLINE V wide_tan(V x, int single) {
	U quadrant;
	V r = N(angle)(x, &quadrant), z = r * r, above, under;
	if (single) { // Lambert's continued fraction
		above = r * mul_add(mul_add(z, K(21), K(-1260)), z, K(10395));
		under = mul_add(mul_add(K(210) - z, z, K(-4725)), z, K(10395));
	} else {
		above = mul_add(polynomial(z, N(sin_fit)), z * r, r), under = mul_add(polynomial(z, N(cos_fit)), z, K(1));
	}
	Mask turned = has_bit(quadrant, 0);
	return pick(equal(x, K(0)), x, pick(turned, -under, above) / pick(turned, above, under));
}

// eighths_and returns k π/4 + lead + rest.
INLINE V eighths_and(V k, V lead, V rest, int single) {
	if (single) return mul_add(k, K(HALF_PI_HI / 2), lead + rest);
	return mul_add(k, K(HALF_PI_HI / 2), lead + mul_add(k, K(HALF_PI_MID / 2), rest));
}

// slope returns t, and sets k, such that atan(a / b) = k π/4 + atan(t). Neither a nor b has a sign.
INLINE V slope(V a, V b, V *k, int single) {
	// With a bound of 2, a - b is exact.
	V bound = K(single ? 2.41421356 : 2);
	Mask low = below(a * bound, b), high = below(b * bound, a);
	*k = pick(low, K(0), pick(high, K(2), K(1)));
	return pick(low, a, pick(high, -b, a - b)) / pick(low, b, pick(high, a, a + b));
}

INLINE V wide_atan(V x, int single) {
	V k, t = slope(magnitude(x), K(1), &k, single), z = t * t;
	return with_sign(eighths_and(k, t, t * z * fitted(z, atan), single), x);
}

INLINE V wide_atan2(V y, V x, int single) {
	V a = magnitude(y), b = magnitude(x), sum = a + b, k;
	if (rarely(!all(below(K(0), sum) & below(sum, K(0x1p1022))))) {
		Mask infinite = equal(a, K(INF)) & equal(b, K(INF));
		V factor = pick(below(sum, K(0x1p1022)), K(1), K(0.25));
		a = pick(infinite, K(1), a * factor), b = pick(infinite | equal(sum, K(0)), K(1), b * factor);
	}
	V t = (V)((U)slope(a, b, &k, single) ^ sign_of(x)), z = t * t;
	k = pick(below(with_sign(K(1), x), K(0)), K(4) - k, k);
	return with_sign(eighths_and(k, t, t * z * fitted(z, atan), single), y);
}

// arcsine returns asin(a), or where a is high, half of acos(a).
INLINE V arcsine(V a, Mask high, int single) {
	V z = pick(high, less_product(a, K(0.5), K(0.5)), a * a), s = pick(high, root(z), a);
	return mul_add(s * z, fitted(z, asin), s);
}

INLINE V wide_asin(V x, int single) {
	Mask high = below(K(0.5), magnitude(x));
	V p = arcsine(magnitude(x), high, single), twice = single ? (V)(p + p) : mul_sub(p, K(2), K(HALF_PI_MID));
	return with_sign(pick(high, K(HALF_PI_HI) - twice, p), x);
}

INLINE V wide_acos(V x, int single) {
	Mask high = below(K(0.5), magnitude(x));
	V p = with_sign(arcsine(magnitude(x), high, single), x);
	V k = pick(high, pick(below(x, K(0)), K(4), K(0)), K(2));
	return eighths_and(k, pick(high, p + p, -p), K(0), single);
}

INLINE V wide_hypot(V x, V y, int single) {
	V squares = mul_add(x, x, y * y);
	Mask tiny = below(squares, K(single ? 0 : 0x1p-900)), huge = not_below(squares, K(0x1p900));
	if (!rarely(any(tiny | huge))) return root(squares);
	V factor = pick(tiny, K(0x1p600), pick(huge, K(0x1p-600), K(1))), a = magnitude(x) * factor, b = magnitude(y) * factor;
	return pick(equal(a, K(INF)) | equal(b, K(INF)), K(INF), root(mul_add(a, a, b * b)) / factor);
}

INLINE V wide_log_add_exp(V x, V y, int single) {
	(void)single;
	return pick(equal(x, y), x + K(LN2), at_least(x, y) + N(log1p)(N(decay)(-magnitude(x - y))));
}

// precise_log is elementwise's preciseLog, of m 2^n.
INLINE pair precise_log(V m, V n) {
	const double two_thirds = 0x1.5555555555555p-1;
	V f = m - K(1);
	pair d = ordered_sum(K(2), f);
	V inverse = K(1) / d.hi, s = f * inverse, s_lo = less_product(s, d.lo, less_product(s, d.hi, f)) * inverse;
	pair z = product(s, s), cube = product(z.hi, s);
	cube.lo = mul_add(z.hi * K(3), s_lo, mul_add(z.lo, s, cube.lo));
	pair factor = ordered_sum(K(two_thirds), mul_add(s + s, s_lo, z.hi) * polynomial(z.hi, fine_log_fit_float64));
	pair term = product(cube.hi, factor.hi);
	term.lo = mul_add(cube.lo, factor.hi, mul_add(cube.hi, factor.lo + K(0x1.5555555555555p-55), term.lo));
	pair series = ordered_sum(s + s, term.hi), sum = ordered_sum(n * K(LN2_HI), series.hi);
	return (pair){sum.hi, mul_add(n, K(LN2_LO), sum.lo + series.lo + mul_add(s_lo, K(2), term.lo))};
}

// precise_exp is elementwise's preciseExp, of y times a logarithm.
INLINE V precise_exp(V y, pair log) {
	log = ordered_sum(log.hi, log.lo);
	pair t = product(y, log.hi);
	t.lo = pick(below(magnitude(t.hi), K(750)), mul_add(y, log.lo, t.lo), K(0));
	t.hi = at_least(at_most(t.hi, K(750)), K(-750));
	V n = mul_add(t.hi, K(LOG2_E), K(ROUNDER)) - K(ROUNDER);
	pair r = ordered_sum(less_product(n, K(LN2_HI), t.hi), less_product(n, K(LN2_LO), t.lo));
	pair half_square = product(r.hi * K(0.5), r.hi), linear = ordered_sum(K(1), r.hi), sum = ordered_sum(linear.hi, half_square.hi);
	V rest = mul_add(r.lo, sum.hi, linear.lo + sum.lo + half_square.lo);
	return scaled(sum.hi + mul_add(half_square.hi * r.hi, polynomial(r.hi, fine_exp_fit_float64), rest), n);
}

INLINE V short_exp2(V t) {
	t = at_least(at_most(t, K(200)), K(-200));
	V n = rounded(t, _MM_FROUND_TO_NEAREST_INT), r = (t - n) * K(LN2);
	return scaled(mul_add(mul_add(polynomial(r, exp_fit_short), r, K(1)), r, K(1)), n);
}

#define LN2_PAIR ((pair){K(0x1.62e42fefa39efp-1), K(0x1.abc9e3b39803fp-56)})

INLINE V power_of_2(V y, int single) { return single ? short_exp2(y) : precise_exp(y, LN2_PAIR); }

// positive_power takes a positive, finite a. Of 2 it gives the bits of power_of_2.
INLINE V positive_power(V a, V y, int single) {
	if (single) return short_exp2(y * short_log(a, 1, LOG2_E, 1));
	V n, m = N(split_any)(a, &n);
	pair log = precise_log(m, n);
	Mask two = equal(a, K(2));
	return precise_exp(y, (pair){pick(two, LN2_PAIR.hi, log.hi), pick(two, LN2_PAIR.lo, log.lo)});
}

// any_power has the special values of IEEE 754.
static __attribute__((noinline)) V any_power(V x, V y, int single) {
	V a = magnitude(x), half = y * K(0.5);
	Mask ordinary = below(K(0), a) & below(a, K(INF)), whole = equal(floored(y), y);
	V size = single ? positive_power(pick(ordinary, a, K(1)), y, 1) : positive_power(pick(ordinary, a, K(1)), y, 0);
	// Otherwise the result is 0 or infinite, by the sign of y log(a).
	V trend = pick(below(a, K(1)), -y, y);
	size = pick(ordinary & below(magnitude(y), K(INF)), size, pick(below(trend, K(0)), K(0), K(INF)));
	size = pick(unordered(x, y), K(NOT_A_NUMBER), size);
	size = pick(equal(y, K(0)) | equal(x, K(1)) | (equal(a, K(1)) & whole), K(1), size);
	size = pick(whole & below(floored(half), half), with_sign(size, x), size);
	return pick(whole, size, pick(below(x, K(0)) & ordinary, K(NOT_A_NUMBER), size));
}

// power takes a few exponents by arithmetic, as NumPy does. With rooted, an exponent of 0.5 is a root even of -0 and -inf.
INLINE V power(V x, V y, int single, int rooted) {
	Mask third = equal(y, K(3)), small = third | equal(y, K(2)), inverse = equal(y, K(-1)), half = equal(y, K(0.5));
	Mask inverse_root = equal(y, K(single ? -0.5 : NOT_A_NUMBER));
	Mask usual = below(K(0), x) & below(x, K(INF)) & below(magnitude(y), K(INF));
	if (!any(small | inverse | half | inverse_root)) return all(usual) ? positive_power(x, y, single) : any_power(x, y, single);
	V simple = x * x * pick(third, x, K(1));
	if (all(small)) return simple;
	Mask roots = (rooted ? half : half & usual) | (inverse_root & usual), taken = small | inverse | roots;
	simple = pick(roots, root(x), pick(inverse, x, simple));
	if (any(inverse | inverse_root)) simple = pick(inverse | inverse_root, K(1) / simple, simple);
	return all(taken) ? simple : pick(taken, simple, any_power(x, y, single));
}
