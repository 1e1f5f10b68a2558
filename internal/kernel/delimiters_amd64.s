#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Both keep the text in SI, the bytes left in CX, the places in DI, their count in R8 and their room
// in R9. R10 gathers quotes, and R11 bytes that are not ASCII.

#define FINDINGS \
	XORL  AX, AX; \
	TESTQ R10, R10; \
	SETNE AX; \
	LEAL  const_FoundNonASCII(AX), BX; \
	TESTQ R11, R11; \
	CMOVLNE BX, AX

// PLACES appends the places of the low byte of AX, which starts at Y3, and moves on to its next byte.
#define PLACES \
	MOVBLZX   AX, BX; \
	SHRL      $8, AX; \
	VPMOVZXBD (R15)(BX*8), Y1; \
	VPADDD    Y3, Y1, Y1; \
	VPADDD    Y4, Y3, Y3; \
	VMOVDQU   Y1, (DI)(R8*4); \
	POPCNTL   BX, BX; \
	ADDQ      BX, R8

TEXT ·delimitersAVX2(SB), NOSPLIT, $0-65
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	MOVQ         places_base+32(FP), DI
	MOVQ         places_len+40(FP), R9
	LEAQ         marks+24(FP), BX
	VPBROADCASTB Marks_Delimiter(BX), Y10
	VPBROADCASTB Marks_OtherDelimiter(BX), Y11
	VPBROADCASTB Marks_Quote(BX), Y12
	SPLAT(8, X4, Y4)
	VPXOR        Y3, Y3, Y3
	LEAQ         ·setBits(SB), R15
	XORL         R8, R8
	XORL         R10, R10
	XORL         R11, R11

next:
	VALID(32, CX, DX, AX)
	VMOVDQU   (SI), Y0
	VPMOVMSKB Y0, AX
	ANDL      DX, AX
	ORL       AX, R11
	VPCMPEQB  Y12, Y0, Y1
	VPMOVMSKB Y1, AX
	ANDL      DX, AX
	ORL       AX, R10
	VPCMPEQB  Y10, Y0, Y1
	VPCMPEQB  Y11, Y0, Y2
	VPOR      Y2, Y1, Y1
	VPMOVMSKB Y1, AX
	ANDL      DX, AX
	PLACES
	PLACES
	PLACES
	PLACES
	CMPQ      R8, R9
	JGT       done
	ADDQ      $32, SI
	SUBQ      $32, CX
	JGT       next

done:
	FINDINGS
	MOVQ R8, count+56(FP)
	MOVB AX, found+64(FP)
	VZEROUPPER
	RET

#define SIXTEEN_PLACES(x, offset) \
	VPMOVZXBD x, Z2; \
	VPADDD    Z3, Z2, Z2; \
	VMOVDQU32 Z2, offset(DI)(R8*4)

TEXT ·delimitersAVX512(SB), NOSPLIT, $0-65
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	MOVQ         places_base+32(FP), DI
	MOVQ         places_len+40(FP), R9
	LEAQ         marks+24(FP), BX
	VPBROADCASTB Marks_Delimiter(BX), Z10
	VPBROADCASTB Marks_OtherDelimiter(BX), Z11
	VPBROADCASTB Marks_Quote(BX), Z12
	SPLAT(64, X4, Z4)
	VMOVDQU8     ·ascending(SB), Z5
	VPXOR        X3, X3, X3
	VPXOR        X6, X6, X6
	KXORQ        K4, K4, K4
	XORL         R8, R8

next:
	VALID(64, CX, DX, AX)
	KMOVQ         DX, K1
	VMOVDQU8.Z    (SI), K1, Z0
	VPORQ         Z0, Z6, Z6
	VPCMPEQB      Z12, Z0, K3
	KORQ          K3, K4, K4
	VPCMPEQB      Z10, Z0, K2
	VPCMPEQB      Z11, Z0, K3
	KORQ          K3, K2, K2
	VMOVDQA64     Z5, Z1
	VPCOMPRESSB   Z5, K2, Z1
	KMOVQ         K2, AX
	POPCNTQ       AX, AX
	SIXTEEN_PLACES(X1, 0)
	CMPQ          AX, $16
	JLE           counted
	VEXTRACTI32X4 $1, Z1, X0
	SIXTEEN_PLACES(X0, 64)
	CMPQ          AX, $32
	JLE           counted
	VEXTRACTI32X4 $2, Z1, X0
	SIXTEEN_PLACES(X0, 128)
	VEXTRACTI32X4 $3, Z1, X0
	SIXTEEN_PLACES(X0, 192)

counted:
	VPADDD Z4, Z3, Z3
	ADDQ   AX, R8
	CMPQ   R8, R9
	JGT    done
	ADDQ   $64, SI
	SUBQ   $64, CX
	JGT    next

done:
	KMOVQ    K4, R10
	VPMOVB2M Z6, K1
	KMOVQ    K1, R11
	FINDINGS
	MOVQ     R8, count+56(FP)
	MOVB     AX, found+64(FP)
	VZEROUPPER
	RET
