#include "textflag.h"
#include "vector_amd64.h"

// DIGITS marks the digits in a vector, by moving them to the ten least signed bytes.
#define DIGITS(bytes, digits) \
	VPADDB   Y10, bytes, digits; \
	VPCMPGTB digits, Y11, digits

// Y1 has each byte, Y0 the one before it and Y2 the one after. R9 says that the last Y0 ended in an E.
TEXT ·codeAfterAVX2(SB), NOSPLIT, $0-32
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	SPLAT(0x2b2b2b2b, X7, Y7)
	SPLAT(0x2d2d2d2d, X8, Y8)
	SPLAT(0x2e2e2e2e, X9, Y9)
	SPLAT(0x50505050, X10, Y10)
	SPLAT(0x8a8a8a8a, X11, Y11)
	SPLAT(0x30303030, X12, Y12)
	SPLAT(0x20202020, X13, Y13)
	SPLAT(0x65656565, X14, Y14)
	XORL AX, AX
	XORL R9, R9

next:
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   1(SI)(AX*1), Y1
	VMOVDQU   2(SI)(AX*1), Y2

	// R10 marks the signs of exponents.
	VPOR      Y13, Y0, Y5
	VPCMPEQB  Y14, Y5, Y5
	VPMOVMSKB Y5, R8
	VPCMPEQB  Y7, Y0, Y5
	VPCMPEQB  Y8, Y0, Y6
	VPOR      Y5, Y6, Y5
	VPMOVMSKB Y5, R10
	LEAL      (R9)(R8*2), BX
	ANDL      BX, R10
	SHRL      $31, R8
	MOVL      R8, R9

	DIGITS(Y0, Y3)
	DIGITS(Y2, Y2)
	VPCMPEQB  Y9, Y0, Y0
	VPOR      Y3, Y0, Y0
	VPCMPEQB  Y12, Y1, Y4
	VPANDN    Y4, Y0, Y4
	VPOR      Y13, Y1, Y1
	VPCMPEQB  Y14, Y1, Y1
	VPAND     Y3, Y1, Y1
	VPOR      Y4, Y1, Y1
	VPAND     Y2, Y1, Y1
	VPMOVMSKB Y1, DX
	NOTL      R10
	ANDL      R10, DX
	TZCNTL    DX, BX
	TESTL     DX, DX
	JNE       found
	ADDQ      $32, AX
	CMPQ      AX, CX
	JLT       next
	XORL      BX, BX

found:
	ADDQ BX, AX
	MOVQ AX, ret+24(FP)
	VZEROUPPER
	RET
