#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Both keep the text in SI, the bytes left in CX, the places in DI, their count in R8 and their room
// in R9.

// FINDINGS takes the quotes in R10, and the bytes that are not ASCII in R11.
#define FINDINGS \
	XORL  AX, AX; \
	TESTQ R10, R10; \
	SETNE AX; \
	LEAL  const_FoundNonASCII(AX), BX; \
	TESTQ R11, R11; \
	CMOVLNE BX, AX

// PLACES appends the places of the nth byte of AX, which starts at Y3.
#define PLACES(nth) \
	RORXQ   $((8*nth-5)&63), AX, BX; \
	ANDL    $(255<<5), BX; \
	VPADDD  (R15)(BX*1), Y3, Y1; \
	VPADDD  Y4, Y3, Y3; \
	VMOVDQU Y1, (DI)(R8*4); \
	POPCNTL BX, BX; \
	ADDQ    BX, R8

// PLACE writes the place of the lowest bit of AX, which starts at R12, and clears that bit.
#define PLACE(nth) \
	TZCNTQ AX, BX; \
	BLSRQ  AX, AX; \
	ADDL   R12, BX; \
	MOVL   BX, (4*nth)(DI)(R8*4)

// SORT finds the delimiters in a vector, and adds to the findings in Y6 and Y7.
#define SORT(vector, delimiters) \
	VPOR      vector, Y6, Y6; \
	VPCMPEQB  Y12, vector, Y1; \
	VPOR      Y1, Y7, Y7; \
	VPCMPEQB  Y10, vector, Y1; \
	VPCMPEQB  Y11, vector, vector; \
	VPOR      Y1, vector, vector; \
	VPMOVMSKB vector, delimiters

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
	VPXOR        Y6, Y6, Y6
	VPXOR        Y7, Y7, Y7
	LEAQ         ·setBits(SB), R15
	XORL         R8, R8
	XORL         R12, R12

next:
	VMOVDQU (SI)(R12*1), Y0
	VMOVDQU 32(SI)(R12*1), Y2
	CMPQ    CX, $64
	JGE     whole

	// What lies past the end becomes 0, which is no mark.
	VMOVD        CX, X1
	VPBROADCASTB X1, Y1
	VPCMPGTB     ·ascending+32(SB), Y1, Y3
	VPCMPGTB     ·ascending(SB), Y1, Y1
	VPAND        Y1, Y0, Y0
	VPAND        Y3, Y2, Y2

whole:
	SORT(Y0, AX)
	SORT(Y2, BX)
	SHLQ    $32, BX
	ORQ     BX, AX
	POPCNTQ AX, DX
	CMPL    DX, $4
	JHI     dense
	PLACE(0)
	PLACE(1)
	PLACE(2)
	PLACE(3)
	ADDQ    DX, R8
	JMP     counted

dense:
	VMOVD        R12, X3
	VPBROADCASTD X3, Y3
	PLACES(0)
	PLACES(1)
	PLACES(2)
	PLACES(3)
	PLACES(4)
	PLACES(5)
	PLACES(6)
	PLACES(7)

counted:
	CMPQ R8, R9
	JGT  done
	ADDQ $64, R12
	SUBQ $64, CX
	JGT  next

done:
	VPMOVMSKB Y7, R10
	VPMOVMSKB Y6, R11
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
