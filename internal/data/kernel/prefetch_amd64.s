#include "textflag.h"

TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	ADDQ SI, CX
	ANDQ $~63, SI

next:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	CMPQ       SI, CX
	JCS        next
	RET
