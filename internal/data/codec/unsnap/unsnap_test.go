package unsnap

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"golang.org/x/sys/unix"
)

// pages are like those that columns make.
func pages(size int) map[string][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	draws := map[string]func([]byte) []byte{
		"ids": func(page []byte) []byte {
			return binary.LittleEndian.AppendUint64(page, uint64(math.Pow(1e7, random.Float64()))*0x9E3779B1%1e7)
		},
		"floats": func(page []byte) []byte {
			return binary.LittleEndian.AppendUint32(page, math.Float32bits(random.Float32()))
		},
		"counts": func(page []byte) []byte { return binary.LittleEndian.AppendUint64(page, uint64(len(page)/8)) },
		"urls": func(page []byte) []byte {
			return fmt.Appendf(page, "https://example.org/items/%x?page=%d", random.IntN(1e6), random.IntN(9))
		},
		"patterns": func(page []byte) []byte {
			pattern := binary.AppendUvarint(make([]byte, random.IntN(12)), random.Uint64()>>random.IntN(64))
			return append(page, bytes.Repeat(pattern, random.IntN(20))...)
		},
	}
	made := map[string][]byte{}
	for name, draw := range draws {
		for len(made[name]) < size {
			made[name] = draw(made[name])
		}
	}
	return made
}

// guarded returns a copy of data that ends, or else starts, at a page which cannot be touched.
func guarded(t *testing.T, data []byte, atStart bool) []byte {
	page := os.Getpagesize()
	size := (len(data)/page + 1) * page
	memory, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(memory) })
		err = unix.Mprotect(memory[page:][:size], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !atStart {
		page += size - len(data)
	}
	return append(memory[page:page:page+len(data)], data...)
}

func FuzzDecodeAgreesWithTheLibrary(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, size := range []int{1, 600, 5000, 80_000} {
		for _, page := range pages(size) {
			for _, block := range [][]byte{snappy.Encode(nil, page), s2.EncodeSnappyBest(nil, page)} {
				f.Add(block)
				f.Add(block[:len(block)-1])
				for range 10 {
					damaged := bytes.Clone(block)
					damaged[random.IntN(len(block))] = byte(random.IntN(256))
					f.Add(damaged)
				}
			}
		}
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		size, err := snappy.DecodedLen(block)
		if err != nil || size > 1<<20 {
			return
		}
		want, wantErr := snappy.DecodeStrict(nil, block)
		for _, atStart := range []bool{false, true} {
			got := guarded(t, make([]byte, size), atStart)
			err := Decode(got, guarded(t, block, atStart))
			if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
				t.Fatalf("the two differ; the errors are %v and, from the library, %v", err, wantErr)
			}
			// Decode would hide a good block that was given up, since it then asks the library.
			got = DecodeStart(guarded(t, make([]byte, size), atStart), guarded(t, block, atStart))
			if wantErr == nil && !bytes.Equal(got, want) {
				t.Fatalf("DecodeStart gave %d of %d bytes, or wrong ones", len(got), size)
			}
		}
	})
}

func TestDecodeStartGivesWhatItHasBytesAndRoomFor(t *testing.T) {
	for name, page := range pages(5000) {
		block := snappy.Encode(nil, page)
		if got := DecodeStart(make([]byte, 1234), block); !bytes.Equal(got, page[:1234]) {
			t.Errorf("%s: with little room it gave %d bytes, or wrong ones", name, len(got))
		}
		got := DecodeStart(make([]byte, len(page)), guarded(t, block[:len(block)/2], false))
		if len(got) < len(page)/4 || !bytes.HasPrefix(page, got) {
			t.Errorf("%s: half of the block gave %d bytes, or wrong ones", name, len(got))
		}
	}
}

// encodeInFragments compresses each 64 KiB by itself, as the encoders of Spark, Arrow and polars do.
func encodeInFragments(page []byte) []byte {
	block := binary.AppendUvarint(nil, uint64(len(page)))
	for fragment := range slices.Chunk(page, 64<<10) {
		encoded := snappy.Encode(nil, fragment)
		_, header := binary.Uvarint(encoded)
		block = append(block, encoded[header:]...)
	}
	return block
}

func BenchmarkDecode(b *testing.B) {
	decoders := map[string]func(plain, block []byte) error{
		"own": Decode,
		"library": func(plain, block []byte) error {
			_, err := snappy.Decode(plain, block)
			return err
		},
	}
	for name, page := range pages(1 << 20) {
		block := encodeInFragments(page)
		for side, decode := range decoders {
			b.Run(name+"/"+side, func(b *testing.B) {
				b.SetBytes(int64(len(page)))
				for b.Loop() {
					if err := decode(page, block); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
