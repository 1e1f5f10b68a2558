#include "textflag.h"
#include "vector_amd64.h"

// Every lane computes the varint that would end in it, and those in which one does are packed
// together. Both keep the input in SI, the bytes left in CX and the output in DI. R10 says whether the
// vector before ended in the middle of a varint.

TEXT ·smallVarintsAVX2(SB), NOSPLIT, $0-56
	MOVQ  packed_base+0(FP), SI
	MOVQ  packed_len+8(FP), CX
	MOVQ  out_base+24(FP), DI
	LEAQ  ·wordPicks(SB), R15
	SPLAT(0x7f7f7f7f, X13, Y13)
	SPLAT(0x80018001, X14, Y14)
	VPXOR Y8, Y8, Y8
	VPXOR Y9, Y9, Y9
	XORL  R10, R10

next:
	VALID(32, CX, DX, AX)
	VMOVDQU    (SI), Y0
	VPMOVMSKB  Y0, R8
	ANDL       DX, R8
	LEAQ       (R10)(R8*2), R10
	TESTQ      R8, R10
	JNE        declined
	SHRQ       $32, R10
	ANDNL      DX, R8, AX
	VPERM2I128 $0x21, Y0, Y8, Y2
	VMOVDQA    Y0, Y8
	VPALIGNR   $15, Y2, Y0, Y1
	VPBLENDVB  Y1, Y1, Y0, Y5
	VPBLENDVB  Y1, Y0, Y9, Y6
	VPAND      Y13, Y5, Y5
	VPUNPCKLBW Y6, Y5, Y4
	VPUNPCKHBW Y6, Y5, Y5
	VPMADDUBSW Y4, Y14, Y4
	VPMADDUBSW Y5, Y14, Y5
	PACK_ALL_WORDS
	ADDQ       $32, SI
	SUBQ       $32, CX
	JGT        next
	SUBQ       out_base+24(FP), DI
	SHRQ       $1, DI
	MOVQ       DI, ret+48(FP)
	VZEROUPPER
	RET

declined:
	MOVQ $-1, ret+48(FP)
	VZEROUPPER
	RET

#define JOIN(low, high, offset) \
	VPMOVZXBW low, Z2; \
	VPMOVZXBW high, Z3; \
	VPSLLW    $7, Z3, Z3; \
	VPORQ     Z3, Z2, Z2; \
	VMOVDQU16 Z2, offset(DI)

TEXT ·smallVarintsAVX512(SB), NOSPLIT, $0-56
	MOVQ  packed_base+0(FP), SI
	MOVQ  packed_len+8(FP), CX
	MOVQ  out_base+24(FP), DI
	SPLAT(0x7f7f7f7f, X13, Z13)
	VPXOR X8, X8, X8
	XORL  R10, R10

next:
	VALID(64, CX, DX, AX)
	VMOVDQU8      (SI), Z0
	VPMOVB2M      Z0, K1
	KMOVQ         K1, R8
	ANDQ          DX, R8
	LEAQ          (R10)(R8*2), R10
	TESTQ         R8, R10
	JNE           declined
	KMOVQ         R10, K2
	MOVQ          R8, R10
	SHRQ          $63, R10
	ANDNQ         DX, R8, AX
	KMOVQ         AX, K1
	VALIGNQ       $6, Z8, Z0, Z2
	VMOVDQA64     Z0, Z8
	VMOVDQU8.Z    Z0, K2, Z5
	VPALIGNR      $15, Z2, Z0, K2, Z0
	VPANDQ        Z13, Z0, Z4
	VPCOMPRESSB   Z4, K1, Z4
	VPCOMPRESSB   Z5, K1, Z5
	JOIN(Y4, Y5, 0)
	VEXTRACTI64X4 $1, Z4, Y4
	VEXTRACTI64X4 $1, Z5, Y5
	JOIN(Y4, Y5, 64)
	POPCNTQ       AX, AX
	LEAQ          (DI)(AX*2), DI
	ADDQ          $64, SI
	SUBQ          $64, CX
	JGT           next
	SUBQ          out_base+24(FP), DI
	SHRQ          $1, DI
	MOVQ          DI, ret+48(FP)
	VZEROUPPER
	RET

declined:
	MOVQ $-1, ret+48(FP)
	VZEROUPPER
	RET
