package detect

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// findEncoding takes Python's names as well as IANA's. It gives no encoding for text that needs no decoder.
func findEncoding(name string) (csv.Charset, encoding.Encoding, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	switch bare {
	case "", "utf8", "utf8sig", "ascii":
		return csv.UTF8Charset, nil, nil
	case "bytes":
		return csv.RawCharset, nil, nil
	case "macroman":
		return csv.TranscodedCharset, charmap.Macintosh, nil
	case "utf16", "utf16le":
		return csv.UTF8Charset, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), nil
	case "utf16be":
		return csv.UTF8Charset, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	case "utf32", "utf32le":
		return csv.UTF8Charset, utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), nil
	case "utf32be":
		return csv.UTF8Charset, utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), nil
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
			return csv.TranscodedCharset, found, nil
		}
	}
	return 0, nil, fmt.Errorf(`encoding %q is unknown; give one such as "utf-8", "utf-16", "windows-1252" `+
		`or "shift_jis", or "bytes" to leave strings as they are`, name)
}

// hasWideMark spots the byte-order mark of UTF-16 or UTF-32.
func hasWideMark(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")) || hasUTF32Mark(head)
}

func hasUTF32Mark(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff"))
}

// Transcoder returns the transformer that turns the file that starts with head into UTF-8, or nil if it needs none. The
// file must pass through it before it is sniffed and framed. A byte-order mark overrules the options, which must be
// valid.
func Transcoder(head []byte, options Options) transform.Transformer {
	switch kind, named, _ := findEncoding(options.Encoding); {
	case kind != csv.RawCharset && hasUTF32Mark(head): // BOMOverride would take it for UTF-16
		return utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM).NewDecoder()
	case named != nil:
		return unicode.BOMOverride(named.NewDecoder())
	case kind != csv.RawCharset && hasWideMark(head):
		return unicode.BOMOverride(transform.Nop)
	default:
		return nil
	}
}

func (o Options) charset() csv.Charset {
	kind, named, _ := findEncoding(o.Encoding)
	if kind == csv.UTF8Charset && named == nil && o.file.hasWideMark {
		return csv.ByteOrderMarkCharset
	}
	return kind
}
