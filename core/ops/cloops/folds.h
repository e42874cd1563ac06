// The loops of reductions. Unless one says so, none takes fewer than TW_UNIT elements in a run, or in a row.

#define FOLD(name, T, Result, ...) DEFINE(JOIN(name##_, T), \
	(void *results, const void *elements, const void *others, ptrdiff_t count, ptrdiff_t n, ptrdiff_t stride), \
	Result *restrict out = results; const T *restrict x = elements; __VA_ARGS__)

// Runs fold each of count runs of n elements. A step is an expression of the total a and an element b.
#define RUNS(name, T, Result, first, step) FOLD(name##Runs, T, Result, for (ptrdiff_t run = 0; run < count; run++, x += n) { \
	Result a = first; \
	for (ptrdiff_t i = 0; i < n; i++) { \
		T b = x[i]; \
		a = step; \
	} \
	out[run] = a; \
})

// Rows fold n rows of count elements, which start stride apart, in order. Eight is the usual number.
#define ROWS(name, T, step) FOLD(name##Rows, T, T, \
	if (n == 8) { \
		for (ptrdiff_t j = 0; j < count; j++) { \
			T a = x[j], b; \
			UNROLLED for (int row = 1; row < 8; row++) b = x[row * stride + j], a = step; \
			out[j] = a; \
		} \
		return; \
	} \
	memcpy(out, x, count * sizeof(T)); \
	for (ptrdiff_t row = 1; row < n; row++) { \
		for (ptrdiff_t j = 0; j < count; j++) { \
			T a = out[j], b = x[row * stride + j]; \
			out[j] = step; \
		} \
	})

// These take a and b as vectors. The last strip of four may overlap the one before.
#define VECTOR_ROWS(name, step) FOLD(name##Rows, R, R, for (ptrdiff_t column = 0; column < count; column += 4 * LANES) { \
	ptrdiff_t at = column + 4 * LANES < count ? column : count - 4 * LANES; \
	V totals[4]; \
	UNROLLED for (int j = 0; j < 4; j++) totals[j] = load(x + at + j * LANES); \
	for (ptrdiff_t row = 1; row < n; row++) { \
		UNROLLED for (int j = 0; j < 4; j++) { \
			V a = totals[j], b = load(x + row * stride + at + j * LANES); \
			totals[j] = step; \
		} \
	} \
	UNROLLED for (int j = 0; j < 4; j++) store(out + at + j * LANES, totals[j]); \
})

// Find gives for each run the first place of its element of others, or of a NaN.
#define FIND(T) FOLD(Find, T, int64, for (ptrdiff_t run = 0; run < count; run++, x += n) { \
	const T wanted = ((const T *)others)[run]; \
	const ptrdiff_t each = BYTES / sizeof(T); \
	out[run] = 0; \
	for (ptrdiff_t i = 0; i < n; i += each) { \
		ptrdiff_t at = i + each < n ? i : n - each; \
		__builtin_prefetch(x + count * n + at); /* for the next call of the fold before this */ \
		VECTOR(T) some = *(const VECTOR(T) *)(x + at); \
		uint64 hits = wanted == wanted ? bytes_of(some == wanted) : bytes_of(some != some); \
		if (hits) { \
			out[run] = at + __builtin_ctzll(hits) / sizeof(T); \
			break; \
		} \
	} \
})

#define WRAPPING_FOLDS(T, Wide) \
	ROWS(Add, T, a + b) \
	ROWS(Multiply, T, (Wide)a * b) \
	RUNS(Add, T, T, 0, a + b) \
	RUNS(Multiply, T, T, 1, (Wide)a * b) \
	FIND(T)

#define EXTREMES(T) \
	RUNS(Max, T, T, x[0], a > b ? a : b) \
	RUNS(Min, T, T, x[0], a < b ? a : b) \
	ROWS(Max, T, a > b ? a : b) \
	ROWS(Min, T, a < b ? a : b)

// This is locate for signed integers. It finds the extreme of each part of a run, and searches only the part that won.
#define LOCATE(name, T, wins) FOLD(Arg##name##Runs, T, int64, for (ptrdiff_t run = 0; run < count; run++, x += n) { \
	const ptrdiff_t part = 2048 / sizeof(T) < (size_t)n ? (ptrdiff_t)(2048 / sizeof(T)) : n; \
	ptrdiff_t start = 0; \
	T best = x[0]; \
	for (ptrdiff_t i = 0; i < n; i += part) { \
		ptrdiff_t at = i + part < n ? i : n - part; \
		T own; \
		name##Runs_##T(&own, x + at, 0, 1, part, 0); \
		start = own wins best ? at : start, best = own wins best ? own : best; \
	} \
	Find_u##T(out + run, x + start, &best, 1, part, 0); \
	out[run] += start; \
})

// These add to 64-bit totals. A Part holds the sum of 16 elements, and once promoted, that of PART.
// Rows come in multiples of TW_UNIT columns.
#define PART 16384
#define TOTALS(T, Part) \
	TOTAL_ROWS(Total, T, Part, ) \
	FOLD(TotalRuns, T, int64, for (ptrdiff_t run = 0; run < count; run++, x += n) { \
		int64 total = 0; \
		for (ptrdiff_t first = 0; first < n; first += PART) { \
			__typeof__((Part)0 + 0) part = 0; \
			for (ptrdiff_t i = first, end = n - first < PART ? n : first + PART; i < end; i++) part += x[i]; \
			total += part; \
		} \
		out[run] += total; \
	})
#define TOTAL_ROWS(name, T, Part, term) \
	FOLD(name##Rows, T, int64, for (ptrdiff_t first = 0; first < n; first += 16) { \
		for (ptrdiff_t at = 0, end = n - first < 16 ? n : first + 16; at < count; at += TW_UNIT) { \
			Part parts[TW_UNIT] = {0}; \
			for (ptrdiff_t row = first; row < end; row++) { \
				for (int j = 0; j < TW_UNIT; j++) parts[j] += term(x[row * stride + at + j]); \
			} \
			for (int j = 0; j < TW_UNIT; j++) out[at + j] += parts[j]; \
		} \
	})
#define NONZERO(x) ((x) != 0)

WRAPPING_FOLDS(uint8, uint32)
WRAPPING_FOLDS(uint16, uint32)
WRAPPING_FOLDS(uint32, uint32)
WRAPPING_FOLDS(uint64, uint64)
EXTREMES(uint8)
EXTREMES(uint16)
EXTREMES(uint32)
EXTREMES(uint64)
EXTREMES(int8)
EXTREMES(int16)
EXTREMES(int32)
EXTREMES(int64)
LOCATE(Max, int32, >)
LOCATE(Min, int32, <)
LOCATE(Max, int64, >)
LOCATE(Min, int64, <)
FOLD(AnyRuns, boolean, boolean, MaxRuns_uint8(out, x, 0, count, n, 0); for (ptrdiff_t i = 0; i < count; i++) out[i] = out[i] != 0;)
FOLD(AllRuns, boolean, boolean, MinRuns_uint8(out, x, 0, count, n, 0); for (ptrdiff_t i = 0; i < count; i++) out[i] = out[i] != 0;)
TOTALS(uint8, uint16)
TOTALS(int8, int16)
TOTALS(uint16, uint32)
TOTALS(int16, int32)
TOTALS(uint32, uint64)
TOTALS(int32, int64)
TOTAL_ROWS(Count, uint8, uint8, NONZERO)

// MomentRows takes rows of any length. Its out is four of them: centres a and b, and the totals that it adds to,
// of x - a and of (x - a) (others - b).
#define MOMENTS(rows) INDEPENDENT for (ptrdiff_t j = 0; j < count; j++) { \
	R sum = out[2 * count + j], product = out[3 * count + j]; \
	UNROLLED for (int k = 0; k < rows; k++) { \
		R deviation = x[(row + k) * stride + j] - out[j]; \
		sum += deviation, product += deviation * (((const R *)others)[(row + k) * stride + j] - out[count + j]); \
	} \
	out[2 * count + j] = sum, out[3 * count + j] = product; \
}

#define FLOAT_FOLDS \
	VECTOR_ROWS(Add, a + b) \
	VECTOR_ROWS(Multiply, a * b) \
	FIND(R) \
	FOLD(AddRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(sum)(x + run * n, n);) \
	FOLD(ArgMaxRuns, R, int64, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(locate)(x + run * n, n, 0);) \
	FOLD(ArgMinRuns, R, int64, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(locate)(x + run * n, n, 1);) \
	FOLD(MomentRows, R, R, ptrdiff_t row = 0; for (; row + 4 <= n; row += 4) MOMENTS(4) for (; row < n; row++) MOMENTS(1)) \
	FOLD(MaxRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(extreme)(x + run * n, n, 0);) \
	FOLD(MinRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(extreme)(x + run * n, n, 1);) \
	VECTOR_ROWS(Max, N(maximum)(a, b)) \
	VECTOR_ROWS(Min, N(minimum)(a, b))

#define BITS 32
FLOAT_FOLDS
#undef BITS
#define BITS 64
FLOAT_FOLDS
#undef BITS
