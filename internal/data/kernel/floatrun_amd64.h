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

// ROUND is the last pass over the floatRun from R12 to R9, and writes to DI. X7 gathers the bits of signOrNaN. The
// bounds are compared by their difference, which is not 0 for two infinities either.
#define ROUND \
	LEAQ         ·digitPicks(SB), R10; \
	LEAQ         ·scales(SB), R11; \
	VMOVDQU      ·lanes+laneConstants_nibbles(SB), Y15; \
	VMOVDQU      ·lanes+laneConstants_pairs(SB), Y14; \
	VMOVDQU      ·lanes+laneConstants_fours(SB), Y13; \
	VMOVDQU      ·lanes+laneConstants_eights(SB), Y12; \
	VMOVDQU      ·lanes+laneConstants_sixteens(SB), Y11; \
	VBROADCASTSD ·lanes+laneConstants_integerBias(SB), Y10; \
	VBROADCASTSD ·lanes+laneConstants_justUnder(SB), Y9; \
	VBROADCASTSD ·lanes+laneConstants_justOver(SB), Y8; \
	VPXOR        X7, X7, X7; \
	MOVQ         R12, R8; \
round: \
	DIGITS(0, 2, X0, Y0); \
	DIGITS(1, 3, X1, Y1); \
	VPACKUSDW Y1, Y0, Y0; \
	VPMADDWD  Y12, Y0, Y0; \
	VPSRLQ    $32, Y0, Y1; \
	VPMULUDQ  Y11, Y0, Y0; \
	VPADDQ    Y10, Y1, Y1; \
	VPADDQ    Y1, Y0, Y0; \
	VSUBPD    Y10, Y0, Y0; \
	VCVTDQ2PD floatRun_goesOn(R8), Y1; \
	VADDPD    Y0, Y1, Y1; \
	SCALE(0, Y2); \
	SCALE(1, Y3); \
	SCALE(2, Y4); \
	SCALE(3, Y5); \
	VBLENDPD  $2, Y3, Y2, Y2; \
	VBLENDPD  $8, Y5, Y4, Y4; \
	VBLENDPD  $12, Y4, Y2, Y2; \
	VMULPD    Y9, Y2, Y3; \
	VMULPD    Y8, Y2, Y2; \
	VMULPD    Y3, Y0, Y0; \
	VMULPD    Y2, Y1, Y1; \
	VCVTPD2PSY Y0, X0; \
	VCVTPD2PSY Y1, X1; \
	VSUBPS   X0, X1, X1; \
	VPXOR    X2, X2, X2; \
	VPCMPEQD X2, X1, X1; \
	VPCMPEQD X2, X1, X1; \
	VPOR     floatRun_signOrNaN(R8), X1, X1; \
	VPOR     X1, X7, X7; \
	VPOR     X1, X0, X0; \
	VMOVDQU  X0, (DI); \
	ADDQ     $16, DI; \
	ADDQ     $16, R8; \
	CMPQ     R8, R9; \
	JCS      round
