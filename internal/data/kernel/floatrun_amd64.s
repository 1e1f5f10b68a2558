#include "textflag.h"
#include "go_asm.h"
#include "floatrun_amd64.h"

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

	MOVQ out_base+80(FP), DI
	ROUND
	VPTEST ·lanes+laneConstants_one(SB), X7
	SETNE  ret+104(FP)
	VZEROUPPER
	RET

// With a known pattern, the first pass only steps over signs and checks each cell, and the second reads the exponents.
// AX is where the next cell starts, R10 the run's pattern, and R11 this cell's. Y7 gathers what is amiss.
TEXT ·patternRunAVX2(SB), 0, $1312-81
	MOVQ text+0(FP), SI
	MOVQ start+8(FP), AX
	MOVQ pattern+16(FP), R10
	MOVQ out_len+56(FP), CX
	LEAQ 31(SP), R12
	ANDQ $~31, R12
	LEAQ (R12)(CX*4), R9

	// The lanes past the last cell start with the text, and have no digits.
	LEAQ    -1(CX), BX
	ANDQ    $~7, BX
	VPXOR   Y7, Y7, Y7
	VMOVDQA Y7, floatRun_starts(R12)(BX*4)
	LEAQ    runPattern_cells(R10), R11
	XORL    R8, R8

check:
	MOVL     runPattern_strides(R10)(R8*4), DI
	ADDL     AX, DI
	XORL     BX, BX
	CMPB     (SI)(AX*1), $'-'
	SETEQ    BX
	LEAL     (AX)(BX*1), DX
	LEAL     (DI)(BX*1), AX
	MOVL     BX, floatRun_signOrNaN(R12)(R8*4)
	MOVL     DX, floatRun_starts(R12)(R8*4)
	VMOVDQU  (SI)(DX*1), Y0
	MOVL     (const_keptDigits+1)(SI)(DX*1), BX
	MOVL     BX, floatRun_goesOn(R12)(R8*4)
	ADDL     runPattern_exponents(R10)(R8*4), DX
	MOVL     (SI)(DX*1), DX
	MOVL     DX, floatRun_tails(R12)(R8*4)
	VPSUBB   cellPattern_least(R11), Y0, Y0
	VPSUBUSB cellPattern_spread(R11), Y0, Y0
	VPOR     Y0, Y7, Y7
	ADDQ     $cellPattern__size, R11
	INCQ     R8
	CMPQ     R8, CX
	JLT      check

	MOVQ    AX, next+72(FP)
	MOVQ    ends_base+24(FP), DI
	VMOVDQU ·lanes+laneConstants_one(SB), Y14
	VMOVDQU ·lanes+laneConstants_lowByte(SB), Y13
	MOVQ    R12, R8

scale:
	VMOVDQA floatRun_starts(R8), Y0
	VPADDD  runPattern_strides(R10), Y0, Y0
	VPSUBD  Y14, Y0, Y0
	VMOVDQU Y0, (DI)
	VMOVDQU runPattern_picks(R10), Y0
	VMOVDQA Y0, floatRun_picks(R8)
	VMOVDQA floatRun_goesOn(R8), Y0
	VPAND   runPattern_notKeptBits(R10), Y0, Y0
	VPMINUD Y14, Y0, Y0
	VMOVDQA Y0, floatRun_goesOn(R8)
	VMOVDQA floatRun_signOrNaN(R8), Y0
	VPSLLD  $31, Y0, Y0
	VMOVDQA Y0, floatRun_signOrNaN(R8)

	// Y1 is the exponent's sign. The first pass has let a comma through, which lies between plus and minus.
	VMOVDQA    floatRun_tails(R8), Y0
	VPAND      runPattern_exponentBits(R10), Y0, Y0
	VPAND      Y13, Y0, Y1
	VPCMPEQD   ·lanes+laneConstants_comma(SB), Y1, Y2
	VPOR       Y2, Y7, Y7
	VPCMPEQD   ·lanes+laneConstants_minus(SB), Y1, Y1
	VPSRLD     $8, Y0, Y0
	VPMADDUBSW ·lanes+laneConstants_pairs(SB), Y0, Y0
	VPXOR      Y1, Y0, Y0
	VPSUBD     Y1, Y0, Y0
	VPADDD     runPattern_scales(R10), Y0, Y0
	VMOVDQA    Y0, floatRun_scales(R8)
	ADDQ       $32, DI
	ADDQ       $32, R10
	ADDQ       $32, R8
	CMPQ       R8, R9
	JCS        scale

	VPTEST Y7, Y7
	JEQ    match
	MOVQ   $-1, next+72(FP)
	MOVB   $0, hasDeclined+80(FP)
	VZEROUPPER
	RET

match:
	MOVQ   out_base+48(FP), DI
	ROUND
	VPTEST ·lanes+laneConstants_one(SB), X7
	SETNE  hasDeclined+80(FP)
	VZEROUPPER
	RET
