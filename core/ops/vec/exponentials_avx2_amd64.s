//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx2.h"

TEXT ·exponentialsAVX2(SB), NOSPLIT, $192-44
#include "exponentials.h"
