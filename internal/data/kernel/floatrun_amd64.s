#include "textflag.h"
#include "go_asm.h"

// Neighbouring cells are read side by side, in three passes over a floatRun on the stack:
//
//	1. for each cell, note which bytes are digits, and its first and last bytes;
//	2. for eight at a time, find the sign, the point and the exponent from those notes;
//	3. for four at a time, read the first 15 digits as a number and scale it.
//
// The true value lies between that number and, if more digits follow, the next. Where both round to
// the same float32, so does it.
//
// SI is the text and CX the number of cells. R8 walks over the floatRun, up to R9.

// LOWEST leaves the lowest bit of each lane in bit, and its number in index. Y15 is 0.
#define LOWEST(from, bit, index) \
	VPSUBD    from, Y15, bit; \
	VPAND     from, bit, bit; \
	VCVTDQ2PS bit, index; \
	VPSRLD    $23, index, index; \
	VPSUBD    ·lanes+laneConstants_floatBias(SB), index, index

// BITS_BELOW turns a number of bytes at the top of a lane into the number of bits below them.
#define BITS_BELOW(bytes, bits) \
	VPSLLD $3, bytes, bits; \
	VPSUBD bits, Y11, bits

// DIGITS leaves two cells' digits in the halves of y, in groups of four.
#define DIGITS(low, high, x, y) \
	MOVL        (floatRun_starts+4*low)(R8), AX; \
	MOVL        (floatRun_picks+4*low)(R8), BX; \
	VMOVDQU     (SI)(AX*1), x; \
	VMOVDQU     (R10)(BX*1), X2; \
	MOVL        (floatRun_starts+4*high)(R8), AX; \
	MOVL        (floatRun_picks+4*high)(R8), BX; \
	VINSERTI128 $1, (SI)(AX*1), y, y; \
	VINSERTI128 $1, (R10)(BX*1), Y2, Y2; \
	VPSHUFB     Y2, y, y; \
	VPAND       Y15, y, y; \
	VPMADDUBSW  Y14, y, y; \
	VPMADDWD    Y13, y, y

#define SCALE(cell, into) \
	MOVL         (floatRun_scales+4*cell)(R8), AX; \
	VBROADCASTSD (R11)(AX*8), into

TEXT ·floatRunAVX2(SB), 0, $1312-105
	MOVQ text_base+0(FP), SI
	MOVQ before_base+24(FP), R10
	MOVQ ends_base+48(FP), R11
	MOVQ out_len+88(FP), CX
	LEAQ 31(SP), R12
	ANDQ $~31, R12
	LEAQ (R12)(CX*4), R9

	// The lanes past the last cell hold one digit.
	LEAQ    -1(CX), AX
	ANDQ    $~7, AX
	VPXOR   Y15, Y15, Y15
	VMOVDQU ·lanes+laneConstants_one(SB), Y14
	VMOVDQA Y15, floatRun_starts(R12)(AX*4)
	VMOVDQA Y14, floatRun_sizes(R12)(AX*4)
	VMOVDQA Y15, floatRun_nonDigits(R12)(AX*4)
	VMOVDQA Y15, floatRun_heads(R12)(AX*4)

	VPBROADCASTB point+72(FP), Y8
	VMOVDQU      ·lanes+laneConstants_zeros(SB), Y9
	VMOVDQU      ·lanes+laneConstants_digitsToLeast(SB), Y10
	VMOVDQU      ·lanes+laneConstants_lastDigit(SB), Y11
	XORL         DI, DI
	XORL         R8, R8

note:
	MOVL      (R10)(R8*4), AX
	MOVL      (R11)(R8*4), BX
	INCL      AX
	VMOVDQU   (SI)(AX*1), Y0
	MOVL      (SI)(AX*1), DX
	MOVL      DX, floatRun_heads(R12)(R8*4)
	MOVL      AX, floatRun_starts(R12)(R8*4)
	MOVL      BX, DX
	SUBL      AX, DX
	MOVL      DX, floatRun_sizes(R12)(R8*4)
	SUBL      $4, BX
	CMOVLCS   DI, BX
	MOVL      (SI)(BX*1), DX
	MOVL      DX, floatRun_tails(R12)(R8*4)
	VPADDB    Y10, Y0, Y1
	VPCMPGTB  Y11, Y1, Y1
	VPMOVMSKB Y1, AX
	MOVL      AX, floatRun_nonDigits(R12)(R8*4)
	VPCMPEQB  Y8, Y0, Y1
	VPCMPEQB  Y9, Y0, Y0
	VPOR      Y1, Y0, Y0
	VPMOVMSKB Y0, AX
	MOVL      AX, floatRun_pointsAndZeros(R12)(R8*4)
	INCQ      R8
	CMPQ      R8, CX
	JLT       note

	// Y14 is 1, Y13 a byte's mask, and Y11 32. Y12 says which cells are well formed so far.
	VMOVDQU ·lanes+laneConstants_lowByte(SB), Y13
	VPSLLD  $5, Y14, Y11
	MOVQ    R12, R8

measure:
	// Step over the sign. Y2 is the size, Y3 the bit after the end, Y4 the bytes that are no digits
	// and Y5 the points and zeros.
	VPAND    floatRun_heads(R8), Y13, Y0
	VPCMPEQD ·lanes+laneConstants_minus(SB), Y0, Y0
	VPSLLD   $31, Y0, Y10
	VPSRLD   $31, Y0, Y1
	VPADDD   floatRun_starts(R8), Y1, Y2
	VMOVDQA  Y2, floatRun_starts(R8)
	VPADDD   floatRun_sizes(R8), Y0, Y3
	VPMINUD  ·lanes+laneConstants_longest(SB), Y3, Y2
	VPCMPEQD Y2, Y3, Y12
	VPSLLVD  Y2, Y14, Y3
	VPSUBD   Y14, Y3, Y0
	VMOVDQA  floatRun_nonDigits(R8), Y4
	VMOVDQA  floatRun_pointsAndZeros(R8), Y5
	VPSRLVD  Y1, Y4, Y4
	VPSRLVD  Y1, Y5, Y5
	VPAND    Y0, Y4, Y4
	VPAND    Y0, Y5, Y5
	VPOR     Y3, Y4, Y4

	// Y6 is the number of whole digits. The mantissa ends at bit Y7, which is byte Y8.
	LOWEST(Y4, Y0, Y6)
	VPAND    Y5, Y0, Y0
	VPXOR    Y0, Y4, Y4
	LOWEST(Y4, Y7, Y8)
	VPMINUD  Y14, Y0, Y0
	VPSUBD   Y0, Y8, Y0
	VPCMPGTD Y15, Y0, Y1
	VPAND    Y1, Y12, Y12
	VPSRLD   $4, Y13, Y9
	VPMINUD  Y9, Y0, Y0
	VPMINUD  Y9, Y6, Y1
	VPSLLD   $4, Y1, Y1
	VPOR     Y1, Y0, Y0
	VPSLLD   $4, Y0, Y0
	VMOVDQA  Y0, floatRun_picks(R8)
	VPSUBD   Y14, Y7, Y0
	VPANDN   Y0, Y5, Y0
	VPSRLD   $const_keptDigits, Y0, Y0
	VPMINUD  Y14, Y0, Y0
	VMOVDQA  Y0, floatRun_goesOn(R8)

	// The Y8 bytes that are left must be none, or an exponent within the tail. Y9 says that it is
	// negative, and Y0 that it has a sign.
	VPSUBD   Y8, Y2, Y8
	VPCMPGTD ·lanes+laneConstants_three(SB), Y2, Y2
	VMOVDQA  floatRun_tails(R8), Y5
	BITS_BELOW(Y8, Y0)
	VPSRLVD  Y0, Y5, Y0
	VPOR     Y11, Y0, Y1
	VPAND    Y13, Y1, Y1
	VPCMPEQD ·lanes+laneConstants_e(SB), Y1, Y1
	VPAND    Y1, Y2, Y2
	VPSRLD   $8, Y0, Y0
	VPAND    Y13, Y0, Y0
	VPCMPEQD ·lanes+laneConstants_minus(SB), Y0, Y9
	VPCMPEQD ·lanes+laneConstants_plus(SB), Y0, Y0
	VPOR     Y9, Y0, Y0
	VPADDD   Y7, Y7, Y1
	VPAND    Y0, Y1, Y1
	VPOR     Y7, Y3, Y3
	VPOR     Y1, Y3, Y3
	VPCMPEQD Y4, Y3, Y3
	VPAND    Y3, Y2, Y2
	VPSUBD   Y14, Y0, Y0
	VPADDD   Y8, Y0, Y0
	VPCMPGTD Y15, Y0, Y1
	VPAND    Y1, Y2, Y2
	VPCMPEQD Y15, Y8, Y8
	VPOR     Y8, Y2, Y2
	VPAND    Y2, Y12, Y12

	// The exponent has Y0 digits.
	BITS_BELOW(Y0, Y0)
	VPAND      ·lanes+laneConstants_nibbles(SB), Y5, Y5
	VPSRLVD    Y0, Y5, Y5
	VPSLLVD    Y0, Y5, Y5
	VPMADDUBSW ·lanes+laneConstants_pairs(SB), Y5, Y5
	VPMADDWD   ·lanes+laneConstants_fours(SB), Y5, Y5
	VPXOR      Y9, Y5, Y5
	VPSUBD     Y9, Y6, Y6
	VPADDD     ·lanes+laneConstants_firstScale(SB), Y6, Y6
	VPADDD     Y6, Y5, Y5
	VPAND      Y13, Y5, Y0
	VMOVDQA    Y0, floatRun_scales(R8)
	VPCMPEQD   Y0, Y5, Y0
	VPAND      Y0, Y12, Y12
	VPCMPEQD   Y15, Y12, Y12
	VPOR       Y10, Y12, Y12
	VMOVDQA    Y12, floatRun_signOrNaN(R8)
	ADDQ       $32, R8
	CMPQ       R8, R9
	JCS        measure

	// X7 gathers the bits of signOrNaN.
	MOVQ         out_base+80(FP), DI
	LEAQ         ·digitPicks(SB), R10
	LEAQ         ·scales(SB), R11
	VMOVDQU      ·lanes+laneConstants_nibbles(SB), Y15
	VMOVDQU      ·lanes+laneConstants_pairs(SB), Y14
	VMOVDQU      ·lanes+laneConstants_fours(SB), Y13
	VMOVDQU      ·lanes+laneConstants_eights(SB), Y12
	VMOVDQU      ·lanes+laneConstants_sixteens(SB), Y11
	VBROADCASTSD ·lanes+laneConstants_integerBias(SB), Y10
	VBROADCASTSD ·lanes+laneConstants_justUnder(SB), Y9
	VBROADCASTSD ·lanes+laneConstants_justOver(SB), Y8
	VPXOR        X7, X7, X7
	MOVQ         R12, R8

round:
	DIGITS(0, 2, X0, Y0)
	DIGITS(1, 3, X1, Y1)
	VPACKUSDW Y1, Y0, Y0
	VPMADDWD  Y12, Y0, Y0
	VPSRLQ    $32, Y0, Y1
	VPMULUDQ  Y11, Y0, Y0
	VPADDQ    Y10, Y1, Y1
	VPADDQ    Y1, Y0, Y0
	VSUBPD    Y10, Y0, Y0
	VCVTDQ2PD floatRun_goesOn(R8), Y1
	VADDPD    Y0, Y1, Y1
	SCALE(0, Y2)
	SCALE(1, Y3)
	SCALE(2, Y4)
	SCALE(3, Y5)
	VBLENDPD  $2, Y3, Y2, Y2
	VBLENDPD  $8, Y5, Y4, Y4
	VBLENDPD  $12, Y4, Y2, Y2
	VMULPD    Y9, Y2, Y3
	VMULPD    Y8, Y2, Y2
	VMULPD    Y3, Y0, Y0
	VMULPD    Y2, Y1, Y1
	VCVTPD2PSY Y0, X0
	VCVTPD2PSY Y1, X1

	// The difference of two infinities is not 0 either.
	VSUBPS   X0, X1, X1
	VPXOR    X2, X2, X2
	VPCMPEQD X2, X1, X1
	VPCMPEQD X2, X1, X1
	VPOR     floatRun_signOrNaN(R8), X1, X1
	VPOR     X1, X7, X7
	VPOR     X1, X0, X0
	VMOVDQU  X0, (DI)
	ADDQ     $16, DI
	ADDQ     $16, R8
	CMPQ     R8, R9
	JCS      round

	VPTEST ·lanes+laneConstants_one(SB), X7
	SETNE  ret+104(FP)
	VZEROUPPER
	RET
