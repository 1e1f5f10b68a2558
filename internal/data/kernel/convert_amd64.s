#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Each takes a multiple of 16 values at SI, CX of them, writes to DI and gathers their bits in Y3.

#define START \
	MOVQ  out+0(FP), DI; \
	MOVQ  values_base+8(FP), SI; \
	MOVQ  values_len+16(FP), CX; \
	VPXOR Y3, Y3, Y3

#define NEXT(bytes) \
	VPOR (SI), Y3, Y3; \
	ADDQ $32, SI; \
	ADDQ $bytes, DI; \
	SUBQ $16, CX

#define UNION \
	VEXTRACTI128 $1, Y3, X0; \
	VPOR    X0, X3, X3; \
	VMOVQ   X3, AX; \
	VPEXTRQ $1, X3, BX; \
	ORQ     BX, AX; \
	RORXQ   $32, AX, BX; \
	ORL     BX, AX; \
	RORXL   $16, AX, BX; \
	ORL     BX, AX; \
	VZEROUPPER

#define INT32S(store) \
	VPMOVZXWD 0(SI), Y0; \
	store     Y0, 0(DI); \
	VPMOVZXWD 16(SI), Y0; \
	store     Y0, 32(DI); \
	NEXT(64)

#define INT64S(store) \
	VPMOVZXWQ 0(SI), Y0; \
	store     Y0, 0(DI); \
	VPMOVZXWQ 8(SI), Y0; \
	store     Y0, 32(DI); \
	VPMOVZXWQ 16(SI), Y0; \
	store     Y0, 64(DI); \
	VPMOVZXWQ 24(SI), Y0; \
	store     Y0, 96(DI); \
	NEXT(128)

#define FLOAT32S(store) \
	VPMOVZXWD 0(SI), Y0; \
	VCVTDQ2PS Y0, Y0; \
	store     Y0, 0(DI); \
	VPMOVZXWD 16(SI), Y0; \
	VCVTDQ2PS Y0, Y0; \
	store     Y0, 32(DI); \
	NEXT(64)

TEXT ·toUint8AVX2(SB), NOSPLIT, $0-34
	START

next:
	VMOVDQU   (SI), X0
	VPACKUSWB 16(SI), X0, X0
	VMOVDQU   X0, (DI)
	NEXT(16)
	JGT       next
	UNION
	MOVW      AX, ret+32(FP)
	RET

TEXT ·toInt32AVX2(SB), NOSPLIT, $0-42
	START
	CMPB isUncached+32(FP), $0
	JNE  uncached

next:
	INT32S(VMOVDQU)
	JGT next
	JMP done

uncached:
	INT32S(VMOVNTDQ)
	JGT uncached

done:
	UNION
	MOVW AX, ret+40(FP)
	RET

TEXT ·toInt64AVX2(SB), NOSPLIT, $0-42
	START
	CMPB isUncached+32(FP), $0
	JNE  uncached

next:
	INT64S(VMOVDQU)
	JGT next
	JMP done

uncached:
	INT64S(VMOVNTDQ)
	JGT uncached

done:
	UNION
	MOVW AX, ret+40(FP)
	RET

TEXT ·toFloat32AVX2(SB), NOSPLIT, $0-42
	START
	CMPB isUncached+32(FP), $0
	JNE  uncached

next:
	FLOAT32S(VMOVDQU)
	JGT next
	JMP done

uncached:
	FLOAT32S(VMOVNTDQ)
	JGT uncached

done:
	UNION
	MOVW AX, ret+40(FP)
	RET

TEXT ·Fence(SB), NOSPLIT, $0-0
	SFENCE
	RET

// These two take a column of integers at SI. Y1 has what stands for a gap, and Y2 what replaces it.

TEXT ·columnToFloat32AVX2(SB), NOSPLIT, $0-20
	MOVQ         out+0(FP), DI
	MOVQ         integers+8(FP), SI
	SPLAT(const_Gap, X1, Y1)
	VBROADCASTSS fallback+16(FP), Y2
	XORL         AX, AX

next:
	VCVTDQ2PS  (SI)(AX*4), Y0
	VPCMPEQD   (SI)(AX*4), Y1, Y3
	VBLENDVPS  Y3, Y2, Y0, Y0
	VMOVDQU    Y0, (DI)(AX*4)
	PREFETCHT0 (4*const_ColumnCells)(DI)(AX*4)
	ADDL       $8, AX
	CMPL       AX, $const_ColumnCells
	JCS        next
	VZEROUPPER
	RET

TEXT ·columnToFloat64AVX2(SB), NOSPLIT, $0-24
	MOVQ         out+0(FP), DI
	MOVQ         integers+8(FP), SI
	SPLAT(const_Gap, X1, Y1)
	VCVTDQ2PD    X1, Y1
	VBROADCASTSD fallback+16(FP), Y2
	XORL         AX, AX

next:
	VCVTDQ2PD  (SI)(AX*4), Y0
	VPCMPEQQ   Y0, Y1, Y3
	VBLENDVPD  Y3, Y2, Y0, Y0
	VMOVDQU    Y0, (DI)(AX*8)
	PREFETCHT0 (8*const_ColumnCells)(DI)(AX*8)
	ADDL       $4, AX
	CMPL       AX, $const_ColumnCells
	JCS        next
	VZEROUPPER
	RET
