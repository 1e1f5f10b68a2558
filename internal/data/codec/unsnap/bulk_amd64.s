#include "textflag.h"

// Columns of numbers make a literal and a copy of each value, in an order that no CPU can predict. So one sequence of
// instructions serves both, and the next tag is loaded for either before it is known which one applies.
//
//	AX  the tag                 SI  the byte after it      R8   where the input stops
//	BX  the size                DI  the output             R9   where the output stops
//	CX  the size less distance  DX  what is copied         R10  the start of the output

#define ELEMENT(slow, resume) \
	MOVLQSX (R11)(AX*8), CX;    \
	MOVL    (SI), R12;          \
	ANDL    4(R11)(AX*8), R12;  \
	MOVBLZX CX, BX;             \
	SUBQ    R12, CX;            \
	JGT     slow;               \
	LEAQ    (DI)(CX*1), DX;     \
	SUBQ    BX, DX;             \
	CMPQ    DX, R10;            \
	JLT     done;               \
	CMPL    BX, $16;            \
	JGT     slow;               \
	TESTL   $3, AX;             \
	CMOVQEQ SI, DX;             \
	MOVOU   (DX), X0;           \
	MOVOU   X0, (DI);           \
resume:                         \
	ADDQ    BX, DI;             \
	MOVL    AX, R12;            \
	SHRL    $2, R12;            \
	ANDL    $3, AX;             \
	LEAQ    2(SI)(R12*1), R13;  \
	MOVBLZX 1(SI)(R12*1), R12;  \
	LEAQ    1(SI)(AX*1), DX;    \
	MOVBLZX (SI)(AX*1), AX;     \
	CMOVLEQ R12, AX;            \
	CMOVQEQ R13, DX;            \
	MOVQ    DX, SI

// SLOW takes an element of more than 16 bytes, or a copy that repeats a pattern. It always writes 64 bytes.
#define SLOW(whole, pattern, resume) \
	CMPL    BX, $0xff;          \
	JEQ     done;               \
	MOVQ    SI, DX;             \
	TESTL   $3, AX;             \
	JEQ     whole;              \
	MOVQ    BX, R12;            \
	SUBQ    CX, R12;            \
	JEQ     done;               \
	MOVQ    DI, DX;             \
	SUBQ    R12, DX;            \
	CMPQ    DX, R10;            \
	JLT     done;               \
	CMPQ    R12, $16;           \
	JLT     pattern;            \
whole:                          \
	MOVOU   (DX), X0;           \
	MOVOU   X0, (DI);           \
	MOVOU   16(DX), X0;         \
	MOVOU   X0, 16(DI);         \
	MOVOU   32(DX), X0;         \
	MOVOU   X0, 32(DI);         \
	MOVOU   48(DX), X0;         \
	MOVOU   X0, 48(DI);         \
	JMP     resume;             \
pattern:                        \
	SHLQ    $5, R12;            \
	LEAQ    ·patterns(SB), R13; \
	MOVOU   (DX), X0;           \
	MOVOU   (R13)(R12*1), X1;   \
	MOVOU   16(R13)(R12*1), X2; \
	PSHUFB  X1, X0;             \
	MOVOU   X0, (DI);           \
	PSHUFB  X2, X0;             \
	MOVOU   X0, 16(DI);         \
	PSHUFB  X2, X0;             \
	MOVOU   X0, 32(DI);         \
	PSHUFB  X2, X0;             \
	MOVOU   X0, 48(DI);         \
	JMP     resume

TEXT ·decodeSSSE3(SB), NOSPLIT, $0-72
	MOVQ    plain_base+0(FP), R10
	MOVQ    plain_len+8(FP), R9
	ADDQ    R10, R9
	MOVQ    written+24(FP), DI
	ADDQ    R10, DI
	MOVQ    elements_base+32(FP), SI
	MOVQ    elements_len+40(FP), R8
	ADDQ    SI, R8
	LEAQ    ·byTag(SB), R11
	MOVBLZX (SI), AX
	INCQ    SI
	PCALIGN $64

next:
	ELEMENT(firstSlow, firstResume)
	ELEMENT(secondSlow, secondResume)
	CMPQ SI, R8
	JGE  done
	CMPQ DI, R9
	JLT  next

done:
	SUBQ R10, DI
	MOVQ DI, end+56(FP)
	SUBQ elements_base+32(FP), SI
	DECQ SI
	MOVQ SI, read+64(FP)
	RET

firstSlow:
	SLOW(firstWhole, firstPattern, firstResume)

secondSlow:
	SLOW(secondWhole, secondPattern, secondResume)
