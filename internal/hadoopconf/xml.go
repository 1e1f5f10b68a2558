package hadoopconf

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const maxIncludeDepth = 10

type property struct {
	name, value string
	final       bool
	position    string // file:line
}

type parser struct {
	file         string
	includeDepth int
	decoder      *xml.Decoder
}

func parseFile(file string, includeDepth int) ([]property, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read configuration: %w", err)
	}
	p := parser{file: file, includeDepth: includeDepth, decoder: xml.NewDecoder(bytes.NewReader(content))}
	p.decoder.CharsetReader = decodeLatin1
	for {
		token, err := p.decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil, p.errorf("there is no <configuration> element")
		}
		if err != nil {
			return nil, p.malformed(err)
		}
		root, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		if root.Name.Local != "configuration" && includeDepth == 0 {
			return nil, p.errorf("the top element is <%s>; it must be <configuration>", root.Name.Local)
		}
		return p.element(root)
	}
}

// element consumes an element whose start tag has been read.
func (p *parser) element(start xml.StartElement) ([]property, error) {
	switch start.Name.Local {
	case "configuration":
		return p.children(p.element)
	case "property":
		return p.property(start)
	case "include":
		return p.include(start)
	}
	return p.skip(start)
}

// children hands each child of the current element to visit, which must consume it.
func (p *parser) children(visit func(xml.StartElement) ([]property, error)) ([]property, error) {
	var all []property
	for {
		token, err := p.decoder.Token()
		if err != nil {
			return nil, p.malformed(err)
		}
		switch token := token.(type) {
		case xml.EndElement:
			return all, nil
		case xml.StartElement:
			found, err := visit(token)
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
}

func (p *parser) skip(xml.StartElement) ([]property, error) {
	if err := p.decoder.Skip(); err != nil {
		return nil, p.malformed(err)
	}
	return nil, nil
}

func (p *parser) property(start xml.StartElement) ([]property, error) {
	position := p.position()
	var fields struct {
		Name  string `xml:"name"`
		Final string `xml:"final"`
		Value struct {
			Text    string    `xml:",chardata"`
			Include *struct{} `xml:"include"`
		} `xml:"value"`
	}
	if err := p.decoder.DecodeElement(&fields, &start); err != nil {
		return nil, p.malformed(err)
	}
	if fields.Value.Include != nil {
		return nil, fmt.Errorf("%s: XInclude inside a <value> is not supported; include the whole <property>", position)
	}
	name := strings.TrimSpace(cmp.Or(fields.Name, attribute(start, "name")))
	if name == "" {
		return nil, nil // Hadoop accepts these, so working clusters have them.
	}
	return []property{{
		name:     name,
		value:    cmp.Or(fields.Value.Text, attribute(start, "value")),
		final:    cmp.Or(fields.Final, attribute(start, "final")) == "true",
		position: position,
	}}, nil
}

func (p *parser) include(start xml.StartElement) ([]property, error) {
	position := p.position()
	href := attribute(start, "href")
	target, err := url.Parse(href)
	if err != nil || target.Path == "" || (target.Scheme != "" && target.Scheme != "file") {
		return nil, p.errorf("cannot include %q; href must name a local file", href)
	}
	if p.includeDepth == maxIncludeDepth {
		return nil, p.errorf("includes nest more than %d deep; look for a file that includes itself", maxIncludeDepth)
	}
	file := target.Path
	if !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(p.file), file)
	}
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		if _, err := p.skip(start); err != nil {
			return nil, err
		}
		return parseFile(file, p.includeDepth+1)
	}
	hasFallback := false
	fallback, err := p.children(func(child xml.StartElement) ([]property, error) {
		if child.Name.Local != "fallback" {
			return p.skip(child)
		}
		hasFallback = true
		return p.children(p.element)
	})
	if err == nil && !hasFallback {
		err = fmt.Errorf("%s: the included file %s does not exist; create it or add <xi:fallback/>", position, file)
	}
	return fallback, err
}

func (p *parser) position() string {
	line, _ := p.decoder.InputPos()
	return fmt.Sprintf("%s:%d", p.file, line)
}

func (p *parser) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", p.position(), fmt.Sprintf(format, args...))
}

func (p *parser) malformed(err error) error {
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d: malformed XML: %s", p.file, syntax.Line, syntax.Msg)
	}
	return fmt.Errorf("%s: %w", p.position(), err)
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

func decodeLatin1(charset string, input io.Reader) (io.Reader, error) {
	switch strings.ToLower(charset) {
	case "iso-8859-1", "latin1", "us-ascii", "ascii":
	default:
		return nil, errors.New("this encoding is not supported; save the file as UTF-8")
	}
	content, err := io.ReadAll(input)
	var text strings.Builder
	for _, b := range content {
		text.WriteRune(rune(b))
	}
	return strings.NewReader(text.String()), err
}
