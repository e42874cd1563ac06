//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// These are the conversions in AVX-512, whose masks let them take blocks of any size.

// This sets a mask to the first CX lanes, or to all 16.
#define MASK(mask) \
	MOVQ    $16, AX \
	CMPQ    CX, AX \
	CMOVQLT CX, AX \
	MOVL    $-1, R14 \
	BZHIL   AX, R14, R14 \
	KMOVW   R14, mask

// Each loads the lanes of K1 as floats.
#define LOAD_F32(from, to) VMOVUPS.Z from, K1, to
#define LOAD_F16(from, to) VCVTPH2PS.Z from, K1, to
#define LOAD_BF16(from, to) VPMOVZXWD.Z from, K1, to; VPSLLD $16, to, to

// This loads bfloat16s, each paired with the one below it. That is R12 bytes on.
#define LOAD_PAIRS(from, to) \
	VPMOVZXWD.Z from, K1, to \
	VPMOVZXWD.Z (SI)(R12*1), K1, Z1 \
	VPSLLD      $16, Z1, Z1 \
	VPORD       Z1, to, to

// Each stores those lanes of Z0 at DI.
#define STORE_F32 VMOVUPS Z0, K1, (DI)
#define STORE_F16 VCVTPS2PH $0, Z0, Y1; VMOVDQU16 Y1, K1, (DI)

// As tensor.ToBF16, with 1 in Z13, 0x7fff in Z14 and a NaN's quiet bit in Z15.
#define STORE_BF16 \
	VPSRLD    $16, Z0, Z1 \
	VPANDD    Z13, Z1, Z1 \
	VPADDD    Z14, Z0, Z2 \
	VPADDD    Z2, Z1, Z1 \
	VCMPPS    $3, Z0, Z0, K2 \
	VPORD     Z15, Z0, K2, Z1 \
	VPSRLD    $16, Z1, Z1 \
	VPMOVDW   Z1, Y1 \
	VMOVDQU16 Y1, K1, (DI)

// Rows have their whole vectors, and then one under the mask in K3, which may be empty.
#define CONVERT(LOAD, fromBytes, STORE, toBytes) \
	MOVQ block_to(R15), R8 \
	MOVQ block_from(R15), R9 \
	MOVQ block_toDown(R15), R10 \
	MOVQ block_fromDown(R15), R11 \
	MOVQ block_rows(R15), DX \
	MOVQ block_columns(R15), BX \
	MOVQ BX, CX \
	ANDQ $15, CX \
	MASK(K3) \
	SHRQ $4, BX \
row: \
	MOVQ   R8, DI \
	MOVQ   R9, SI \
	KXNORW K1, K1, K1 \
	MOVQ   BX, CX \
	TESTQ  CX, CX \
	JZ     rest \
vector: \
	LOAD((SI), Z0) \
	STORE \
	ADDQ $fromBytes, SI \
	ADDQ $toBytes, DI \
	DECQ CX \
	JNZ  vector \
rest: \
	TESTL R14, R14 \
	JZ    next \
	KMOVW K3, K1 \
	LOAD((SI), Z0) \
	STORE \
next: \
	ADDQ R10, R8 \
	ADDQ R11, R9 \
	DECQ DX \
	JNZ  row \
	VZEROUPPER

TEXT ·wideCopyF32(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F32, 64, STORE_F32, 64)
	RET

TEXT ·wideWidenBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_BF16, 32, STORE_F32, 64)
	RET

TEXT ·wideWidenF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F16, 32, STORE_F32, 64)
	RET

TEXT ·wideNarrowF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	CONVERT(LOAD_F32, 64, STORE_F16, 32)
	RET

TEXT ·wideNarrowBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	VPTERNLOGD $0xff, Z0, Z0, Z0
	VPSRLD     $31, Z0, Z13
	VPSRLD     $17, Z0, Z14
	VPSLLD     $22, Z13, Z15
	CONVERT(LOAD_F32, 64, STORE_BF16, 32)
	RET

TEXT ·interleave(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	MOVQ block_fromDown(R15), R12
	SHRQ $1, R12
	CONVERT(LOAD_PAIRS, 32, STORE_F32, 64)
	RET

#define READ(LOAD, to) \
	LOAD((SI), to) \
	ADDQ R11, SI \
	DECQ DX \
	JZ   turn

#define READ_FOUR(LOAD, a, b, c, d) READ(LOAD, a); READ(LOAD, b); READ(LOAD, c); READ(LOAD, d)

// This transposes each quarter of four vectors.
#define TURN_WITHIN(a, b, c, d) \
	VUNPCKLPS b, a, Z16 \
	VUNPCKHPS b, a, Z17 \
	VUNPCKLPS d, c, Z18 \
	VUNPCKHPS d, c, Z19 \
	VUNPCKLPD Z18, Z16, a \
	VUNPCKHPD Z18, Z16, b \
	VUNPCKLPD Z19, Z17, c \
	VUNPCKHPD Z19, Z17, d

// And this transposes the quarters themselves.
#define TURN_QUARTERS(a, b, c, d) \
	VSHUFF32X4 $0x44, b, a, Z16 \
	VSHUFF32X4 $0xee, b, a, Z17 \
	VSHUFF32X4 $0x44, d, c, Z18 \
	VSHUFF32X4 $0xee, d, c, Z19 \
	VSHUFF32X4 $0x88, Z18, Z16, a \
	VSHUFF32X4 $0xdd, Z18, Z16, b \
	VSHUFF32X4 $0x88, Z19, Z17, c \
	VSHUFF32X4 $0xdd, Z19, Z17, d

#define WRITE(from) \
	VMOVUPS from, K3, (DI) \
	ADDQ    R10, DI \
	DECQ    CX \
	JZ      done

#define WRITE_FOUR(a, b, c, d) WRITE(a); WRITE(b); WRITE(c); WRITE(d)

// This takes up to 16 rows.
#define TRANSPOSE(LOAD, bytes) \
	MOVQ block_to(R15), DI \
	MOVQ block_from(R15), R9 \
	MOVQ block_toDown(R15), R10 \
	MOVQ block_fromDown(R15), R11 \
	MOVQ block_rows(R15), CX \
	MASK(K3) \
	MOVQ block_columns(R15), CX \
square: \
	MASK(K1) \
	MOVQ R9, SI \
	MOVQ block_rows(R15), DX \
	READ_FOUR(LOAD, Z0, Z1, Z2, Z3) \
	READ_FOUR(LOAD, Z4, Z5, Z6, Z7) \
	READ_FOUR(LOAD, Z8, Z9, Z10, Z11) \
	READ_FOUR(LOAD, Z12, Z13, Z14, Z15) \
turn: \
	TURN_WITHIN(Z0, Z1, Z2, Z3) \
	TURN_WITHIN(Z4, Z5, Z6, Z7) \
	TURN_WITHIN(Z8, Z9, Z10, Z11) \
	TURN_WITHIN(Z12, Z13, Z14, Z15) \
	TURN_QUARTERS(Z0, Z4, Z8, Z12) \
	TURN_QUARTERS(Z1, Z5, Z9, Z13) \
	TURN_QUARTERS(Z2, Z6, Z10, Z14) \
	TURN_QUARTERS(Z3, Z7, Z11, Z15) \
	WRITE_FOUR(Z0, Z1, Z2, Z3) \
	WRITE_FOUR(Z4, Z5, Z6, Z7) \
	WRITE_FOUR(Z8, Z9, Z10, Z11) \
	WRITE_FOUR(Z12, Z13, Z14, Z15) \
	ADDQ $bytes, R9 \
	JMP  square \
done: \
	VZEROUPPER

TEXT ·wideTransposeF32(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(LOAD_F32, 64)
	RET

TEXT ·wideTransposeBF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(LOAD_BF16, 32)
	RET

TEXT ·wideTransposeF16(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), R15
	TRANSPOSE(LOAD_F16, 32)
	RET
