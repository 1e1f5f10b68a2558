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

#define TAKE_LITERAL(offset) \
	SHRXQ SYMBOL, BITS, BITS       \
	SUBL  SYMBOL, COUNT            \
	SHRL  $const_baseShift, SYMBOL \
	MOVB  SYMBOL, offset(OUT)      \
	NEXT_SYMBOL

// TAKE_VALUE leaves COUNT as it is, so that a match can still be left to the careful decoder.
#define TAKE_VALUE(found, value) \
	BZHIQ found, BITS, value              \
	SHRXQ found, BITS, BITS               \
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
	SUBL SYMBOL, COUNT \
	NEXT_SYMBOL        \
	REFILL             \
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

	// A round starts with full BITS, and with SYMBOL looked up but not taken.
	PCALIGN $32

round:
	CMPQ  IN, IN_LIMIT
	JHI   stop
	CMPQ  OUT, OUT_LIMIT
	JHI   stop
	TESTL SYMBOL, SYMBOL
	JPL   match

	TAKE_LITERAL(0)
	TESTL SYMBOL, SYMBOL
	JPL   afterOneLiteral
	TAKE_LITERAL(1)
	TESTL SYMBOL, SYMBOL
	JPL   afterTwoLiterals
	TAKE_LITERAL(2)
	TESTL SYMBOL, SYMBOL
	JPL   afterThreeLiterals
	TAKE_LITERAL(3)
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
	TAKE_VALUE(SYMBOL, LENGTH)
	LOOK_UP(codes_distances, const_distanceRootBits, FROM)
	TESTL $const_isSpecial, FROM
	JNZ   specialDistance

distance:
	TAKE_VALUE(FROM, DISTANCE)
	ADDL FROM, SYMBOL        // its low bits are now the size of the whole match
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
	JGT  stop
	MOVQ past+8(FP), CX
	ADDQ history_size(CX), FROM
	JLT  stop
	LEAQ history_bytes(CX)(FROM*1), FROM
	JMP  far

specialDistance:
	TESTL $const_isLink, FROM
	JZ    stop
	FOLLOW_LINK(codes_distances, const_distanceRootBits, FROM)
	TESTL $const_isSpecial, FROM
	JZ    distance
	JMP   stop

specialSymbol:
	TESTL $const_isLink, SYMBOL
	JZ    stop
	FOLLOW_LINK(codes_literals, const_literalRootBits, SYMBOL)
	TESTL $const_isSpecial, SYMBOL
	JNZ   stop
	TESTL SYMBOL, SYMBOL
	JPL   length
	TAKE_LITERAL(0)
	INCQ  OUT
	JMP   refill

stop:
	SUBQ in_base+16(FP), IN
	LEAQ (IN*8), DX
	ANDL $63, COUNT
	SUBQ COUNT, DX

return:
	MOVQ DX, newPosition+80(FP)
	SUBQ OUT_START, OUT
	MOVQ OUT, newN+88(FP)
	RET
