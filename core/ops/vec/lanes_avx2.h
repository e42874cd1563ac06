// The registers and instructions of AVX2, under the names that lanes_avx512.h has too.
// A part of a vector is the lanes that SET_PART last chose.

#define BYTES 32

#define V0 Y0
#define V1 Y1
#define V2 Y2
#define V3 Y3
#define V4 Y4
#define V5 Y5
#define V6 Y6
#define V7 Y7
#define V8 Y8
#define V9 Y9
#define V10 Y10
#define V11 Y11
#define V12 Y12
#define V13 Y13
#define V14 Y14
#define V15 Y15

// SET_PART chooses as many bytes as CX counts, and changes CX, DX and V15.
#define SET_PART \
	NEGQ    CX                  \
	LEAQ    ·firstLanes(SB), DX \
	VMOVUPS 32(DX)(CX*1), Y15

#define LOAD_PART(from, to) VMASKMOVPS from, Y15, to
#define STORE_PART(from, to) VMASKMOVPS from, Y15, to
#define MOVE_PART(from, to) VBLENDVPS Y15, from, to, to

// NOT_BELOW sets all the bits of to where the float32s of x are not below least, and clears the others.
#define NOT_BELOW(least, x, to) VCMPPS $5, least, x, to

// KEEP32 and KEEP64 set V0 to V1 in the lanes whose byte is 0. They change V2, and need zeros in V3.
#define KEEP32(bytes) \
	VPMOVZXBD bytes, Y2  \
	VPCMPEQD  Y3, Y2, Y2 \
	VBLENDVPS Y2, Y1, Y0, Y0

#define KEEP64(bytes) \
	VPMOVZXBQ bytes, Y2  \
	VPCMPEQQ  Y3, Y2, Y2 \
	VBLENDVPS Y2, Y1, Y0, Y0

// FOLD_TO_X0 combines the 16-byte pieces of V0, and changes V1.
#define FOLD_TO_X0(OP) \
	VEXTRACTF128 $1, Y0, X1 \
	OP           X1, X0, X0
