package codec

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

// isText tells a file's first sampleBytes from compressed data, half of whose bytes are beyond
// ASCII and a tenth of which are control characters.
func isText(sample []byte) bool {
	switch {
	case bytes.HasPrefix(sample, []byte("\xff\xfe")):
		return isUTF16(sample, binary.LittleEndian)
	case bytes.HasPrefix(sample, []byte("\xfe\xff")):
		return isUTF16(sample, binary.BigEndian)
	default:
		// Control characters may be delimiters, as they are for Hive.
		return bytes.IndexByte(sample, 0) < 0 && isUTF8(sample) || isLegacyText(sample)
	}
}

func isUTF8(sample []byte) bool {
	mayEndInMidRune := len(sample) == sampleBytes
	for len(sample) > 0 {
		r, size := utf8.DecodeRune(sample)
		if r == utf8.RuneError && size == 1 {
			return mayEndInMidRune && !utf8.FullRune(sample)
		}
		sample = sample[size:]
	}
	return true
}

func isUTF16(sample []byte, order binary.ByteOrder) bool {
	for unit := range slices.Chunk(sample[:len(sample)&^1], 2) {
		if isControl(order.Uint16(unit)) {
			return false
		}
	}
	return true
}

// isLegacyText accepts Windows-1252 and the like. A short sample may lack control characters by
// chance, so it must also be mostly ASCII.
func isLegacyText(sample []byte) bool {
	const longEnough = 128
	accented := 0
	for _, b := range sample {
		if b >= utf8.RuneSelf {
			accented++
		}
	}
	return (len(sample) >= longEnough || 4*accented <= len(sample)) && !slices.ContainsFunc(sample, isControl)
}

func isPrintable(head []byte) bool { return utf8.Valid(head) && !slices.ContainsFunc(head, isControl) }

func isControl[Unit byte | uint16](unit Unit) bool { return unit < ' ' && (unit < '\t' || unit > '\r') }
