package conf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"
)

const maxIncludeDepth = 10

type property struct {
	name, value     string
	hasValue, final bool
	position        string // file:line
}

type parser struct {
	file, outermost string
	includeDepth    int
	decoder         *xml.Decoder
}

func parseFile(file, outermost string, includeDepth int) ([]property, error) {
	content, err := readText(file)
	if err != nil {
		return nil, err
	}
	p := parser{file, outermost, includeDepth, xml.NewDecoder(bytes.NewReader(content))}
	for {
		token, err := p.decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil, p.errorf("there is no <configuration> element")
		}
		if err != nil {
			return nil, p.malformed(err)
		}
		switch token := token.(type) {
		case xml.Directive:
			line, _ := p.decoder.InputPos()
			content, err = replaceEntities(file, token, content[p.decoder.InputOffset():])
			if err != nil {
				return nil, err
			}
			content = append(bytes.Repeat([]byte("\n"), line-1), content...)
			p.decoder = xml.NewDecoder(bytes.NewReader(content))
		case xml.StartElement:
			found, err := p.element(token)
			if err == nil && len(found) == 0 && token.Name.Local != "configuration" && includeDepth == 0 {
				err = p.errorf("the top element is <%s>; it must be <configuration>", token.Name.Local)
			}
			return found, err
		}
	}
}

// element consumes an element whose start tag has been read. Hadoop finds properties within any.
func (p *parser) element(start xml.StartElement) ([]property, error) {
	switch start.Name.Local {
	case "property":
		return p.property(start)
	case "include":
		return p.include(start)
	}
	return p.children(p.element)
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

// text consumes the current element, and returns the text at any depth in it.
func (p *parser) text() (string, error) {
	var text strings.Builder
	for depth := 1; depth > 0; {
		token, err := p.decoder.Token()
		if err != nil {
			return "", p.malformed(err)
		}
		switch token := token.(type) {
		case xml.CharData:
			text.Write(token)
		case xml.EndElement:
			depth--
		case xml.StartElement:
			depth++
			if token.Name.Local == "include" {
				return "", p.errorf("XInclude inside a <value> is not supported; include the whole <property>")
			}
		}
	}
	return text.String(), nil
}

func (p *parser) property(start xml.StartElement) ([]property, error) {
	own := property{position: p.position()}
	own.name, _ = attribute(start, "name")
	own.value, own.hasValue = attribute(start, "value")
	final, _ := attribute(start, "final")
	found, err := p.children(func(child xml.StartElement) ([]property, error) {
		field := child.Name.Local
		if field != "name" && field != "value" && field != "final" {
			return p.element(child)
		}
		text, err := p.text()
		switch {
		case field == "final":
			final = text
		case text == "":
		case field == "name":
			own.name = text
		default:
			own.value, own.hasValue = text, true
		}
		return nil, err
	})
	// Hadoop accepts a property without a name, so working clusters have them.
	own.name = strings.TrimSpace(own.name)
	own.final = final == "true"
	if own.name != "" {
		found = append(found, own)
	}
	return found, err
}

func (p *parser) include(start xml.StartElement) ([]property, error) {
	position := p.position()
	href, hasHref := attribute(start, "href")
	if !hasHref {
		return p.skip(start)
	}
	if target, err := url.Parse(href); err == nil && target.Scheme == "file" {
		href = target.Path + target.Opaque
	} else if href == "" || err == nil && slices.Contains([]string{"http", "https", "ftp", "jar"}, target.Scheme) {
		return nil, p.errorf("cannot include %q; href must name a local file", href)
	}
	if p.includeDepth == maxIncludeDepth {
		return nil, p.errorf("includes nest more than %d deep; look for a file that includes itself", maxIncludeDepth)
	}
	places := includePlaces(href, p.outermost)
	for _, file := range places {
		if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			if _, err := p.skip(start); err != nil {
				return nil, err
			}
			return parseFile(file, p.outermost, p.includeDepth+1)
		}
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
		err = fmt.Errorf("%s: the included file %s does not exist; create it or add <xi:fallback/>",
			position, places[len(places)-1])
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

func attribute(element xml.StartElement, name string) (value string, isGiven bool) {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value, true
		}
	}
	return "", false
}
