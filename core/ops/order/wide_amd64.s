//go:build goexperiment.simd

#include "textflag.h"

// Lane i of XORn holds i^n, and BITn masks the lanes whose number has that bit.
#define XOR1 Z20
#define XOR2 Z21
#define XOR3 Z22
#define XOR4 Z23
#define XOR7 Z24
#define BIT1 K1
#define BIT2 K2
#define BIT4 K3
#define T Z16
#define U Z17
#define V Z18

#define CONSTANT(bytes, to) MOVQ $bytes, AX; VMOVQ AX, X0; VPMOVZXBQ X0, to
#define MASK(bits, to) MOVL $bits, AX; KMOVB AX, to
#define CONSTANTS \
	CONSTANT(0x0607040502030001, XOR1); CONSTANT(0x0504070601000302, XOR2); CONSTANT(0x0405060700010203, XOR3) \
	CONSTANT(0x0302010007060504, XOR4); CONSTANT(0x0001020304050607, XOR7)                                     \
	MASK(0xaa, BIT1); MASK(0xcc, BIT2); MASK(0xf0, BIT4)

// These are the parts of a bitonic network down the lanes of several registers.
// ORDER leaves the lesser keys in a. CLEANn sorts n keys that rise and then fall.
#define ORDER(a, b) VPMINUQ a, b, T; VPMAXUQ a, b, b; VMOVDQA64 T, a
#define ORDER4(a, b, c, d, e, f, g, h) ORDER(a, e); ORDER(b, f); ORDER(c, g); ORDER(d, h)
#define CLEAN4(a, b, c, d) ORDER(a, c); ORDER(b, d); ORDER(a, b); ORDER(c, d)
#define CLEAN8(a, b, c, d, e, f, g, h) ORDER4(a, b, c, d, e, f, g, h); CLEAN4(a, b, c, d); CLEAN4(e, f, g, h)
#define CLEAN_HALVES CLEAN8(Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7); CLEAN8(Z8, Z9, Z10, Z11, Z12, Z13, Z14, Z15)
#define CLEAN16 ORDER4(Z0, Z1, Z2, Z3, Z8, Z9, Z10, Z11); ORDER4(Z4, Z5, Z6, Z7, Z12, Z13, Z14, Z15); CLEAN_HALVES
#define SORT4(a, b, c, d) CLEAN4(a, b, c, d); ORDER(b, c)
#define SORT8(a, b, c, d, e, f, g, h) \
	SORT4(a, b, c, d); SORT4(e, f, g, h); ORDER4(a, b, c, d, h, g, f, e); CLEAN4(a, b, c, d); CLEAN4(e, f, g, h)

// ACROSS orders each lane of a with its partner. The lanes in the mask get the greater key.
#define ACROSS(a, partners, mask) VPERMQ a, partners, T; VPMINUQ a, T, U; VPMAXUQ a, T, mask, U; VMOVDQA64 U, a
#define ACROSS4(a, b, c, d, p, m) ACROSS(a, p, m); ACROSS(b, p, m); ACROSS(c, p, m); ACROSS(d, p, m)
#define ACROSS16(p, m) \
	ACROSS4(Z0, Z1, Z2, Z3, p, m); ACROSS4(Z4, Z5, Z6, Z7, p, m); ACROSS4(Z8, Z9, Z10, Z11, p, m); ACROSS4(Z12, Z13, Z14, Z15, p, m)

// MIRROR is ACROSS with the partners in another register.
#define MIRROR(a, b, partners, mask) \
	VPERMQ b, partners, T; VPMINUQ a, T, U; VPMAXUQ a, T, V; VPBLENDMQ V, U, mask, a; VPBLENDMQ U, V, mask, T; VPERMQ T, partners, b
#define MIRROR16(p, m) \
	MIRROR(Z0, Z15, p, m); MIRROR(Z1, Z14, p, m); MIRROR(Z2, Z13, p, m); MIRROR(Z3, Z12, p, m) \
	MIRROR(Z4, Z11, p, m); MIRROR(Z5, Z10, p, m); MIRROR(Z6, Z9, p, m); MIRROR(Z7, Z8, p, m)

#define ZIP(a, b) VPUNPCKLQDQ b, a, T; VPUNPCKHQDQ b, a, b; VMOVDQA64 T, a
#define DEAL(a, b) VSHUFI64X2 $0x88, b, a, T; VSHUFI64X2 $0xdd, b, a, b; VMOVDQA64 T, a
#define TRANSPOSE(a, b, c, d, e, f, g, h) \
	ZIP(a, b); ZIP(c, d); ZIP(e, f); ZIP(g, h)     \
	DEAL(a, c); DEAL(b, d); DEAL(e, g); DEAL(f, h) \
	DEAL(a, e); DEAL(b, f); DEAL(c, g); DEAL(d, h)

// LOAD and STORE move the present keys of vectors i and i+1. The greatest key, in V, stands for the others.
#define LOAD(i, a, b) \
	KMOVB (i)(DX), K4; VPBLENDMQ (64*i)(SI), V, K4, a; KMOVB (i+1)(DX), K5; VPBLENDMQ (64*i+64)(SI), V, K5, b
#define STORE(i, a, b) \
	KMOVB (i)(DX), K4; VMOVDQU64 a, K4, (64*i)(DI); KMOVB (i+1)(DX), K5; VMOVDQU64 b, K5, (64*i+64)(DI)

// func sortInRegisters(out, keys *uint64, present *[2]uint64)
//
// Until the transposes, the order runs down each lane of the 16 registers in turn.
TEXT ·sortInRegisters(SB), NOSPLIT, $0-24
	MOVQ out+0(FP), DI
	MOVQ keys+8(FP), SI
	MOVQ present+16(FP), DX
	CONSTANTS
	VPTERNLOGQ $0xff, V, V, V
	LOAD(0, Z0, Z1); LOAD(2, Z2, Z3); LOAD(4, Z4, Z5); LOAD(6, Z6, Z7)
	LOAD(8, Z8, Z9); LOAD(10, Z10, Z11); LOAD(12, Z12, Z13); LOAD(14, Z14, Z15)

	SORT8(Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7)
	SORT8(Z8, Z9, Z10, Z11, Z12, Z13, Z14, Z15)
	ORDER4(Z0, Z1, Z2, Z3, Z15, Z14, Z13, Z12)
	ORDER4(Z4, Z5, Z6, Z7, Z11, Z10, Z9, Z8)
	CLEAN_HALVES

	MIRROR16(XOR1, BIT1); CLEAN16
	MIRROR16(XOR3, BIT2); ACROSS16(XOR1, BIT1); CLEAN16
	MIRROR16(XOR7, BIT4); ACROSS16(XOR2, BIT2); ACROSS16(XOR1, BIT1); CLEAN16

	TRANSPOSE(Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7)
	TRANSPOSE(Z8, Z9, Z10, Z11, Z12, Z13, Z14, Z15)
	STORE(0, Z0, Z8); STORE(2, Z1, Z9); STORE(4, Z2, Z10); STORE(6, Z3, Z11)
	STORE(8, Z4, Z12); STORE(10, Z5, Z13); STORE(12, Z6, Z14); STORE(14, Z7, Z15)
	VZEROUPPER
	RET

// func partitionVectors(to, keys []uint64, pivot uint64, orders *[256]uint64) (low int)
//
// Each vector is stored at both ends of the gap, and what does not belong there is overwritten later.
TEXT ·partitionVectors(SB), NOSPLIT, $0-72
	MOVQ         to_base+0(FP), DI
	MOVQ         keys_base+24(FP), SI
	MOVQ         keys_len+32(FP), CX
	VPBROADCASTQ pivot+48(FP), Z0
	MOVQ         orders+56(FP), R8
	LEAQ         (DI)(CX*8), DX // the gap's end, were no key low
	XORL         BX, BX
	JMP          test

next:
	VMOVDQU64 (SI), Z1
	VPCMPUQ   $2, Z0, Z1, K1
	KMOVB     K1, AX
	VPMOVZXBQ (R8)(AX*8), Z2
	POPCNTL   AX, AX
	VPERMQ    Z1, Z2, Z1
	SUBQ      $64, DX
	VMOVDQU64 Z1, (DI)(BX*8)
	VMOVDQU64 Z1, (DX)(BX*8)
	ADDQ      AX, BX
	ADDQ      $64, SI

test:
	SUBQ $8, CX
	JGE  next
	MOVQ BX, low+64(FP)
	VZEROUPPER
	RET

// func mergeVectors(out, a, b []uint64) (fromA, fromB int)
//
// The next 16 keys of a, against those of b in reverse, give the least 16 of all, rising and then falling.
TEXT ·mergeVectors(SB), NOSPLIT, $0-88
	MOVQ out_base+0(FP), DI
	MOVQ a_base+24(FP), SI
	MOVQ a_len+32(FP), R8
	MOVQ b_base+48(FP), DX
	MOVQ b_len+56(FP), R9
	CONSTANTS
	SUBQ $16, R8
	SUBQ $16, R9
	XORL BX, BX
	XORL CX, CX

next:
	CMPQ      BX, R8
	JGT       done
	CMPQ      CX, R9
	JGT       done
	VMOVDQU64 (SI)(BX*8), Z0
	VMOVDQU64 64(SI)(BX*8), Z1
	VPERMQ    64(DX)(CX*8), XOR7, Z2
	VPERMQ    (DX)(CX*8), XOR7, Z3
	VPCMPUQ   $2, Z2, Z0, K4
	VPCMPUQ   $2, Z3, Z1, K5
	KUNPCKBW  K4, K5, K4
	KMOVW     K4, AX
	POPCNTL   AX, AX
	ADDQ      $16, CX
	ADDQ      AX, BX
	SUBQ      AX, CX
	VPMINUQ   Z2, Z0, Z0
	VPMINUQ   Z3, Z1, Z1
	ORDER(Z0, Z1)
	ACROSS(Z0, XOR4, BIT4); ACROSS(Z0, XOR2, BIT2); ACROSS(Z0, XOR1, BIT1)
	ACROSS(Z1, XOR4, BIT4); ACROSS(Z1, XOR2, BIT2); ACROSS(Z1, XOR1, BIT1)
	VMOVDQU64 Z0, (DI)
	VMOVDQU64 Z1, 64(DI)
	ADDQ      $128, DI
	JMP       next

done:
	MOVQ BX, fromA+72(FP)
	MOVQ CX, fromB+80(FP)
	VZEROUPPER
	RET
