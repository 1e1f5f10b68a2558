#include "textflag.h"
#include "go_asm.h"
#include "vector_amd64.h"

// SI is the entry, DI its end, R8 the end of all, and R9 the table. CX is the name's size, and DX the value's.
TEXT ·scalarsAVX2(SB), NOSPLIT, $0-56
	MOVQ entries_base+0(FP), SI
	MOVQ entries_len+8(FP), R8
	ADDQ SI, R8
	MOVQ keys+24(FP), R9
	MOVQ row+32(FP), R14
	MOVQ $const_highBits, R15
	SPLAT(0x80018001, X11, X11)
	SPLAT(0x40000001, X12, X12)
	MOVQ SI, DI

next:
	MOVQ    DI, SI
	MOVL    (SI), CX
	MOVBLZX 1(SI), DX
	LEAQ    2(SI)(DX*1), DI
	CMPQ    DI, R8
	JHI     done
	MOVL    CX, AX
	ANDL    $0xff00ff, AX
	CMPL    AX, $0x0a000a
	JNE     done
	SHRL    $24, CX
	CMPL    CX, $const_MaxShortKey
	JHI     done
	SUBQ    CX, DX
	SUBQ    $8, DX
	LEAQ    -1(DX), AX
	CMPQ    AX, $8
	JCC     done

	// R13 is the kind, or more than a byte if a tag or a size is wrong.
	MOVQ  $const_entrySizes, R13
	IMULQ DX, R13
	MOVQ  $const_entryTags, AX
	ADDQ  AX, R13
	XORQ  4(SI)(CX*1), R13
	SHLQ  $16, R13
	RORXQ $32, R13, R13

	// R10 and R11 are the ends of the name, and R12 its key.
	LEAL    (CX*8), BX
	BZHIQ   BX, 4(SI), R10
	MOVQ    R10, R11
	CMPL    CX, $8
	JLS     hash
	MOVQ    -4(SI)(CX*1), R11

hash:
	RORXQ $35, R11, R12
	ADDQ  R10, R12
	IMULQ KeyTable_multiplier(R9), R12
	MOVQ  KeyTable_shift(R9), AX
	SHRXQ AX, R12, R12
	SHLQ  $6, R12
	ADDQ  KeyTable_slots(R9), R12
	INCL  CX

probe:
	CMPQ CX, Key_size(R12)
	JNE  miss
	CMPQ R10, Key_first(R12)
	JNE  miss
	CMPQ R11, Key_last(R12)
	JNE  miss
	CMPQ R13, Key_Kind(R12)
	JNE  done
	MOVQ 9(SI)(CX*1), AX
	MOVQ Key_Out(R12), R10
	CMPL R13, $const_Int64List
	JNE  float

	ANDNQ  R15, AX, BX
	TZCNTQ BX, BX
	INCL   BX
	SHLL   $3, DX
	CMPL   BX, DX
	JNE    done
	ANDNQ  AX, R15, AX
	BZHIQ  DX, AX, AX

	// PEXT would do, but takes hundreds of cycles on some CPUs.
	VMOVQ      AX, X0
	VPMADDUBSW X0, X11, X0
	VPMADDWD   X12, X0, X0
	VMOVQ      X0, AX
	MOVL       AX, BX
	SHRQ       $32, AX
	SHLQ       $28, AX
	ORQ        BX, AX
	MOVQ       AX, (R10)(R14*8)

stored:
	MOVQ Key_Stamp(R12), R10
	MOVQ stamp+40(FP), AX
	MOVQ AX, (R10)
	JMP  next

float:
	CMPL R13, $const_FloatList
	JNE  done
	CMPL DX, $4
	JNE  done
	MOVL AX, (R10)(R14*4)
	JMP  stored

miss:
	ADDQ $Key__size, R12
	CMPQ (Key_size-Key__size)(R12), $0
	JNE  probe
	CMPQ R13, $0xff
	JLS  next

done:
	SUBQ entries_base+0(FP), SI
	MOVQ SI, ret+48(FP)
	RET
