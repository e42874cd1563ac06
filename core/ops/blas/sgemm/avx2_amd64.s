//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// Of eight bfloat16s in each half of a vector, this shuffle widens the first four, and then the last.
DATA widening<>+0(SB)/8, $0x0302808001008080
DATA widening<>+8(SB)/8, $0x0706808005048080
DATA widening<>+16(SB)/8, $0x0b0a808009088080
DATA widening<>+24(SB)/8, $0x0f0e80800d0c8080
GLOBL widening<>(SB), RODATA|NOPTR, $32

// Each loads eight elements as floats.
#define LOAD_F32(from, to) VMOVUPS from, to
#define LOAD_F16(from, to) VCVTPH2PS from, to
#define LOAD_BF16(from, to) \
	VBROADCASTI128 from, to \
	VPSHUFB        widening<>(SB), to, to

// Each stores Y0 at DI.
#define STORE_F32 VMOVUPS Y0, (DI)
#define STORE_F16 VCVTPS2PH $0, Y0, (DI)

// As tensor.ToBF16, with 1 in Y13, 0x7fff in Y14 and a NaN's quiet bit in Y15.
#define STORE_BF16 \
	VPSRLD       $16, Y0, Y1 \
	VPAND        Y13, Y1, Y1 \
	VPADDD       Y14, Y1, Y1 \
	VPADDD       Y0, Y1, Y1 \
	VCMPPS       $3, Y0, Y0, Y2 \
	VPOR         Y15, Y0, Y0 \
	VBLENDVPS    Y2, Y0, Y1, Y0 \
	VPSRLD       $16, Y0, Y0 \
	VEXTRACTI128 $1, Y0, X1 \
	VPACKUSDW    X1, X0, X0 \
	VMOVDQU      X0, (DI)

#define CONVERT(LOAD, fromBytes, STORE, toBytes) \
	MOVQ block_to(R15), R8 \
	MOVQ block_from(R15), R9 \
	MOVQ block_toDown(R15), R10 \
	MOVQ block_fromDown(R15), R11 \
	MOVQ block_rows(R15), DX \
	MOVQ block_columns(R15), BX \
	SHRQ $3, BX \
row: \
	MOVQ R8, DI \
	MOVQ R9, SI \
	MOVQ BX, CX \
vector: \
	LOAD((SI), Y0) \
	STORE \
	ADDQ $fromBytes, SI \
	ADDQ $toBytes, DI \
	DECQ CX \
	JNZ  vector \
	ADDQ R10, R8 \
	ADDQ R11, R9 \
	DECQ DX \
	JNZ  row \
	VZEROUPPER

TEXT ·copyF32(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F32, 32, STORE_F32, 32)
	RET

TEXT ·widenBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_BF16, 16, STORE_F32, 32)
	RET

TEXT ·widenF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F16, 16, STORE_F32, 32)
	RET

TEXT ·narrowF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F32, 32, STORE_F16, 16)
	RET

TEXT ·narrowBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	VPCMPEQD Y0, Y0, Y0
	VPSRLD   $31, Y0, Y13
	VPSRLD   $17, Y0, Y14
	VPSLLD   $22, Y13, Y15
	CONVERT(LOAD_F32, 32, STORE_BF16, 16)
	RET

// Each loads eight elements of two rows. low gets the first four of both, and high the others.
#define PAIR_F32(upper, lower, low, lowX, high, highX) \
	VMOVUPS     upper, lowX \
	VINSERTF128 $1, lower, low, low \
	VMOVUPS     16 upper, highX \
	VINSERTF128 $1, 16 lower, high, high

#define PAIR_BF16(upper, lower, low, lowX, high, highX) \
	VMOVDQU     upper, highX \
	VINSERTI128 $1, lower, high, high \
	VPUNPCKLWD  high, Y15, low \
	VPUNPCKHWD  high, Y15, high

#define PAIR_F16(upper, lower, low, lowX, high, highX) \
	VCVTPH2PS  upper, Y8 \
	VCVTPH2PS  lower, Y9 \
	VPERM2F128 $0x20, Y9, Y8, low \
	VPERM2F128 $0x31, Y9, Y8, high

// This transposes each half of four vectors, and stores them as the next four rows.
#define STORE_FOUR(a, b, c, d) \
	VUNPCKLPS b, a, Y8 \
	VUNPCKHPS b, a, Y9 \
	VUNPCKLPS d, c, Y10 \
	VUNPCKHPS d, c, Y11 \
	VUNPCKLPD Y10, Y8, a \
	VUNPCKHPD Y10, Y8, b \
	VUNPCKLPD Y11, Y9, c \
	VUNPCKHPD Y11, Y9, d \
	VMOVUPS   a, (DI) \
	VMOVUPS   b, (DI)(R10*1) \
	VMOVUPS   c, (DI)(R10*2) \
	VMOVUPS   d, (DI)(R11*1) \
	LEAQ      (DI)(R10*4), DI

#define TRANSPOSE(PAIR, bytes) \
	MOVQ  block_to(R15), DI \
	MOVQ  block_from(R15), SI \
	MOVQ  block_fromDown(R15), R8 \
	LEAQ  (R8)(R8*2), R9 \
	LEAQ  (SI)(R8*4), BX \
	MOVQ  block_toDown(R15), R10 \
	LEAQ  (R10)(R10*2), R11 \
	MOVQ  block_columns(R15), CX \
	SHRQ  $3, CX \
	VPXOR Y15, Y15, Y15 \
square: \
	PAIR((SI), (BX), Y0, X0, Y4, X4) \
	PAIR((SI)(R8*1), (BX)(R8*1), Y1, X1, Y5, X5) \
	PAIR((SI)(R8*2), (BX)(R8*2), Y2, X2, Y6, X6) \
	PAIR((SI)(R9*1), (BX)(R9*1), Y3, X3, Y7, X7) \
	STORE_FOUR(Y0, Y1, Y2, Y3) \
	STORE_FOUR(Y4, Y5, Y6, Y7) \
	ADDQ $bytes, SI \
	ADDQ $bytes, BX \
	DECQ CX \
	JNZ  square \
	VZEROUPPER

TEXT ·transposeF32(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(PAIR_F32, 32)
	RET

TEXT ·transposeBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(PAIR_BF16, 16)
	RET

TEXT ·transposeF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(PAIR_F16, 16)
	RET

// The sums of a dots are in Y0 to Y11, four for each row, and the rows' vectors in Y12 to Y14.

#define ROWS_1 VMOVUPS (SI), Y12
#define ROWS_2 ROWS_1; VMOVUPS (SI)(DX*1), Y13
#define ROWS_3 ROWS_2; VMOVUPS (SI)(DX*2), Y14

#define COLUMN_1(a, b, c) VFMADD231PS Y15, Y12, a
#define COLUMN_2(a, b, c) COLUMN_1(a, b, c); VFMADD231PS Y15, Y13, b
#define COLUMN_3(a, b, c) COLUMN_2(a, b, c); VFMADD231PS Y15, Y14, c

#define TOTAL(a, aX, b, bX, c, d) \
	VHADDPS      b, a, a \
	VHADDPS      d, c, c \
	VHADDPS      c, a, a \
	VEXTRACTF128 $1, a, bX \
	VADDPS       bX, aX, aX \
	VADDPS       (DI), aX, aX \
	VMOVUPS      aX, (DI) \
	ADDQ         dots_sumsDown(R15), DI

#define TOTALS_1 TOTAL(Y0, X0, Y1, X1, Y2, Y3)
#define TOTALS_2 TOTALS_1; TOTAL(Y4, X4, Y5, X5, Y6, Y7)
#define TOTALS_3 TOTALS_2; TOTAL(Y8, X8, Y9, X9, Y10, Y11)

#define ZERO_4(a, b, c, d) VXORPS a, a, a; VXORPS b, b, b; VXORPS c, c, c; VXORPS d, d, d
#define ZERO_SUMS ZERO_4(Y0, Y1, Y2, Y3); ZERO_4(Y4, Y5, Y6, Y7); ZERO_4(Y8, Y9, Y10, Y11)

#define AHEAD_16 PREFETCHT0 (R12)
#define AHEAD_32 AHEAD_16; PREFETCHT0 64(R12)

#define DOTS(LOAD, bytes, AHEAD, ROWS, COLUMN, TOTALS) \
	MOVQ dots_rows(R15), SI \
	MOVQ dots_rowsDown(R15), DX \
	MOVQ (dots_columns+0)(R15), R8 \
	MOVQ (dots_columns+8)(R15), R9 \
	MOVQ (dots_columns+16)(R15), R10 \
	MOVQ (dots_columns+24)(R15), R11 \
	MOVQ dots_ahead(R15), R12 \
	MOVQ dots_aheadStep(R15), R13 \
	MOVQ dots_vectors(R15), CX \
	XORQ AX, AX \
	ZERO_SUMS \
vector: \
	AHEAD \
	ROWS \
	LOAD((R8)(AX*1), Y15) \
	COLUMN(Y0, Y4, Y8) \
	LOAD((R9)(AX*1), Y15) \
	COLUMN(Y1, Y5, Y9) \
	LOAD((R10)(AX*1), Y15) \
	COLUMN(Y2, Y6, Y10) \
	LOAD((R11)(AX*1), Y15) \
	COLUMN(Y3, Y7, Y11) \
	ADDQ $bytes, AX \
	ADDQ $32, SI \
	ADDQ R13, R12 \
	DECQ CX \
	JNZ  vector \
	MOVQ R12, dots_ahead(R15) \
	MOVQ dots_sums(R15), DI \
	TOTALS \
	VZEROUPPER

TEXT ·dots1F32(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F32, 32, AHEAD_32, ROWS_1, COLUMN_1, TOTALS_1)
	RET

TEXT ·dots2F32(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F32, 32, AHEAD_32, ROWS_2, COLUMN_2, TOTALS_2)
	RET

TEXT ·dots3F32(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F32, 32, AHEAD_32, ROWS_3, COLUMN_3, TOTALS_3)
	RET

TEXT ·dots1BF16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_BF16, 16, AHEAD_16, ROWS_1, COLUMN_1, TOTALS_1)
	RET

TEXT ·dots2BF16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_BF16, 16, AHEAD_16, ROWS_2, COLUMN_2, TOTALS_2)
	RET

TEXT ·dots3BF16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_BF16, 16, AHEAD_16, ROWS_3, COLUMN_3, TOTALS_3)
	RET

TEXT ·dots1F16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F16, 16, AHEAD_16, ROWS_1, COLUMN_1, TOTALS_1)
	RET

TEXT ·dots2F16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F16, 16, AHEAD_16, ROWS_2, COLUMN_2, TOTALS_2)
	RET

TEXT ·dots3F16(SB), NOSPLIT, $0-8
	MOVQ d+0(FP), R15
	DOTS(LOAD_F16, 16, AHEAD_16, ROWS_3, COLUMN_3, TOTALS_3)
	RET

#define ADD_MULTIPLE(LOAD, row, factor) \
	PREFETCHT0 (row)(DX*1) \
	LOAD((row)(AX*1), Y1) \
	VFMADD231PS Y1, factor, Y0

#define SPREAD(LOAD, bytes) \
	MOVQ         spread_sums(R15), DI \
	MOVQ         (spread_rows+0)(R15), R8 \
	MOVQ         (spread_rows+8)(R15), R9 \
	MOVQ         (spread_rows+16)(R15), R10 \
	MOVQ         (spread_rows+24)(R15), R11 \
	VBROADCASTSS (spread_factors+0)(R15), Y4 \
	VBROADCASTSS (spread_factors+4)(R15), Y5 \
	VBROADCASTSS (spread_factors+8)(R15), Y6 \
	VBROADCASTSS (spread_factors+12)(R15), Y7 \
	MOVQ         spread_ahead(R15), DX \
	MOVQ         spread_vectors(R15), CX \
	XORQ         AX, AX \
vector: \
	VMOVUPS (DI), Y0 \
	ADD_MULTIPLE(LOAD, R8, Y4) \
	ADD_MULTIPLE(LOAD, R9, Y5) \
	ADD_MULTIPLE(LOAD, R10, Y6) \
	ADD_MULTIPLE(LOAD, R11, Y7) \
	VMOVUPS Y0, (DI) \
	ADDQ    $bytes, AX \
	ADDQ    $bytes, DX \
	ADDQ    $32, DI \
	DECQ    CX \
	JNZ     vector \
	VZEROUPPER

TEXT ·spreadF32(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), R15
	SPREAD(LOAD_F32, 32)
	RET

TEXT ·spreadBF16(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), R15
	SPREAD(LOAD_BF16, 16)
	RET

TEXT ·spreadF16(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), R15
	SPREAD(LOAD_F16, 16)
	RET
