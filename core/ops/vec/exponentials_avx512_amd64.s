//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx512.h"

TEXT ·exponentialsAVX512(SB), NOSPLIT, $192-44
#include "exponentials.h"
