// The instructions of rows.h for float32. RESULT ends a reduction of the first 8 bytes of X0, as a float64.

#define ADD VADDPS
#define SUB VSUBPS
#define MUL VMULPS
#define MAX VMAXPS
#define FMA VFMADD231PS
#define SPLAT(from, to) \
	VMOVSD       from, X0   \
	VCVTSD2SS    X0, X0, X0 \
	VBROADCASTSS X0, to
#define RESULT(OP) \
	VMOVSHDUP X0, X1     \
	OP        X1, X0, X0 \
	VCVTSS2SD X0, X0, X0
#define KEEP KEEP32
#define LANES (BYTES/4)
