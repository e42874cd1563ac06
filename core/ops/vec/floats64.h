// The twin of floats32.h.

#define ADD VADDPD
#define SUB VSUBPD
#define MUL VMULPD
#define MAX VMAXPD
#define FMA VFMADD231PD
#define SPLAT(from, to) VBROADCASTSD from, to
#define RESULT(OP) NOP
#define KEEP KEEP64
#define LANES (BYTES/8)
