// The twin of lanes_avx2.h.

#define BYTES 64

#define V0 Z0
#define V1 Z1
#define V2 Z2
#define V3 Z3
#define V4 Z4
#define V5 Z5
#define V6 Z6
#define V7 Z7
#define V8 Z8
#define V9 Z9
#define V10 Z10
#define V11 Z11
#define V12 Z12
#define V13 Z13
#define V14 Z14
#define V15 Z15

#define SET_PART \
	SHRQ  $2, CX \
	MOVQ  $1, DX \
	SHLQ  CX, DX \
	DECQ  DX     \
	KMOVW DX, K2

#define LOAD_PART(from, to) VMOVUPS.Z from, K2, to
#define STORE_PART(from, to) VMOVUPS from, K2, to
#define MOVE_PART(from, to) VMOVAPS from, K2, to

#define NOT_BELOW(least, x, to) \
	VCMPPS   $5, least, x, K1 \
	VPMOVM2D K1, to

#define KEEP32(bytes) \
	VPMOVZXBD bytes, Z2  \
	VPTESTNMD Z2, Z2, K1 \
	VMOVAPS   Z1, K1, Z0

#define KEEP64(bytes) \
	VPMOVZXBQ bytes, Z2  \
	VPTESTNMQ Z2, Z2, K1 \
	VMOVAPD   Z1, K1, Z0

#define FOLD_TO_X0(OP) \
	VEXTRACTF64X4 $1, Z0, Y1 \
	OP            Y1, Y0, Y0 \
	VEXTRACTF128  $1, Y0, X1 \
	OP            X1, X0, X0
