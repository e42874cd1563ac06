// The loops for AVX-512.

#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma,prefer-vector-width=512")
#endif

#define ENTRIES tw_avx512
#define BYTES 64
#define INTRINSIC(name) JOIN(_mm512_##name##_, SUFFIX)
// ON_INTEGERS is an instruction for two vectors of integers.
#define ON_INTEGERS(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))

typedef __m512 floats32;
typedef __m512d floats64;

// A Mask says yes or no for each lane, and takes & and |. lanes_of has a bit for each.
#define Mask OF_TYPE(__mmask16, __mmask8)
#define compare(a, how, b) JOIN(INTRINSIC(cmp), _mask)(a, b, how)
#define pick(mask, yes, no) INTRINSIC(mask_blend)(mask, no, yes)
#define lanes_of(mask) ((unsigned)(mask))
#define has_bit(bits, bit) has_any_of(bits, (U){0} + (1 << (bit)))
// An ordinary number is positive, finite and normal.
#define is_ordinary(x) ((Mask)~JOIN(INTRINSIC(fpclass), _mask)(x, 0xff))
#define has_any_of(bits, some) OF_TYPE(ON_INTEGERS(test_epi32_mask, bits, some), ON_INTEGERS(test_epi64_mask, bits, some))
// These two take the bits for signed integers.
#define exceeds(a, b) OF_TYPE(ON_INTEGERS(cmpgt_epi32_mask, a, b), ON_INTEGERS(cmpgt_epi64_mask, a, b))
#define larger(a, b) ((U)OF_TYPE(ON_INTEGERS(max_epi32, a, b), ON_INTEGERS(max_epi64, a, b)))
// bytes_of has the top bit of each byte.
#define bytes_of(ints) ((uint64_t)_mm512_movepi8_mask((__m512i)(ints)))
#define rounded(x, how) INTRINSIC(roundscale)(x, (how) | _MM_FROUND_NO_EXC)
// scaled is x 2^n, rounded once. scaled_down first rounds n down to an integer.
#define scaled(x, n) INTRINSIC(scalef)(x, n)
#define scaled_down(x, n) scaled(x, n)
// look_up takes a table of 16 floats, and the low four bits of each index.
#define look_up(table, index) \
	OF_TYPE(_mm512_permutexvar_ps((__m512i)(index), load(table)), _mm512_permutex2var_pd(load(table), (__m512i)(index), load((table) + 8)))
#define greatest_lane(x) INTRINSIC(reduce_max)(x)

// Singles are float32s as a vector of float64s, and halves are float16s as one of float32s.
#define load_singles(at) _mm512_cvtps_pd(_mm256_loadu_ps(at))
#define store_singles(at, x) _mm256_storeu_ps(at, _mm512_cvtpd_ps(x))
#define load_halves(at) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at)))
#define store_halves(at, x) _mm256_storeu_si256((void *)(at), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
// store_around goes past the caches.
#define store_around(at, x) _mm512_stream_si512((void *)(at), (__m512i)(x))

#include "all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
