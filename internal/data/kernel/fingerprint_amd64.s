#include "textflag.h"
#include "go_asm.h"

// A hash is one long chain of multiplications, so four vectors of four strings take turns. Each has three registers:
// for its strings' first eight bytes, for their last eight, and for the factors that their sizes give. Y12 and Y13 are
// spare. Y15 has FarmHash's constant, and Y14 its upper half, which all factors share.
#define EACH(STEP) \
	STEP(Y0, Y1, Y2); \
	STEP(Y3, Y4, Y5); \
	STEP(Y6, Y7, Y8); \
	STEP(Y9, Y10, Y11)

#define FARM(field) ·farm+field(SB)

// The frame has the bits that are kept, and the sum of an empty string.
#define KEPT 0(SP)
#define UPPER_KEPT 4(SP)
#define OF_EMPTY 32(SP)

// SET_UP takes those two in Y12 and Y13.
#define SET_UP \
	VMOVDQU      FARM(farmConstants_factor), Y15; \
	VPSRLQ       $32, Y15, Y14;                   \
	VMOVDQU      Y12, KEPT;                       \
	VMOVDQU      Y13, OF_EMPTY

// AVX2 multiplies only halves. UPPER_PRODUCT leaves out the product of the lower ones.
#define UPPER_PRODUCT(from, factor, to) \
	VPSHUFD  $0xf5, from, Y12; \
	VPMULUDQ factor, Y12, Y12; \
	VPMULUDQ Y14, from, to;    \
	VPADDQ   Y12, to, to;      \
	VPSLLQ   $32, to, to

#define MULTIPLY(y, factor) \
	UPPER_PRODUCT(y, factor, Y13); \
	VPMULUDQ factor, y, y;         \
	VPADDQ   Y13, y, y

// These steps turn the two words into two others, and then the first of those into the sum.
#define CROSS(first, last, factor) \
	VPADDQ   Y15, first, first;      \
	VPSLLQ   $(64-37), last, Y12;    \
	VPSRLQ   $37, last, Y13;         \
	VPOR     Y12, Y13, Y13;          \
	VPSLLQ   $(64-25), first, Y12;   \
	VPADDQ   Y12, last, last;        \
	VPSRLQ   $25, first, Y12;        \
	VPADDQ   Y12, last, last;        \
	VPMULUDQ factor, Y13, Y12;       \
	VPADDQ   Y12, first, first;      \
	UPPER_PRODUCT(Y13, factor, Y13); \
	VPADDQ   Y13, first, first

#define JOIN(first, last, factor) \
	MULTIPLY(last, factor); \
	VPXOR last, first, first

#define MIX(sum, last, factor) \
	MULTIPLY(sum, factor); \
	VPSRLQ $47, sum, Y12;  \
	VPXOR  Y12, sum, sum

#define MIX_WITH_LAST(sum, last, factor) \
	MIX(sum, last, factor); \
	VPXOR last, sum, sum

#define MULTIPLY_WHOLE(sum, last, factor) MULTIPLY(sum, factor)
#define MULTIPLY_LOWER(sum, last, factor) VPMULUDQ factor, sum, sum

#define FINISH(sum, last, factor) \
	VPCMPEQQ  Y15, factor, factor;        \
	VBLENDVPD factor, OF_EMPTY, sum, sum; \
	VPAND     KEPT, sum, sum

// The last product needs no upper half if none of that is kept.
#define HASH \
	EACH(CROSS);          \
	EACH(JOIN);           \
	EACH(MIX_WITH_LAST);  \
	EACH(MIX);            \
	CMPL UPPER_KEPT, $0;  \
	JEQ  lower;           \
	EACH(MULTIPLY_WHOLE); \
	JMP  finish;          \
lower:                    \
	EACH(MULTIPLY_LOWER); \
finish:                   \
	EACH(FINISH)

// TAKEN shifts the signs of four lanes into the top of DX.
#define TAKEN(y) \
	VMOVMSKPD y, AX;   \
	SHRQ      $4, DX;  \
	SHLQ      $60, AX; \
	ORQ       AX, DX

// PAIRS puts two of four cells in each spare register, from an offset on.
#define PAIRS(offset) \
	VMOVDQU     offset(SI), X12;                \
	VMOVDQU     offset(SI)(BX*1), X13;          \
	VINSERTI128 $1, offset(SI)(BX*2), Y12, Y12; \
	VINSERTI128 $1, offset(SI)(R9*1), Y13, Y13

// A cell's first byte is four times its size. Its last word begins 8×(size-8) bits after the first.
#define LOAD_CELLS(first, last, factor) \
	PAIRS(0);                                                  \
	VPUNPCKLQDQ Y13, Y12, factor;                              \
	VPAND       FARM(farmConstants_firstByte), factor, factor; \
	VMOVDQU     FARM(farmConstants_takenCells), Y12;           \
	VPSLLVQ     factor, Y12, Y12;                              \
	VPCMPEQQ    FARM(farmConstants_wordBits), factor, Y13;     \
	VPOR        Y12, Y13, Y12;                                 \
	TAKEN(Y12);                                                \
	PAIRS(1);                                                  \
	VPUNPCKLQDQ Y13, Y12, first;                               \
	VPUNPCKHQDQ Y13, Y12, last;                                \
	VMOVDQU     FARM(farmConstants_wordBits), Y13;             \
	VPADDQ      factor, factor, Y12;                           \
	VPSUBQ      Y13, Y12, Y12;                                 \
	VPSUBQ      Y12, Y13, Y13;                                 \
	VPSRLVQ     Y12, first, Y12;                               \
	VPSLLVQ     Y13, last, last;                               \
	VPOR        Y12, last, last;                               \
	VPSRLQ      $1, factor, factor;                            \
	VPADDQ      Y15, factor, factor;                           \
	LEAQ        (SI)(BX*4), SI

#define STORE_TOGETHER(sum, last, factor) \
	VMOVDQU sum, (DI); \
	ADDQ    $32, DI

TEXT ·fingerprintsAVX2(SB), NOSPLIT, $64-56
	MOVQ sums_base+0(FP), DI
	MOVQ sums_len+8(FP), CX
	LEAQ (DI)(CX*8), R10
	MOVQ cells+24(FP), SI
	MOVQ cellSize+32(FP), BX
	LEAQ (BX)(BX*2), R9

	VPBROADCASTQ kept+40(FP), Y12
	VMOVDQU      FARM(farmConstants_factor), Y13
	SET_UP

next:
	EACH(LOAD_CELLS)
	HASH
	EACH(STORE_TOGETHER)
	CMPQ DI, R10
	JCS  next

	NOTQ DX
	NEGQ CX
	SHRQ CX, DX
	MOVQ DX, declined+48(FP)
	VZEROUPPER
	RET

#define INSERT(lanes, from, to) \
	VPBROADCASTQ from, Y12; \
	VPBLENDD     $lanes, Y12, to, to

#define NEXT_IN_TEXT(lanes, first, last, places) \
	MOVL (R8), AX;                     \
	MOVL 4(R8), BX;                    \
	INSERT(lanes, 1(SI)(AX*1), first); \
	INSERT(lanes, -8(SI)(BX*1), last); \
	INSERT(lanes, (R8), places);       \
	ADDQ R9, R8

// The distance between a cell's places, which is one more than its size, goes in the upper half of each lane.
#define LOAD_FROM_TEXT(first, last, factor) \
	MOVL         (R8), AX;                                       \
	MOVL         4(R8), BX;                                      \
	VPBROADCASTQ 1(SI)(AX*1), first;                             \
	VPBROADCASTQ -8(SI)(BX*1), last;                             \
	VPBROADCASTQ (R8), factor;                                   \
	ADDQ         R9, R8;                                         \
	NEXT_IN_TEXT(0x0c, first, last, factor);                     \
	NEXT_IN_TEXT(0x30, first, last, factor);                     \
	NEXT_IN_TEXT(0xc0, first, last, factor);                     \
	VPSLLQ       $32, factor, Y12;                               \
	VPSUBD       Y12, factor, factor;                            \
	VMOVDQU      FARM(farmConstants_takenDistances), Y12;        \
	VPSLLVD      factor, Y12, Y12;                               \
	TAKEN(Y12);                                                  \
	VPSRLQ       $31, factor, factor;                            \
	VPADDQ       FARM(farmConstants_factorLessTwo), factor, factor

#define STORE_APART(sum, last, factor) \
	VMOVDQA      sum, Y12;         \
	VEXTRACTI128 $1, sum, X13;     \
	VMOVQ        X12, (DI);        \
	VMOVHPS      X12, (DI)(R10*1); \
	LEAQ         (DI)(R10*2), DI;  \
	VMOVQ        X13, (DI);        \
	VMOVHPS      X13, (DI)(R10*1); \
	LEAQ         (DI)(R10*2), DI

// R11 and R12 have the column's first place and sum, and R13 its declined cells. The next rows' sums have left the
// cache, so each column fetches its share of them, at R15.
TEXT ·fingerprintColumnsAVX2(SB), NOSPLIT, $64-80
	MOVQ   text+0(FP), SI
	MOVQ   places+8(FP), R11
	MOVQ   stride+16(FP), R9
	SHLQ   $2, R9
	MOVQ   sums+24(FP), R12
	MOVQ   sumStride+32(FP), R10
	SHLQ   $3, R10
	IMUL3Q $const_ColumnCells, R10, R15
	ADDQ   R12, R15
	MOVQ   declined_base+56(FP), R13
	MOVQ   declined_len+64(FP), R14

	VPBROADCASTQ kept+40(FP), Y12
	VPBROADCASTQ ofEmpty+48(FP), Y13
	SET_UP

column:
	MOVQ R11, R8
	MOVQ R12, DI
	MOVL $const_ColumnCells, CX

next:
	PREFETCHT0 (R15)
	PREFETCHT0 64(R15)
	ADDQ       $(8*const_hashedTogether), R15
	EACH(LOAD_FROM_TEXT)
	HASH
	EACH(STORE_APART)
	SUBL       $const_hashedTogether, CX
	JNE        next

	NOTQ DX
	SHRQ $32, DX
	MOVL DX, (R13)
	ADDQ $4, R11
	ADDQ $8, R12
	ADDQ $4, R13
	DECQ R14
	JNE  column
	VZEROUPPER
	RET
