#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// All keep the text in SI, the bytes left in CX, the places in DI, their count in R8 and, unless
// they need that register, their room in R9.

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

// ALL_PLACES appends the places of AX's bits.
#define ALL_PLACES \
	POPCNTQ AX, DX; \
	CMPL    DX, $4; \
	JHI     dense; \
	PLACE(0); \
	PLACE(1); \
	PLACE(2); \
	PLACE(3); \
	ADDQ    DX, R8; \
	JMP     counted; \
dense: \
	VMOVD        R12, X3; \
	VPBROADCASTD X3, Y3; \
	PLACES(0); \
	PLACES(1); \
	PLACES(2); \
	PLACES(3); \
	PLACES(4); \
	PLACES(5); \
	PLACES(6); \
	PLACES(7); \
counted:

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
	ALL_PLACES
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

// AX has the delimiters, R10 the quotes, and R11 the bytes from an opening quote to just before its closing one. The
// top bits of R11, R13 and R14 carry that, the closing quotes and the delimiters over from the 64 bytes before. X7 is 0
// until there has been a quote.
TEXT ·quotedDelimitersAVX2(SB), NOSPLIT, $16-65
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	MOVQ         places_base+32(FP), DI
	LEAQ         marks+24(FP), BX
	VPBROADCASTB Marks_Delimiter(BX), Y10
	VPBROADCASTB Marks_OtherDelimiter(BX), Y11
	VPBROADCASTB Marks_Quote(BX), Y12
	SPLAT(8, X4, Y4)
	VPXOR        Y6, Y6, Y6
	LEAQ         ·setBits(SB), R15
	XORL         R8, R8
	XORL         R11, R11
	XORL         R12, R12
	XORL         R13, R13
	MOVQ         $-1, R14
	MOVQ         R8, doubled-8(SP)
	MOVQ         R8, stray-16(SP)
	VPXOR        X7, X7, X7

next:
	VMOVDQU (SI)(R12*1), Y0
	VMOVDQU 32(SI)(R12*1), Y1
	CMPQ    CX, $64
	JGE     whole
	CLEAR_PAST_END

whole:
	VPOR  Y0, Y6, Y6
	VPOR  Y1, Y6, Y6
	BITS(Y10, Y11, AX)
	BITS(Y12, Y12, R10)
	PARITY(R10, DX)
	VPOR  X2, X7, X7
	SARQ  $63, R11
	XORQ  DX, R11
	ANDNQ AX, R11, AX

	// R9 has the bytes after a closing quote, each of which must be a quote, a delimiter or the end.
	SHRQ  $63, R13
	ANDNQ R10, R11, BX
	LEAQ  (R13)(BX*2), R9
	MOVQ  BX, R13
	MOVQ  R9, BX
	ANDQ  R10, BX
	ORQ   BX, doubled-8(SP)
	VALID(64, CX, DX, BX)
	LEAQ  (AX)(R10*1), BX
	ANDNQ R9, BX, BX
	ANDQ  DX, BX

	// An opening quote must be one of those, or follow a delimiter.
	SHRQ  $63, R14
	LEAQ  (R14)(AX*2), DX
	MOVQ  AX, R14
	ORQ   R9, DX
	ANDQ  R11, R10
	ANDNQ R10, DX, DX
	ORQ   DX, BX
	ORQ   BX, stray-16(SP)

	ALL_PLACES
	CMPQ R8, places_len+40(FP)
	JGT  done
	ADDQ $64, R12
	SUBQ $64, CX
	JGT  next

done:
	SHRQ      $63, R11
	ORQ       R11, stray-16(SP)
	VMOVQ     X7, R10
	VPMOVMSKB Y6, R11
	FINDINGS
	LEAL      const_FoundDoubledQuote(AX), BX
	CMPQ      doubled-8(SP), $0
	CMOVLNE   BX, AX
	LEAL      const_FoundStrayQuote(AX), BX
	CMPQ      stray-16(SP), $0
	CMOVLNE   BX, AX
	MOVQ      R8, count+56(FP)
	MOVB      AX, found+64(FP)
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
