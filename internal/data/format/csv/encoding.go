package csv

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// A charset says which text is valid once it has passed through any Transcoder.
type charset uint8

const (
	utf8Charset charset = iota
	// transcodedCharset has been through a decoder that writes U+FFFD for what it does not know.
	transcodedCharset
	// markedCharset is the same for UTF-16 or UTF-32 that only its mark has shown. There U+FFFD may be the file's own.
	markedCharset
	rawCharset
)

// findEncoding takes Python's names as well as IANA's. It gives no encoding for text that needs no decoder.
func findEncoding(name string) (charset, encoding.Encoding, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	switch bare {
	case "", "utf8", "utf8sig", "ascii":
		return utf8Charset, nil, nil
	case "bytes":
		return rawCharset, nil, nil
	case "macroman":
		return transcodedCharset, charmap.Macintosh, nil
	case "utf16", "utf16le":
		return utf8Charset, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), nil
	case "utf16be":
		return utf8Charset, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	case "utf32", "utf32le":
		return utf8Charset, utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), nil
	case "utf32be":
		return utf8Charset, utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), nil
	}
	for _, spelling := range []string{
		name, strings.ReplaceAll(name, "_", "-"), bare, strings.Replace(bare, "cp", "ms", 1),
		strings.Replace(bare, "cp", "windows-", 1),
	} {
		found, _ := ianaindex.IANA.Encoding(spelling)
		if found == nil {
			found, _ = htmlindex.Get(spelling)
		}
		if found != nil {
			return transcodedCharset, found, nil
		}
	}
	return 0, nil,
		fmt.Errorf(`encoding %q is unknown; give one such as "utf-8", "utf-16", "windows-1252" or "shift_jis", or "bytes" to leave strings as they are`, name)
}

// hasWideMark spots the byte-order mark of UTF-16 or UTF-32.
func hasWideMark(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")) || hasUTF32Mark(head)
}

func hasUTF32Mark(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff"))
}

// Transcoder returns what the file that starts with head must pass through before it is sniffed and
// framed, or nil. A byte-order mark counts for more than the options, which are valid.
func Transcoder(head []byte, options Options) transform.Transformer {
	switch kind, named, _ := findEncoding(options.Encoding); {
	case kind != rawCharset && hasUTF32Mark(head): // BOMOverride would take it for UTF-16
		return utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM).NewDecoder()
	case named != nil:
		return unicode.BOMOverride(named.NewDecoder())
	case kind != rawCharset && hasWideMark(head):
		return unicode.BOMOverride(transform.Nop)
	default:
		return nil
	}
}

func (o Options) charset() charset {
	kind, named, _ := findEncoding(o.Encoding)
	if kind == utf8Charset && named == nil && o.file.hasWideMark {
		return markedCharset
	}
	return kind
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

// These complete a sentence that starts with the text.
var (
	errNotUTF8    = errors.New(`is not UTF-8; give encoding= the file's own, such as "windows-1252", "cp1250" or "shift_jis", or "bytes" to leave strings as they are`)
	errNotEncoded = errors.New(
		`is not valid in the file's encoding; give encoding= the right one, or "bytes" to leave strings as they are`)
	errNotWide = errors.New(
		`has U+FFFD, which stands for what is not valid in its encoding; give encoding="utf-16" or "utf-32" to keep it`)
)

func (c charset) check(text []byte) error {
	switch {
	case c == rawCharset:
		return nil
	case !utf8.Valid(text):
		return errNotUTF8
	case c == utf8Charset || !bytes.Contains(text, []byte("\ufffd")):
		return nil
	case c == markedCharset:
		return errNotWide
	default:
		return errNotEncoded
	}
}
