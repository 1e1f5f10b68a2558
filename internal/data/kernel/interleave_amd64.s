#include "textflag.h"

// LOAD puts four rows of two columns, which lie four apart, in the halves of a register.
#define LOAD(low, high, offset, x, y) \
	VMOVDQU     offset(low)(AX*1), x; \
	VINSERTI128 $1, offset(high)(AX*1), y, y

// FOUR_ROWS transposes each half by itself, and so makes four whole rows.
#define FOUR_ROWS(offset) \
	LOAD(SI, R10, offset, X0, Y0); \
	LOAD(BX, R11, offset, X1, Y1); \
	LOAD(R8, R12, offset, X2, Y2); \
	LOAD(R9, R13, offset, X3, Y3); \
	VPUNPCKLDQ  Y1, Y0, Y4;        \
	VPUNPCKHDQ  Y1, Y0, Y5;        \
	VPUNPCKLDQ  Y3, Y2, Y6;        \
	VPUNPCKHDQ  Y3, Y2, Y7;        \
	VPUNPCKLQDQ Y6, Y4, Y0;        \
	VPUNPCKHQDQ Y6, Y4, Y1;        \
	VPUNPCKLQDQ Y7, Y5, Y2;        \
	VPUNPCKHQDQ Y7, Y5, Y3;        \
	VMOVDQU     Y0, (DI);          \
	VMOVDQU     Y1, (DI)(DX*1);    \
	LEAQ        (DI)(DX*2), DI;    \
	VMOVDQU     Y2, (DI);          \
	VMOVDQU     Y3, (DI)(DX*1);    \
	LEAQ        (DI)(DX*2), DI

TEXT ·transposeAVX2(SB), NOSPLIT, $0-40
	MOVQ records+0(FP), DI
	MOVQ stride+8(FP), DX
	MOVQ columns+16(FP), CX
	MOVQ 0(CX), SI
	MOVQ 24(CX), BX
	MOVQ 48(CX), R8
	MOVQ 72(CX), R9
	MOVQ 96(CX), R10
	MOVQ 120(CX), R11
	MOVQ 144(CX), R12
	MOVQ 168(CX), R13
	MOVQ from+24(FP), AX
	MOVQ to+32(FP), CX

next:
	FOUR_ROWS(0)
	FOUR_ROWS(16)
	ADDQ $32, AX
	CMPQ AX, CX
	JLT  next
	VZEROUPPER
	RET
