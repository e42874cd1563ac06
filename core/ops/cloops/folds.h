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

// Rows fold n rows of count elements, which start stride apart, in order. The last strip may overlap the one before.
#define STRIP(Result) (sizeof(Result) < 8 ? TW_UNIT : TW_UNIT / 2)
#define ROWS(name, T, step) FOLD(name##Rows, T, T, for (ptrdiff_t column = 0; column < count; column += STRIP(T)) { \
	ptrdiff_t at = column + (ptrdiff_t)STRIP(T) < count ? column : count - (ptrdiff_t)STRIP(T); \
	VECTOR(T) totals[STRIP(T) * sizeof(T) / BYTES]; \
	enum { PARTS = sizeof totals / BYTES, EACH = BYTES / sizeof(T) }; \
	UNROLLED for (int j = 0; j < PARTS; j++) totals[j] = *(const VECTOR(T) *)(x + at + j * EACH); \
	for (ptrdiff_t row = 1; row < n; row++) { \
		UNROLLED for (int j = 0; j < PARTS; j++) { \
			VECTOR(T) a = totals[j]; \
			VECTOR(T) b = *(const VECTOR(T) *)(x + row * stride + at + j * EACH); \
			totals[j] = step; \
		} \
	} \
	UNROLLED for (int j = 0; j < PARTS; j++) *(VECTOR(T) *)(out + at + j * EACH) = totals[j]; \
})
// CHOSEN is a where the comparison holds, and elsewhere b.
#define CHOSEN(comparison) ({ __auto_type holds = comparison; (__typeof__(a))(((__typeof__(holds))a & holds) | ((__typeof__(holds))b & ~holds)); })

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

#define ARITHMETIC(T) \
	ROWS(Add, T, a + b) \
	ROWS(Multiply, T, a * b)

#define WRAPPING_FOLDS(T, Wide) \
	ARITHMETIC(T) \
	RUNS(Add, T, T, 0, a + b) \
	RUNS(Multiply, T, T, 1, (Wide)a * b) \
	FIND(T)

#define EXTREMES(T) \
	RUNS(Max, T, T, x[0], a > b ? a : b) \
	RUNS(Min, T, T, x[0], a < b ? a : b) \
	ROWS(Max, T, CHOSEN(a > b)) \
	ROWS(Min, T, CHOSEN(a < b))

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
	ARITHMETIC(R) \
	FIND(R) \
	FOLD(AddRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(sum)(x + run * n, n);) \
	FOLD(ArgMaxRuns, R, int64, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(locate)(x + run * n, n, 0);) \
	FOLD(ArgMinRuns, R, int64, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(locate)(x + run * n, n, 1);) \
	FOLD(MomentRows, R, R, ptrdiff_t row = 0; for (; row + 4 <= n; row += 4) MOMENTS(4) for (; row < n; row++) MOMENTS(1)) \
	FOLD(MaxRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(extreme)(x + run * n, n, 0);) \
	FOLD(MinRuns, R, R, for (ptrdiff_t run = 0; run < count; run++) out[run] = N(extreme)(x + run * n, n, 1);) \
	ROWS(Max, R, N(maximum)(a, b)) \
	ROWS(Min, R, N(minimum)(a, b))

#define BITS 32
FLOAT_FOLDS
#undef BITS
#define BITS 64
FLOAT_FOLDS
#undef BITS
