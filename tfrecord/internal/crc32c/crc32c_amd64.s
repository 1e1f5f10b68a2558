#include "textflag.h"
#include "go_asm.h"

// AX is the state, SI the next word, and DX the number of words that are left.
TEXT ·sumAVX(SB), NOSPLIT, $0-28
	MOVQ data_base+0(FP), SI
	MOVQ data_len+8(FP), DX

	// The first 1 to 8 bytes are summed as the end of a word, so that no branch depends on their number.
	DECQ   DX
	MOVL   DX, BX
	ANDL   $7, BX
	SHRQ   $3, DX
	MOVL   BX, CX
	XORL   $7, CX
	SHLL   $3, CX
	MOVQ   (SI), R8
	SHLQ   CX, R8
	XORL   AX, AX
	CRC32Q R8, AX
	LEAQ   ·afterZeros(SB), R8
	XORL   4(R8)(BX*4), AX
	LEAQ   1(SI)(BX*1), SI
	LEAQ   ·powers(SB), R11

	// CX is the words in a third. R10 fetches ahead, but not past the end.
stretch:
	CMPQ    DX, $(3*const_minWords)
	JCS     rest
	MOVL    $(3*const_maxWords), CX
	CMPQ    DX, CX
	CMOVQCS DX, CX
	IMULL   $0x5556, CX
	SHRL    $16, CX
	LEAQ    (CX)(CX*2), BX
	SUBQ    BX, DX
	CMPQ    DX, BX
	CMOVQCS DX, BX
	LEAQ    (SI)(BX*8), R10
	VMOVD   (R11)(CX*8), X2
	VMOVD   (R11)(CX*4), X3
	SHLL    $3, CX
	LEAQ    (SI)(CX*1), DI
	XORL    R8, R8
	XORL    R9, R9

thirds:
	CRC32Q     (SI), AX
	CRC32Q     (SI)(CX*1), R8
	CRC32Q     (SI)(CX*2), R9
	PREFETCHT0 (R10)
	ADDQ       $24, R10
	ADDQ       $8, SI
	CMPQ       SI, DI
	JCS        thirds

	LEAQ       (SI)(CX*2), SI
	VMOVD      AX, X0
	VMOVD      R8, X1
	VPCLMULQDQ $0, X2, X0, X0
	VPCLMULQDQ $0, X3, X1, X1
	VPXOR      X1, X0, X0
	VMOVQ      X0, BX
	XORL       AX, AX
	CRC32Q     BX, AX
	XORL       R9, AX
	JMP        stretch

word:
	CRC32Q (SI), AX
	ADDQ   $8, SI

rest:
	DECQ DX
	JGE  word
	NOTL AX
	MOVL AX, ret+24(FP)
	RET
