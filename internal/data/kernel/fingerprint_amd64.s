#include "textflag.h"

#define CONSTANT(value, x, y) \
	MOVQ         $value, AX; \
	VMOVQ        AX, x;      \
	VPBROADCASTQ x, y

// AVX2 multiplies only halves. Y8 has the factor's lower half, and Y14 its upper one.
#define MULTIPLY(y) \
	VPSRLQ   $32, y, Y6; \
	VPMULUDQ Y14, y, Y7; \
	VPMULUDQ Y8, Y6, Y6; \
	VPMULUDQ Y8, y, y;   \
	VPADDQ   Y6, Y7, Y6; \
	VPSLLQ   $32, Y6, Y6; \
	VPADDQ   Y6, y, y

#define ROTATE_RIGHT(count, from, to) \
	VPSLLQ $(64-count), from, Y6; \
	VPSRLQ $count, from, to;      \
	VPOR   Y6, to, to

// These are two of the four cells in each register, from an offset on.
#define LOAD(offset) \
	VMOVDQU     offset(SI), X0;                 \
	VMOVDQU     offset(SI)(BX*1), X1;           \
	VINSERTI128 $1, offset(SI)(BX*2), Y0, Y0;   \
	VINSERTI128 $1, offset(SI)(R9*1), Y1, Y1

TEXT ·fingerprintsAVX2(SB), NOSPLIT, $0-56
	MOVQ sums_base+0(FP), DI
	MOVQ sums_len+8(FP), R10
	MOVQ cells+24(FP), SI
	MOVQ cellSize+32(FP), BX
	LEAQ (BX)(BX*2), R9
	CONSTANT(0x9ae16a3b2f90404f, X15, Y15)
	VPSRLQ $32, Y15, Y14
	CONSTANT(0xff, X13, Y13)
	CONSTANT(64, X12, Y12)

	// Shifted left by a cell's first byte, this has its sign set for the sizes 0 and 8 to 15.
	CONSTANT(0x8000000088888888, X11, Y11)
	MOVQ         kept+40(FP), AX
	VMOVQ        AX, X10
	VPBROADCASTQ X10, Y10
	XORL         CX, CX
	XORL         DX, DX

next:
	LOAD(0)
	VPUNPCKLQDQ Y1, Y0, Y9
	VPAND       Y13, Y9, Y9
	VPSLLVQ     Y9, Y11, Y2
	VPCMPEQQ    Y9, Y12, Y3
	VPOR        Y2, Y3, Y2
	VMOVMSKPD   Y2, AX
	XORL        $15, AX
	SHLXQ       CX, AX, AX
	ORQ         AX, DX
	VPSRLQ      $1, Y9, Y8
	VPADDQ      Y15, Y8, Y8

	// Y2 gets the first word, and Y3 the last, which begins 8×(size-8) bits later.
	LOAD(1)
	VPUNPCKLQDQ Y1, Y0, Y2
	VPUNPCKHQDQ Y1, Y0, Y3
	VPADDQ      Y9, Y9, Y4
	VPSUBQ      Y12, Y4, Y4
	VPSUBQ      Y4, Y12, Y5
	VPSRLVQ     Y4, Y2, Y4
	VPSLLVQ     Y5, Y3, Y3
	VPOR        Y4, Y3, Y3
	VPADDQ      Y15, Y2, Y2

	ROTATE_RIGHT(37, Y3, Y4)
	MULTIPLY(Y4)
	VPADDQ Y2, Y4, Y4
	ROTATE_RIGHT(25, Y2, Y5)
	VPADDQ Y3, Y5, Y5
	MULTIPLY(Y5)
	VPXOR  Y5, Y4, Y4
	MULTIPLY(Y4)
	VPSRLQ $47, Y4, Y0
	VPXOR  Y5, Y4, Y4
	VPXOR  Y0, Y4, Y4
	MULTIPLY(Y4)
	VPSRLQ $47, Y4, Y0
	VPXOR  Y0, Y4, Y4
	MULTIPLY(Y4)

	VPXOR     Y0, Y0, Y0
	VPCMPEQQ  Y9, Y0, Y9
	VPBLENDVB Y9, Y15, Y4, Y4
	VPAND     Y10, Y4, Y4
	VMOVDQU   Y4, (DI)(CX*8)
	LEAQ      (SI)(BX*4), SI
	ADDQ      $4, CX
	CMPQ      CX, R10
	JCS       next
	MOVQ      DX, declined+48(FP)
	VZEROUPPER
	RET
