package crc32c

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// Three thirds of a stretch are summed side by side. These bound the words in a third.
const minWords, maxWords = 3, 128

// Tables for the assembly. They hold states, which are checksums before the final inversion.
var (
	// afterZeros[n] is the state after n zero bytes.
	afterZeros [9]uint32
	// Multiplying a state by powers[n], and summing the product, takes it past n words of zeros.
	powers [2*maxWords + 1]uint32
)

func init() {
	var zeros [8]byte
	for n := range afterZeros {
		afterZeros[n] = ^crc32.Checksum(zeros[:n], table)
	}
	powers[1] = 1 // that is x^31, since the bits are reflected
	for n := 2; n < len(powers); n++ {
		powers[n] = ^crc32.Update(^powers[n-1], table, zeros[:])
	}
}

var hasInstructions = cpu.X86.HasAVX && cpu.X86.HasPCLMULQDQ && cpu.X86.HasSSE42

func sum(data []byte) uint32 {
	if len(data) < 8 || !hasInstructions {
		return crc32.Checksum(data, table)
	}
	return sumAVX(data)
}

//go:noescape
func sumAVX(data []byte) uint32
