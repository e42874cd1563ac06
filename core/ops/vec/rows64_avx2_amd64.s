//go:build goexperiment.simd

#include "go_asm.h"
#include "textflag.h"
#include "lanes_avx2.h"
#include "floats64.h"

TEXT ·rows64AVX2(SB), NOSPLIT, $0-80
#include "rows.h"
