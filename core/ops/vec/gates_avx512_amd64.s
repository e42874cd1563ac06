//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx512.h"

#define MANY(STEP) \
	FOUR(STEP)                    \
	STEP(256, Z16, Z17, Z18, Z19) \
	STEP(320, Z20, Z21, Z22, Z23) \
	STEP(384, Z24, Z25, Z26, Z27) \
	STEP(448, Z28, Z29, Z30, Z31)

#define MANY_BYTES 512

TEXT ·gatesAVX512(SB), NOSPLIT, $192-52
#include "gates.h"
