package csv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/transform"
)

// A charset says how a cell that is not ASCII becomes UTF-8.
type charset uint8

const (
	// eitherCharset is for a file whose start is ASCII: each cell is UTF-8 if it can be.
	eitherCharset charset = iota
	utf8Charset
	// westernCharset is Windows-1252 as a guess, which cells in other scripts refute.
	westernCharset
	// transcodedCharset has been through a decoder that writes U+FFFD for what it does not know.
	transcodedCharset
	rawCharset
)

// findEncoding takes Python's names as well as IANA's.
func findEncoding(name string) (charset, transform.Transformer, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	switch bare {
	case "":
		return eitherCharset, nil, nil
	case "macroman":
		return transcodedCharset, charmap.Macintosh.NewDecoder(), nil
	case "bytes":
		return rawCharset, nil, nil
	case "utf8", "utf8sig", "ascii":
		return utf8Charset, nil, nil
	case "utf16", "utf16le":
		return utf8Charset, fromUTF16{order: binary.LittleEndian}, nil
	case "utf16be":
		return utf8Charset, fromUTF16{order: binary.BigEndian}, nil
	}
	for _, spelling := range []string{name, strings.ReplaceAll(name, "_", "-"), bare, strings.Replace(bare, "cp", "ms", 1)} {
		found, _ := ianaindex.IANA.Encoding(spelling)
		if found == nil {
			found, _ = htmlindex.Get(spelling)
		}
		if found != nil {
			return transcodedCharset, found.NewDecoder(), nil
		}
	}
	return 0, nil, fmt.Errorf(`encoding %q is unknown; give one such as "utf-8", "utf-16", "windows-1252" or "shift_jis", or "bytes" to leave strings as they are`, name)
}

// Transcoder returns what the file that starts with head must pass through before it is sniffed and
// framed, or nil. The options are valid.
func Transcoder(head []byte, options Options) transform.Transformer {
	_, named, _ := findEncoding(options.Encoding)
	_, isUTF16 := named.(fromUTF16)
	if options.Encoding != "" && !isUTF16 {
		return named
	}
	head = head[:min(len(head), SampleBytes)]
	var zeros [2]int
	for i, c := range head[:min(len(head), 256)] {
		if c == 0 {
			zeros[i%2]++
		}
	}
	// Without a mark, UTF-16 shows by the zero bytes of its delimiters and digits.
	enough := min(len(head), 256) / 4
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")): // UTF-32
	case bytes.HasPrefix(head, []byte("\xff\xfe")), zeros[1] > enough && zeros[0] <= zeros[1]/8:
		return fromUTF16{order: binary.LittleEndian}
	case bytes.HasPrefix(head, []byte("\xfe\xff")), zeros[0] > enough && zeros[1] <= zeros[0]/8:
		return fromUTF16{order: binary.BigEndian}
	case named == nil && guessCharset(head) == westernCharset && slices.ContainsFunc(options.Delimiters, func(d string) bool { return !isASCII([]byte(d)) }):
		return charmap.Windows1252.NewDecoder()
	}
	return named
}

// fromUTF16 writes a byte that UTF-8 forbids for what is not UTF-16. The library's decoder writes
// U+FFFD, which real text can hold too.
type fromUTF16 struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (t fromUTF16) Transform(out, in []byte, atEOF bool) (written, read int, _ error) {
	for read < len(in) {
		rest := in[read:]
		if len(rest) < 4 && !atEOF {
			return written, read, transform.ErrShortSrc
		}
		if len(out)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		char, size := rune(-1), min(len(rest), 2)
		if size == 2 {
			char = rune(t.order.Uint16(rest))
		}
		if utf16.IsSurrogate(char) && len(rest) >= 4 {
			if pair := utf16.DecodeRune(char, rune(t.order.Uint16(rest[2:]))); pair != utf8.RuneError {
				char, size = pair, 4
			}
		}
		if read += size; utf8.ValidRune(char) {
			written += utf8.EncodeRune(out[written:], char)
		} else {
			out[written] = 0xff
			written++
		}
	}
	return written, read, nil
}

func guessCharset(sample []byte) charset {
	if isASCII(sample) {
		return eitherCharset
	}
	if bytes.HasPrefix(sample, byteOrderMark) {
		return utf8Charset
	}
	valid, invalid := 0, 0
	for utf8.FullRune(sample) {
		_, size := utf8.DecodeRune(sample)
		if size > 1 {
			valid++
		} else if sample[0] >= utf8.RuneSelf {
			invalid++
		}
		sample = sample[size:]
	}
	switch {
	case invalid > 4*valid: // chance makes few pairs valid
		return westernCharset
	case valid > 0:
		return utf8Charset
	default:
		return eitherCharset
	}
}

func isASCII(text []byte) bool {
	var seen uint64
	for ; len(text) >= 32; text = text[32:] {
		seen |= load(text, 0) | load(text, 8) | load(text, 16) | load(text, 24)
	}
	for ; len(text) >= 8; text = text[8:] {
		seen |= load(text, 0)
	}
	for _, c := range text {
		seen |= uint64(c)
	}
	return seen&(0x80*everyByte) == 0
}

var (
	errNotEncoded = errors.New(`is not valid in the file's encoding; give the right encoding=, or encoding="bytes"`)
	errNotWestern = errors.New(`is not UTF-8, and does not look like Windows-1252; give encoding=, such as "windows-1252", "windows-1251", "mac_roman", "shift_jis" or "bytes"`)
)

// toUTF8 returns text as UTF-8. If that differs, it is appended to scratch.
func (c charset) toUTF8(text []byte, scratch *[]byte) ([]byte, error) {
	switch {
	case c == rawCharset, isASCII(text):
		return text, nil
	case c == transcodedCharset && bytes.ContainsRune(text, utf8.RuneError):
		return nil, errNotEncoded
	case utf8.Valid(text) && (c != westernCharset || !isValidByChance(text)):
		return text, nil
	case c == utf8Charset:
		return nil, errNotEncoded
	case !looksWestern(text):
		return nil, errNotWestern
	}
	start := len(*scratch)
	for _, b := range text {
		*scratch = utf8.AppendRune(*scratch, charmap.Windows1252.DecodeByte(b))
	}
	return (*scratch)[start:], nil
}

// isValidByChance allows Windows-1252 one pair such as É’ that is UTF-8 too. Text never has the
// pairs that UTF-8's own accents and signs are made of, such as Ã©.
func isValidByChance(text []byte) bool {
	return len(text)-utf8.RuneCount(text) == 1 && !slices.ContainsFunc(text, func(b byte) bool { return 0xc2 <= b && b <= 0xc5 })
}

// looksWestern tells Windows-1252 from the encodings of other scripts. Those fill whole words with
// high bytes, or use the ones that stand for nothing or for rare signs here.
func looksWestern(text []byte) bool {
	const rare, common = "\ufffdƒˆ˜Ÿ", "äöüÄÖÜßéèêàçñãõ€„…‘’“”•–—«»\u00a0"
	run, unusual := 0, 0
	for i, b := range text {
		char := charmap.Windows1252.DecodeByte(b)
		// Mac Roman has its small accented letters where these capitals are.
		if i > 0 && 'a' <= text[i-1] && text[i-1] <= 'z' && strings.ContainsRune("ŽŠŒ", char) {
			return false
		}
		if run++; char < utf8.RuneSelf {
			run, unusual = 0, 0
		} else if !strings.ContainsRune(common, char) {
			unusual++
		}
		if run >= 4 && unusual >= 2 || 0x80 <= char && char < 0xa0 || strings.ContainsRune(rare, char) {
			return false
		}
	}
	return true
}
