#include "textflag.h"
#include "go_asm.h"

// Both keep the text in SI, the cell's places in R8, the bytes from there to the next cell's in R9, and
// the output in DI. They fetch the next rows' output ahead, since the CPU cannot follow so many columns.

#define SPLAT64(pattern, x, vector) \
	MOVQ         pattern, AX; \
	VMOVQ        AX, x; \
	VPBROADCASTQ x, vector

// CELL fills one vector with the cell's places, and another with the eight bytes that end where it does.
#define CELL(places, word) \
	MOVL         4(R8), AX; \
	VPBROADCASTQ (R8), places; \
	VPBROADCASTQ -8(SI)(AX*1), word; \
	ADDQ         R9, R8

#define NEXT_CELL(lanes) \
	CELL(Y2, Y3); \
	VPBLENDD $lanes, Y2, Y0, Y0; \
	VPBLENDD $lanes, Y3, Y1, Y1

TEXT ·integerColumnAVX2(SB), NOSPLIT, $0-41
	MOVQ         text+0(FP), SI
	MOVQ         places+8(FP), R8
	MOVQ         stride+16(FP), R9
	SHLQ         $2, R9
	MOVL         gap+24(FP), BX
	MOVQ         out+32(FP), DI
	LEAQ         (4*const_ColumnCells)(DI), CX
	PREFETCHT0   (CX)
	PREFETCHT0   64(CX)
	SPLAT64(BX, X15, Y15)
	SPLAT64($0x8000000080000000, X14, Y14) // Declined, twice
	SPLAT64($9, X13, Y13)
	SPLAT64($0x1d, X12, Y12)
	SPLAT64($0x7676767676767676, X11, Y11)
	SPLAT64($10000, X10, Y10)
	SPLAT64($56, X9, Y9)
	VMOVDQU      ·lowHalves(SB), Y8
	VPXOR        Y7, Y7, Y7
	VPXOR        Y6, Y6, Y6

next:
	CELL(Y0, Y1)
	NEXT_CELL(0x0c)
	NEXT_CELL(0x30)
	NEXT_CELL(0xc0)

	// Y0 becomes the number of bits before the cell, and is negative for one that is too long.
	VPSRLQ   $32, Y0, Y2
	VPBLENDD $0xaa, Y7, Y0, Y0
	VPSUBQ   Y2, Y0, Y0
	VPADDQ   Y13, Y0, Y0
	VPSLLQ   $3, Y0, Y0

	// Y1 becomes the digits, and Y3 says that there is a sign, which is 0x1d by then.
	VPXOR    ·lanes+laneConstants_zeros(SB), Y1, Y1
	VPSRLVQ  Y0, Y1, Y1
	VPAND    ·lanes+laneConstants_lowByte(SB), Y1, Y3
	VPCMPEQD Y12, Y3, Y3
	VPSHUFD  $0xa0, Y3, Y3
	VPAND    Y12, Y3, Y2
	VPXOR    Y2, Y1, Y1
	VPSLLVQ  Y0, Y1, Y1

	// Y4 gets a sign bit if there is anything but digits, a sign alone, or too much.
	VPADDUSB Y11, Y1, Y4
	VPCMPGTB Y4, Y7, Y4
	VPCMPEQQ Y7, Y4, Y4
	VPCMPEQQ Y7, Y4, Y4
	VPCMPEQQ Y9, Y0, Y2
	VPAND    Y3, Y2, Y2
	VPOR     Y2, Y4, Y4
	VPOR     Y0, Y4, Y4

	VPMADDUBSW ·lanes+laneConstants_pairs(SB), Y1, Y1
	VPMADDWD   ·lanes+laneConstants_fours(SB), Y1, Y1
	VPSRLQ     $32, Y1, Y2
	VPMULUDQ   Y10, Y1, Y1
	VPADDD     Y2, Y1, Y1
	VPXOR      Y3, Y1, Y1
	VPSUBD     Y3, Y1, Y1
	VPCMPGTQ   Y9, Y0, Y2
	VBLENDVPD  Y2, Y15, Y1, Y1
	VBLENDVPD  Y4, Y14, Y1, Y1
	VPERMD     Y1, Y8, Y1
	VMOVDQU    X1, (DI)
	VPCMPEQD   X14, X1, X1
	VPOR       X1, X6, X6
	ADDQ       $16, DI
	CMPQ       DI, CX
	JCS        next

	VPTEST X6, X6
	SETNE  ret+40(FP)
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
