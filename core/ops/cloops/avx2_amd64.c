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

typedef __m256 floats32;
typedef __m256d floats64;

#define Mask U
#define compare(a, how, b) ((U)INTRINSIC(cmp)(a, b, how))
#define pick(mask, yes, no) INTRINSIC(blendv)(no, yes, (V)(mask))
#define lanes_of(mask) ((unsigned)INTRINSIC(movemask)((V)(mask)))
#define has_bit(bits, bit) ((U)((bits) << (BITS - 1 - (bit)) >> (BITS - 1) != 0))
#define bytes_of(ints) ((uint32_t)_mm256_movemask_epi8((__m256i)(ints)))
#define rounded(x, how) INTRINSIC(round)(x, (how) | _MM_FROUND_NO_EXC)
#define scaled(x, n) N(scaled_in_halves)(x, n)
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
