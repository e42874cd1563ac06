// The functions that are computed in their own dtype, for vectors of either float.

// reduced returns r, and sets the integer n, such that exp(x) = exp(r) 2^n.
INLINE V N(reduced)(V x, V *n) {
	*n = mul_add(x, K(LOG2_E), K(ROUNDER)) - K(ROUNDER);
	return less_product(*n, K(LN2_LO), less_product(*n, K(LN2_HI), x));
}

INLINE V N(near_exp)(V r) { return mul_add(mul_add(polynomial(r, N(exp_fit)), r, K(1)), r, K(1)); }

INLINE V N(near_expm1)(V r) { return mul_add(polynomial(r, N(exp_fit)), r * r, r); }

// decay is exp for an x that does not overflow. An x too low to count is put aside, since an underflow is slow.
INLINE V N(decay)(V x) {
	Mask counts = not_below(x, K(OF_TYPE(-104, -746)));
	V n, r = N(reduced)(pick(counts, x, K(0)), &n);
	return pick(counts, scaled(N(near_exp)(r), n), K(0));
}

#undef EXP_MAX
#define EXP_MAX K(OF_TYPE(89, 710))

INLINE V N(exp)(V x) { return N(decay)(at_most(x, EXP_MAX)); }

INLINE V N(expm1)(V x) {
	V n, q = N(near_expm1)(N(reduced)(at_least(at_most(x, EXP_MAX), K(-40)), &n));
	// Half of the result is in range even when 2^n is not.
	V power = N(power_of_two)(n - K(1)), half = mul_add(q, power, power - K(0.5));
	return with_sign(pick(equal(n, K(0)), q, half + half), x);
}

INLINE V N(tanh)(V x) {
	V a = at_most(magnitude(x), K(20)), n, q = N(near_expm1)(N(reduced)(a + a, &n));
	V power = N(power_of_two)(n), t = mul_add(q, power, power - K(1));
	return with_sign(t / (t + K(2)), x);
}

INLINE V N(sigmoid)(V x) {
	V e = N(decay)(-magnitude(x));
	return pick(below(x, K(0)), e, K(1)) / (e + K(1));
}

INLINE V N(elu)(V x) { return pick(below(x, K(0)), N(expm1)(x), x); }

// split_from returns m, and sets the integer n, such that a positive, normal x is m 2^n with m from least to twice that.
INLINE V N(split_from)(V x, double least, V *n) {
#if BITS == 32
	U bits = (U)x - (U)K(least);
	*n = (V)__builtin_convertvector((VECTOR(int32))bits >> FRACTION, VECTOR(float32));
#else // AVX2 neither shifts nor converts signed long integers
	U bits = (U)x + ((U)K(1) - (U)K(least));
	*n = (V)(bits >> FRACTION | (U)K(ROUNDER - BIAS)) - K(ROUNDER);
#endif
	return (V)((bits & ((U)K(SMALLEST) - 1)) + (U)K(least));
}

INLINE V N(split)(V x, V *n) { return N(split_from)(x, SQRT_HALF, n); }

INLINE int N(are_ordinary)(V x) { return all(is_ordinary(x)); }

// mended gives the logarithm y, but where x is not a positive number, what any logarithm is there.
INLINE V N(mended)(V y, V x) {
	return pick(below(x, K(INF)), pick(below(K(0), x), y, pick(equal(x, K(0)), K(-INF), K(NOT_A_NUMBER))), x);
}

// split_any is split for any x. Of one that has no finite logarithm, n is that logarithm and m is 1.
INLINE V N(split_any)(V x, V *n) {
	if (!rarely(!N(are_ordinary)(x))) return N(split)(x, n);
	Mask subnormal = below(x, K(SMALLEST));
	V m = N(split)(pick(subnormal, x * K(OF_TYPE(0x1p23, 0x1p52)), x), n);
	*n = N(mended)(pick(subnormal, *n - K(FRACTION), *n), x);
	return pick(below(magnitude(*n), K(INF)), m, K(1));
}

// beyond_square returns log(1 + f) - f + f²/2, by the series of 2 atanh(f / (2 + f)).
INLINE V N(beyond_square)(V f, V half_square) {
	V s = f / (f + K(2)), z = s * s;
	return s * mul_add(polynomial(z, N(log_fit)), z, half_square);
}

// joined returns log((1 + f) 2^n), keeping the exact leading terms apart.
INLINE V N(joined)(V f, V n) {
	V half_square = f * f * K(0.5), small = mul_add(n, K(LN2_LO), N(beyond_square)(f, half_square));
	return mul_add(n, K(LN2_HI), f - (half_square - small));
}

INLINE V N(log)(V x) {
	V n, m = N(split_any)(x, &n);
	return N(joined)(m - K(1), n);
}

// log1p_times returns log((1 + x) 2^more), making up for the rounding of the sum.
INLINE V N(log1p_times)(V x, V more) {
	V u = x + K(1), n, m = N(split)(u, &n);
	V y = N(joined)(m - K(1) + scaled(x - (u - K(1)), -n), n + more);
	return rarely(!N(are_ordinary)(u)) ? N(mended)(y, u) : y;
}

INLINE V N(log1p)(V x) { return with_sign(N(log1p_times)(x, K(0)), x); }

INLINE V N(softplus)(V x) { return at_least(x, K(0)) + N(log1p)(N(decay)(-magnitude(x))); }

// angle returns r such that x = r + quadrant π/2, and sets the low bits of quadrant. With single, x is a float32 in a float64.
INLINE V N(angle)(V x, U *quadrant, int single) {
	V turns = mul_add(x, K(1 / HALF_PI_HI), K(ROUNDER + 1)), n = turns - K(ROUNDER + 1);
	V r = less_product(n, K(OF_TYPE(0x1.921fb6p+0, HALF_PI_HI)), x);
	r = less_product(n, K(OF_TYPE(-0x1.777a5cp-25, HALF_PI_MID)), r);
	if (!single) r = less_product(n, K(OF_TYPE(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)), r);
	unsigned far = lanes_of(below(K(OF_TYPE(0x1p16, 0x1p40)), magnitude(x)));
	if (rarely(far)) {
		R given[LANES], rests[LANES], counts[LANES];
		store(given, x), store(rests, r), store(counts, turns);
		for (; far; far &= far - 1) {
			int i = __builtin_ctz(far), quarters;
			if (given[i] - given[i] == 0) rests[i] = far_angle(given[i], &quarters), counts[i] = ROUNDER + 1 + quarters;
		}
		r = load(rests), turns = load(counts);
	}
	*quadrant = (U)turns;
	return r;
}

// sine returns sin(x + quarters π/2).
INLINE V N(sine)(V x, int quarters) {
	U quadrant;
	V r = N(angle)(x, &quadrant, 0), z = r * r;
	quadrant += quarters;
	V sin = mul_add(polynomial(z, N(sin_fit)), z * r, r), cos = mul_add(polynomial(z, N(cos_fit)), z, K(1));
	V y = (V)((U)pick(has_bit(quadrant, 0), cos, sin) ^ sign_of(quadrant << (BITS - 2)));
	return quarters ? y : pick(equal(x, K(0)), x, y);
}

INLINE V N(cbrt)(V x) {
	V a = magnitude(x), back = K(1);
	Mask odd = below(a, K(OF_TYPE(0x1p-78, 0x1p-900))) | not_below(a, K(INF));
	if (rarely(any(odd))) a = pick(odd, a * K(OF_TYPE(0x1p72, 0x1p180)), a), back = pick(odd, K(OF_TYPE(0x1p-24, 0x1p-60)), back);
	// A third of the bits is near a third of the logarithm, and so gives r, which is near 1 / cbrt(a).
	U third = ((U)a >> 2) + ((U)a >> 4);
	UNROLLED for (int digits = 4; digits < BITS / 2; digits *= 2) third += third >> digits;
	V r = (V)((JOIN(uint, BITS))((BIAS - 0.0496) * 4 / 3 * ((uint64)1 << FRACTION)) - third);
	UNROLLED for (int turn = 0; turn < BITS / 32; turn++) {
		V e = less_product(a * r, r * r, K(1));
		r = mul_add(r * e, mul_add(mul_add(e, K(14.0 / 81), K(2.0 / 9)), e, K(1.0 / 3)), r);
	}
	// A last step of Newton's method, on an exact residue, makes the roots of cubes exact.
	V y = a * r * r, square = y * y, residue = less_product(mul_sub(y, y, square), y, less_product(square, y, a));
	y = with_sign(mul_add(residue, r * r * K(1.0 / 3), y), x);
	return rarely(any(odd)) ? pick(below(K(0), a) & below(a, K(INF)), y * back, x) : y;
}

// tail returns the share of the normal distribution beyond a, given exp(-a²/2).
INLINE V N(tail)(V a, V bell) {
	V t = K(N(knee)) / (K(N(knee)) + a);
	return polynomial(t - K(0.5), N(tail_fit)) * (t * bell);
}

// bell returns exp(a b), whose product it does not round.
INLINE V N(bell)(V a, V b) {
	V n = mul_add(a * b, K(LOG2_E), K(ROUNDER)) - K(ROUNDER);
	return scaled(N(near_exp)(less_product(n, K(LN2_LO), mul_add(a, b, n * K(-LN2_HI)))), n);
}

// normal returns the normal distribution function, and sets bell to exp(-x²/2).
INLINE V N(normal)(V x, V *bell) {
	V a = at_most(magnitude(x), K(OF_TYPE(14.5, 39)));
#if BITS == 32
	// As a power of two it takes fewer steps, and loses no more digits than rounding a would.
	V rate = a * K(-LOG2_E / 2), n = mul_add(a, rate, K(ROUNDER)) - K(ROUNDER);
	*bell = scaled(polynomial(mul_sub(a, rate, n), exp2_fit_float32), n);
#else
	*bell = N(bell)(a, a * K(-0.5));
#endif
	V tail = N(tail)(a, *bell);
	return pick(below(x, K(0)), tail, K(1) - tail);
}

INLINE V N(erf)(V x) {
	V a = at_most(magnitude(x), K(6)), tail = N(tail)(a * K(2 * SQRT_HALF), N(bell)(a, -a));
	V near = mul_add(a, polynomial(a * a, N(erf_fit)), a);
	return with_sign(pick(below(a, K(1)), near, less_product(tail, K(2), K(1))), x);
}

// flushed turns a subnormal y into a zero of its sign. A gate's far tail would give such numbers to
// the matrix product after it, which on Intel's cores then takes ten times as long.
INLINE V N(flushed)(V y) { return pick(below(magnitude(y), K(SMALLEST)), (V)sign_of(y), y); }

#define PEAK_DENSITY 0.398942280401432677940

INLINE V N(gelu)(V x) {
	V bell;
	return x * N(normal)(x, &bell);
}

INLINE V N(gelu_slope)(V x) {
	V bell, share = N(normal)(x, &bell);
	return mul_add(x, bell * K(PEAK_DENSITY), share);
}

// cubic is the polynomial u of gelu's tanh form, or with a factor of 3, x times its derivative.
INLINE V N(cubic)(V x, double factor) {
	x = at_least(at_most(x, K(30)), K(-30));
	return x * mul_add(x * K(factor * 0.044715 * 4 * PEAK_DENSITY), x, K(4 * PEAK_DENSITY));
}

// logistic_slope is the derivative of x sigmoid(u), given x du/dx.
INLINE V N(logistic_slope)(V u, V rate) {
	V e = N(decay)(-magnitude(u)), share = K(1) / (e + K(1));
	return mul_add(rate, e * share, pick(below(u, K(0)), e, K(1))) * share;
}
