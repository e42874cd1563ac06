// The body of a row kernel, for the lanes_*.h and floats*.h that were included before.

#define A V12
#define B V13
#define C V14

// A step reads its vectors with GET, at byte AX+at of x (SI), y (R8) and z (R9).
#define WHOLE(from, to) VMOVUPS from, to

// These add to total, and may change V4 and V5. A NaN is never the peak.
#define PEAK(GET, at, total) GET(at(SI)(AX*1), V4); MAX total, V4, total
#define SUM(GET, at, total) GET(at(SI)(AX*1), V4); ADD V4, total, total
#define DOT(GET, at, total) GET(at(SI)(AX*1), V4); GET(at(R8)(AX*1), V5); FMA V4, V5, total
#define SQUARES(GET, at, total) GET(at(SI)(AX*1), V4); SUB A, V4, V4; FMA V4, V4, total

// These leave their result in V0.
#define SHIFT(GET) GET((SI)(AX*1), V1); SUB A, V1, V1; VMOVAPS C, V0; FMA B, V1, V0
#define SCALED(GET) GET((SI)(AX*1), V1); SUB A, V1, V1; MUL B, V1, V1; GET((R8)(AX*1), V2)
#define WEIGH(GET) SCALED(GET); MUL V1, V2, V0
#define AFFINE(GET) SCALED(GET); GET((R9)(AX*1), V0); FMA V1, V2, V0
#define MIX(GET) GET((SI)(AX*1), V1); GET((R8)(AX*1), V2); VMOVAPS C, V0; FMA A, V1, V0; FMA B, V2, V0

// REDUCE starts four totals from C.
#define REDUCE(STEP, OP, four, one, last, done) \
	VMOVAPS C, V0                \
	VMOVAPS C, V1                \
	VMOVAPS C, V2                \
	VMOVAPS C, V3                \
four:                            \
	CMPQ    CX, $(4*BYTES)       \
	JLT     one                  \
	STEP(WHOLE, 0, V0)           \
	STEP(WHOLE, BYTES, V1)       \
	STEP(WHOLE, (2*BYTES), V2)   \
	STEP(WHOLE, (3*BYTES), V3)   \
	ADDQ    $(4*BYTES), AX       \
	SUBQ    $(4*BYTES), CX       \
	JMP     four                 \
one:                             \
	CMPQ    CX, $BYTES           \
	JLT     last                 \
	STEP(WHOLE, 0, V0)           \
	ADDQ    $BYTES, AX           \
	SUBQ    $BYTES, CX           \
	JMP     one                  \
last:                            \
	TESTQ   CX, CX               \
	JEQ     done                 \
	SET_PART                     \
	VMOVAPS V1, V6               \
	STEP(LOAD_PART, 0, V6)       \
	MOVE_PART(V6, V1)            \
done:                            \
	OP      V2, V3, V2           \
	OP      V1, V0, V0           \
	OP      V2, V0, V0           \
	FOLD_TO_X0(OP)               \
	VMOVHLPS X0, X0, X1          \
	OP      X1, X0, X0           \
	RESULT(OP)                   \
	VMOVSD  X0, ret+72(FP)       \
	VZEROUPPER                   \
	RET

#define MAP(STEP, one, last) \
one:                           \
	CMPQ    CX, $BYTES         \
	JLT     last               \
	STEP(WHOLE)                \
	VMOVUPS V0, (DI)(AX*1)     \
	ADDQ    $BYTES, AX         \
	SUBQ    $BYTES, CX         \
	JMP     one                \
last:                          \
	TESTQ   CX, CX             \
	JEQ     end                \
	SET_PART                   \
	STEP(LOAD_PART)            \
	STORE_PART(V0, (DI)(AX*1)) \
	JMP     end

	MOVQ which+0(FP), BX
	MOVQ dst+8(FP), DI
	MOVQ x+16(FP), SI
	MOVQ y+24(FP), R8
	MOVQ z+32(FP), R9
	MOVQ bytes+40(FP), CX
	SPLAT(a+48(FP), A)
	SPLAT(b+56(FP), B)
	SPLAT(c+64(FP), C)
	XORQ AX, AX
	CMPQ BX, $const_rowPeak
	JEQ  peak
	CMPQ BX, $const_rowShift
	JEQ  shift
	CMPQ BX, $const_rowWeigh
	JEQ  weigh
	CMPQ BX, $const_rowAffine
	JEQ  affine
	CMPQ BX, $const_rowMix
	JEQ  mix
	CMPQ BX, $const_rowSum
	JEQ  sum
	CMPQ BX, $const_rowDot
	JEQ  dot
	CMPQ BX, $const_rowSquares
	JEQ  squares

	// rowKeep takes whole vectors only.
	VMOVAPS A, V1
	VXORPS  V3, V3, V3

keep:
	VMOVUPS (SI)(AX*1), V0
	KEEP((R8))
	VMOVUPS V0, (DI)(AX*1)
	ADDQ    $LANES, R8
	ADDQ    $BYTES, AX
	CMPQ    AX, CX
	JLT     keep

end:
	VZEROUPPER
	RET

	MAP(SHIFT, shift, shiftLast)
	MAP(WEIGH, weigh, weighLast)
	MAP(AFFINE, affine, affineLast)
	MAP(MIX, mix, mixLast)

peak:
	REDUCE(PEAK, MAX, peakFour, peakOne, peakLast, peakDone)

sum:
	REDUCE(SUM, ADD, sumFour, sumOne, sumLast, sumDone)

dot:
	REDUCE(DOT, ADD, dotFour, dotOne, dotLast, dotDone)

squares:
	REDUCE(SQUARES, ADD, squaresFour, squaresOne, squaresLast, squaresDone)
