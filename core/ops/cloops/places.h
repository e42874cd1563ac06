// The places of extremes, for elements of either width.

// locate gives the first place of the greatest or least element, or of a NaN, among at least four vectors and fewer than 2^24 elements.
// Each lane notes the group of four in which it met its own extreme, so only one group is read again.
INLINE int64 N(locate)(const R *x, ptrdiff_t n, int least) {
	V best = K(least ? INF : -INF), groups = K(0), group = K(0), last = K(n - 4 * LANES);
	Mask nans = unordered(best, best);
	for (ptrdiff_t i = 0; i < n; i += 4 * LANES, group += K(4 * LANES)) {
		const R *at = x + (i + 4 * LANES < n ? i : n - 4 * LANES);
		V a = load(at), b = load(at + LANES), c = load(at + 2 * LANES), d = load(at + 3 * LANES);
		UNROLLED for (int j = 0; j < 4; j++) ask_ahead(at + j * LANES);
		V own = least ? at_most(at_most(a, b), at_most(c, d)) : at_least(at_least(a, b), at_least(c, d));
		nans |= unordered(a, b) | unordered(c, d);
		groups = pick(least ? below(own, best) : below(best, own), group, groups);
		best = least ? at_most(best, own) : at_least(best, own);
	}
	for (ptrdiff_t i = 0; rarely(any(nans)); i++) {
		if (x[i] != x[i]) return i;
	}
	V wanted = K(least ? -greatest_lane(-best) : greatest_lane(best));
	ptrdiff_t first = -greatest_lane(-at_most(pick(equal(best, wanted), groups, last), last));
	uint64 hits = 0;
	UNROLLED for (int i = 0; i < 4; i++) hits |= (uint64)lanes_of(equal(load(x + first + i * LANES), wanted)) << i * LANES;
	return first + __builtin_ctzll(hits);
}

// largest_everywhere puts the largest of the signed integers in every lane.
INLINE U N(largest_everywhere)(U x) {
	UNROLLED for (int apart = LANES / 2; apart > 0; apart /= 2) {
		U other = (U)N(swapped)((V)x, apart);
		x = larger(x, other);
	}
	return x;
}

// locate_integer is locate for the integer that is the largest signed one once the bits of `flipped` are flipped.
INLINE int64 N(locate_integer)(const void *elements, ptrdiff_t n, JOIN(uint, BITS) flipped) {
	const R *x = elements;
	U best = (U)load(x) ^ flipped, groups = {0}, last = groups + (JOIN(uint, BITS))(n - 4 * LANES), group = groups;
	for (ptrdiff_t i = 0; i < n; i += 4 * LANES, group += 4 * LANES) {
		const R *at = x + (i + 4 * LANES < n ? i : n - 4 * LANES);
		U some[4];
		UNROLLED for (int j = 0; j < 4; j++) some[j] = (U)load(at + j * LANES) ^ flipped, ask_ahead(at + j * LANES);
		U left = larger(some[0], some[1]), right = larger(some[2], some[3]), own = larger(left, right);
		groups = (U)pick(exceeds(own, best), (V)group, (V)groups);
		best = larger(best, own);
	}
	U wanted = N(largest_everywhere)(best), starts = (U)pick(exceeds(wanted, best), (V)last, (V)groups);
	ptrdiff_t first = ~N(largest_everywhere)(larger(~starts, ~last))[0];
	uint64 misses = 0;
	UNROLLED for (int i = 0; i < 4; i++) misses |= (uint64)lanes_of(exceeds(wanted, (U)load(x + first + i * LANES) ^ flipped)) << i * LANES;
	return first + __builtin_ctzll(~misses);
}
