//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"

// LEAST keeps the least of twice each size less one, which is greatest for a zero.
#define LEAST(x, least) \
	VPADDW  x, x, x  \
	VPADDW  Z2, x, x \
	VPMINUW x, least, least

TEXT ·hasTiny(SB), NOSPLIT, $0-9
	MOVQ       b+0(FP), AX
	MOVQ       block_from(AX), SI
	MOVQ       block_rows(AX), R8
	MOVQ       block_columns(AX), R9
	MOVQ       R9, CX
	ANDQ       $31, CX
	MOVQ       $1, DX
	SHLQ       CX, DX
	DECQ       DX
	KMOVW      DX, K1
	SHRQ       $16, DX
	KMOVW      DX, K2
	ANDQ       $-32, R9
	VPTERNLOGD $0xff, Z2, Z2, Z2
	VMOVDQA64  Z2, Z0
	VMOVDQA64  Z2, Z1

row:
	XORQ BX, BX
	JMP  more

whole:
	VMOVDQU32 (SI)(BX*4), Z3
	VMOVDQU32 64(SI)(BX*4), Z4
	LEAST(Z3, Z0)
	LEAST(Z4, Z1)
	ADDQ      $32, BX

more:
	CMPQ        BX, R9
	JLT         whole
	VMOVDQU32.Z (SI)(BX*4), K1, Z3
	VMOVDQU32.Z 64(SI)(BX*4), K2, Z4
	LEAST(Z3, Z0)
	LEAST(Z4, Z1)
	ADDQ        block_fromDown(AX), SI
	DECQ        R8
	JGT         row

	VPMINUW      Z1, Z0, Z0
	MOVL         $(2*const_leastPaired-1), DX
	VPBROADCASTW DX, Z1
	VPCMPUW      $1, Z1, Z0, K1
	KORTESTD     K1, K1
	SETNE        ret+8(FP)
	VZEROUPPER
	RET
