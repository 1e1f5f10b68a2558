//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define BITS      AX
// Only the low six bits of COUNT mean anything, so a whole entry can be subtracted from it.
#define COUNT     BX
#define SYMBOL    DX
#define IN        SI
#define OUT       DI
#define IN_LIMIT  R8
#define OUT_LIMIT R9
#define CODES     R10
#define OUT_START R11
#define LENGTH    R12
#define DISTANCE  R13
#define FROM      R14
// NEXT is needed only between literals.
#define NEXT      R13
// CX is scratch.

// REFILL brings COUNT to 56 or more. All 64 of BITS are then the input's, so a symbol can be looked
// up with bits that are not counted yet.
#define REFILL \
	SHLXQ COUNT, (IN), CX \
	ORQ   CX, BITS        \
	MOVL  COUNT, CX       \
	NOTL  CX              \
	ANDL  $56, CX         \
	SHRL  $3, CX          \
	ADDQ  CX, IN          \
	ORL   $56, COUNT

#define LOOK_UP(code, rootBits, found) \
	MOVL BITS, CX               \
	ANDL $((1<<rootBits)-1), CX \
	MOVL code(CODES)(CX*4), found

#define NEXT_SYMBOL LOOK_UP(codes_literals, const_literalRootBits, SYMBOL)

#define FOLLOW_LINK(code, rootBits, found) \
	MOVL BITS, CX                        \
	ANDL $((1<<const_maxCodeBits)-1), CX \
	SHRL $rootBits, CX                   \
	SHRL $const_baseShift, found         \
	ADDL found, CX                       \
	MOVL code(CODES)(CX*4), found

// LOOK_AHEAD passes SYMBOL and looks up what follows in both codes. Which of them applies is hard
// to predict, and this way the answer is there by the time a wrong guess has been undone.
#define LOOK_AHEAD \
	BZHIQ SYMBOL, BITS, LENGTH                           \
	SHRXQ SYMBOL, BITS, BITS                             \
	SUBL  SYMBOL, COUNT                                  \
	LOOK_UP(codes_literals, const_literalRootBits, NEXT) \
	LOOK_UP(codes_distances, const_distanceRootBits, FROM)

#define PUT_LITERAL(offset) \
	SHRL $const_baseShift, SYMBOL \
	MOVB SYMBOL, offset(OUT)      \
	MOVL NEXT, SYMBOL

// TO_VALUE turns a code and its extra bits into what they stand for.
#define TO_VALUE(found, value) \
	RORXL $const_codeBitsShift, found, CX \
	SHRXQ CX, value, value                \
	MOVL  found, CX                       \
	SHRL  $const_baseShift, CX            \
	ADDL  CX, value

#define COPY_WIDE \
	MOVOU (FROM), X0   \
	MOVOU X0, (OUT)    \
	MOVOU 16(FROM), X1 \
	MOVOU X1, 16(OUT)

// FINISH_MATCH looks the next symbol up ahead of the copy, and turns LENGTH into the match's end.
#define FINISH_MATCH \
	NEXT_SYMBOL \
	REFILL      \
	ADDQ OUT, LENGTH

// func bmi2BulkLoop(block *codes, past *history, in []byte, position int, out []byte, n int) (newPosition, newN int)
TEXT ·bmi2BulkLoop(SB), NOSPLIT, $0-96
	MOVQ block+0(FP), CODES
	MOVQ out_base+48(FP), OUT_START
	MOVQ out_len+56(FP), OUT_LIMIT
	LEAQ -const_outputMargin(OUT_START)(OUT_LIMIT*1), OUT_LIMIT
	MOVQ n+72(FP), OUT
	ADDQ OUT_START, OUT

	MOVQ position+40(FP), DX
	MOVQ DX, IN
	SHRQ $3, IN
	MOVQ in_len+24(FP), IN_LIMIT
	SUBQ $const_inputMargin, IN_LIMIT
	CMPQ IN, IN_LIMIT
	JGT  return
	ADDQ in_base+16(FP), IN
	ADDQ in_base+16(FP), IN_LIMIT

	// The first word is loaded by hand, since some of its bits have been read.
	ANDL  $7, DX
	SHRXQ DX, (IN), BITS
	ADDQ  $7, IN
	MOVL  $56, COUNT
	SUBL  DX, COUNT
	NEXT_SYMBOL

refill:
	REFILL
	PCALIGN $32

	// A pass starts with 56 bits or more, and with SYMBOL looked up but not passed. That is enough
	// for a match of 48 bits, or for three literals from the root and a length of 16.
round:
	CMPQ  IN, IN_LIMIT
	JHI   stop
	CMPQ  OUT, OUT_LIMIT
	JHI   stop
	LOOK_AHEAD
	TESTL SYMBOL, SYMBOL
	JPL   match
	PUT_LITERAL(0)
	LOOK_AHEAD
	TESTL SYMBOL, SYMBOL
	JPL   afterOneLiteral
	PUT_LITERAL(1)
	LOOK_AHEAD
	TESTL SYMBOL, SYMBOL
	JPL   afterTwoLiterals
	PUT_LITERAL(2)
	LOOK_AHEAD
	TESTL SYMBOL, SYMBOL
	JPL   afterThreeLiterals
	PUT_LITERAL(3)
	ADDQ  $4, OUT
	REFILL
	JMP   round

afterThreeLiterals:
	INCQ OUT

afterTwoLiterals:
	INCQ OUT

afterOneLiteral:
	INCQ OUT
	REFILL

match:
	TESTL $const_isSpecial, SYMBOL
	JNZ   specialSymbol

length:
	TO_VALUE(SYMBOL, LENGTH)
	TESTL $const_isSpecial, FROM
	JNZ   specialDistance

distance:
	BZHIQ FROM, BITS, DISTANCE
	SHRXQ FROM, BITS, BITS
	SUBL  FROM, COUNT
	ADDL  FROM, SYMBOL // its low bits are now the size of the whole match
	TO_VALUE(FROM, DISTANCE)
	MOVQ OUT, FROM
	SUBQ OUT_START, FROM
	SUBQ DISTANCE, FROM
	JLT  inHistory
	ADDQ OUT_START, FROM
	CMPL DISTANCE, $const_wideBytes
	JLT  near

far:
	FINISH_MATCH

copy:
	COPY_WIDE
	ADDQ $const_overshootBytes, OUT
	ADDQ $const_overshootBytes, FROM
	CMPQ OUT, LENGTH
	JLO  copy
	MOVQ LENGTH, OUT
	JMP  round

near:
	FINISH_MATCH
	IMUL3Q $repeat__size, DISTANCE, DISTANCE
	LEAQ   ·repeats(SB), CX
	MOVOU  repeat_shuffle(CX)(DISTANCE*1), X1
	MOVQ   repeat_stride(CX)(DISTANCE*1), CX
	MOVOU  (FROM), X0
	PSHUFB X1, X0

repeat:
	MOVOU X0, (OUT)
	MOVOU X0, (OUT)(CX*1)
	LEAQ  (OUT)(CX*2), OUT
	CMPQ  OUT, LENGTH
	JLO   repeat
	MOVQ  LENGTH, OUT
	JMP   round

	// FROM is negative, and counts from the history's end.
inHistory:
	MOVQ FROM, CX
	ADDQ LENGTH, CX
	JGT  giveBack
	MOVQ past+8(FP), CX
	ADDQ history_size(CX), FROM
	JLT  giveBack
	LEAQ history_bytes(CX)(FROM*1), FROM
	JMP  far

specialDistance:
	TESTL $const_isLink, FROM
	JZ    giveBack
	FOLLOW_LINK(codes_distances, const_distanceRootBits, FROM)
	TESTL $const_isSpecial, FROM
	JZ    distance
	JMP   giveBack

	// A link has no size, so looking ahead has passed nothing.
specialSymbol:
	TESTL $const_isLink, SYMBOL
	JZ    giveBack
	FOLLOW_LINK(codes_literals, const_literalRootBits, SYMBOL)
	TESTL $const_isSpecial, SYMBOL
	JNZ   stop
	LOOK_AHEAD
	TESTL SYMBOL, SYMBOL
	JPL   length
	PUT_LITERAL(0)
	INCQ  OUT
	JMP   refill

stop:
	XORL SYMBOL, SYMBOL

	// SYMBOL has the size of what was passed in vain.
giveBack:
	SUBQ in_base+16(FP), IN
	LEAQ (IN*8), CX
	ANDL $63, COUNT
	ANDL $63, SYMBOL
	ADDL SYMBOL, COUNT
	SUBQ COUNT, CX
	MOVQ CX, DX

return:
	MOVQ DX, newPosition+80(FP)
	SUBQ OUT_START, OUT
	MOVQ OUT, newN+88(FP)
	RET
