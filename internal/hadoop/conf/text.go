package conf

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	declaration     = regexp.MustCompile(`^\s*<\?xml\s[^>]*\?>`)
	declaredCharset = regexp.MustCompile(`encoding\s*=\s*["']([^"']*)`)
	entity          = regexp.MustCompile(`<!ENTITY\s+([\w.:-]+)\s+(SYSTEM\s+)?("[^"]*"|'[^']*')`)
)

var charsets = map[string]encoding.Encoding{
	// readText has already converted these, by their byte order mark.
	"utf8": encoding.Nop, "utf16": encoding.Nop, "utf16le": encoding.Nop, "utf16be": encoding.Nop,
	"usascii": charmap.ISO8859_1, "ascii": charmap.ISO8859_1, "iso88591": charmap.ISO8859_1,
	"latin1":    charmap.ISO8859_1,
	"iso885915": charmap.ISO8859_15, "windows1252": charmap.Windows1252, "cp1252": charmap.Windows1252,
}

// readText returns an XML file in UTF-8. It removes the XML declaration, because encoding/xml accepts few versions
// and encodings.
func readText(file string) ([]byte, error) {
	content, err := os.ReadFile(file)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return nil, fmt.Errorf("read configuration: %w", err)
	}
	head := declaration.Find(content)
	content = append(bytes.Repeat([]byte("\n"), bytes.Count(head, []byte("\n"))), content[len(head):]...)
	name := declaredCharset.FindSubmatch(head)
	if name == nil {
		return content, nil
	}
	charset := charsets[strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(string(name[1])))]
	if charset == nil {
		if bytes.ContainsFunc(content, func(r rune) bool { return r > '~' }) {
			return nil, fmt.Errorf("%s: the encoding %s is not supported; save the file as UTF-8", file, name[1])
		}
		return content, nil
	}
	return charset.NewDecoder().Bytes(content)
}

// replaceEntities applies the entities of a document type to the text that follows it. They may hold
// markup, which is how files were included before XInclude.
func replaceEntities(file string, documentType, text []byte) ([]byte, error) {
	declared := entity.FindAllSubmatch(documentType, -1)
	for i := len(declared) - 1; i >= 0; i-- { // one may use those before it
		reference, quoted := fmt.Appendf(nil, "&%s;", declared[i][1]), declared[i][3]
		value := quoted[1 : len(quoted)-1]
		uses := bytes.Count(text, reference)
		if isExternal := len(declared[i][2]) > 0; isExternal && uses > 0 {
			source := strings.TrimPrefix(string(value), "file:")
			if !filepath.IsAbs(source) {
				source = filepath.Join(filepath.Dir(file), source)
			}
			var err error
			value, err = readText(source)
			if err != nil {
				return nil, fmt.Errorf("%s: the entity %s: %w", file, reference, err)
			}
		}
		if uses*len(value) > 64*maxExpandedBytes {
			return nil, fmt.Errorf("%s: the entity %s expands too far; look for entities that repeat one another",
				file, reference)
		}
		text = bytes.ReplaceAll(text, reference, value)
	}
	return text, nil
}
