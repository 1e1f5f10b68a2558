package crc32c

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func TestEveryLengthAgreesWithTheLibrary(t *testing.T) {
	data := randomBytes(1 << 20)
	for size := 0; size <= len(data); size += 1 + max(size-10_000, 0) {
		part := data[len(data)-size:]
		if got, want := Sum(part), crc32.Checksum(part, table); got != want {
			t.Fatalf("%d bytes: got %08x, want %08x", size, got, want)
		}
	}
}

func BenchmarkSum(b *testing.B) {
	library := func(data []byte) uint32 { return crc32.Checksum(data, table) }
	for _, size := range []int{8, 200, 900, 100_000} {
		data := randomBytes(size)
		for name, each := range map[string]func([]byte) uint32{"Treadle": Sum, "library": library} {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					each(data)
				}
			})
		}
	}
}
