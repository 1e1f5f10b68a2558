package report

import (
	"math"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

const (
	terminalWidth = 120
	barWidth      = 50
	gutter        = "  "
)

// fills tell series apart without colour.
var fills = []string{"█", "░", "▓", "▒", "#", "=", "+", ":"}

type terminal struct{ text strings.Builder }

// Text is the document for a terminal.
func (d Document) Text() string {
	var t terminal
	t.title(d.Title, d.Subtitle, "=")
	for _, section := range d.Sections {
		if section.PageOnly {
			continue
		}
		title := section.Title
		if section.Badge.shown != "" {
			title += " [" + section.Badge.shown + "]"
		}
		t.title(title, section.Subtitle, "-")
		for _, block := range section.Blocks {
			block.print(&t)
		}
	}
	return t.text.String()
}

func (t *terminal) title(title, subtitle, rule string) {
	if title == "" {
		return
	}
	lines := wrap(title, terminalWidth)
	lines = append(lines, strings.Repeat(rule, widest(lines)))
	t.block(append(lines, wrap(subtitle, terminalWidth)...))
}

// block writes lines after a blank one. Their control characters must have been spelled out.
func (t *terminal) block(lines []string) {
	if len(lines) > 0 && t.text.Len() > 0 {
		t.text.WriteByte('\n')
	}
	for _, line := range lines {
		t.text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

func (h Heading) print(t *terminal)   { t.block(wrap(string(h), terminalWidth)) }
func (p Paragraph) print(t *terminal) { t.block(wrap(string(p), terminalWidth)) }

func (n Note) print(t *terminal) {
	lines := append(wrap(n.Title, terminalWidth-2), wrap(n.Text, terminalWidth-2)...)
	t.block(indent(lines, "| ", "| "))
}

func (l List) print(t *terminal) {
	var lines []string
	for _, item := range l {
		lines = append(lines, indent(wrap(item, terminalWidth-2), "- ", "  ")...)
	}
	t.block(lines)
}

func (l Lines) print(t *terminal) {
	lines := make([]string, len(l))
	for i, line := range l {
		lines[i] = gutter + escape.Controls(line)
	}
	t.block(lines)
}

func (f Figures) print(t *terminal) {
	table := Table{Columns: []Column{{}, {}, {Wraps: true}}}
	for _, figure := range f {
		table.Rows = append(table.Rows, []Cell{
			Text(figure.Label), Text(figure.Value.String()).Marked(figure.Value.mark), Text(figure.Detail + " "),
		})
	}
	table.print(t)
}

func (b Bars) print(t *terminal) {
	if len(b.Rows) == 0 {
		return
	}
	table, scale := Table{Columns: []Column{{Wraps: true}, {}, {}}}, b.scale()
	for _, bar := range b.Rows {
		drawn, cells, sum := " ", 0, 0.0
		for i, value := range bar.Values {
			sum += drawnLength(value)
			if scale > 0 {
				end := int(math.Round(sum / scale * barWidth))
				drawn += strings.Repeat(fills[i%len(fills)], end-cells)
				cells = end
			}
		}
		table.Rows = append(table.Rows, []Cell{Text(bar.Label + " "), Text(drawn), Text(bar.Text + " ")})
	}
	var legend []string
	for i, series := range b.Series {
		legend = append(legend, fills[i%len(fills)]+" "+escape.Controls(series.Name))
	}
	lines := table.lines()
	if legend != nil {
		lines = append(lines, strings.Join(legend, "   "))
	}
	t.block(lines)
}

// wrap spells out control characters, and breaks text into lines of at most limit columns, between words where it can.
func wrap(text string, limit int) (lines []string) {
	room := 0
	for word := range strings.FieldsSeq(escape.Controls(text)) {
		if need := 1 + uniseg.StringWidth(word); need <= room {
			lines[len(lines)-1] += " " + word
			room -= need
			continue
		}
		lines = append(lines, "")
		room = limit
		for characters := uniseg.NewGraphemes(word); characters.Next(); {
			if characters.Width() > room {
				lines = append(lines, "")
				room = limit
			}
			lines[len(lines)-1] += characters.Str()
			room -= characters.Width()
		}
	}
	return lines
}

// indent puts one prefix before the first line, and another before the others.
func indent(lines []string, first, others string) []string {
	for i := range lines {
		lines[i] = first + lines[i]
		first = others
	}
	return lines
}

func pad(text string, to int, onLeft bool) string {
	blanks := strings.Repeat(" ", max(to-uniseg.StringWidth(text), 0))
	if onLeft {
		return blanks + text
	}
	return text + blanks
}

func widest(lines []string) (most int) {
	for _, line := range lines {
		most = max(most, uniseg.StringWidth(line))
	}
	return most
}
