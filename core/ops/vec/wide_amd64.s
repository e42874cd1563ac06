//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// The names follow float32_amd64.go.
#define X Z0
#define Y Z1
#define N Z2
#define R Z3
#define R2 Z4
#define EVEN Z5
#define Q Z6
#define SCALE Z7
#define T Z8

#define ZERO Z14
#define HALF Z16
#define ONE Z17
#define TWO Z18
#define SIGN Z19
#define LOG2E Z20
#define MINUS_LN2_HI Z21
#define MINUS_LN2_LO Z22
#define ROUNDER Z23
#define EXP0 Z24
#define EXP1 Z25
#define EXP2 Z26
#define EXP3 Z27
#define EXP4 Z28
#define EXP5 Z29
#define EXP_MIN Z30
#define EXP_MAX Z31
#define TANH_MAX Z13
#define INF Z12

// CONSTANTS loads them from the constants32 at AX.
#define CONSTANTS \
	VPXORD       ZERO, ZERO, ZERO                        \
	VBROADCASTSS constants32_half(AX), HALF              \
	VBROADCASTSS constants32_one(AX), ONE                \
	VBROADCASTSS constants32_two(AX), TWO                \
	VBROADCASTSS constants32_inf(AX), INF                \
	VBROADCASTSS constants32_sign(AX), SIGN              \
	VBROADCASTSS constants32_log2e(AX), LOG2E            \
	VBROADCASTSS constants32_minusLn2Hi(AX), MINUS_LN2_HI \
	VBROADCASTSS constants32_minusLn2Lo(AX), MINUS_LN2_LO \
	VBROADCASTSS constants32_rounder(AX), ROUNDER        \
	VBROADCASTSS constants32_expMin(AX), EXP_MIN         \
	VBROADCASTSS constants32_expMax(AX), EXP_MAX         \
	VBROADCASTSS constants32_tanhMax(AX), TANH_MAX       \
	VBROADCASTSS constants32_exp+0(AX), EXP0             \
	VBROADCASTSS constants32_exp+32(AX), EXP1            \
	VBROADCASTSS constants32_exp+64(AX), EXP2            \
	VBROADCASTSS constants32_exp+96(AX), EXP3            \
	VBROADCASTSS constants32_exp+128(AX), EXP4           \
	VBROADCASTSS constants32_exp+160(AX), EXP5

// REDUCE is reduce32: it sets Q and N from x.
#define REDUCE(x) \
	VMOVAPS     x, N               \
	VFMADD213PS ROUNDER, LOG2E, N  \
	VSUBPS      ROUNDER, N, N      \
	VMOVAPS     x, R               \
	VFMADD231PS MINUS_LN2_HI, N, R \
	VFMADD231PS MINUS_LN2_LO, N, R \
	VMULPS      R, R, R2           \
	VMOVAPS     EXP4, EVEN         \
	VFMADD213PS EXP2, R2, EVEN     \
	VFMADD213PS EXP0, R2, EVEN     \
	VMOVAPS     EXP5, Q            \
	VFMADD213PS EXP3, R2, Q        \
	VFMADD213PS EXP1, R2, Q        \
	VFMADD213PS EVEN, R, Q         \
	VFMADD213PS R, R2, Q

// EXP is exp32: it sets Q from x.
#define EXP(x) \
	REDUCE(x)                      \
	VMOVAPS     N, T               \
	VFMADD213PS ROUNDER, HALF, T   \
	VPSLLD      $23, T, SCALE      \
	VFMADD213PS SCALE, SCALE, Q    \
	VSUBPS      ROUNDER, T, T      \
	VSUBPS      T, N, T            \
	VADDPS      ROUNDER, T, T      \
	VPSLLD      $23, T, T          \
	VMULPS      T, Q, Q            \
	VCMPPS      LESS, x, EXP_MAX, K1 \
	VMOVAPS     INF, K1, Q         \
	VCMPPS      LESS, EXP_MIN, x, K1 \
	VMOVAPS     ZERO, K1, Q

#define LESS $0x11

// NEXT stores Q, and goes on while the count in CX lasts.
#define NEXT(loop) \
	VMOVUPS Q, (DI)              \
	ADDQ    $64, SI              \
	ADDQ    $64, DI              \
	SUBQ    $const_wideLanes, CX \
	JGT     loop

TEXT ·wideExp32(SB), NOSPLIT, $0-56
	MOVQ k+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ dst_len+16(FP), CX
	MOVQ src_base+32(FP), SI
	CONSTANTS

loop:
	VMOVUPS (SI), X
	EXP(X)
	NEXT(loop)
	VZEROUPPER
	RET

TEXT ·wideTanh32(SB), NOSPLIT, $0-56
	MOVQ k+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ dst_len+16(FP), CX
	MOVQ src_base+32(FP), SI
	CONSTANTS

loop:
	VMOVUPS     (SI), X
	VANDNPS     X, SIGN, Y
	VMINPS      Y, TANH_MAX, Y    // In this order it keeps a NaN.
	VADDPS      Y, Y, Y
	REDUCE(Y)
	VADDPS      ROUNDER, N, SCALE
	VPSLLD      $23, SCALE, SCALE
	VSUBPS      ONE, SCALE, T
	VFMADD213PS T, SCALE, Q
	VADDPS      TWO, Q, T
	VDIVPS      T, Q, Q
	VANDPS      SIGN, X, X
	VORPS       X, Q, Q
	NEXT(loop)
	VZEROUPPER
	RET

TEXT ·wideSigmoid32(SB), NOSPLIT, $0-56
	MOVQ k+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ dst_len+16(FP), CX
	MOVQ src_base+32(FP), SI
	CONSTANTS

loop:
	VMOVUPS   (SI), X
	VORPS     SIGN, X, Y
	EXP(Y)
	VADDPS    ONE, Q, T
	VCMPPS    LESS, ZERO, X, K1
	VBLENDMPS Q, ONE, K1, Q
	VDIVPS    T, Q, Q
	NEXT(loop)
	VZEROUPPER
	RET
