#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// A cell of up to 31 bytes after its sign is one vector. Its digits are moved to the left, read as
// one number of 32 digits in float64, and scaled. No cell waits for the one before.
//
// R8 counts the cells. For each, SI is its start after the sign, R9 the sign, and CX its size.

#define CONSTANTS \
	SPLAT(0x30303030, X9, Y9); \
	SPLAT(0x09090909, X10, Y10); \
	SPLAT(0x010a010a, X11, Y11); \
	SPLAT(0x00010064, X12, Y12); \
	SPLAT(0x00012710, X13, Y13); \
	VMOVUPD ·groupWeights(SB), Y14; \
	LEAQ    ·scales(SB), R15; \
	XORL    R8, R8

// LOCATE takes the text in SI, and the arrays of Cells in AX and CX.
#define LOCATE \
	MOVL  (AX)(R8*4), AX; \
	MOVL  (CX)(R8*4), CX; \
	INCL  AX; \
	XORL  R9, R9; \
	CMPB  (SI)(AX*1), $0x2d; \
	SETEQ R9; \
	ADDL  R9, AX; \
	ADDQ  AX, SI; \
	SUBL  AX, CX; \
	CMPL  CX, $31; \
	JHI   done

// MEASURE takes the lanes that are digits in DX. It leaves the number of whole digits in R10, the end
// of the mantissa in R11, its digits' lanes in R12, and the index of the scale in R13. DI is the point.
#define MEASURE \
	BZHIL   CX, DX, DX; \
	MOVL    DX, AX; \
	NOTL    AX; \
	TZCNTL  AX, R10; \
	BLSRL   AX, BX; \
	MOVBLZX (SI)(R10*1), R11; \
	CMPL    R10, CX; \
	CMOVLEQ AX, BX; \
	CMPL    R11, DI; \
	CMOVLEQ BX, AX; \
	TZCNTL  AX, R11; \
	BZHIL   R11, DX, R12; \
	TESTL   R12, R12; \
	JEQ     done; \
	LEAL    (const_scaleBias-32)(R10), R13; \
	CMPL    R11, CX; \
	JEQ     measured; \
	EXPONENT; \
measured:

// EXPONENT takes e or E, perhaps a sign, and one or two digits.
#define EXPONENT \
	MOVWLZX (SI)(R11*1), AX; \
	ORL     $0x20, AX; \
	LEAL    1(R11), BX; \
	CMPB    AX, $0x65; \
	JNE     done; \
	SHRL    $8, AX; \
	SUBL    $0x2b, AX; \
	TESTL   $~2, AX; \
	JNE     unsigned; \
	INCL    BX; \
	JMP     signed; \
unsigned: \
	XORL    AX, AX; \
signed: \
	SHRXL   BX, DX, DX; \
	SUBL    BX, CX; \
	CMPL    CX, $2; \
	JNE     oneDigit; \
	CMPL    DX, $3; \
	JNE     done; \
	MOVBLZX (SI)(BX*1), DX; \
	MOVBLZX 1(SI)(BX*1), CX; \
	LEAL    (DX)(DX*4), DX; \
	LEAL    (-11*0x30)(CX)(DX*2), CX; \
	JMP     written; \
oneDigit: \
	CMPL    CX, $1; \
	JNE     done; \
	CMPL    DX, $1; \
	JNE     done; \
	MOVBLZX (SI)(BX*1), CX; \
	SUBL    $0x30, CX; \
written: \
	ADDL    CX, R13; \
	IMULL   AX, CX; \
	SUBL    CX, R13

// DIGITS_AVX2 leaves the digits in Y0. Those after the point come from one byte further on.
#define DIGITS_AVX2 \
	VMOVDQU   (SI), Y0; \
	VPSUBB    Y9, Y0, Y0; \
	VPMINUB   Y10, Y0, Y1; \
	VPCMPEQB  Y0, Y1, Y1; \
	VPMOVMSKB Y1, DX; \
	MEASURE; \
	LEAQ      ·window+32(SB), AX; \
	MOVQ      AX, BX; \
	POPCNTL   R12, R12; \
	SUBQ      R10, AX; \
	SUBQ      R12, BX; \
	VMOVDQU   1(SI), Y1; \
	VPSUBB    Y9, Y1, Y1; \
	VMOVDQU   (AX), Y2; \
	VPBLENDVB Y2, Y0, Y1, Y0; \
	VPAND     (BX), Y0, Y0

// GROUPS joins the digits in Y0 to four numbers of eight, in X0.
#define GROUPS \
	VPMADDUBSW Y11, Y0, Y0; \
	VPMADDWD   Y12, Y0, Y0; \
	VPACKUSDW  Y0, Y0, Y0; \
	VPMADDWD   Y13, Y0, Y0; \
	VPERMQ     $8, Y0, Y0

// ROUND takes the digits in Y0 and leaves the float32 in AX, unless it is too close to call, or is
// neither 0 nor normal.
#define ROUND \
	GROUPS; \
	VCVTDQ2PD    X0, Y0; \
	VMULPD       Y14, Y0, Y0; \
	VEXTRACTF128 $1, Y0, X1; \
	VADDPD       X1, X0, X0; \
	VUNPCKHPD    X0, X0, X1; \
	VADDSD       X1, X0, X0; \
	VMULSD       (R15)(R13*8), X0, X0; \
	VMOVQ        X0, BX; \
	VCVTSD2SS    X0, X0, X0; \
	LEAL         (const_margin-const_midpoint)(BX), AX; \
	ANDL         $(2*const_midpoint-1), AX; \
	CMPL         AX, $(2*const_margin); \
	JLS          done; \
	VMOVD        X0, AX; \
	LEAL         (-0x00800001)(AX), DX; \
	TESTQ        BX, BX; \
	CMOVLEQ      BX, DX; \
	CMPL         DX, $(0x7f7fffff-0x00800001); \
	JCC          done; \
	SHLL         $31, R9; \
	ORL          R9, AX

TEXT ·floatsAVX2(SB), NOSPLIT, $0-112
	CONSTANTS
	MOVBLZX point+72(FP), DI

next:
	CMPQ      R8, out_len+88(FP)
	JGE       done
	MOVQ      text_base+0(FP), SI
	MOVQ      before_base+24(FP), AX
	MOVQ      ends_base+48(FP), CX
	LOCATE
	DIGITS_AVX2
	ROUND
	MOVQ      out_base+80(FP), BX
	MOVL      AX, (BX)(R8*4)
	INCQ      R8
	JMP       next

done:
	MOVQ R8, ret+104(FP)
	VZEROUPPER
	RET

// It takes the first 19 digits, if all others are 0, and rounds as nearestDouble does.
TEXT ·doublesAVX2(SB), NOSPLIT, $0-112
	CONSTANTS
	MOVBLZX point+72(FP), DI
	LEAQ    ·widePowers+((const_maxPower+32-19-const_scaleBias)*widePower__size)(SB), R15

next:
	CMPQ    R8, out_len+88(FP)
	JGE     done
	MOVQ    text_base+0(FP), SI
	MOVQ    before_base+24(FP), AX
	MOVQ    ends_base+48(FP), CX
	LOCATE
	DIGITS_AVX2
	GROUPS
	VMOVQ   X0, DX
	VPEXTRQ $1, X0, BX

	// Of the last sixteen digits, three count. 2^44 / 10^5 divides any eight exactly.
	MOVL   BX, AX
	IMUL3Q $175921861, AX, AX
	SHRQ   $44, AX
	IMUL3Q $100000, AX, CX
	CMPQ   CX, BX
	JNE    done
	MOVL   DX, CX
	SHRQ   $32, DX
	IMUL3Q $100000000, CX, CX
	ADDQ   CX, DX
	IMUL3Q $1000, DX, DX
	ADDQ   AX, DX
	JEQ    signIt

	// BX and AX become the product, and R10 its exponent.
	IMUL3Q $widePower__size, R13, R13
	BSRQ   DX, CX
	MOVQ   widePower_exponent(R15)(R13*1), R10
	LEAQ   1022(R10)(CX*1), R10
	NOTL   CX
	SHLXQ  CX, DX, DX
	MULXQ  widePower_high(R15)(R13*1), AX, BX
	MULXQ  widePower_low(R15)(R13*1), CX, DX
	ADDQ   DX, AX
	ADCQ   $0, BX
	MOVQ   BX, CX
	SHRQ   $63, CX
	ADDQ   CX, R10
	ADDL   $9, CX
	SHRXQ  CX, BX, DX
	INCQ   DX
	SHRQ   $1, DX
	SHLQ   $52, R10
	ADDQ   R10, DX

	// It is too close to call if, once 2 is added, it is at most 2 past a midpoint.
	ADDQ  $2, AX
	ADCQ  $0, BX
	CMPQ  AX, $2
	JHI   signIt
	TZCNTQ BX, BX
	CMPL  BX, CX
	JEQ   done

signIt:
	SHLQ $63, R9
	ORQ  R9, DX
	MOVQ out_base+80(FP), BX
	MOVQ DX, (BX)(R8*8)
	INCQ R8
	JMP  next

done:
	MOVQ R8, ret+104(FP)
	VZEROUPPER
	RET

TEXT ·floatsAVX512(SB), NOSPLIT, $0-112
	CONSTANTS
	MOVBLZX point+72(FP), DI

next:
	CMPQ        R8, out_len+88(FP)
	JGE         done
	MOVQ        text_base+0(FP), SI
	MOVQ        before_base+24(FP), AX
	MOVQ        ends_base+48(FP), CX
	LOCATE
	VMOVDQU     (SI), Y1
	VPSUBB      Y9, Y1, Y1
	VPCMPUB     $2, Y10, Y1, K1
	KMOVD       K1, DX
	MEASURE
	KMOVD       R12, K1
	VPXOR       X0, X0, X0
	VPCOMPRESSB Y1, K1, Y0
	ROUND
	MOVQ        out_base+80(FP), BX
	MOVL        AX, (BX)(R8*4)
	INCQ        R8
	JMP         next

done:
	MOVQ R8, ret+104(FP)
	VZEROUPPER
	RET
