// The body of ExpTotal for float32, for the vectors of the lanes_*.h that was included before.

// A step works on one vector, which lies at byte `at` from SI, in four registers.
// FOUR takes a step on four vectors, whose long chains of dependent instructions so overlap.
#define FOUR(STEP) \
	STEP(0, V0, V1, V2, V3)     \
	STEP(BYTES, V4, V5, V6, V7)    \
	STEP((2*BYTES), V8, V9, V10, V11)  \
	STEP((3*BYTES), V12, V13, V14, V15)

#define ONE(STEP) STEP(0, V0, V1, V2, V3)

// ROUND takes an exponent in b. It sets c to the nearest multiple of ln 2, and b to that power of two.
#define ROUND(b, c) \
	VMOVUPS     expConstants_rounder(AX), c    \
	VFMADD132PS expConstants_log2e(AX), c, b   \
	VSUBPS      c, b, c                         \
	VPSLLD      $23, b, b

// EXP sets c to exp(d) times b.
#define EXP_HIGH(at, a, b, c, d) \
	VMOVUPS     expConstants_exp+384(AX), c    \
	VFMADD213PS expConstants_exp+320(AX), d, c \
	VFMADD213PS expConstants_exp+256(AX), d, c \
	VFMADD213PS expConstants_exp+192(AX), d, c

#define EXP_LOW(at, a, b, c, d) \
	VFMADD213PS expConstants_exp+128(AX), d, c \
	VFMADD213PS expConstants_exp+64(AX), d, c \
	VFMADD213PS expConstants_exp+0(AX), d, c  \
	VMULPS      b, c, c

#define EXP(EACH) \
	EACH(EXP_HIGH) \
	EACH(EXP_LOW)

#define LOAD(at, a, b, c, d) VMOVUPS at(SI), a

// The frame holds the shift and the sums of the exponentials, for which no register is left.
#define SHIFT (R8)
#define SUMS 64(R8)

#define SUBTRACT(at, a, b, c, d) VSUBPS SHIFT, a, a

// An exponent below the least, such as a masked one, becomes 0 with a power of 0: an underflow would be slow.
#define GUARDED_REDUCE(at, a, b, c, d) \
	NOT_BELOW(expConstants_expMin(AX), a, c)      \
	VANDPS      c, a, d                            \
	VMOVAPS     c, a                               \
	VMOVAPS     d, b                               \
	ROUND(b, c)                                    \
	VANDPS      a, b, b                            \
	VFMADD231PS expConstants_minusLn2Hi(AX), c, d \
	VFMADD231PS expConstants_minusLn2Lo(AX), c, d

#define SHIFTED_EXP(EACH) \
	EACH(SUBTRACT)       \
	EACH(GUARDED_REDUCE) \
	EXP(EACH)

#define STORE(at, a, b, c, d) VMOVUPS c, at(DI)

	MOVQ         k+0(FP), AX
	MOVQ         dst+8(FP), DI
	MOVQ         src+16(FP), SI
	MOVQ         bytes+24(FP), CX
	LEAQ         63(SP), R8
	ANDQ         $-64, R8
	VBROADCASTSS shift+32(FP), V0
	VMOVUPS      V0, SHIFT
	VXORPS       V0, V0, V0
	VMOVUPS      V0, SUMS

four:
	CMPQ    CX, $(4*BYTES)
	JLT     few
	FOUR(LOAD)
	SHIFTED_EXP(FOUR)
	FOUR(STORE)
	VADDPS  V2, V6, V2
	VADDPS  V10, V14, V10
	VADDPS  V2, V10, V2
	VADDPS  SUMS, V2, V2
	VMOVUPS V2, SUMS
	ADDQ    $(4*BYTES), SI
	ADDQ    $(4*BYTES), DI
	SUBQ    $(4*BYTES), CX
	JMP     four

few:
	VMOVUPS SUMS, V4

one:
	CMPQ   CX, $BYTES
	JLT    last
	ONE(LOAD)
	SHIFTED_EXP(ONE)
	ONE(STORE)
	VADDPS V2, V4, V4
	ADDQ   $BYTES, SI
	ADDQ   $BYTES, DI
	SUBQ   $BYTES, CX
	JMP    one

last:
	TESTQ   CX, CX
	JEQ     done
	SET_PART
	LOAD_PART((SI), V1)
	VMOVUPS SHIFT, V0
	MOVE_PART(V1, V0)
	SHIFTED_EXP(ONE)
	STORE_PART(V2, (DI))
	VADDPS  V2, V4, V2
	MOVE_PART(V2, V4)

done:
	VMOVAPS   V4, V0
	FOLD_TO_X0(VADDPS)
	VMOVHLPS  X0, X0, X1
	VADDPS    X1, X0, X0
	VMOVSHDUP X0, X1
	VADDPS    X1, X0, X0
	VMOVSS    X0, ret+40(FP)
	VZEROUPPER
	RET
