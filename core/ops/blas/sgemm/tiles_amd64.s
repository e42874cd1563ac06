//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// A tile's first four rows of the left factor are at AX and the others at BX, R8 apart. R9 is 3×R8.

#define STEP(TERM, line) \
	PREFETCHT1 line \
	TERM \
	ADDQ DX, AX \
	ADDQ DX, BX \
	ADDQ DI, SI

// This leaves the result's address in DI, the addend's in SI, the rows' biases' in AX, and their count in DX.
#define SUM(TERM) \
	MOVQ tile_a(R15), AX \
	MOVQ tile_aDown(R15), R8 \
	LEAQ (R8)(R8*2), R9 \
	LEAQ (AX)(R8*4), BX \
	MOVQ tile_aAcross(R15), DX \
	MOVQ tile_panel(R15), SI \
	MOVQ tile_panelDown(R15), DI \
	MOVQ tile_ahead(R15), R12 \
	MOVQ tile_aheadDown(R15), R10 \
	LEAQ (R10)(R10*2), R11 \
	MOVQ tile_depth(R15), CX \
	SUBQ $8, CX \
	JLT  rest \
eight: \
	LEAQ (R12)(R10*4), R13 \
	STEP(TERM, (R12)) \
	STEP(TERM, (R12)(R10*1)) \
	STEP(TERM, (R12)(R10*2)) \
	STEP(TERM, (R12)(R11*1)) \
	STEP(TERM, (R13)) \
	STEP(TERM, (R13)(R10*1)) \
	STEP(TERM, (R13)(R10*2)) \
	STEP(TERM, (R13)(R11*1)) \
	ADDQ tile_aheadStep(R15), R12 \
	SUBQ $8, CX \
	JGE  eight \
rest: \
	ADDQ $8, CX \
	JZ   store \
one: \
	STEP(TERM, (R12)) \
	DECQ CX \
	JNZ  one \
store: \
	MOVQ R12, tile_ahead(R15) \
	MOVQ tile_c(R15), DI \
	MOVQ tile_cDown(R15), R8 \
	MOVQ tile_addend(R15), SI \
	MOVQ tile_addendDown(R15), R9 \
	MOVQ tile_rowBias(R15), AX \
	MOVQ tile_rows(R15), DX

#define NEXT_ROW \
	ADDQ R8, DI \
	ADDQ R9, SI \
	ADDQ $4, AX \
	DECQ DX \
	JZ   done

// This asks for the lines of the result, which are needed only at the end.
#define TOUCH(last) \
	MOVQ tile_c(R15), DI \
	MOVQ tile_rows(R15), DX \
touch: \
	PREFETCHT0 (DI) \
	PREFETCHT0 (last/2)(DI) \
	PREFETCHT0 last(DI) \
	ADDQ tile_cDown(R15), DI \
	DECQ DX \
	JNZ  touch

// AVX-512. Row i has its sums in Z(i), Z(8+i) and Z(16+i), and the panel's vectors are in Z24 to Z26.

// Go's assembler lacks VDPBF16PS. So this encodes an instruction of the 0F38 map from its registers' numbers.
#define EVEX(prefix, opcode, sum, x, y) \
	BYTE $0x62 \
	BYTE $(0xf2^(((sum)&8)<<4)^((sum)&16)^(((y)&24)<<2)) \
	BYTE $((0x7c+prefix)^(((x)&15)<<3)) \
	BYTE $(0x48^(((x)&16)>>1)) \
	BYTE $opcode \
	BYTE $(0xc0+(((sum)&7)<<3)+((y)&7))

#define FLOATS(sum, x, y) EVEX(1, 0xb8, sum, x, y) // VFMADD231PS
#define PAIRS(sum, x, y) EVEX(2, 0x52, sum, x, y)  // VDPBF16PS

#define WIDE_PANEL_1 VMOVUPS (SI), Z24
#define WIDE_PANEL_2 WIDE_PANEL_1; VMOVUPS 64(SI), Z25
#define WIDE_PANEL_3 WIDE_PANEL_2; VMOVUPS 128(SI), Z26

#define WIDE_ROW_1(ADD, i, from) VBROADCASTSS from, Z27; ADD(i, 24, 27)
#define WIDE_ROW_2(ADD, i, from) WIDE_ROW_1(ADD, i, from); ADD(8+i, 25, 27)
#define WIDE_ROW_3(ADD, i, from) WIDE_ROW_2(ADD, i, from); ADD(16+i, 26, 27)

#define WIDE_TERM(PANEL, ROW, ADD) \
	PANEL \
	ROW(ADD, 0, (AX)) \
	ROW(ADD, 1, (AX)(R8*1)) \
	ROW(ADD, 2, (AX)(R8*2)) \
	ROW(ADD, 3, (AX)(R9*1)) \
	ROW(ADD, 4, (BX)) \
	ROW(ADD, 5, (BX)(R8*1)) \
	ROW(ADD, 6, (BX)(R8*2)) \
	ROW(ADD, 7, (BX)(R9*1))

#define FLOATS_1 WIDE_TERM(WIDE_PANEL_1, WIDE_ROW_1, FLOATS)
#define FLOATS_2 WIDE_TERM(WIDE_PANEL_2, WIDE_ROW_2, FLOATS)
#define FLOATS_3 WIDE_TERM(WIDE_PANEL_3, WIDE_ROW_3, FLOATS)
#define PAIRS_1 WIDE_TERM(WIDE_PANEL_1, WIDE_ROW_1, PAIRS)
#define PAIRS_2 WIDE_TERM(WIDE_PANEL_2, WIDE_ROW_2, PAIRS)
#define PAIRS_3 WIDE_TERM(WIDE_PANEL_3, WIDE_ROW_3, PAIRS)

#define WIDE_WHOLE(at, sum) \
	VADDPS  Z27, sum, sum \
	VADDPS  at(SI), sum, sum \
	VMOVUPS sum, at(DI)

#define WIDE_LAST(at, sum) \
	VADDPS  Z27, sum, sum \
	VADDPS  at(SI), sum, K1, sum \
	VMOVUPS sum, K1, at(DI)

#define WIDE_STORE_1(a, b, c) VBROADCASTSS (AX), Z27; WIDE_LAST(0, a); NEXT_ROW
#define WIDE_STORE_2(a, b, c) VBROADCASTSS (AX), Z27; WIDE_WHOLE(0, a); WIDE_LAST(64, b); NEXT_ROW
#define WIDE_STORE_3(a, b, c) VBROADCASTSS (AX), Z27; WIDE_WHOLE(0, a); WIDE_WHOLE(64, b); WIDE_LAST(128, c); NEXT_ROW

#define WIDE_ZERO(a, b, c) VPXORD a, a, a; VPXORD b, b, b; VPXORD c, c, c

#define WIDE_ROWS(EACH) \
	EACH(Z0, Z8, Z16) \
	EACH(Z1, Z9, Z17) \
	EACH(Z2, Z10, Z18) \
	EACH(Z3, Z11, Z19) \
	EACH(Z4, Z12, Z20) \
	EACH(Z5, Z13, Z21) \
	EACH(Z6, Z14, Z22) \
	EACH(Z7, Z15, Z23)

#define WIDE_TILE(TERM, STORE, last) \
	MOVQ  tile_lastLanes(R15), CX \
	MOVL  $1, AX \
	SHLL  CX, AX \
	DECL  AX \
	KMOVW AX, K1 \
	TOUCH(last) \
	WIDE_ROWS(WIDE_ZERO) \
	SUM(TERM) \
	WIDE_ROWS(STORE) \
done: \
	VZEROUPPER

TEXT ·wideTile1(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(FLOATS_1, WIDE_STORE_1, 60)
	RET

TEXT ·wideTile2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(FLOATS_2, WIDE_STORE_2, 124)
	RET

TEXT ·wideTile3(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(FLOATS_3, WIDE_STORE_3, 188)
	RET

TEXT ·pairTile1(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(PAIRS_1, WIDE_STORE_1, 60)
	RET

TEXT ·pairTile2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(PAIRS_2, WIDE_STORE_2, 124)
	RET

TEXT ·pairTile3(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	WIDE_TILE(PAIRS_3, WIDE_STORE_3, 188)
	RET

// AVX2. Row i has its sums in Y(i) and Y(6+i), and the panel's vectors are in Y12 and Y13.

// Eight lanes from 4×(8-n) on are the mask of the first n.
DATA masks<>+0(SB)/8, $-1
DATA masks<>+8(SB)/8, $-1
DATA masks<>+16(SB)/8, $-1
DATA masks<>+24(SB)/8, $-1
GLOBL masks<>(SB), RODATA|NOPTR, $64

#define ROW_1(from, a, b) VBROADCASTSS from, Y14; VFMADD231PS Y12, Y14, a
#define ROW_2(from, a, b) ROW_1(from, a, b); VFMADD231PS Y13, Y14, b

#define TERM_OF(ROW) \
	ROW((AX), Y0, Y6) \
	ROW((AX)(R8*1), Y1, Y7) \
	ROW((AX)(R8*2), Y2, Y8) \
	ROW((AX)(R9*1), Y3, Y9) \
	ROW((BX), Y4, Y10) \
	ROW((BX)(R8*1), Y5, Y11)

#define TERM_1 VMOVUPS (SI), Y12; TERM_OF(ROW_1)
#define TERM_2 VMOVUPS (SI), Y12; VMOVUPS 32(SI), Y13; TERM_OF(ROW_2)

#define WHOLE(at, sum) \
	VADDPS  Y14, sum, sum \
	VADDPS  at(SI), sum, sum \
	VMOVUPS sum, at(DI)

// Masked stores are slow on some CPUs, so whole vectors have code of their own.
#define MASKED(at, sum) \
	VMASKMOVPS at(SI), Y15, Y12 \
	VADDPS     Y14, sum, sum \
	VADDPS     Y12, sum, sum \
	VMASKMOVPS sum, Y15, at(DI)

#define STORE_1(a, b) VBROADCASTSS (AX), Y14; WHOLE(0, a); NEXT_ROW
#define STORE_2(a, b) VBROADCASTSS (AX), Y14; WHOLE(0, a); WHOLE(32, b); NEXT_ROW
#define MASKED_1(a, b) VBROADCASTSS (AX), Y14; MASKED(0, a); NEXT_ROW
#define MASKED_2(a, b) VBROADCASTSS (AX), Y14; WHOLE(0, a); MASKED(32, b); NEXT_ROW

#define ZERO(a, b) VXORPS a, a, a; VXORPS b, b, b

#define ROWS(EACH) EACH(Y0, Y6); EACH(Y1, Y7); EACH(Y2, Y8); EACH(Y3, Y9); EACH(Y4, Y10); EACH(Y5, Y11)

#define TILE(TERM, STORE, STORE_MASKED) \
	TOUCH(60) \
	ROWS(ZERO) \
	SUM(TERM) \
	MOVQ    $8, CX \
	SUBQ    tile_lastLanes(R15), CX \
	JNZ     masked \
	ROWS(STORE) \
masked: \
	LEAQ    masks<>(SB), BX \
	VMOVDQU (BX)(CX*4), Y15 \
	ROWS(STORE_MASKED) \
done: \
	VZEROUPPER

TEXT ·tile1(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	TILE(TERM_1, STORE_1, MASKED_1)
	RET

TEXT ·tile2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	TILE(TERM_2, STORE_2, MASKED_2)
	RET
