//go:build goexperiment.simd

#include "textflag.h"

// Every kernel here is TILES with other parts. DX is at the sums, BX at the rows and DI at the
// panel. R8 to R13 hold where a tile's rows start in the source, and AX the offset of a term.
//
// ROWS applies a macro to each row of a tile, with the row's number, its start and its sums. LOAD
// takes a row of the panel, which has so many bytes, and MULTIPLY adds its products to a row's sums.
#define TILES(ROWS, count, bytes, ZERO, LOAD, MULTIPLY, ADD, STORE) \
	MOVQ sums+0(FP), DX \
	MOVQ rows_base+24(FP), BX \
	MOVQ rows_len+32(FP), R14 \
tile: \
	MOVQ source+8(FP), SI \
	ROWS(START) \
	ROWS(ZERO) \
	MOVQ panel+16(FP), DI \
	MOVQ terms_base+48(FP), SI \
	MOVQ terms_len+56(FP), CX \
	LEAQ (SI)(CX*8), CX \
	PCALIGN $32 \
term: \
	MOVQ (SI), AX \
	LOAD \
	ROWS(MULTIPLY) \
	ADDQ $bytes, DI \
	ADDQ $8, SI \
	CMPQ SI, CX \
	JNE  term \
	CMPB adds+72(FP), $0 \
	JEQ  store \
	ROWS(ADD) \
store: \
	ROWS(STORE) \
	ADDQ $(count*bytes), DX \
	ADDQ $(count*8), BX \
	SUBQ $count, R14 \
	JGT  tile \
	VZEROUPPER \
	RET

#define START(i, row, a, b, c, d) \
	MOVQ (i*8)(BX), row \
	LEAQ (SI)(row*4), row

// AVX2: a line is two vectors, and a row has no third or fourth.

#define NARROW_ONE(F) F(0, R8, Y0, Y1, Y0, Y0)
#define NARROW_SIX(F) \
	NARROW_ONE(F) \
	F(1, R9, Y2, Y3, Y0, Y0) \
	F(2, R10, Y4, Y5, Y0, Y0) \
	F(3, R11, Y6, Y7, Y0, Y0) \
	F(4, R12, Y8, Y9, Y0, Y0) \
	F(5, R13, Y10, Y11, Y0, Y0)

#define NARROW_ZERO(i, row, a, b, c, d) VXORPS a, a, a; VXORPS b, b, b
#define NARROW_LOAD VMOVUPS (DI), Y12; VMOVUPS 32(DI), Y13
#define NARROW_ADD(i, row, a, b, c, d) VADDPS (i*64)(DX), a, a; VADDPS (i*64+32)(DX), b, b
#define NARROW_STORE(i, row, a, b, c, d) VMOVUPS a, (i*64)(DX); VMOVUPS b, (i*64+32)(DX)
#define NARROW_MULTIPLY(i, row, a, b, c, d) VBROADCASTSS (row)(AX*4), Y14; VFMADD231PS Y12, Y14, a; VFMADD231PS Y13, Y14, b
#define NARROW_LANES(i, row, a, b, c, d) VFMADD231PS (row)(AX*4), Y12, a; VFMADD231PS 32(row)(AX*4), Y13, b

TEXT ·narrowSeveral(SB), NOSPLIT, $0-73
	TILES(NARROW_SIX, 6, 64, NARROW_ZERO, NARROW_LOAD, NARROW_MULTIPLY, NARROW_ADD, NARROW_STORE)

TEXT ·narrowSingle(SB), NOSPLIT, $0-73
	TILES(NARROW_ONE, 1, 64, NARROW_ZERO, NARROW_LOAD, NARROW_MULTIPLY, NARROW_ADD, NARROW_STORE)

TEXT ·narrowLanewise(SB), NOSPLIT, $0-73
	TILES(NARROW_SIX, 6, 64, NARROW_ZERO, NARROW_LOAD, NARROW_LANES, NARROW_ADD, NARROW_STORE)

// AVX-512: a row has from one to four vectors.

#define ONE(F) F(0, R8, Z0, Z1, Z2, Z3)
#define SIX(F) \
	ONE(F) \
	F(1, R9, Z4, Z5, Z6, Z7) \
	F(2, R10, Z8, Z9, Z10, Z11) \
	F(3, R11, Z12, Z13, Z14, Z15) \
	F(4, R12, Z16, Z17, Z18, Z19) \
	F(5, R13, Z20, Z21, Z22, Z23)

#define ZERO1(i, row, a, b, c, d) VPXORD a, a, a
#define ZERO2(i, row, a, b, c, d) VPXORD a, a, a; VPXORD b, b, b
#define ZERO3(i, row, a, b, c, d) ZERO2(i, row, a, b, c, d); VPXORD c, c, c
#define ZERO4(i, row, a, b, c, d) ZERO3(i, row, a, b, c, d); VPXORD d, d, d

#define LOAD1 VMOVUPS (DI), Z24
#define LOAD2 LOAD1; VMOVUPS 64(DI), Z25
#define LOAD3 LOAD2; VMOVUPS 128(DI), Z26
#define LOAD4 LOAD3; VMOVUPS 192(DI), Z27

#define MULTIPLY1(i, row, a, b, c, d) VBROADCASTSS (row)(AX*4), Z28; VFMADD231PS Z24, Z28, a
#define MULTIPLY2(i, row, a, b, c, d) MULTIPLY1(i, row, a, b, c, d); VFMADD231PS Z25, Z28, b
#define MULTIPLY3(i, row, a, b, c, d) MULTIPLY2(i, row, a, b, c, d); VFMADD231PS Z26, Z28, c
#define MULTIPLY4(i, row, a, b, c, d) MULTIPLY3(i, row, a, b, c, d); VFMADD231PS Z27, Z28, d
#define LANES(i, row, a, b, c, d) VFMADD231PS (row)(AX*4), Z24, a

#define ADD1(i, row, a, b, c, d) VADDPS (i*64)(DX), a, a
#define ADD2(i, row, a, b, c, d) VADDPS (i*128)(DX), a, a; VADDPS (i*128+64)(DX), b, b
#define ADD3(i, row, a, b, c, d) VADDPS (i*192)(DX), a, a; VADDPS (i*192+64)(DX), b, b; VADDPS (i*192+128)(DX), c, c
#define ADD4(i, row, a, b, c, d) VADDPS (i*256)(DX), a, a; VADDPS (i*256+64)(DX), b, b; VADDPS (i*256+128)(DX), c, c; VADDPS (i*256+192)(DX), d, d

#define STORE1(i, row, a, b, c, d) VMOVUPS a, (i*64)(DX)
#define STORE2(i, row, a, b, c, d) VMOVUPS a, (i*128)(DX); VMOVUPS b, (i*128+64)(DX)
#define STORE3(i, row, a, b, c, d) VMOVUPS a, (i*192)(DX); VMOVUPS b, (i*192+64)(DX); VMOVUPS c, (i*192+128)(DX)
#define STORE4(i, row, a, b, c, d) VMOVUPS a, (i*256)(DX); VMOVUPS b, (i*256+64)(DX); VMOVUPS c, (i*256+128)(DX); VMOVUPS d, (i*256+192)(DX)

TEXT ·wideLanewise(SB), NOSPLIT, $0-73
	TILES(SIX, 6, 64, ZERO1, LOAD1, LANES, ADD1, STORE1)

TEXT ·several1(SB), NOSPLIT, $0-73
	TILES(SIX, 6, 64, ZERO1, LOAD1, MULTIPLY1, ADD1, STORE1)

TEXT ·single1(SB), NOSPLIT, $0-73
	TILES(ONE, 1, 64, ZERO1, LOAD1, MULTIPLY1, ADD1, STORE1)

TEXT ·several2(SB), NOSPLIT, $0-73
	TILES(SIX, 6, 128, ZERO2, LOAD2, MULTIPLY2, ADD2, STORE2)

TEXT ·single2(SB), NOSPLIT, $0-73
	TILES(ONE, 1, 128, ZERO2, LOAD2, MULTIPLY2, ADD2, STORE2)

TEXT ·several3(SB), NOSPLIT, $0-73
	TILES(SIX, 6, 192, ZERO3, LOAD3, MULTIPLY3, ADD3, STORE3)

TEXT ·single3(SB), NOSPLIT, $0-73
	TILES(ONE, 1, 192, ZERO3, LOAD3, MULTIPLY3, ADD3, STORE3)

TEXT ·several4(SB), NOSPLIT, $0-73
	TILES(SIX, 6, 256, ZERO4, LOAD4, MULTIPLY4, ADD4, STORE4)

TEXT ·single4(SB), NOSPLIT, $0-73
	TILES(ONE, 1, 256, ZERO4, LOAD4, MULTIPLY4, ADD4, STORE4)
