package blockio

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
)

func plainChecksums(to []byte, sums checksummer, data []byte) []byte {
	for chunk := range slices.Chunk(data, sums.chunkBytes) {
		if sums.table != nil {
			to = binary.BigEndian.AppendUint32(to, crc32.Checksum(chunk, sums.table))
		}
	}
	return to
}

func TestChecksumsAreTheStandardLibrarys(t *testing.T) {
	sums, content := usualChecksummer(), randomBytes(70_000)
	for size := 0; size < len(content); size += 1 + size/9 {
		data := content[size%7:][:size]
		want := plainChecksums(nil, sums, data)
		got := make([]byte, len(want))
		sums.compute(got, data)
		if !bytes.Equal(got, want) {
			t.Fatalf("those of %d bytes differ", size)
		}
		for at := 0; at < size; at += 509 {
			data[at] ^= 1
			if _, err := sums.verify(data, want); err == nil {
				t.Fatalf("a change at %d of %d bytes has passed", at, size)
			}
			data[at] ^= 1
		}
	}
}

func BenchmarkChecksums(b *testing.B) {
	sums, data := usualChecksummer(), randomBytes(64<<10)
	space := make([]byte, sums.sizeFor(len(data)))
	for name, compute := range map[string]func(){
		"hash/crc32":   func() { plainChecksums(space[:0], sums, data) },
		"side by side": func() { sums.compute(space, data) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				compute()
			}
		})
	}
}
