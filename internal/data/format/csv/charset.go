package csv

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// A Charset says which text is valid once the file has been transcoded to UTF-8.
type Charset uint8

const (
	// UTF8Charset accepts all valid UTF-8.
	UTF8Charset Charset = iota
	// TranscodedCharset refuses U+FFFD, which the transcoder writes for the bytes that it does not know.
	TranscodedCharset
	// ByteOrderMarkCharset is the same for UTF-16 or UTF-32 that was recognised only by its byte-order mark. There
	// U+FFFD may be the file's own, so the error says how to keep it.
	ByteOrderMarkCharset
	// RawCharset accepts any bytes.
	RawCharset
)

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

// These errors complete a sentence that starts with the offending text.
var (
	errNotUTF8 = errors.New(`is not UTF-8; give encoding= the file's own, such as "windows-1252", "cp1250" ` +
		`or "shift_jis", or "bytes" to leave strings as they are`)
	errNotEncoded = errors.New(
		`is not valid in the file's encoding; give encoding= the right one, or "bytes" to leave strings as they are`)
	errNotWide = errors.New(
		`has U+FFFD, which stands for what is not valid in its encoding; give encoding="utf-16" or "utf-32" to keep it`)
)

// Check refuses text that is not valid. Its error completes a sentence that starts with the text.
func (c Charset) Check(text []byte) error {
	switch {
	case c == RawCharset:
		return nil
	case !utf8.Valid(text):
		return errNotUTF8
	case c == UTF8Charset || !bytes.Contains(text, []byte("\ufffd")):
		return nil
	case c == ByteOrderMarkCharset:
		return errNotWide
	default:
		return errNotEncoded
	}
}
