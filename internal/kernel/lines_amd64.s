#include "textflag.h"
#include "go_asm.h"

#define ANY(offset, hits) \
	VMOVDQU  offset(SI)(AX*1), Y0; \
	VPCMPEQB Y10, Y0, Y1; \
	VPCMPEQB Y11, Y0, Y2; \
	VPCMPEQB Y12, Y0, hits; \
	VPOR     Y1, Y2, Y1; \
	VPOR     Y1, hits, hits

// It has no AVX-512 form, since the cache is its limit.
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
