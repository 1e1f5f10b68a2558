#include "textflag.h"

// STEP adds eight bytes of each of four chunks to their CRCs.
#define STEP(at) \
	CRC32Q (at+0)(SI), R8;     \
	CRC32Q (at+512)(SI), R9;   \
	CRC32Q (at+1024)(SI), R10; \
	CRC32Q (at+1536)(SI), R11

// STORE finishes a CRC, and stores it big-endian.
#define STORE(crc, at) \
	NOTL   crc; \
	BSWAPL crc; \
	MOVL   crc, at(DI)

// func castagnoliByFours(checksums, data *byte, groups int)
TEXT ·castagnoliByFours(SB), NOSPLIT, $0-24
	MOVQ checksums+0(FP), DI
	MOVQ data+8(FP), SI
	MOVQ groups+16(FP), CX

group:
	MOVL $-1, R8
	MOVL $-1, R9
	MOVL $-1, R10
	MOVL $-1, R11
	LEAQ 512(SI), DX

words:
	STEP(0)
	STEP(8)
	STEP(16)
	STEP(24)
	ADDQ $32, SI
	CMPQ SI, DX
	JNE  words

	STORE(R8, 0)
	STORE(R9, 4)
	STORE(R10, 8)
	STORE(R11, 12)
	ADDQ $16, DI
	ADDQ $1536, SI
	DECQ CX
	JNZ  group
	RET
