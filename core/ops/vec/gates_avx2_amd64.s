//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx2.h"

// The polynomials' coefficients stay in memory.
#define EXP0 gateConstants_exp+0(AX)
#define EXP1 gateConstants_exp+64(AX)
#define EXP2 gateConstants_exp+128(AX)
#define EXP3 gateConstants_exp+192(AX)
#define EXP4 gateConstants_exp+256(AX)
#define EXP5 gateConstants_exp+320(AX)
#define EXP6 gateConstants_exp+384(AX)
#define TAIL0 gateConstants_tail+0(AX)
#define TAIL1 gateConstants_tail+64(AX)
#define TAIL2 gateConstants_tail+128(AX)
#define TAIL3 gateConstants_tail+192(AX)
#define TAIL4 gateConstants_tail+256(AX)
#define TAIL5 gateConstants_tail+320(AX)
#define TAIL6 gateConstants_tail+384(AX)
#define TAIL7 gateConstants_tail+448(AX)
#define TAIL8 gateConstants_tail+512(AX)
#define LOAD_EXP NOP
#define LOAD_TAIL NOP

TEXT ·gatesAVX2(SB), NOSPLIT, $192-52
#include "gates.h"
