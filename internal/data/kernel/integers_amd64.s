#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Every lane computes the number that would end just before it, from the digits shifted by one to
// four lanes. The lanes of the delimiters are then packed together. The end counts as a delimiter.
//
// Both keep the text in SI, the bytes left in CX, the output in DI and its end in R9. R10 has the
// digits of the vector before, in its top bits.

// EARLIER sets mask to the lanes that have a digit n lanes before them. R8 has this vector's digits.
#define EARLIER(n, mask) \
	MOVQ R8, mask; \
	SHLQ $n, R10, mask

// ENDS takes the valid lanes in DX and the delimiters in AX, to which it adds the end. R11 gets the
// lanes that hold anything else.
#define ENDS \
	ANDQ  DX, R8; \
	ANDQ  DX, AX; \
	LEAQ  (R8)(AX*1), R11; \
	XORQ  DX, R11; \
	LEAQ  1(DX)(AX*1), AX

// CHECK declines those, and cells of no or of five digits. It leaves in R12 and R13 the lanes that
// have two and three digits before them.
#define CHECK \
	EARLIER(1, R12); \
	ANDNQ AX, R12, BX; \
	ORQ   BX, R11; \
	EARLIER(2, BX); \
	ANDQ  BX, R12; \
	EARLIER(3, R13); \
	ANDQ  R12, R13; \
	EARLIER(4, BX); \
	EARLIER(5, DX); \
	ANDQ  R13, BX; \
	ANDQ  AX, DX; \
	ANDQ  DX, BX; \
	ORQ   BX, R11; \
	JNE   declined

TEXT ·smallIntegersAVX2(SB), NOSPLIT, $0-64
	MOVQ           text_base+0(FP), SI
	MOVQ           text_len+8(FP), CX
	MOVQ           out_base+32(FP), DI
	MOVQ           out_len+40(FP), R9
	LEAQ           (DI)(R9*2), R9
	LEAQ           marks+24(FP), BX
	VPBROADCASTB   Marks_Delimiter(BX), Y10
	VPBROADCASTB   Marks_OtherDelimiter(BX), Y11
	SPLAT(0x30303030, X12, Y12)
	SPLAT(0x09090909, X13, Y13)
	SPLAT(0x64016401, X14, Y14)
	VBROADCASTI128 ·timesTen(SB), Y15
	LEAQ           ·wordPicks(SB), R15
	VPXOR          Y8, Y8, Y8
	VPXOR          Y9, Y9, Y9
	XORL           R10, R10

next:
	VALID(32, CX, DX, AX)
	VMOVDQU   (SI), Y0
	VPCMPEQB  Y10, Y0, Y1
	VPCMPEQB  Y11, Y0, Y2
	VPOR      Y2, Y1, Y1
	VPMOVMSKB Y1, AX
	VPSUBB    Y12, Y0, Y0
	VPMINUB   Y13, Y0, Y1
	VPCMPEQB  Y0, Y1, Y1
	VPMOVMSKB Y1, R8
	VPAND     Y1, Y0, Y0
	ENDS
	MOVL      AX, AX
	CHECK
	MOVQ      R8, R10
	SHLQ      $32, R10

	// Y0 and Y8 are the digits of this vector and the one before; Y1 and Y9 say where they are.
	VPERM2I128 $0x21, Y0, Y8, Y2
	VPERM2I128 $0x21, Y1, Y9, Y3
	VMOVDQA    Y0, Y8
	VMOVDQA    Y1, Y9
	VPALIGNR   $15, Y2, Y0, Y4
	VPALIGNR   $14, Y2, Y0, Y5
	VPSHUFB    Y5, Y15, Y5
	VPADDB     Y4, Y5, Y5
	VPALIGNR   $13, Y3, Y1, Y4
	VPALIGNR   $12, Y2, Y0, Y7
	VPAND      Y4, Y7, Y7
	VPSHUFB    Y7, Y15, Y7
	VPALIGNR   $13, Y2, Y0, Y6
	VPADDB     Y7, Y6, Y6
	VPALIGNR   $14, Y3, Y1, Y4
	VPAND      Y4, Y6, Y6
	VPUNPCKLBW Y6, Y5, Y4
	VPUNPCKHBW Y6, Y5, Y5
	VPMADDUBSW Y14, Y4, Y4
	VPMADDUBSW Y14, Y5, Y5
	PACK_ALL_WORDS
	CMPQ       DI, R9
	JHI        declined
	ADDQ       $32, SI
	SUBQ       $32, CX
	JGE        next
	SUBQ       out_base+32(FP), DI
	SHRQ       $1, DI
	MOVQ       DI, ret+56(FP)
	VZEROUPPER
	RET

declined:
	MOVQ $-1, ret+56(FP)
	VZEROUPPER
	RET

TEXT ·smallIntegersAVX512(SB), NOSPLIT, $0-64
	MOVQ            text_base+0(FP), SI
	MOVQ            text_len+8(FP), CX
	MOVQ            out_base+32(FP), DI
	MOVQ            out_len+40(FP), R9
	LEAQ            (DI)(R9*2), R9
	LEAQ            marks+24(FP), BX
	VPBROADCASTB    Marks_Delimiter(BX), Z10
	VPBROADCASTB    Marks_OtherDelimiter(BX), Z11
	SPLAT(0x30303030, X12, Z12)
	SPLAT(0x09090909, X13, Z13)
	SPLAT(0x00640064, X14, Z14)
	VBROADCASTI32X4 ·timesTen(SB), Z15
	VPXOR           X8, X8, X8
	XORL            R10, R10

next:
	VALID(64, CX, DX, AX)
	VMOVDQU8   (SI), Z0
	VPCMPEQB   Z10, Z0, K1
	VPCMPEQB   Z11, Z0, K2
	KORQ       K2, K1, K1
	KMOVQ      K1, AX
	VPSUBB     Z12, Z0, Z0
	VPCMPUB    $2, Z13, Z0, K2
	KMOVQ      K2, R8
	VMOVDQU8.Z Z0, K2, Z0
	ENDS
	KMOVQ      AX, K1
	CHECK
	MOVQ       R8, R10
	KMOVQ      R12, K2
	KMOVQ      R13, K3

	VALIGNQ     $6, Z8, Z0, Z2
	VMOVDQA64   Z0, Z8
	VPALIGNR    $15, Z2, Z0, Z4
	VPALIGNR    $14, Z2, Z0, Z5
	VPALIGNR.Z  $13, Z2, Z0, K2, Z6
	VPALIGNR.Z  $12, Z2, Z0, K3, Z7
	VPSHUFB     Z5, Z15, Z5
	VPSHUFB     Z7, Z15, Z7
	VPADDB      Z5, Z4, Z4
	VPADDB      Z7, Z6, Z6
	VPCOMPRESSB Z4, K1, Z4
	VPCOMPRESSB Z6, K1, Z6
	VPMOVZXBW   Y4, Z4
	VPMOVZXBW   Y6, Z6
	VPMULLW     Z14, Z6, Z6
	VPADDW      Z6, Z4, Z4
	VMOVDQU16   Z4, (DI)
	POPCNTQ     AX, AX
	LEAQ        (DI)(AX*2), DI
	CMPQ        DI, R9
	JHI         declined
	ADDQ        $64, SI
	SUBQ        $64, CX
	JGE         next
	SUBQ        out_base+32(FP), DI
	SHRQ        $1, DI
	MOVQ        DI, ret+56(FP)
	VZEROUPPER
	RET

declined:
	MOVQ $-1, ret+56(FP)
	VZEROUPPER
	RET
