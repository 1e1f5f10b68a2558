#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// Both keep the text in SI, the cells' arrays in R8 and R9, the route in R10, the number of routes that
// are left in R11 and the row in R12.

// CELL leaves the start of the route's cell in AX and its end in CX.
#define CELL \
	MOVL Route_Column(R10), BX; \
	MOVL (R8)(BX*4), AX; \
	MOVL (R9)(BX*4), CX; \
	INCL AX

#define PLACE(register) \
	MOVQ  Route_Stride(R10), register; \
	IMULQ R12, register; \
	ADDQ  Route_Out(R10), register

TEXT ·integersAVX2(SB), NOSPLIT, $0-72
	MOVQ  text_base+0(FP), SI
	MOVQ  cells+24(FP), R9
	MOVQ  Cells_Before(R9), R8
	MOVQ  Cells_Ends(R9), R9
	MOVQ  routes_base+32(FP), R10
	MOVQ  routes_len+40(FP), R11
	MOVQ  row+56(FP), R12
	MOVQ  $0x3030303030303030, R13
	MOVQ  $0x7676767676767676, R14
	MOVQ  $const_highBits, R15
	SPLAT(0x010a010a, X11, X11)
	SPLAT(0x00010064, X12, X12)
	SPLAT(0x00012710, X13, X13)
	TESTQ R11, R11
	JEQ   done

next:
	CELL
	XORL  DI, DI
	CMPB  (SI)(AX*1), $0x2d
	SETEQ DI
	ADDL  DI, AX
	SUBL  AX, CX
	CMPL  CX, $8
	JHI   done

	// The digits are shifted to the top in two halves, since an empty cell goes the whole width.
	MOVQ       (SI)(AX*1), AX
	XORQ       R13, AX
	IMUL3L     $-4, CX, DX
	ADDL       $32, DX
	SHLXQ      DX, AX, AX
	SHLXQ      DX, AX, AX
	LEAQ       (AX)(R14*1), DX
	ORQ        AX, DX
	TESTQ      R15, DX
	JNE        done
	VMOVQ      AX, X0
	VPMADDUBSW X11, X0, X0
	VPMADDWD   X12, X0, X0
	VPACKUSDW  X0, X0, X0
	VPMADDWD   X13, X0, X0
	VMOVD      X0, AX
	NEGQ       DI
	XORQ       DI, AX
	SUBQ       DI, AX

	// A sign alone puts the gap out of the route's range, and so is declined.
	SHLQ    $63, DI
	XORQ    Route_gap(R10), DI
	TESTL   CX, CX
	CMOVQEQ DI, AX
	MOVQ    AX, DX
	SUBQ    Route_least(R10), DX
	CMPQ    DX, Route_span(R10)
	JHI     done
	PLACE(DX)
	CMPL    Route_Size(R10), $4
	JEQ     four
	JHI     eight
	MOVB    AX, (DX)
	JMP     stored

eight:
	MOVQ AX, (DX)
	JMP  stored

four:
	MOVL AX, (DX)

stored:
	ADDQ $Route__size, R10
	DECQ R11
	JNE  next

done:
	MOVQ routes_len+40(FP), AX
	SUBQ R11, AX
	MOVQ AX, ret+64(FP)
	RET

TEXT ·stringsAVX2(SB), NOSPLIT, $0-72
	MOVQ  text_base+0(FP), SI
	MOVQ  cells+24(FP), R9
	MOVQ  Cells_Before(R9), R8
	MOVQ  Cells_Ends(R9), R9
	MOVQ  routes_base+32(FP), R10
	MOVQ  routes_len+40(FP), R11
	MOVQ  row+56(FP), R12
	TESTQ R11, R11
	JEQ   done

next:
	CELL
	SUBL    AX, CX
	CMPL    CX, $const_MaxShortString
	JHI     done
	CMPL    CX, Route_Size(R10)
	JCS     done
	PLACE(DX)
	VMOVDQU (SI)(AX*1), X0
	MOVQ    15(SI)(AX*1), AX
	VMOVDQU X0, 1(DX)
	MOVQ    AX, 16(DX)
	MOVB    $0, 1(DX)(CX*1)
	SHLL    $2, CX
	MOVB    CX, (DX)

	// The CPU does not prefetch for so many streams of writes.
	PREFETCHT0 192(DX)
	ADDQ       $Route__size, R10
	DECQ       R11
	JNE        next

done:
	MOVQ routes_len+40(FP), AX
	SUBQ R11, AX
	MOVQ AX, ret+64(FP)
	RET
