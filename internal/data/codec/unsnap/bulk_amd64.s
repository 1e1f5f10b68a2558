#include "textflag.h"

// Columns of numbers make a literal and a copy of each value, in an order that no CPU can predict. So one sequence of
// instructions serves both. Finding the next tag is then the slowest step, so a first pass over a window of the input
// works out how far that would be from every byte, and a second does so for the tag after that.
//
//	AX  the tag                 SI  where the tag is       R8   where the window ends
//	BX  the size                DI  the output             R9   where the output stops
//	CX  the size less distance  DX  what is copied         R10  the start of the output
//	R13 where the next pair is  R14 how far the first pass's results are from the input

// A window's last pair of elements may start up to OVERHANG bytes after it.
#define WINDOW   1024
#define OVERHANG 64

// PAIRS is the room for the first pass's results: a window, its overhang, and a vector more. The second's follow them.
#define PAIRS 1120

// PARSE reads an entry of shortByTag or byTag.
#define PARSE(table) \
	MOVLQSX (table)(AX*8), CX;   \
	MOVL    1(SI), R12;          \
	ANDL    4(table)(AX*8), R12; \
	MOVBLZX CX, BX;              \
	SUBQ    R12, CX

#define ELEMENT(slow, resume) \
	MOVBLZX (SI), AX;         \
	PARSE(R11);               \
	JGT     slow;             \
	LEAQ    (DI)(CX*1), DX;   \
	SUBQ    BX, DX;           \
	CMPQ    DX, R10;          \
	JLT     done;             \
	LEAQ    1(SI), R12;       \
	TESTL   $3, AX;           \
	CMOVQEQ R12, DX;          \
	VMOVDQU (DX), X0;         \
	VMOVDQU X0, (DI);         \
resume:                       \
	ADDQ    BX, DI

// SLOW takes an element of more than 16 bytes, or a copy that repeats a pattern. It always writes 64 bytes.
#define SLOW(whole, pattern, resume) \
	LEAQ    ·byTag(SB), DX;     \
	PARSE(DX);                  \
	CMPL    BX, $0xff;          \
	JEQ     done;               \
	LEAQ    1(SI), DX;          \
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
	VMOVDQU (DX), X0;           \
	VMOVDQU X0, (DI);           \
	VMOVDQU 16(DX), X0;         \
	VMOVDQU X0, 16(DI);         \
	VMOVDQU 32(DX), X0;         \
	VMOVDQU X0, 32(DI);         \
	VMOVDQU 48(DX), X0;         \
	VMOVDQU X0, 48(DI);         \
	JMP     resume;             \
pattern:                        \
	SHLQ    $5, R12;            \
	LEAQ    ·patterns(SB), CX;  \
	VMOVDQU (DX), X0;           \
	VMOVDQU 16(CX)(R12*1), X1;  \
	VPSHUFB (CX)(R12*1), X0, X0; \
	VMOVDQU X0, (DI);           \
	VPSHUFB X1, X0, X0;         \
	VMOVDQU X0, 16(DI);         \
	VPSHUFB X1, X0, X0;         \
	VMOVDQU X0, 32(DI);         \
	VPSHUFB X1, X0, X0;         \
	VMOVDQU X0, 48(DI);         \
	JMP     resume

#define BROADCAST(value, x, y) \
	MOVL         $value, AX; \
	VMOVD        AX, x;      \
	VPBROADCASTB x, y

TEXT ·decodeAVX2(SB), 0, $2240-72
	MOVQ  plain_base+0(FP), R10
	MOVQ  plain_len+8(FP), R9
	ADDQ  R10, R9
	MOVQ  written+24(FP), DI
	ADDQ  R10, DI
	MOVQ  elements_base+32(FP), SI
	LEAQ  ·shortByTag(SB), R11
	BROADCAST(1, X8, Y8)
	BROADCAST(3, X9, Y9)
	BROADCAST(63, X10, Y10)
	VBROADCASTI128 ·picks(SB), Y12
	VBROADCASTI128 ·picks+16(SB), Y13
	VPXOR Y11, Y11, Y11

window:
	MOVQ    elements_base+32(FP), R8
	ADDQ    elements_len+40(FP), R8
	CMPQ    SI, R8
	JGE     done
	LEAQ    WINDOW(SI), AX
	CMPQ    AX, R8
	CMOVQLT AX, R8
	MOVQ    SP, R14
	SUBQ    SI, R14
	MOVQ    SI, AX
	LEAQ    OVERHANG(R8), BX

	// After its tag, a copy has as many bytes as its kind says, and a literal has its own.
measure:
	VMOVDQU  (AX), Y0
	VPAND    Y9, Y0, Y1
	VPSRLW   $2, Y0, Y0
	VPAND    Y10, Y0, Y0
	VPADDB   Y8, Y0, Y0
	VPCMPEQB Y11, Y1, Y2
	VPAND    Y2, Y0, Y0
	VPADDB   Y8, Y1, Y1
	VPADDB   Y1, Y0, Y0
	VMOVDQU  Y0, (AX)(R14*1)
	ADDQ     $32, AX
	CMPQ     AX, BX
	JLT      measure
	MOVQ     SI, AX

	// This is right where the first of the two elements is short, and so ends within the next 16 bytes.
measurePairs:
	VMOVDQU (AX)(R14*1), Y0
	VMOVDQU 16(AX)(R14*1), Y1
	VPADDB  Y12, Y0, Y2
	VPADDB  Y13, Y0, Y3
	VPSHUFB Y2, Y0, Y2
	VPSHUFB Y3, Y1, Y3
	VPADDB  Y2, Y0, Y0
	VPADDB  Y3, Y0, Y0
	VMOVDQU Y0, PAIRS(AX)(R14*1)
	ADDQ    $32, AX
	CMPQ    AX, R8
	JLT     measurePairs
	PCALIGN $64

next:
	MOVBLZX PAIRS(SI)(R14*1), R13
	ADDQ    SI, R13
	ELEMENT(firstSlow, firstResume)
	MOVBLZX (SI)(R14*1), AX
	ADDQ    AX, SI
	ELEMENT(secondSlow, secondResume)
	MOVQ    R13, SI
	CMPQ    DI, R9
	JGE     done
	CMPQ    SI, R8
	JLT     next
	JMP     window

done:
	SUBQ R10, DI
	MOVQ DI, end+56(FP)
	SUBQ elements_base+32(FP), SI
	MOVQ SI, read+64(FP)
	VZEROUPPER
	RET

firstSlow:
	MOVBLZX (SI)(R14*1), R13
	ADDQ    SI, R13
	MOVBLZX (R13)(R14*1), DX
	ADDQ    DX, R13
	SLOW(firstWhole, firstPattern, firstResume)

secondSlow:
	SLOW(secondWhole, secondPattern, secondResume)
