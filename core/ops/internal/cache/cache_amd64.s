#include "go_asm.h"
#include "textflag.h"

TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ size+8(FP), CX

loop:
	PREFETCHT0 (AX)
	ADDQ       $const_Line, AX
	SUBQ       $const_Line, CX
	JGT        loop
	RET

TEXT ·WriteAround(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ size+16(FP), CX

loop:
	MOVOU  (SI), X0
	MOVOU  16(SI), X1
	MOVOU  32(SI), X2
	MOVOU  48(SI), X3
	MOVNTO X0, (DI)
	MOVNTO X1, 16(DI)
	MOVNTO X2, 32(DI)
	MOVNTO X3, 48(DI)
	ADDQ   $const_Line, SI
	ADDQ   $const_Line, DI
	SUBQ   $const_Line, CX
	JGT    loop
	RET

TEXT ·Fence(SB), NOSPLIT, $0-0
	SFENCE
	RET
