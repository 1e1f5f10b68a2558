#include "textflag.h"

// MOST_PREFETCHED is the start of a long piece. The CPU prefetches the rest by itself.
#define MOST_PREFETCHED 2048

TEXT ·concatenateAVX2(SB), NOSPLIT, $0-57
	MOVQ out_base+0(FP), DI
	MOVQ out_len+8(FP), R11
	ADDQ DI, R11
	MOVQ pieces_base+24(FP), BX
	MOVQ pieces_len+32(FP), R8
	LEAQ (R8)(R8*2), R8
	LEAQ (BX)(R8*8), R8
	MOVQ ahead+48(FP), R9
	LEAQ (R9)(R9*2), R9
	LEAQ (BX)(R9*8), R9
	MOVQ $MOST_PREFETCHED, R10

piece:
	CMPQ    R9, R8
	JCC     copy
	MOVQ    (R9), SI
	MOVQ    8(R9), CX
	ADDQ    $24, R9
	CMPQ    CX, R10
	CMOVQHI R10, CX
	ADDQ    SI, CX
	ANDQ    $~63, SI

prefetch:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	CMPQ       SI, CX
	JCS        prefetch

copy:
	MOVQ  (BX), SI
	MOVQ  8(BX), CX
	LEAQ  (DI)(CX*1), DX
	CMPQ  DX, R11
	JHI   done
	TESTQ CX, CX
	JEQ   copied
	XORL  AX, AX

vector:
	VMOVDQU (SI)(AX*1), Y0
	VMOVDQU Y0, (DI)(AX*1)
	ADDQ    $32, AX
	CMPQ    AX, CX
	JCS     vector

copied:
	MOVQ DX, DI
	ADDQ $24, BX
	CMPQ BX, R8
	JCS  piece

done:
	CMPQ  BX, R8
	SETEQ fit+56(FP)
	VZEROUPPER
	RET

TEXT ·copyUncachedAVX2(SB), NOSPLIT, $0-32
	MOVQ out+0(FP), DI
	MOVQ in_base+8(FP), SI
	MOVQ in_len+16(FP), CX
	XORL AX, AX

line:
	VMOVDQU  (SI)(AX*1), Y0
	VMOVDQU  32(SI)(AX*1), Y1
	VMOVNTDQ Y0, (DI)(AX*1)
	VMOVNTDQ Y1, 32(DI)(AX*1)
	ADDQ     $64, AX
	CMPQ     AX, CX
	JCS      line

	// These stores are not ordered with later ones, such as that which hands the bytes to another thread.
	SFENCE
	VZEROUPPER
	RET

// COMPARE_WITH_ASCENDING loads eight codes, and sets the zero flag if each is 1 more than the one before.
#define COMPARE_WITH_ASCENDING \
	VMOVDQU      (SI)(AX*4), Y0; \
	VPBROADCASTD (SI)(AX*4), Y1; \
	VPADDD       Y13, Y1, Y1;    \
	VPCMPEQD     Y0, Y1, Y1;     \
	VPMOVMSKB    Y1, R9;         \
	INCL         R9

#define PREFETCH_ENTRY(offset) \
	MOVL       offset(SI)(AX*4), R8; \
	PREFETCHT0 (BX)(R8*4)

#define ENTRY(lane) \
	MOVL         (4*lane)(SI)(AX*4), R8; \
	VPBROADCASTD (BX)(R8*4), Y1;         \
	VPBLENDD     $(1<<lane), Y1, Y0, Y0

TEXT ·prefetchEntriesAVX2(SB), NOSPLIT, $0-32
	MOVQ      entries+0(FP), BX
	MOVQ      codes_base+8(FP), SI
	MOVQ      codes_len+16(FP), CX
	ANDQ      $~7, CX
	VPMOVZXBD ·ascending(SB), Y13
	MOVQ      $-8, AX

next:
	ADDQ $8, AX
	CMPQ AX, CX
	JCC  done
	COMPARE_WITH_ASCENDING
	JEQ  next
	PREFETCH_ENTRY(0)
	PREFETCH_ENTRY(4)
	PREFETCH_ENTRY(8)
	PREFETCH_ENTRY(12)
	PREFETCH_ENTRY(16)
	PREFETCH_ENTRY(20)
	PREFETCH_ENTRY(24)
	PREFETCH_ENTRY(28)
	JMP  next

done:
	VZEROUPPER
	RET

// A writer numbers values as it meets them, so a column of mostly distinct values has stretches of ascending codes.
// Those are copied, with the entries ahead of them prefetched.
TEXT ·lookUpAVX2(SB), NOSPLIT, $0-64
	MOVQ         out+0(FP), DI
	MOVQ         entries_base+8(FP), BX
	MOVQ         entries_len+16(FP), DX
	MOVQ         codes_base+32(FP), SI
	MOVQ         codes_len+40(FP), CX
	ANDQ         $~7, CX
	LEAQ         -1(DX), AX
	VMOVD        AX, X14
	VPBROADCASTD X14, Y14
	VPMOVZXBD    ·ascending(SB), Y13
	SUBQ         $8, DX
	XORL         AX, AX
	JMP          check

next:
	COMPARE_WITH_ASCENDING
	JNE          scattered
	MOVL         (SI)(AX*4), R8
	CMPQ         R8, DX
	JGT          done
	VMOVDQU      (BX)(R8*4), Y0
	PREFETCHT0   2048(BX)(R8*4)
	VMOVDQU      Y0, (DI)(AX*4)
	ADDQ         $8, AX

check:
	CMPQ AX, CX
	JCS  next

done:
	MOVQ AX, done+56(FP)
	VZEROUPPER
	RET

// Microcode has made the gather instruction slower than this on many CPUs.
scattered:
	VPMAXUD   Y0, Y14, Y1
	VPCMPEQD  Y1, Y14, Y1
	VPMOVMSKB Y1, R9
	INCL      R9
	JNE       done
	ENTRY(0)
	ENTRY(1)
	ENTRY(2)
	ENTRY(3)
	ENTRY(4)
	ENTRY(5)
	ENTRY(6)
	ENTRY(7)
	VMOVDQU   Y0, (DI)(AX*4)
	ADDQ      $8, AX
	JMP       check

TEXT ·spreadAVX2(SB), NOSPLIT, $0-72
	MOVQ         out+0(FP), DI
	MOVQ         values+8(FP), BX
	MOVQ         count+16(FP), R10
	MOVQ         levels_base+24(FP), SI
	MOVQ         levels_len+32(FP), CX
	ANDQ         $~7, CX
	MOVL         full+48(FP), AX
	VMOVD        AX, X14
	VPBROADCASTB X14, X14
	MOVL         fill+52(FP), AX
	VMOVD        AX, X15
	VPBROADCASTD X15, Y15
	LEAQ         ·spreadOrders(SB), R9
	XORL         AX, AX
	XORL         DX, DX

next:
	CMPQ      AX, CX
	JCC       done
	CMPQ      DX, R10
	JHI       done
	VMOVQ     (SI)(AX*1), X0
	VPCMPEQB  X0, X14, X0
	VPMOVMSKB X0, R8
	MOVBLZX   R8, R8
	VPMOVZXBD (R9)(R8*8), Y1
	VPERMD    (BX)(DX*4), Y1, Y1
	VPMOVSXBD X0, Y0
	VPBLENDVB Y0, Y1, Y15, Y1
	VMOVDQU   Y1, (DI)(AX*4)
	POPCNTL   R8, R8
	ADDQ      R8, DX
	ADDQ      $8, AX
	JMP       next

done:
	MOVQ AX, done+56(FP)
	MOVQ DX, used+64(FP)
	VZEROUPPER
	RET

TEXT ·widenAVX2(SB), NOSPLIT, $0-40
	MOVQ out+0(FP), DI
	MOVQ values_base+8(FP), SI
	MOVQ values_len+16(FP), CX
	ANDQ $~7, CX
	XORL AX, AX

next:
	CMPQ      AX, CX
	JCC       done
	VPMOVSXDQ (SI)(AX*4), Y0
	VPMOVSXDQ 16(SI)(AX*4), Y1
	VMOVDQU   Y0, (DI)(AX*8)
	VMOVDQU   Y1, 32(DI)(AX*8)
	ADDQ      $8, AX
	JMP       next

done:
	MOVQ AX, done+32(FP)
	VZEROUPPER
	RET
