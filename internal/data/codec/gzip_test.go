package codec

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
)

func TestOptionalFieldsOfAGzipHeader(t *testing.T) {
	plain := rows(3)
	body := gzipped(plain, 200)[gzipStartBytes:]
	header := func(flags byte, fields string) []byte {
		start := append([]byte{0x1f, 0x8b, 8, flags, 0, 0, 0, 0, 0, 3}, fields...)
		if flags&gzipHasChecksum != 0 {
			return binary.LittleEndian.AppendUint16(start, uint16(crc32.ChecksumIEEE(start)))
		}
		return start
	}
	const all = gzipHasExtra | gzipHasName | gzipHasComment | gzipHasChecksum
	full := header(all, "\x03\x00a\x00crows.csv\x00caf\xe9\x00")
	longestText := strings.Repeat("n", maxGzipTextBytes-1) + "\x00"

	for name, start := range map[string][]byte{
		"every field":    full,
		"empty fields":   header(all, "\x00\x00\x00\x00"),
		"longest fields": header(all, "\xff\xff"+strings.Repeat("x", 0xffff)+longestText+longestText),
	} {
		if got := readEveryWay(t, slices.Concat(start, body), "a.gz"); !got.is(plain, true) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	for name, start := range map[string][]byte{
		"a wrong checksum": slices.Concat(full[:len(full)-1], []byte{^full[len(full)-1]}),
		"a reserved flag":  header(0x20, ""),
		"an endless name":  header(gzipHasName, "n"+longestText),
	} {
		if got := read(slices.Concat(start, body), "a.gz"); !got.isDamaged() {
			t.Errorf("%s: got %v", name, got)
		}
	}
	for size := range full {
		if got := read(full[:size], "a.gz"); !got.isTruncated() {
			t.Errorf("%d bytes of a header: got %v", size, got)
		}
	}
}

func TestEveryByteOfATrailerIsChecked(t *testing.T) {
	plain := rows(3)
	for trailerBytes, file := range map[int][]byte{8: gzipped(plain, 200), 4: zlibAt(6)(plain, 200)} {
		for at := len(file) - trailerBytes; at < len(file); at++ {
			damaged := slices.Clone(file)
			damaged[at]++
			if got := read(damaged, "a"); !got.isDamaged() || !slices.Equal(got.plain, plain) {
				t.Errorf("byte %d of %d: got %v", at, len(file), got)
			}
		}
	}
}
