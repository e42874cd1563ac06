//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx512.h"

// The polynomials' coefficients take the registers that AVX2 lacks.
#define EXP0 Z16
#define EXP1 Z17
#define EXP2 Z18
#define EXP3 Z19
#define EXP4 Z20
#define EXP5 Z21
#define EXP6 Z22
#define TAIL0 Z23
#define TAIL1 Z24
#define TAIL2 Z25
#define TAIL3 Z26
#define TAIL4 Z27
#define TAIL5 Z28
#define TAIL6 Z29
#define TAIL7 Z30
#define TAIL8 Z31

#define LOAD_EXP \
	VMOVUPS gateConstants_exp+0(AX), EXP0 \
	VMOVUPS gateConstants_exp+64(AX), EXP1 \
	VMOVUPS gateConstants_exp+128(AX), EXP2 \
	VMOVUPS gateConstants_exp+192(AX), EXP3 \
	VMOVUPS gateConstants_exp+256(AX), EXP4 \
	VMOVUPS gateConstants_exp+320(AX), EXP5 \
	VMOVUPS gateConstants_exp+384(AX), EXP6

#define LOAD_TAIL \
	VMOVUPS gateConstants_tail+0(AX), TAIL0 \
	VMOVUPS gateConstants_tail+64(AX), TAIL1 \
	VMOVUPS gateConstants_tail+128(AX), TAIL2 \
	VMOVUPS gateConstants_tail+192(AX), TAIL3 \
	VMOVUPS gateConstants_tail+256(AX), TAIL4 \
	VMOVUPS gateConstants_tail+320(AX), TAIL5 \
	VMOVUPS gateConstants_tail+384(AX), TAIL6 \
	VMOVUPS gateConstants_tail+448(AX), TAIL7 \
	VMOVUPS gateConstants_tail+512(AX), TAIL8

TEXT ·gatesAVX512(SB), NOSPLIT, $192-52
#include "gates.h"
