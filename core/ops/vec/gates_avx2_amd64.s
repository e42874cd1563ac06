//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx2.h"

#define MANY(STEP) FOUR(STEP)
#define MANY_BYTES 128

TEXT ·gatesAVX2(SB), NOSPLIT, $192-52
#include "gates.h"
