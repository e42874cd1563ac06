// The body of a gate kernel, for the vectors of the lanes_*.h that was included before.

// A step works on one vector, which lies at byte `at` from SI, in four registers.
// FOUR takes a step on four vectors, whose long chains of dependent instructions so overlap.
// MANY takes it on as many as there are registers for, which fill MANY_BYTES.
#define FOUR(STEP) \
	STEP(0, V0, V1, V2, V3)     \
	STEP(BYTES, V4, V5, V6, V7)    \
	STEP((2*BYTES), V8, V9, V10, V11)  \
	STEP((3*BYTES), V12, V13, V14, V15)

#define ONE(STEP) STEP(0, V0, V1, V2, V3)

// ROUND takes an exponent in b. It sets c to the nearest multiple of ln 2, and b to that power of two.
#define ROUND(b, c) \
	VMOVUPS     gateConstants_rounder(AX), c    \
	VFMADD132PS gateConstants_log2e(AX), c, b   \
	VSUBPS      c, b, c                         \
	VPSLLD      $23, b, b

// REDUCE leaves in d what the exponent a has beyond that multiple.
#define REDUCE(at, a, b, c, d) \
	VMOVAPS     a, b                               \
	ROUND(b, c)                                    \
	VMOVAPS     a, d                               \
	VFMADD231PS gateConstants_minusLn2Hi(AX), c, d \
	VFMADD231PS gateConstants_minusLn2Lo(AX), c, d

// EXP sets c to exp(d) times b.
#define EXP_HIGH(at, a, b, c, d) \
	VMOVUPS     gateConstants_exp+384(AX), c    \
	VFMADD213PS gateConstants_exp+320(AX), d, c \
	VFMADD213PS gateConstants_exp+256(AX), d, c \
	VFMADD213PS gateConstants_exp+192(AX), d, c

#define EXP_LOW(at, a, b, c, d) \
	VFMADD213PS gateConstants_exp+128(AX), d, c \
	VFMADD213PS gateConstants_exp+64(AX), d, c \
	VFMADD213PS gateConstants_exp+0(AX), d, c  \
	VMULPS      b, c, c

#define EXP(EACH) \
	EACH(EXP_HIGH) \
	EACH(EXP_LOW)

// MAGNITUDE sets a to |x|, up to where the tail is 0. A NaN comes back with x at the end.
#define MAGNITUDE(at, a, b, c, d) \
	VMOVUPS at(SI), a                         \
	VANDPS  gateConstants_magnitude(AX), a, a \
	VMINPS  gateConstants_tailMax(AX), a, a

// The BELL steps set c to exp(-a²/2), as a power of two. That costs no more digits than rounding a would.
#define BELL_START(at, a, b, c, d) \
	VMULPS      gateConstants_bellRate(AX), a, d \
	VMOVUPS     gateConstants_rounder(AX), b     \
	VFMADD231PS a, d, b                          \
	VSUBPS      gateConstants_rounder(AX), b, c  \
	VFMSUB213PS c, a, d                          \
	VPSLLD      $23, b, b

#define BELL_END(at, a, b, c, d) \
	VMOVUPS     gateConstants_exp2+320(AX), c    \
	VFMADD213PS gateConstants_exp2+256(AX), d, c \
	VFMADD213PS gateConstants_exp2+192(AX), d, c \
	VFMADD213PS gateConstants_exp2+128(AX), d, c \
	VFMADD213PS gateConstants_exp2+64(AX), d, c  \
	VFMADD213PS gateConstants_exp2+0(AX), d, c   \
	VMULPS      b, c, c

// The TAIL steps set b to the normal distribution function of x and a to x, given exp(-a²/2) in c.
#define TAIL_START(at, a, b, c, d) \
	VMOVUPS gateConstants_knee(AX), b    \
	VADDPS  b, a, a                      \
	VDIVPS  a, b, a                      \
	VSUBPS  gateConstants_half(AX), a, d \
	VMULPS  c, a, a

#define TAIL_HIGH(at, a, b, c, d) \
	VMOVUPS     gateConstants_tail+512(AX), b    \
	VFMADD213PS gateConstants_tail+448(AX), d, b \
	VFMADD213PS gateConstants_tail+384(AX), d, b \
	VFMADD213PS gateConstants_tail+320(AX), d, b \
	VFMADD213PS gateConstants_tail+256(AX), d, b

#define TAIL_LOW(at, a, b, c, d) \
	VFMADD213PS gateConstants_tail+192(AX), d, b \
	VFMADD213PS gateConstants_tail+128(AX), d, b \
	VFMADD213PS gateConstants_tail+64(AX), d, b \
	VFMADD213PS gateConstants_tail+0(AX), d, b

#define TAIL_END(at, a, b, c, d) \
	VMULPS       a, b, d                     \
	VFNMADD213PS gateConstants_one(AX), a, b \
	VMOVUPS      at(SI), a                   \
	BY_SIGN(a, d, b, b)

#define NORMAL \
	MANY(MAGNITUDE)     \
	MANY(BELL_START)    \
	MANY(BELL_END)      \
	MANY(TAIL_START)    \
	MANY(TAIL_HIGH)     \
	MANY(TAIL_LOW)      \
	MANY(TAIL_END)

#define STORE_PRODUCT(at, a, b, c, d) \
	VMULPS  at(SI), b, b \
	VMOVUPS b, at(DI)

#define STORE_NORMAL_SLOPE(at, a, b, c, d) \
	VMULPS      gateConstants_density(AX), c, c \
	VFMADD231PS a, c, b                         \
	VMOVUPS     b, at(DI)

#define LOAD(at, a, b, c, d) VMOVUPS at(SI), a

// POLYNOMIAL sets a to x (linear + coefficient x²), keeping NaNs.
#define POLYNOMIAL(at, a, d, coefficient) \
	VMOVUPS     gateConstants_cubicMax(AX), a  \
	VMINPS      at(SI), a, a                   \
	VMOVUPS     gateConstants_cubicMin(AX), d  \
	VMAXPS      a, d, a                        \
	VMULPS      coefficient(AX), a, d          \
	VFMADD213PS gateConstants_linear(AX), a, d \
	VMULPS      d, a, a

#define CUBIC(at, a, b, c, d) POLYNOMIAL(at, a, d, gateConstants_cubic)
#define CUBIC_RATE(at, a, b, c, d) POLYNOMIAL(at, a, d, gateConstants_cubicRate)

#define NEGATIVE(at, a, b, c, d) \
	VORPS  gateConstants_sign(AX), a, a \
	VMAXPS gateConstants_expMin(AX), a, a

// FRACTION sets b and d so that the sigmoid is b / d, and a to x.
#define FRACTION(at, a, b, c, d) \
	VMOVUPS   at(SI), a                \
	VMOVUPS   gateConstants_one(AX), b \
	VADDPS    b, c, d                  \
	BY_SIGN(a, c, b, b)

// LOGISTIC takes in a an argument that has the sign of x.
#define LOGISTIC \
	MANY(NEGATIVE) \
	MANY(REDUCE)   \
	EXP(MANY)      \
	MANY(FRACTION)

#define DIVIDE(at, a, b, c, d) VDIVPS d, b, b

// SHARES sets b to the sigmoid, and c to its derivative.
#define SHARES(at, a, b, c, d) \
	VMOVUPS gateConstants_one(AX), a \
	VDIVPS  d, a, d                  \
	VMULPS  d, b, b                  \
	VMULPS  d, c, c                  \
	VMULPS  d, c, c

#define STORE_LOGISTIC_SLOPE(at, a, b, c, d) \
	VFMADD231PS a, c, b \
	VMOVUPS     b, at(DI)

// The SOFTPLUS steps take exp(-|x|) in c. Its log1p is 2 atanh(t / 2), with t = c / (1 + c/2).
#define SOFTPLUS_START(at, a, b, c, d) \
	VMOVUPS     gateConstants_one(AX), d     \
	VFMADD231PS gateConstants_half(AX), c, d \
	VDIVPS      d, c, c                      \
	VMULPS      c, c, d

#define SOFTPLUS_SERIES(at, a, b, c, d) \
	VMOVUPS     gateConstants_atanh+384(AX), b    \
	VFMADD213PS gateConstants_atanh+320(AX), d, b \
	VFMADD213PS gateConstants_atanh+256(AX), d, b \
	VFMADD213PS gateConstants_atanh+192(AX), d, b \
	VFMADD213PS gateConstants_atanh+128(AX), d, b \
	VFMADD213PS gateConstants_atanh+64(AX), d, b \
	VFMADD213PS gateConstants_atanh+0(AX), d, b

#define STORE_SOFTPLUS(at, a, b, c, d) \
	VXORPS      a, a, a      \
	VMAXPS      at(SI), a, a \
	VFMADD231PS b, c, a      \
	VMOVUPS     a, at(DI)

#define NEXT(label) \
	ADDQ $MANY_BYTES, SI \
	ADDQ $MANY_BYTES, DI \
	SUBQ $MANY_BYTES, CX \
	JGT  label          \
	VZEROUPPER          \
	RET

// The frame holds the shift and the sums of the exponentials, for which no register is left.
#define SHIFT (R8)
#define SUMS 64(R8)

#define SUBTRACT(at, a, b, c, d) VSUBPS SHIFT, a, a

// An exponent below the least, such as a masked one, becomes 0 with a power of 0: an underflow would be slow.
#define GUARDED_REDUCE(at, a, b, c, d) \
	NOT_BELOW(gateConstants_expMin(AX), a, c)      \
	VANDPS      c, a, d                            \
	VMOVAPS     c, a                               \
	VMOVAPS     d, b                               \
	ROUND(b, c)                                    \
	VANDPS      a, b, b                            \
	VFMADD231PS gateConstants_minusLn2Hi(AX), c, d \
	VFMADD231PS gateConstants_minusLn2Lo(AX), c, d

#define SHIFTED_EXP(EACH) \
	EACH(SUBTRACT)       \
	EACH(GUARDED_REDUCE) \
	EXP(EACH)

#define STORE(at, a, b, c, d) VMOVUPS c, at(DI)

	MOVQ which+0(FP), BX
	MOVQ k+8(FP), AX
	MOVQ dst+16(FP), DI
	MOVQ src+24(FP), SI
	MOVQ bytes+32(FP), CX
	CMPQ BX, $const_gateExp
	JEQ  exponentials
	CMPQ BX, $const_gateGeluSlope
	JEQ  geluSlope
	CMPQ BX, $const_gateGeluTanh
	JEQ  geluTanh
	CMPQ BX, $const_gateGeluTanhSlope
	JEQ  geluTanhSlope
	CMPQ BX, $const_gateSilu
	JEQ  silu
	CMPQ BX, $const_gateSiluSlope
	JEQ  siluSlope
	CMPQ BX, $const_gateSoftplus
	JEQ  softplus

gelu:
	NORMAL
	MANY(STORE_PRODUCT)
	NEXT(gelu)

geluSlope:
	NORMAL
	MANY(STORE_NORMAL_SLOPE)
	NEXT(geluSlope)

geluTanh:
	MANY(CUBIC)
	LOGISTIC
	MANY(DIVIDE)
	MANY(STORE_PRODUCT)
	NEXT(geluTanh)

geluTanhSlope:
	MANY(CUBIC)
	LOGISTIC
	MANY(SHARES)
	MANY(CUBIC_RATE)
	MANY(STORE_LOGISTIC_SLOPE)
	NEXT(geluTanhSlope)

silu:
	MANY(LOAD)
	LOGISTIC
	MANY(DIVIDE)
	MANY(STORE_PRODUCT)
	NEXT(silu)

siluSlope:
	MANY(LOAD)
	LOGISTIC
	MANY(SHARES)
	MANY(LOAD)
	MANY(STORE_LOGISTIC_SLOPE)
	NEXT(siluSlope)

softplus:
	MANY(LOAD)
	MANY(NEGATIVE)
	MANY(REDUCE)
	EXP(MANY)
	MANY(SOFTPLUS_START)
	MANY(SOFTPLUS_SERIES)
	MANY(STORE_SOFTPLUS)
	NEXT(softplus)

exponentials:
	LEAQ         63(SP), R8
	ANDQ         $-64, R8
	VBROADCASTSS shift+40(FP), V0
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
	VMOVSS    X0, ret+48(FP)
	VZEROUPPER
	RET
