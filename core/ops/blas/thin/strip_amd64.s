//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// A tile's sums are in Y0 to Y7, two for each row.

#define ROW(SPLAT, FMA, from, left, right) \
	SPLAT from, Y10 \
	FMA   Y8, Y10, left \
	FMA   Y9, Y10, right

#define ADD_ROW(ADD, left, right) \
	ADD  (AX), left, left \
	ADD  32(AX), right, right \
	ADDQ strip_cDown(R15), AX

#define STORE_ROW(left, right) \
	VMOVUPS left, (DI) \
	VMOVUPS right, 32(DI) \
	ADDQ    strip_cDown(R15), DI

#define STRIP(SPLAT, FMA, ADD) \
	MOVQ strip_c(R15), DI \
	MOVQ strip_a(R15), SI \
	MOVQ strip_aDown(R15), R8 \
	LEAQ (R8)(R8*2), R9 \
	MOVQ strip_aAcross(R15), R10 \
	MOVQ strip_bDown(R15), R11 \
	MOVQ strip_ahead(R15), R12 \
	MOVQ strip_aheadStep(R15), R13 \
	MOVQ strip_tiles(R15), DX \
tile: \
	VXORPS Y0, Y0, Y0 \
	VXORPS Y1, Y1, Y1 \
	VXORPS Y2, Y2, Y2 \
	VXORPS Y3, Y3, Y3 \
	VXORPS Y4, Y4, Y4 \
	VXORPS Y5, Y5, Y5 \
	VXORPS Y6, Y6, Y6 \
	VXORPS Y7, Y7, Y7 \
	MOVQ SI, AX \
	MOVQ strip_b(R15), BX \
	MOVQ strip_depth(R15), CX \
term: \
	VMOVUPS (BX), Y8 \
	VMOVUPS 32(BX), Y9 \
	PREFETCHT0 (R12) \
	ROW(SPLAT, FMA, (AX), Y0, Y1) \
	ROW(SPLAT, FMA, (AX)(R8*1), Y2, Y3) \
	ROW(SPLAT, FMA, (AX)(R8*2), Y4, Y5) \
	ROW(SPLAT, FMA, (AX)(R9*1), Y6, Y7) \
	ADDQ R10, AX \
	ADDQ R11, BX \
	ADDQ R13, R12 \
	DECQ CX \
	JNZ term \
	CMPB strip_adds(R15), $0 \
	JEQ store \
	MOVQ DI, AX \
	ADD_ROW(ADD, Y0, Y1) \
	ADD_ROW(ADD, Y2, Y3) \
	ADD_ROW(ADD, Y4, Y5) \
	ADD_ROW(ADD, Y6, Y7) \
store: \
	STORE_ROW(Y0, Y1) \
	STORE_ROW(Y2, Y3) \
	STORE_ROW(Y4, Y5) \
	STORE_ROW(Y6, Y7) \
	LEAQ (SI)(R8*4), SI \
	DECQ DX \
	JNZ tile \
	MOVQ R12, strip_ahead(R15) \
	VZEROUPPER

TEXT ·strip32(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), R15
	STRIP(VBROADCASTSS, VFMADD231PS, VADDPS)
	RET

TEXT ·strip64(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), R15
	STRIP(VBROADCASTSD, VFMADD231PD, VADDPD)
	RET
