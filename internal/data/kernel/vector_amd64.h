// VALID sets mask to the lanes of a vector of width bytes that lie before the end, when left bytes remain.
#define VALID(width, left, mask, spare) \
	MOVQ    $width, spare; \
	CMPQ    left, spare; \
	CMOVQLT left, spare; \
	MOVQ    $-1, mask; \
	BZHIQ   spare, mask, mask

// SPLAT fills a vector with a 32-bit pattern. x is its low part.
#define SPLAT(pattern, x, vector) \
	MOVL         $pattern, AX; \
	VMOVD        AX, x; \
	VPBROADCASTD x, vector

// PACK_WORDS appends to DI the 16-bit lanes of x that the low byte of AX picks, and moves on to
// AX's next byte. R15 points to wordPicks.
#define PACK_WORDS(x) \
	MOVBLZX AX, BX; \
	SHRQ    $8, AX; \
	POPCNTL BX, DX; \
	SHLL    $4, BX; \
	VPSHUFB (R15)(BX*1), x, x; \
	VMOVDQU x, (DI); \
	LEAQ    (DI)(DX*2), DI

// PACK_ALL_WORDS does that for 32 lanes, as VPUNPCKLBW has left them in Y4 and VPUNPCKHBW in Y5.
#define PACK_ALL_WORDS \
	VEXTRACTI128 $1, Y4, X6; \
	VEXTRACTI128 $1, Y5, X7; \
	PACK_WORDS(X4); \
	PACK_WORDS(X5); \
	PACK_WORDS(X6); \
	PACK_WORDS(X7)

// BITS marks the bytes of Y0 and Y1 that equal a's or b's. It uses Y2, Y3 and BX.
#define BITS(a, b, bits) \
	VPCMPEQB  a, Y0, Y2; \
	VPCMPEQB  b, Y0, Y3; \
	VPOR      Y2, Y3, Y2; \
	VPMOVMSKB Y2, bits; \
	VPCMPEQB  a, Y1, Y2; \
	VPCMPEQB  b, Y1, Y3; \
	VPOR      Y2, Y3, Y2; \
	VPMOVMSKB Y2, BX; \
	SHLQ      $32, BX; \
	ORQ       BX, bits

// PARITY sets each bit that has an odd number of from's at or below it. It uses X2 and X3.
#define PARITY(from, parity) \
	VMOVQ      from, X2; \
	VPCMPEQB   X3, X3, X3; \
	VPCLMULQDQ $0, X3, X2, X2; \
	VMOVQ      X2, parity

// CLEAR_PAST_END keeps the first CX bytes of Y0 and Y1, and makes the rest 0, which is no mark. It uses Y2 and Y3.
#define CLEAR_PAST_END \
	VMOVD        CX, X2; \
	VPBROADCASTB X2, Y2; \
	VPCMPGTB     ·ascending+32(SB), Y2, Y3; \
	VPCMPGTB     ·ascending(SB), Y2, Y2; \
	VPAND        Y2, Y0, Y0; \
	VPAND        Y3, Y1, Y1
