#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

#define ANY(offset, hits) \
	VMOVDQU  offset(SI)(AX*1), Y0; \
	VPCMPEQB Y10, Y0, Y1; \
	VPCMPEQB Y11, Y0, Y2; \
	VPCMPEQB Y12, Y0, hits; \
	VPOR     Y1, Y2, Y1; \
	VPOR     Y1, hits, hits

// It has no AVX-512 version, since the speed of the cache limits it.
TEXT ·firstMarkAVX2(SB), NOSPLIT, $0-40
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	LEAQ         marks+24(FP), BX
	VPBROADCASTB Marks_Delimiter(BX), Y10
	VPBROADCASTB Marks_OtherDelimiter(BX), Y11
	VPBROADCASTB Marks_Quote(BX), Y12
	XORL         AX, AX

next:
	ANY(0, Y3)
	ANY(32, Y4)
	VPOR      Y3, Y4, Y4
	VPMOVMSKB Y4, DX
	TESTL     DX, DX
	JNE       found
	ADDQ      $64, AX
	CMPQ      AX, CX
	JLT       next
	JMP       done

found:
	VPMOVMSKB Y3, BX
	SHLQ      $32, DX
	ORQ       BX, DX
	TZCNTQ    DX, DX
	ADDQ      DX, AX

done:
	CMPQ    AX, CX
	CMOVQGT CX, AX
	MOVQ    AX, ret+32(FP)
	VZEROUPPER
	RET

// R8 has the quotes, R9 what may come before one that opens, and R10 the line ends. DX has the bytes
// after an odd number of quotes. R11 and R12 are DX and R9 of the 64 bytes before.
TEXT ·quotedLineEndAVX2(SB), NOSPLIT, $0-40
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	VPBROADCASTB delimiter+24(FP), Y10
	VPBROADCASTB quote+25(FP), Y11
	SPLAT(0x0a0a0a0a, X12, Y12)
	SPLAT(0x0d0d0d0d, X13, Y13)
	XORL         AX, AX
	XORL         R11, R11
	MOVQ         $-1, R12

next:
	VMOVDQU (SI)(AX*1), Y0
	VMOVDQU 32(SI)(AX*1), Y1
	BITS(Y11, Y11, R8)
	BITS(Y10, Y11, R9)
	BITS(Y12, Y13, R10)
	PARITY(R8, DX)
	SARQ    $63, R11
	XORQ    DX, R11

	// A stray quote or a line end within quotes, up to the first line end, is declined.
	SHRQ    $63, R12
	LEAQ    (R12)(R9*2), BX
	MOVQ    R9, R12
	ANDNQ   R8, BX, BX
	ORQ     R10, BX
	ANDQ    R11, BX
	BLSMSKQ R10, DX
	TESTQ   DX, BX
	JNE     declined
	TZCNTQ  R10, DX
	ADDQ    DX, AX
	CMPQ    AX, CX
	JGE     declined
	TESTQ   R10, R10
	JEQ     next
	MOVQ    AX, ret+32(FP)
	VZEROUPPER
	RET

declined:
	MOVQ CX, ret+32(FP)
	VZEROUPPER
	RET
