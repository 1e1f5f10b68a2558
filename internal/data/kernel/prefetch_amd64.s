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

TEXT ·PrefetchLines(SB), NOSPLIT, $0-32
	MOVQ first+0(FP), BX
	MOVQ lines_base+8(FP), SI
	MOVQ lines_len+16(FP), CX
	XORL AX, AX
	JMP  check

next:
	MOVL       (SI)(AX*4), DX
	SHLQ       $6, DX
	PREFETCHT0 (BX)(DX*1)
	INCQ       AX

check:
	CMPQ AX, CX
	JCS  next
	RET
