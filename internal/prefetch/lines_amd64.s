#include "textflag.h"

TEXT ·lines(SB), NOSPLIT, $0-16
	MOVQ pointers+0(FP), SI
	MOVQ n+8(FP), CX

next:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $8, SI
	DECQ       CX
	JNZ        next
	RET
