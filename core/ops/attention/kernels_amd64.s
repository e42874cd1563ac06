//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// A product goes down a's rows, six or three at a time, while DX counts them. Rows beyond the
// last repeat it, and are not stored. AX points into the first row, and R8 to R12 hold the
// distances to the others. SI points into b, and DI into c.

#define DISTANCE(row, before, to) \
	MOVQ    tile_aDown(R15), to \
	ADDQ    before, to          \
	CMPQ    DX, $row            \
	CMOVQLE before, to

#define BEGIN_TILE \
	MOVQ R14, AX               \
	XORQ CX, CX                \
	DISTANCE(1, CX, R8)        \
	DISTANCE(2, R8, R9)        \
	DISTANCE(3, R9, R10)       \
	DISTANCE(4, R10, R11)      \
	DISTANCE(5, R11, R12)      \
	MOVQ tile_b(R15), SI       \
	MOVQ tile_depth(R15), CX

// The macros for a width take a row's sums, of which they use the first ones.
#define ZERO_Y2(from, a, b, c, d) VXORPS a, a, a; VXORPS b, b, b
#define LOAD_Y2 VMOVUPS (SI), Y12; VMOVUPS 32(SI), Y13
#define TERM_Y2(from, a, b, c, d) VBROADCASTSS from, Y14; VFMADD231PS Y12, Y14, a; VFMADD231PS Y13, Y14, b
#define ADD_Y2(a, b, c, d) VADDPS (DI), a, a; VADDPS 32(DI), b, b
#define PUT_Y2(a, b, c, d) VMOVUPS a, (DI); VMOVUPS b, 32(DI)

#define ZERO_Z1(from, a, b, c, d) VPXORD a, a, a
#define LOAD_Z1 VMOVUPS (SI), Z24
#define TERM_Z1(from, a, b, c, d) VBROADCASTSS from, Z28; VFMADD231PS Z24, Z28, a
#define ADD_Z1(a, b, c, d) VADDPS (DI), a, a
#define PUT_Z1(a, b, c, d) VMOVUPS a, (DI)

#define ZERO_Z2(from, a, b, c, d) VPXORD a, a, a; VPXORD b, b, b
#define LOAD_Z2 LOAD_Z1; VMOVUPS 64(SI), Z25
#define TERM_Z2(from, a, b, c, d) TERM_Z1(from, a, b, c, d); VFMADD231PS Z25, Z28, b
#define ADD_Z2(a, b, c, d) ADD_Z1(a, b, c, d); VADDPS 64(DI), b, b
#define PUT_Z2(a, b, c, d) PUT_Z1(a, b, c, d); VMOVUPS b, 64(DI)

#define ZERO_Z4(from, a, b, c, d) ZERO_Z2(from, a, b, c, d); ZERO_Z2(from, c, d, a, b)
#define LOAD_Z4 LOAD_Z2; VMOVUPS 128(SI), Z26; VMOVUPS 192(SI), Z27
#define TERM_Z4(from, a, b, c, d) TERM_Z2(from, a, b, c, d); VFMADD231PS Z26, Z28, c; VFMADD231PS Z27, Z28, d
#define ADD_Z4(a, b, c, d) ADD_Z2(a, b, c, d); VADDPS 128(DI), c, c; VADDPS 192(DI), d, d
#define PUT_Z4(a, b, c, d) PUT_Z2(a, b, c, d); VMOVUPS c, 128(DI); VMOVUPS d, 192(DI)

#define THREE_Y(EACH) EACH((AX), Y0, Y1, Y0, Y1); EACH((AX)(R8*1), Y2, Y3, Y2, Y3); EACH((AX)(R9*1), Y4, Y5, Y4, Y5)
#define SIX_Y(EACH) \
	THREE_Y(EACH)                     \
	EACH((AX)(R10*1), Y6, Y7, Y6, Y7) \
	EACH((AX)(R11*1), Y8, Y9, Y8, Y9) \
	EACH((AX)(R12*1), Y10, Y11, Y10, Y11)

#define THREE_Z(EACH) EACH((AX), Z0, Z1, Z2, Z3); EACH((AX)(R8*1), Z4, Z5, Z6, Z7); EACH((AX)(R9*1), Z8, Z9, Z10, Z11)
#define SIX_Z(EACH) \
	THREE_Z(EACH)                         \
	EACH((AX)(R10*1), Z12, Z13, Z14, Z15) \
	EACH((AX)(R11*1), Z16, Z17, Z18, Z19) \
	EACH((AX)(R12*1), Z20, Z21, Z22, Z23)

#define NEXT_ROW ADDQ tile_cDown(R15), DI; DECQ DX; JEQ done

// These jump over as many additions as the width has.
#define STORE_Y2(from, a, b, c, d) CMPB tile_adds(R15), $0; JEQ 3(PC); ADD_Y2(a, b, c, d); PUT_Y2(a, b, c, d); NEXT_ROW
#define STORE_Z1(from, a, b, c, d) CMPB tile_adds(R15), $0; JEQ 2(PC); ADD_Z1(a, b, c, d); PUT_Z1(a, b, c, d); NEXT_ROW
#define STORE_Z2(from, a, b, c, d) CMPB tile_adds(R15), $0; JEQ 3(PC); ADD_Z2(a, b, c, d); PUT_Z2(a, b, c, d); NEXT_ROW
#define STORE_Z4(from, a, b, c, d) CMPB tile_adds(R15), $0; JEQ 5(PC); ADD_Z4(a, b, c, d); PUT_Z4(a, b, c, d); NEXT_ROW

#define SUM(ROWS, ZERO, LOAD, TERM, loop) \
	ROWS(ZERO)   \
	PCALIGN $32  \
loop:            \
	LOAD         \
	ROWS(TERM)   \
	ADDQ BX, AX  \
	ADDQ R13, SI \
	DECQ CX      \
	JNE  loop

#define TILES(SIX, THREE, ZERO, LOAD, TERM, STORE, next, six, few, three, store) \
next:                                    \
	BEGIN_TILE                           \
	CMPQ  DX, $3                         \
	JLE   few                            \
	SUM(SIX, ZERO, LOAD, TERM, six)      \
store:                                   \
	SIX(STORE)                           \
	ADDQ  R12, R14                       \
	ADDQ  R8, R14                        \
	JMP   next                           \
few:                                     \
	SUM(THREE, ZERO, LOAD, TERM, three)  \
	JMP   store

#define BEGIN_PRODUCT \
	MOVQ tile_a(R15), R14      \
	MOVQ tile_c(R15), DI       \
	MOVQ tile_height(R15), DX  \
	MOVQ tile_aAcross(R15), BX \
	MOVQ tile_bDown(R15), R13

TEXT ·productAVX2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	BEGIN_PRODUCT
	TILES(SIX_Y, THREE_Y, ZERO_Y2, LOAD_Y2, TERM_Y2, STORE_Y2, next, six, few, three, store)

done:
	VZEROUPPER
	RET

TEXT ·productAVX512(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	BEGIN_PRODUCT
	CMPQ tile_vectors(R15), $2
	JLT  next1
	JEQ  next2
	TILES(SIX_Z, THREE_Z, ZERO_Z4, LOAD_Z4, TERM_Z4, STORE_Z4, next4, six4, few4, three4, store4)
	TILES(SIX_Z, THREE_Z, ZERO_Z2, LOAD_Z2, TERM_Z2, STORE_Z2, next2, six2, few2, three2, store2)
	TILES(SIX_Z, THREE_Z, ZERO_Z1, LOAD_Z1, TERM_Z1, STORE_Z1, next1, six1, few1, three1, store1)

done:
	VZEROUPPER
	RET

// The first four of eight rows are at SI and the others at BX, R8 apart. R9 is three times that.
#define EIGHT(EACH) \
	EACH((SI), Y0); EACH((SI)(R8*1), Y1); EACH((SI)(R8*2), Y2); EACH((SI)(R9*1), Y3) \
	EACH((BX), Y4); EACH((BX)(R8*1), Y5); EACH((BX)(R8*2), Y6); EACH((BX)(R9*1), Y7)

#define CLEAR(from, sum) VXORPS sum, sum, sum
#define ADD_PRODUCT(from, sum) VFMADD231PS from, Y8, sum

TEXT ·dotsAVX2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	MOVQ tile_c(R15), DI
	MOVQ tile_b(R15), R10
	MOVQ tile_bDown(R15), R8
	LEAQ (R8)(R8*2), R9
	MOVQ tile_height(R15), DX

eight:
	MOVQ R10, SI
	LEAQ (SI)(R8*4), BX
	LEAQ (SI)(R8*8), R10
	LEAQ (R10)(R8*8), R11
	MOVQ tile_a(R15), AX
	MOVQ tile_depth(R15), CX
	EIGHT(CLEAR)

vector:
	// Reading eight rows side by side hides from the CPU that they follow each other.
	PREFETCHT0 (R11)
	PREFETCHT0 64(R11)
	PREFETCHT0 128(R11)
	PREFETCHT0 192(R11)
	VMOVUPS    (AX), Y8
	EIGHT(ADD_PRODUCT)
	ADDQ       $256, R11
	ADDQ       $32, AX
	ADDQ       $32, SI
	ADDQ       $32, BX
	SUBQ       $8, CX
	JGT        vector

	VHADDPS    Y1, Y0, Y0
	VHADDPS    Y3, Y2, Y2
	VHADDPS    Y5, Y4, Y4
	VHADDPS    Y7, Y6, Y6
	VHADDPS    Y2, Y0, Y0
	VHADDPS    Y6, Y4, Y4
	VPERM2F128 $0x20, Y4, Y0, Y1
	VPERM2F128 $0x31, Y4, Y0, Y2
	VADDPS     Y1, Y2, Y0
	VMOVUPS    Y0, (DI)
	ADDQ       $32, DI
	SUBQ       $8, DX
	JGT        eight
	VZEROUPPER
	RET

// FOUR_COLUMNS stores the four columns from byte `at` of the eight rows as rows.
#define FOUR_COLUMNS(at) \
	VMOVUPS     at(SI), X0                   \
	VINSERTF128 $1, at(BX), Y0, Y0           \
	VMOVUPS     at(SI)(R8*1), X1             \
	VINSERTF128 $1, at(BX)(R8*1), Y1, Y1     \
	VMOVUPS     at(SI)(R8*2), X2             \
	VINSERTF128 $1, at(BX)(R8*2), Y2, Y2     \
	VMOVUPS     at(SI)(R9*1), X3             \
	VINSERTF128 $1, at(BX)(R9*1), Y3, Y3     \
	VUNPCKLPS   Y1, Y0, Y4                   \
	VUNPCKHPS   Y1, Y0, Y5                   \
	VUNPCKLPS   Y3, Y2, Y6                   \
	VUNPCKHPS   Y3, Y2, Y7                   \
	VUNPCKLPD   Y6, Y4, Y0                   \
	VUNPCKHPD   Y6, Y4, Y1                   \
	VUNPCKLPD   Y7, Y5, Y2                   \
	VUNPCKHPD   Y7, Y5, Y3                   \
	VMOVUPS     Y0, (DI)                     \
	VMOVUPS     Y1, (DI)(DX*1)               \
	LEAQ        (DI)(DX*2), DI               \
	VMOVUPS     Y2, (DI)                     \
	VMOVUPS     Y3, (DI)(DX*1)               \
	LEAQ        (DI)(DX*2), DI

TEXT ·turnAVX2(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), R15
	MOVQ tile_c(R15), DI
	MOVQ tile_cDown(R15), DX
	MOVQ tile_b(R15), SI
	MOVQ tile_bDown(R15), R8
	LEAQ (R8)(R8*2), R9
	LEAQ (SI)(R8*4), BX
	MOVQ tile_vectors(R15), CX

square:
	FOUR_COLUMNS(0)
	FOUR_COLUMNS(16)
	ADDQ $32, SI
	ADDQ $32, BX
	DECQ CX
	JNE  square
	VZEROUPPER
	RET
