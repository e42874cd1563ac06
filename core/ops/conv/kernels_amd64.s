//go:build goexperiment.simd

#include "textflag.h"

// HALF turns four columns of a square, which start so many bytes in, into four rows at to.
// SI is at the square's upper rows and BX at its lower ones.
#define HALF(bytes, to) \
	VMOVUPS     bytes(SI), X0 \
	VMOVUPS     bytes(SI)(R8*1), X1 \
	VMOVUPS     bytes(SI)(R8*2), X2 \
	VMOVUPS     bytes(SI)(R9*1), X3 \
	VINSERTF128 $1, bytes(BX), Y0, Y0 \
	VINSERTF128 $1, bytes(BX)(R8*1), Y1, Y1 \
	VINSERTF128 $1, bytes(BX)(R8*2), Y2, Y2 \
	VINSERTF128 $1, bytes(BX)(R9*1), Y3, Y3 \
	VUNPCKLPS   Y1, Y0, Y4 \
	VUNPCKHPS   Y1, Y0, Y5 \
	VUNPCKLPS   Y3, Y2, Y6 \
	VUNPCKHPS   Y3, Y2, Y7 \
	VUNPCKLPD   Y6, Y4, Y0 \
	VUNPCKHPD   Y6, Y4, Y1 \
	VUNPCKLPD   Y7, Y5, Y2 \
	VUNPCKHPD   Y7, Y5, Y3 \
	VMOVUPS     Y0, (to) \
	VMOVUPS     Y1, (to)(R10*1) \
	VMOVUPS     Y2, (to)(R10*2) \
	VMOVUPS     Y3, (to)(R11*1)

TEXT ·transposeSquares(SB), NOSPLIT, $0-56
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ dstDown+16(FP), R10
	MOVQ srcDown+24(FP), R8
	MOVQ dstStep+32(FP), R12
	MOVQ srcStep+40(FP), R13
	MOVQ count+48(FP), CX
	LEAQ (R8)(R8*2), R9
	LEAQ (R10)(R10*2), R11

square:
	LEAQ (SI)(R8*4), BX
	LEAQ (DI)(R10*4), DX
	HALF(0, DI)
	HALF(16, DX)
	ADDQ R12, DI
	ADDQ R13, SI
	DECQ CX
	JNZ  square
	VZEROUPPER
	RET

TEXT ·affineRun(SB), NOSPLIT, $0-52
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         addend+16(FP), DX
	MOVQ         n+24(FP), CX
	VBROADCASTSS centre+32(FP), Y1
	VBROADCASTSS scale+36(FP), Y2
	VBROADCASTSS offset+40(FP), Y3
	VBROADCASTSS low+44(FP), Y4
	VBROADCASTSS high+48(FP), Y5

// This leaves the results for eight elements in y. The order of the bounds' operands keeps a NaN.
#define EIGHT(at, y, bounds) \
	VMOVUPS (SI)(at*4), y \
	VSUBPS  Y1, y, y \
	VMULPS  Y2, y, y \
	VADDPS  Y3, y, y \
	TESTQ   DX, DX \
	JZ      bounds \
	VADDPS  (DX)(at*4), y, y \
bounds: \
	VMAXPS  y, Y4, y \
	VMINPS  y, Y5, y

	// The last eight may overlap others, so they are read before anything is written.
	SUBQ $8, CX
	EIGHT(CX, Y6, last)
	XORL AX, AX
	JMP  check

next:
	EIGHT(AX, Y0, other)
	VMOVUPS Y0, (DI)(AX*4)
	ADDQ    $8, AX

check:
	CMPQ    AX, CX
	JLT     next
	VMOVUPS Y6, (DI)(CX*4)
	VZEROUPPER
	RET

#define TOTAL(bytes, sum, product) \
	VMOVUPS     bytes(SI), Y6 \
	VMOVUPS     bytes(DI), Y7 \
	VSUBPS      Y4, Y6, Y6 \
	VSUBPS      Y5, Y7, Y7 \
	VADDPS      Y6, sum, sum \
	VFMADD231PS Y6, Y7, product

TEXT ·sumRun(SB), NOSPLIT, $0-40
	MOVQ         x+0(FP), SI
	MOVQ         y+8(FP), DI
	MOVQ         n+16(FP), CX
	VBROADCASTSS a+24(FP), Y4
	VBROADCASTSS b+28(FP), Y5
	VXORPS       Y0, Y0, Y0
	VXORPS       Y1, Y1, Y1
	VXORPS       Y2, Y2, Y2
	VXORPS       Y3, Y3, Y3

line:
	TOTAL(0, Y0, Y1)
	TOTAL(32, Y2, Y3)
	ADDQ $64, SI
	ADDQ $64, DI
	SUBQ $16, CX
	JGT  line

	VADDPS       Y2, Y0, Y0
	VADDPS       Y3, Y1, Y1
	VHADDPS      Y1, Y0, Y0
	VHADDPS      Y0, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPS       X1, X0, X0
	VMOVSS       X0, sum+32(FP)
	VMOVSHDUP    X0, X0
	VMOVSS       X0, product+36(FP)
	VZEROUPPER
	RET

// Y8 holds the tap. It wins where its element is greater, or a NaN.
#define CONTEST(bytes, best, winner) \
	VMOVUPS   bytes(R8)(AX*4), Y4 \
	VCMPPS    $0x1e, best, Y4, Y5 \
	VCMPPS    $3, Y4, Y4, Y6 \
	VORPS     Y6, Y5, Y5 \
	VBLENDVPS Y5, Y4, best, best \
	VBLENDVPS Y5, Y8, winner, winner

TEXT ·findMaxima(SB), NOSPLIT, $0-72
	MOVQ     values+0(FP), DI
	MOVQ     winners+8(FP), DX
	MOVQ     source+16(FP), SI
	MOVQ     rows_base+24(FP), BX
	MOVQ     rows_len+32(FP), R9
	MOVQ     taps_base+48(FP), R10
	MOVQ     taps_len+56(FP), R11
	VPCMPEQD Y9, Y9, Y9           // -1
	VPSLLD   $23, Y9, Y10         // -inf

row:
	MOVQ    (BX), R8
	LEAQ    (SI)(R8*4), R8
	VMOVAPS Y10, Y0
	VMOVAPS Y10, Y1
	VMOVAPS Y9, Y2
	VMOVAPS Y9, Y3
	VPXOR   Y8, Y8, Y8
	XORL    CX, CX

tap:
	MOVQ   (R10)(CX*8), AX
	CONTEST(0, Y0, Y2)
	CONTEST(32, Y1, Y3)
	VPSUBD Y9, Y8, Y8
	INCQ   CX
	CMPQ   CX, R11
	JLT    tap

	VMOVUPS Y0, (DI)
	VMOVUPS Y1, 32(DI)
	VMOVUPS Y2, (DX)
	VMOVUPS Y3, 32(DX)
	ADDQ    $64, DI
	ADDQ    $64, DX
	ADDQ    $8, BX
	DECQ    R9
	JNZ     row
	VZEROUPPER
	RET
