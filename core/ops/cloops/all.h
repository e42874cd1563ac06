// All the code for one kind of CPU, whose instructions the including file has named.

#include "cloops.h"

// Results must not depend on the compiler's choices. GCC fuses nothing under -std=c11.
#ifdef __clang__
#pragma clang fp contract(off)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

typedef uint8_t boolean, uint8;
typedef uint16_t uint16, float16, bfloat16;
typedef uint32_t uint32;
typedef uint64_t uint64;
typedef int8_t int8;
typedef int16_t int16;
typedef int32_t int32;
typedef int64_t int64;
typedef float float32;
typedef double float64;

#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("GCC unroll 32")
#define rarely(condition) __builtin_expect(condition, 0)
#define ask_at(base, bytes) __builtin_prefetch((char *)((uintptr_t)(base) + (bytes)))
// A loop that waits for one array asks for it two pages on, where a processor's own guesses do not reach.
#define ask_ahead(at) ask_at(at, 8192)
#define JOIN(a, b) JOIN_AS_GIVEN(a, b)
#define JOIN_AS_GIVEN(a, b) a##b

// A VECTOR may lie anywhere in memory.
#define VECTOR(T) JOIN(vector_, T)
#define VECTOR_TYPE(T) typedef T VECTOR(T) __attribute__((vector_size(BYTES), aligned(1), may_alias));
VECTOR_TYPE(uint8) VECTOR_TYPE(uint16) VECTOR_TYPE(uint32) VECTOR_TYPE(uint64) VECTOR_TYPE(float32)
VECTOR_TYPE(int8) VECTOR_TYPE(int16) VECTOR_TYPE(int32) VECTOR_TYPE(int64) VECTOR_TYPE(float64)

#include "fits.h"
#include "tables.h"
#include "lanes.h"
#include "angles.h"
#include "integers.h"

#define BITS 32
#include "floats.h"
#include "places.h"
#include "elementary.h"
#include "pairs.h"
#include "singles.h"
#undef BITS

#define BITS 64
#include "floats.h"
#include "places.h"
#include "elementary.h"
#include "pairs.h"
#include "doubles.h"
#include "powers.h"
#undef BITS

#include "runner.h"

// The lists are read twice: to define the functions, and to name them. A function's name is its entry's.
#define DEFINE(name, parameters, ...) static void name parameters { __VA_ARGS__ }
#include "loops.h"
#include "folds.h"
#undef DEFINE

#define DEFINE(name, ...) ENTRY(name),
#define ENTRY(name) {#name, (void (*)(void))name}
const struct tw_entry ENTRIES[] = {
#include "loops.h"
#include "folds.h"
	ENTRY(run_program),
	{0, 0},
};
