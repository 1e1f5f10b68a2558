#include "textflag.h"
#include "go_asm.h"

// All keep the text in SI, the cell's places in R8, the bytes from there to the next cell's in R9, and
// the output in DI. They fetch the next rows' output ahead, since the CPU cannot follow so many columns.

#define INTEGERS(field) ·integerLanes+field(SB)

// CELL fills one vector with the cell's places, and another with the eight bytes that end where it does.
#define CELL(places, word) \
	MOVL         4(R8), AX; \
	VPBROADCASTQ (R8), places; \
	VPBROADCASTQ -8(SI)(AX*1), word; \
	ADDQ         R9, R8

#define NEXT_CELL(lanes, places, word) \
	CELL(Y8, Y9); \
	VPBLENDD $lanes, Y8, places, places; \
	VPBLENDD $lanes, Y9, word, word

// The places become the number of bits before the cell, which is negative for one that is too long. The word becomes
// the cell's digits, without a sign, which is 0x1d by then.
#define DIGITS(bits, word, hasSign) \
	VPSRLQ   $32, bits, Y8; \
	VPSUBD   Y8, bits, bits; \
	VPADDD   Y13, bits, bits; \
	VPMULUDQ Y10, bits, bits; \
	VPXOR    ·lanes+laneConstants_zeros(SB), word, word; \
	VPSRLVQ  bits, word, word; \
	VPAND    INTEGERS(integerConstants_firstByte), word, hasSign; \
	VPCMPEQQ Y12, hasSign, hasSign; \
	VPAND    Y12, hasSign, Y8; \
	VPXOR    Y8, word, word; \
	VPSLLVQ  bits, word, word

// The digits become two numbers of four.
#define HALVES(word, areDigits) \
	VPSUBUSB   INTEGERS(integerConstants_nines), word, areDigits; \
	VPCMPEQQ   Y11, areDigits, areDigits; \
	VPMADDUBSW ·lanes+laneConstants_pairs(SB), word, word; \
	VPMADDWD   ·lanes+laneConstants_fours(SB), word, word

// Two vectors of four cells are packed into one of eight. That mixes their halves, so the cells are loaded mixed.
TEXT ·integerColumnAVX2(SB), NOSPLIT, $0-42
	MOVQ         text+0(FP), SI
	MOVQ         places+8(FP), R8
	MOVQ         stride+16(FP), R9
	SHLQ         $2, R9
	MOVQ         out+32(FP), DI
	LEAQ         (4*const_ColumnCells)(DI), CX
	PREFETCHT0   (CX)
	PREFETCHT0   64(CX)
	VBROADCASTSS gap+24(FP), Y15
	VMOVDQU      INTEGERS(integerConstants_nine), Y13
	VMOVDQU      INTEGERS(integerConstants_minus), Y12
	VMOVDQU      INTEGERS(integerConstants_eight), Y10
	VPXOR        Y11, Y11, Y11
	VPXOR        Y14, Y14, Y14
	XORL         DX, DX

next:
	CELL(Y0, Y1)
	NEXT_CELL(0x0c, Y0, Y1)
	CELL(Y4, Y5)
	NEXT_CELL(0x0c, Y4, Y5)
	NEXT_CELL(0x30, Y0, Y1)
	NEXT_CELL(0xc0, Y0, Y1)
	NEXT_CELL(0x30, Y4, Y5)
	NEXT_CELL(0xc0, Y4, Y5)
	DIGITS(Y0, Y1, Y2)
	DIGITS(Y4, Y5, Y6)
	HALVES(Y1, Y3)
	HALVES(Y5, Y7)
	VSHUFPS   $0x88, Y4, Y0, Y0
	VPACKUSDW Y5, Y1, Y1
	VSHUFPS   $0x88, Y6, Y2, Y2
	VSHUFPS   $0x88, Y7, Y3, Y3
	VPMADDWD  INTEGERS(integerConstants_eights), Y1, Y1

	// DX gathers the cells of several bytes whose number is too small for its digits.
	VMOVDQU   INTEGERS(integerConstants_beforeOneByte), Y5
	VPSUBD    Y0, Y5, Y4
	VPSRAD    $3, Y4, Y6
	VPADDD    Y2, Y6, Y6
	VPERMD    INTEGERS(integerConstants_least), Y6, Y6
	VPCMPGTD  Y1, Y6, Y6
	VPCMPGTD  Y11, Y4, Y4
	VPAND     Y4, Y6, Y6
	VPMOVMSKB Y6, AX
	ORL       AX, DX
	VPXOR     Y2, Y1, Y1
	VPSUBD    Y2, Y1, Y1

	// Y3 keeps its sign unless there is anything but digits, a sign alone, or too much.
	VPCMPEQD  Y5, Y0, Y4
	VPAND     Y2, Y4, Y4
	VPOR      Y0, Y4, Y4
	VPANDN    Y3, Y4, Y3
	VPCMPGTD  Y5, Y0, Y0
	VBLENDVPS Y0, Y15, Y1, Y1
	VMOVDQU   INTEGERS(integerConstants_declined), Y4
	VBLENDVPS Y3, Y1, Y4, Y1
	VMOVDQU   Y1, (DI)
	VPCMPEQD  Y4, Y1, Y1
	VPOR      Y1, Y14, Y14
	ADDQ      $32, DI
	CMPQ      DI, CX
	JCS       next

	VPTEST Y14, Y14
	SETNE  declined+40(FP)
	TESTL  DX, DX
	SETNE  odd+41(FP)
	VZEROUPPER
	RET

TEXT ·stringColumnAVX2(SB), NOSPLIT, $0-44
	MOVQ text+0(FP), SI
	MOVQ places+8(FP), R8
	MOVQ stride+16(FP), R9
	SHLQ $2, R9
	MOVL least+24(FP), R10
	MOVQ out+32(FP), DI
	MOVL $const_MaxShortString, R11
	SUBL R10, R11
	MOVL R10, R12
	SHLL $6, R12
	LEAQ ·stringShapes(SB), AX
	ADDQ AX, R12
	INCL R10
	XORL DX, DX
	MOVL $1, CX

next:
	// BX is the size less the least.
	MOVL       (R8), AX
	MOVL       4(R8), BX
	SUBL       AX, BX
	SUBL       R10, BX
	CMPL       BX, R11
	JHI        declined
	SHLL       $6, BX
	VMOVDQU    (SI)(AX*1), Y0
	VPAND      stringShape_and(R12)(BX*1), Y0, Y0
	VPOR       stringShape_or(R12)(BX*1), Y0, Y0
	VMOVDQU    Y0, (DI)
	PREFETCHT0 (24*const_ColumnCells)(DI)

stored:
	ADDQ R9, R8
	ADDQ $24, DI
	ADDL CX, CX
	JNE  next
	MOVL DX, ret+40(FP)
	VZEROUPPER
	RET

declined:
	ORL CX, DX
	JMP stored

// TINY stores the nth cell from DI. BX is its size less the least.
#define TINY(nth) \
	MOVL    (R8), AX; \
	MOVL    4(R8), BX; \
	ADDQ    R9, R8; \
	SUBL    AX, BX; \
	SUBL    R10, BX; \
	CMPL    BX, R11; \
	JHI     done; \
	SHLL    $6, BX; \
	VMOVDQU (SI)(AX*1), X0; \
	VPAND   stringShape_and(R12)(BX*1), X0, X0; \
	VPOR    stringShape_or(R12)(BX*1), X0, X0; \
	VMOVDQU X0, (24*nth)(DI)

// R13 is the route, and DX its index.
TEXT ·tinyStringColumnsAVX2(SB), NOSPLIT, $0-64
	MOVQ text+0(FP), SI
	MOVQ stride+16(FP), R9
	SHLQ $2, R9
	MOVQ routes_base+24(FP), R13
	XORL DX, DX
	JMP  check

column:
	MOVL  Route_Column(R13), R8
	SHLQ  $2, R8
	ADDQ  places+8(FP), R8
	MOVQ  row+48(FP), DI
	IMULQ $24, DI
	ADDQ  Route_Out(R13), DI
	LEAQ  (24*const_ColumnCells)(DI), CX
	MOVL  Route_Size(R13), R10
	MOVL  $const_MaxTinyString, R11
	SUBL  R10, R11
	MOVL  R10, R12
	SHLL  $6, R12
	LEAQ  ·stringShapes(SB), AX
	ADDQ  AX, R12
	INCL  R10

cells:
	TINY(0)
	TINY(1)
	PREFETCHT0 (24*const_ColumnCells)(DI)
	TINY(2)
	TINY(3)
	TINY(4)
	PREFETCHT0 (24*const_ColumnCells+64)(DI)
	TINY(5)
	TINY(6)
	TINY(7)
	PREFETCHT0 (24*const_ColumnCells+128)(DI)
	ADDQ       $(24*8), DI
	CMPQ       DI, CX
	JCS        cells
	ADDQ       $Route__size, R13
	INCQ       DX

check:
	CMPQ DX, routes_len+32(FP)
	JLT  column

done:
	MOVQ DX, ret+56(FP)
	RET
