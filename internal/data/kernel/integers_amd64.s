#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Every lane computes the number that would end just before it, from the digits shifted by one to
// four lanes. The lanes of the delimiters are then packed together. The end counts as a delimiter.
//
// Both keep the text in SI, the bytes left in CX, the output in DI and its end in R9.

// NUMBERS reads the vector in Y0. It becomes the digits' values, with 0x80 for a delimiter, and Y8 has that of the vector
// before. Y4 to Y7 are the same from one to four lanes earlier. Faults gather in Y9, which keeps the greatest digit, and
// in Y13, whose lanes lose their sign at an empty cell or a fifth digit.
//
// No two delimiters are neighbours, so each 16-bit lane of Y4 ends up with at most one number.
#define NUMBERS \
	VPCMPEQB     Y10, Y0, Y1; \
	VPCMPEQB     Y11, Y0, Y2; \
	VPOR         Y2, Y1, Y1; \
	VPSUBB       SMALL(smallConstants_zeros), Y0, Y0; \
	VPANDN       Y0, Y1, Y0; \
	VPMAXUB      Y0, Y9, Y9; \
	VPAND        Y14, Y1, Y2; \
	VPOR         Y2, Y0, Y0; \
	VPERM2I128   $0x21, Y0, Y8, Y2; \
	VMOVDQA      Y0, Y8; \
	VPALIGNR     $15, Y2, Y0, Y4; \
	VPALIGNR     $14, Y2, Y0, Y5; \
	VPALIGNR     $13, Y2, Y0, Y6; \
	VPALIGNR     $12, Y2, Y0, Y7; \
	VPOR         Y4, Y5, Y2; \
	VPOR         Y6, Y7, Y3; \
	VPOR         Y2, Y3, Y2; \
	VPOR         Y0, Y2, Y2; \
	VPAND        Y0, Y4, Y3; \
	VPANDN       Y2, Y3, Y2; \
	VPAND        Y2, Y13, Y13; \
	VPSHUFB      Y5, Y15, Y2; \
	VPADDB       Y2, Y4, Y4; \
	VPMADDUBSW   Y1, Y4, Y4; \
	VPSHUFB      Y7, Y15, Y7; \
	VPADDB       Y7, Y6, Y6; \
	VPMAXSB      SMALL(smallConstants_nothing), Y6, Y6; \
	VPSHUFB      Y5, Y12, Y5; \
	VPAND        Y1, Y5, Y5; \
	VPMADDUBSW   Y5, Y6, Y6; \
	VPSUBW       Y4, Y6, Y4; \
	VPACKSSWB    Y1, Y1, Y1; \
	VPADDB       Y1, Y1, Y2; \
	VPOR         Y2, Y1, Y1; \
	VPMOVMSKB    Y1, AX; \
	VEXTRACTI128 $1, Y4, X5; \
	PACK_WORDS(X4); \
	SHRL         $8, AX; \
	PACK_WORDS(X5)

#define SMALL(field) ·smallLanes+field(SB)

TEXT ·smallIntegersAVX2(SB), NOSPLIT, $0-64
	MOVQ           text_base+0(FP), SI
	MOVQ           text_len+8(FP), CX
	MOVQ           out_base+32(FP), DI
	MOVQ           out_len+40(FP), R9
	LEAQ           (DI)(R9*2), R9
	LEAQ           marks+24(FP), BX
	VPBROADCASTB   Marks_Delimiter(BX), Y10
	VPBROADCASTB   Marks_OtherDelimiter(BX), Y11
	SPLAT(0x64646464, X12, Y12)
	SPLAT(0x80808080, X14, Y14)
	VBROADCASTI128 ·timesTen(SB), Y15
	LEAQ           ·wordPicks(SB), R15
	VMOVDQA        Y14, Y8
	VMOVDQA        Y14, Y13
	VPXOR          Y9, Y9, Y9
	SUBQ           $32, CX
	JLT            last

next:
	VMOVDQU (SI), Y0
	NUMBERS
	CMPQ    DI, R9
	JHI     declined
	ADDQ    $32, SI
	SUBQ    $32, CX
	JGE     next

	// The last vector is filled with a delimiter, and then with cells of one zero, which are taken back.
last:
	NEGQ      CX
	LEAQ      SMALL(smallConstants_afterEnd), AX
	VMOVDQU   (AX)(CX*1), Y1
	VMOVDQU   (SI), Y0
	VPADDB    Y1, Y1, Y2
	VPBLENDVB Y1, SMALL(smallConstants_zeros), Y0, Y0
	VPBLENDVB Y2, Y10, Y0, Y0
	NUMBERS
	DECQ      CX
	ANDQ      $~1, CX
	SUBQ      CX, DI
	CMPQ      DI, R9
	JHI       declined
	VPADDUSB  SMALL(smallConstants_pastNine), Y9, Y9
	VPANDN    Y13, Y9, Y13
	VPMOVMSKB Y13, AX
	INCL      AX
	JNE       declined
	SUBQ      out_base+32(FP), DI
	SHRQ      $1, DI
	MOVQ      DI, ret+56(FP)
	VZEROUPPER
	RET

declined:
	MOVQ $-1, ret+56(FP)
	VZEROUPPER
	RET

// EARLIER sets mask to the lanes that have a digit n lanes before them. R8 has this vector's digits, and
// R10 those of the vector before.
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
