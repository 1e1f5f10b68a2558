package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the style sheet
	"encoding/base64"
	"fmt"
	"html"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

//go:embed page.css
var styleSheet string

// palette is how many colours the style sheet has for series.
const palette = 8

type page struct{ markup bytes.Buffer }

// put writes markup. It escapes every argument, so only the format can hold markup.
func (p *page) put(format string, args ...any) {
	for i, arg := range args {
		args[i] = html.EscapeString(escape.Controls(fmt.Sprint(arg)))
	}
	fmt.Fprintf(&p.markup, format, args...)
}

// putText leaves the element out if it has no text.
func (p *page) putText(format, text string) {
	if text != "" {
		p.put(format, text)
	}
}

// HTML is the document as one page, whose policy allows nothing but its own style sheet.
func (d Document) HTML() []byte {
	var p page
	hash := sha256.Sum256([]byte(styleSheet))
	p.put(`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; `+
		`style-src 'sha256-%s'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<style>`, base64.StdEncoding.EncodeToString(hash[:]), d.Title)
	p.markup.WriteString(styleSheet)
	p.put("</style></head><body>\n<header><p class=\"brand\">Treadle</p><h1>%s</h1>", d.Title)
	p.putText(`<p class="sub">%s</p>`, d.Subtitle)
	p.put("</header>\n<main>\n")
	for _, section := range d.Sections {
		section.draw(&p)
	}
	p.put("</main></body></html>\n")
	return p.markup.Bytes()
}

func (s Section) draw(p *page) {
	outer, head := "section", "div"
	if s.Folded {
		outer, head = "details", "summary"
	}
	p.put(`<%s class="card">`, outer)
	if s.Title != "" || s.Folded {
		p.put(`<%s class="head"><h2>%s</h2>`, head, s.Title)
		if s.Badge.shown != "" {
			s.Badge.draw(p)
		}
		p.putText(`<span class="sub">%s</span>`, s.Subtitle)
		p.put("</%s>", head)
	}
	// A browser unfolds a section whose content a link leads to.
	p.put(`<div class="body"`)
	p.putText(` id="%s"`, s.Anchor)
	p.put(">\n")
	for _, block := range s.Blocks {
		block.draw(p)
	}
	p.put("</div></%s>\n", outer)
}

func (c Cell) draw(p *page) {
	switch {
	case c.shown == "":
		p.put(`<span class="muted">–</span>`)
	case c.anchor != "":
		p.put(`<a class="%s %s" href="#%s">%s</a>`, c.kind, c.tone, c.anchor, c.shown)
	case c.kind != "" || c.tone != "":
		p.put(`<span class="%s %s">%s</span>`, c.kind, c.tone, c.shown)
	default:
		p.put("%s", c.shown)
	}
	if c.mark.Sign != "" {
		p.put(`<abbr class="mark %s" title="%s">%s</abbr>`, c.mark.Tone, c.mark.Meaning, c.mark.Sign)
	}
}

func (h Heading) draw(p *page) { p.putText("<h3>%s</h3>\n", string(h)) }

// draw sets each flag as code, which keeps a browser from breaking it after its dashes.
func (text Paragraph) draw(p *page) {
	if text == "" {
		return
	}
	p.put("<p>")
	for word := range strings.SplitAfterSeq(string(text), " ") {
		if flag := strings.TrimRight(word, " .,;"); strings.HasPrefix(flag, "--") {
			p.put("<code>%s</code>", flag)
			word = word[len(flag):]
		}
		p.put("%s", word)
	}
	p.put("</p>\n")
}

func (n Note) draw(p *page) {
	if n.Title == "" && n.Text == "" {
		return
	}
	p.put(`<div class="note %s">`, n.Tone)
	p.putText("<strong>%s</strong>", n.Title)
	Paragraph(n.Text).draw(p)
	p.put("</div>\n")
}

func drawEach[T any](p *page, open string, items []T, draw func(T), end string) {
	if len(items) > 0 {
		p.markup.WriteString(open)
		for _, item := range items {
			draw(item)
		}
		p.markup.WriteString(end + "\n")
	}
}

func (l List) draw(p *page) {
	drawEach(p, "<ul>", l, func(item string) { p.put("<li>%s</li>", item) }, "</ul>")
}

func (l Lines) draw(p *page) {
	drawEach(p, "<pre>", l, func(line string) { p.put("%s\n", line) }, "</pre>")
}

func (f Figures) draw(p *page) {
	drawEach(p, `<dl class="figures">`, f, func(figure Figure) {
		p.put(`<div><dt>%s</dt><dd class="value">`, figure.Label)
		figure.Value.draw(p)
		p.put("</dd>")
		p.putText(`<dd class="sub">%s</dd>`, figure.Detail)
		p.put("</div>")
	}, "</dl>")
}

func (t Table) draw(p *page) {
	if len(t.Rows) == 0 {
		return
	}
	classes := make([]string, len(t.Columns))
	p.put(`<div class="scroll"><table><thead><tr>`)
	for i, column := range t.Columns {
		switch {
		case t.isNumeric(i) && slices.ContainsFunc(t.Rows, func(row []Cell) bool { return row[i].mark.Sign != "" }):
			classes[i] = "number marked"
		case t.isNumeric(i):
			classes[i] = "number"
		case column.Wraps:
			classes[i] = "wraps"
		}
		p.put(`<th scope="col" class="%s"`, classes[i])
		p.putText(` title="%s"`, column.Help)
		p.put(">%s</th>", column.Title)
	}
	p.put("</tr></thead><tbody>\n")
	for _, row := range t.Rows {
		p.put("<tr>")
		for i, cell := range row {
			p.put(`<td class="%s">`, classes[i])
			cell.draw(p)
			p.put("</td>")
		}
		p.put("</tr>\n")
	}
	p.put("</tbody></table></div>\n")
}

// draw uses SVG, whose sizes are attributes, because the page's policy allows no inline style.
func (b Bars) draw(p *page) {
	if len(b.Rows) == 0 {
		return
	}
	scale := b.scale()
	p.put("<figure>")
	drawEach(p, `<div class="bars">`, b.Rows, func(bar Bar) {
		p.put(`<span class="label">%s</span><svg role="img" aria-label="%s %s">`, bar.Label, bar.Label, bar.Text)
		start := 0.0
		for i, value := range bar.Values {
			if drawnLength(value) == 0 {
				continue
			}
			series, length := Series{bar.Text, bar.Tone}, 100*value/scale
			if i < len(b.Series) {
				series = b.Series[i]
				series.Name += ": " + Percent(100*value/bar.total(), 0).shown
			}
			p.put(`<rect class="s%s %s" x="%s%%" width="%s%%" height="100%%"><title>%s</title></rect>`,
				strconv.Itoa(i%palette), series.Tone, Number(start, 2), Number(length, 2), series.Name)
			start += length
		}
		p.put(`</svg><span class="amount">%s</span>`, bar.Text)
	}, "</div>")
	place := 0
	drawEach(p, "<figcaption>", b.Series, func(series Series) {
		p.put(`<span><i class="s%s %s"></i>%s</span>`, strconv.Itoa(place%palette), series.Tone, series.Name)
		place++
	}, "</figcaption>")
	p.put("</figure>\n")
}
