#include "textflag.h"
#include "go_asm.h"

// R8 is the row and R9 the one to prefetch. R10 has the records, R11 their count, and R12 and R13 bound the fields.
TEXT ·gatherFieldsAVX2(SB), NOSPLIT, $0-72
	MOVQ   records_base+0(FP), R10
	MOVQ   records_len+8(FP), R11
	MOVQ   fields_base+24(FP), R12
	MOVQ   fields_len+32(FP), R13
	IMUL3Q $Field__size, R13, R13
	ADDQ   R12, R13
	MOVQ   ahead+48(FP), R8
	NEGQ   R8
	XORL   R9, R9

row:
	CMPQ R9, R11
	JCC  fetched
	MOVQ (R10)(R9*8), SI
	INCQ R9
	ADDQ offset+56(FP), SI
	MOVQ size+64(FP), CX
	LEAQ -1(SI)(CX*1), DX

	// The count of lines does not depend on where a record starts, so the CPU guesses it right.
prefetch:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	SUBQ       $64, CX
	JGT        prefetch
	PREFETCHT0 (DX)

fetched:
	TESTQ R8, R8
	JMI   copied
	MOVQ  (R10)(R8*8), DX
	MOVQ  R12, BX

field:
	MOVQ  Field_Offset(BX), SI
	ADDQ  DX, SI
	MOVQ  Field_Size(BX), CX
	MOVQ  CX, AX
	IMULQ R8, AX
	MOVQ  Field_Out(BX), DI
	CMPB  Field_IsWidened(BX), $0
	JNE   widened
	ADDQ  AX, DI
	XORL  AX, AX

vector:
	VMOVDQU (SI)(AX*1), Y0
	VMOVDQU Y0, (DI)(AX*1)
	ADDQ    $32, AX
	CMPQ    AX, CX
	JCS     vector
	JMP     next

widened:
	LEAQ (DI)(AX*2), DI
	XORL AX, AX

four:
	VPMOVSXDQ (SI)(AX*1), Y0
	VMOVDQU   Y0, (DI)(AX*2)
	ADDQ      $16, AX
	CMPQ      AX, CX
	JCS       four

next:
	ADDQ $Field__size, BX
	CMPQ BX, R13
	JCS  field

copied:
	INCQ R8
	CMPQ R8, R11
	JLT  row
	VZEROUPPER
	RET
