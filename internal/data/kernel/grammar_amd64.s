#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// A first pass counts the delimiters. A second takes the numbers that start in each 32 bytes, and looks at 64. It puts
// a bit at the start of each, and moves all those bits along at once: an addition carries them over a run of digits.

#define LANES(field) ·grammarLanes+field(SB)

// JOIN makes bits of the comparisons in Y2 and Y3. It uses BX.
#define JOIN(bits) \
	VPMOVMSKB Y2, bits; \
	VPMOVMSKB Y3, BX; \
	SHLQ      $32, BX; \
	ORQ       BX, bits

#define EQUAL(value, bits) \
	VPCMPEQB value, Y0, Y2; \
	VPCMPEQB value, Y1, Y3; \
	JOIN(bits)

#define EQUAL_WITH(bit, value, bits) \
	VPOR     bit, Y0, Y2; \
	VPOR     bit, Y1, Y3; \
	VPCMPEQB value, Y2, Y2; \
	VPCMPEQB value, Y3, Y3; \
	JOIN(bits)

// RULE picks those of the starts in R10 whose columns have a rule.
#define RULE(rule, starts) \
	SHRXQ R15, (8*rule)(DI), starts; \
	PDEPQ R10, starts, starts

// OVER_ONE moves the bits that lie on one of bytes past it. It uses BX.
#define OVER_ONE(bytes, bits) \
	MOVQ bytes, BX; \
	ANDQ bits, BX; \
	ADDQ BX, bits

// OVER_DIGITS moves bits past the digits in R11.
#define OVER_DIGITS(bits) \
	ADDQ  R11, bits; \
	JCS   declined; \
	ANDNQ bits, R11, bits

// RUN leaves in to the bits of from that start a run which is longer by n.
#define RUN(n, from, to) \
	MOVQ from, BX; \
	SHRQ $n, BX; \
	ANDQ BX, to

TEXT ·acceptsAVX2(SB), NOSPLIT, $0-42
	MOVQ         row_base+8(FP), SI
	MOVQ         row_len+16(FP), CX
	LEAQ         marks+32(FP), BX
	VPBROADCASTB Marks_Delimiter(BX), Y10
	VPBROADCASTB Marks_OtherDelimiter(BX), Y11
	VPBROADCASTB Marks_Quote(BX), Y12
	VPXOR        Y6, Y6, Y6
	VPXOR        Y7, Y7, Y7
	MOVL         $1, R8

count:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	CMPQ    CX, $64
	JGE     whole
	CLEAR_PAST_END

whole:
	VPOR     Y0, Y6, Y6
	VPOR     Y1, Y6, Y6
	VPCMPEQB Y12, Y0, Y2
	VPCMPEQB Y12, Y1, Y3
	VPOR     Y2, Y7, Y7
	VPOR     Y3, Y7, Y7
	BITS(Y10, Y11, AX)
	POPCNTQ  AX, AX
	ADDQ     AX, R8
	ADDQ     $64, SI
	SUBQ     $64, CX
	JGT      count

	VPMOVMSKB Y6, AX
	TESTL     AX, AX
	SETEQ     isASCII+41(FP)
	MOVQ      rules+0(FP), DI
	VPTEST    Y7, Y7
	JNE       declined
	CMPQ      R8, Grammar_columns(DI)
	JNE       declined

	// R8 counts the cells that have started, and R9 is 1 if one starts with the next byte.
	MOVQ    row_base+8(FP), SI
	MOVQ    row_len+16(FP), CX
	VMOVDQU ·lanes+laneConstants_digitsToLeast(SB), Y13
	VMOVDQU ·lanes+laneConstants_lastDigit(SB), Y14
	XORL    R8, R8
	MOVL    $1, R9

next:
	MOVQ    rules+0(FP), DI
	CMPQ    R8, Grammar_end(DI)
	JGE     accepted
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	XORL    DX, DX
	CMPQ    CX, $64
	JGE     inside
	CLEAR_PAST_END
	BTSQ    CX, DX

	// AX has the ends of cells, and R10 their starts. R15 is the first one's bit in the masks at DI.
inside:
	BITS(Y10, Y11, AX)
	LEAL    (R9)(AX*2), R10
	MOVL    AX, R9
	SHRL    $31, R9
	ORQ     DX, AX
	MOVL    R8, R15
	ANDL    $(const_maskColumns-1), R15
	MOVQ    R8, BX
	ANDQ    $-const_maskColumns, BX
	ADDQ    Grammar_masks(DI), BX
	MOVQ    BX, DI
	POPCNTL R10, BX
	ADDQ    BX, R8
	ADDQ    $32, SI
	SUBQ    $32, CX
	RULE(const_HoldsAlways, BX)
	TESTQ   AX, BX
	JNE     declined
	RULE(const_HoldsNumber, DX)
	ANDNQ   DX, AX, DX

	// R11 has the digits and R12 the minus signs. DX becomes the first digits, and R13 the bytes after the last.
	VPADDB   Y13, Y0, Y2
	VPADDB   Y13, Y1, Y3
	VPCMPGTB Y14, Y2, Y2
	VPCMPGTB Y14, Y3, Y3
	JOIN(R11)
	NOTQ     R11
	EQUAL(LANES(grammarConstants_minus), R12)
	OVER_ONE(R12, DX)
	ANDNQ    DX, R11, BX
	JNE      declined
	MOVQ     DX, R13
	OVER_DIGITS(R13)

	// R14 has the digits that start a run of 10, and then of 19.
	MOVQ R13, R14
	SUBQ DX, R14
	RUN(1, R14, R14)
	RUN(2, R14, R14)
	RUN(3, R14, R14)
	RUN(3, R14, R14)
	JEQ  short
	RULE(const_HoldsShort, DX)
	OVER_ONE(R12, DX)
	ANDQ R14, DX
	JNE  declined
	RUN(9, R14, R14)
	JNE  declined

	// R13 keeps the numbers that go on, none of which may be an integer.
short:
	ANDNQ R13, AX, R13
	JEQ   next
	RULE(const_HoldsInteger, DX)
	ANDNQ DX, AX, DX
	OVER_ONE(R12, DX)
	OVER_DIGITS(DX)
	TESTQ DX, R13
	JNE   declined

	// No bit may be moved out of the word.
	EQUAL(LANES(grammarConstants_point), DX)
	OVER_ONE(DX, R13)
	JCS   declined
	OVER_DIGITS(R13)
	ANDNQ R13, AX, R13
	JEQ   next
	MOVQ  R13, BX
	SHRQ  $59, BX
	JNE   declined

	// The rest must be exponents: an E, any sign, and one digit, or two of which the first is 0 or 1.
	EQUAL_WITH(LANES(grammarConstants_lowerCase), LANES(grammarConstants_e), DX)
	ANDNQ R13, DX, BX
	JNE   declined
	ADDQ  R13, R13
	EQUAL(LANES(grammarConstants_plus), DX)
	ORQ   R12, DX
	OVER_ONE(DX, R13)
	EQUAL_WITH(LANES(grammarConstants_lowBit), LANES(grammarConstants_one), DX)
	RUN(1, R11, DX)
	OVER_ONE(DX, R13)
	ANDNQ R13, R11, BX
	JNE   declined
	ADDQ  R13, R13
	ANDNQ R13, AX, BX
	JEQ   next

declined:
	MOVB $0, isAccepted+40(FP)
	VZEROUPPER
	RET

accepted:
	MOVB $1, isAccepted+40(FP)
	VZEROUPPER
	RET
