#include "textflag.h"
#include "vector_amd64.h"

// PACK_BYTES appends to DI those of the nth eight bytes at SI that the low byte of AX picks, and moves on to AX's next
// byte. DI is never past SI, so the store overwrites nothing that is still to be read.
#define PACK_BYTES(nth) \
	MOVBLZX AX, BX; \
	SHRQ    $8, AX; \
	VMOVQ   (8*nth)(SI), X0; \
	VPSHUFB (R15)(BX*8), X0, X0; \
	VMOVQ   X0, (DI); \
	POPCNTL BX, BX; \
	ADDQ    BX, DI

// R10 has the quotes, R11 the bytes from an opening quote to just before its closing one, and R13 the closing quotes.
// The top bits of the last two carry over to the next 64 bytes.
TEXT ·dropQuotesAVX2(SB), NOSPLIT, $0-40
	MOVQ         text_base+0(FP), SI
	MOVQ         text_len+8(FP), CX
	VPBROADCASTB quote+24(FP), Y12
	LEAQ         ·bytePicks(SB), R15
	MOVQ         SI, DI
	XORL         R11, R11
	XORL         R13, R13

next:
	VPCMPEQB  (SI), Y12, Y0
	VPCMPEQB  32(SI), Y12, Y1
	VPMOVMSKB Y0, R10
	VPMOVMSKB Y1, BX
	SHLQ      $32, BX
	ORQ       BX, R10
	PARITY(R10, DX)
	SARQ      $63, R11
	XORQ      DX, R11

	// Only a quote that follows a closing one is kept.
	SHRQ  $63, R13
	ANDNQ R10, R11, BX
	LEAQ  (R13)(BX*2), AX
	MOVQ  BX, R13
	ANDNQ R10, AX, AX
	VALID(64, CX, DX, BX)
	ANDNQ DX, AX, AX
	PACK_BYTES(0)
	PACK_BYTES(1)
	PACK_BYTES(2)
	PACK_BYTES(3)
	PACK_BYTES(4)
	PACK_BYTES(5)
	PACK_BYTES(6)
	PACK_BYTES(7)
	ADDQ  $64, SI
	SUBQ  $64, CX
	JGT   next

	SUBQ text_base+0(FP), DI
	MOVQ DI, ret+32(FP)
	VZEROUPPER
	RET
