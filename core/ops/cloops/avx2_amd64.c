// The loops for AVX2 with FMA. This file and avx512_amd64.c define the same names.

#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define ENTRIES tw_avx2
#define BYTES 32
#define INTRINSIC(name) JOIN(_mm256_##name##_, SUFFIX)
#define ON_INTEGERS(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))

typedef __m256 floats32;
typedef __m256d floats64;

#define Mask U
#define compare(a, how, b) ((U)INTRINSIC(cmp)(a, b, how))
#define pick(mask, yes, no) INTRINSIC(blendv)(no, yes, (V)(mask))
#define lanes_of(mask) ((unsigned)INTRINSIC(movemask)((V)(mask)))
#define has_bit(bits, bit) ((U)((bits) << (BITS - 1 - (bit)) >> (BITS - 1) != 0))
#define is_ordinary(x) (not_below(x, K(SMALLEST)) & below(x, K(INF)))
#define has_any_of(bits, some) ((U)(((bits) & (some)) != 0))
#define exceeds(a, b) ((U)OF_TYPE(ON_INTEGERS(cmpgt_epi32, a, b), ON_INTEGERS(cmpgt_epi64, a, b)))
#define larger(a, b) ((U)OF_TYPE(ON_INTEGERS(max_epi32, a, b), pick(exceeds(a, b), (V)(a), (V)(b))))
#define bytes_of(ints) ((uint32_t)_mm256_movemask_epi8((__m256i)(ints)))
#define rounded(x, how) INTRINSIC(round)(x, (how) | _MM_FROUND_NO_EXC)
#define scaled(x, n) N(scaled_in_halves)(x, n)
#define scaled_down(x, n) scaled(x, floored(n))
#define look_up(table, index) OF_TYPE( \
	_mm256_blendv_ps(among_eight(table, index), among_eight((table) + 8, index), (V)((index) << 28)), \
	((V){(table)[(index)[0] & 15], (table)[(index)[1] & 15], (table)[(index)[2] & 15], (table)[(index)[3] & 15]}))
#define among_eight(table, index) _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)(index))
#define greatest_lane(x) N(greatest_by_turns)(x)

#define load_singles(at) _mm256_cvtps_pd(_mm_loadu_ps(at))
#define store_singles(at, x) _mm_storeu_ps(at, _mm256_cvtpd_ps(x))
#define load_halves(at) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(at)))
#define store_halves(at, x) _mm_storeu_si128((void *)(at), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#define store_around(at, x) _mm256_stream_si256((void *)(at), (__m256i)(x))

#include "all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
