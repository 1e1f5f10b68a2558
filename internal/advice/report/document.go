// Package report shows one document on a terminal and as a self-contained web page, and writes it, with tables as CSV
// and data as JSON, to a folder. All text is taken as plain: it cannot act on the terminal, the page or a spreadsheet.
//
// Start at [Document]. Each [Block] of it is rendered twice: in terminal.go and in page.go.
package report

// A Document is what a command has found.
type Document struct {
	Title, Subtitle string
	Sections        []Section
}

// A Section is a card on the page.
type Section struct {
	Title, Subtitle string
	// Badge stands beside the title, if it has text.
	Badge  Cell
	Blocks []Block
	// PageOnly leaves it out of the terminal.
	PageOnly bool
	// Folded shows only its heading on the page, until that is clicked.
	Folded bool
	// Anchor lets cells link to it.
	Anchor string
}

// Add appends blocks.
func (s *Section) Add(blocks ...Block) { s.Blocks = append(s.Blocks, blocks...) }

// A Block is a Heading, Paragraph, Note, List, Figures, Table, Bars or Lines. An empty one is left out.
type Block interface {
	print(*terminal)
	draw(*page)
}

// A Tone is a colour with a meaning. The words must say the same, since a terminal does not show it.
type Tone string

// The zero Tone is neutral.
const (
	Good    Tone = "good"
	Info    Tone = "info"
	Caution Tone = "caution"
	Bad     Tone = "bad"
	Muted   Tone = "muted"
)

// A Heading divides a section.
type Heading string

// A Paragraph is wrapped to fit.
type Paragraph string

// A Note is a paragraph that stands out. Its title is optional.
type Note struct {
	Tone        Tone
	Title, Text string
}

// A List has a bullet for each item.
type List []string

// Figures are a few key numbers.
type Figures []Figure

// A Figure is one key number. Its Detail is optional.
type Figure struct {
	Label  string
	Value  Cell
	Detail string
}

// A Table has a cell in each row for each column.
type Table struct {
	Columns []Column
	Rows    [][]Cell
	// TerminalRows, unless it is zero, is how many rows the terminal shows.
	TerminalRows int
}

// A Column has a title, which is wrapped to the width of its cells.
type Column struct {
	Title string
	// Help appears when the title is pointed at.
	Help string
	// PageOnly leaves it out of the terminal.
	PageOnly bool
	// Wraps lets its cells take several lines where the table would be too wide.
	Wraps bool
}

// Columns returns columns that have only titles.
func Columns(titles ...string) []Column {
	columns := make([]Column, len(titles))
	for i, title := range titles {
		columns[i].Title = title
	}
	return columns
}

// Bars are horizontal, and share one scale.
type Bars struct {
	// Series names the parts of stacked bars, and is empty for simple ones.
	Series []Series
	Rows   []Bar
	// Full is the value of a bar that fills the width. It is at least the longest bar's.
	Full float64
}

// A Series is one part of each stacked bar. Without a tone, its colour depends on its position.
type Series struct {
	Name string
	Tone Tone
}

// A Bar has a value for each series, or just one.
type Bar struct {
	Label  string
	Values []float64
	// Text follows the bar.
	Text string
	// Tone colours a simple bar.
	Tone Tone
}

// Lines are for pasting, and are never wrapped.
type Lines []string

func (b Bars) scale() float64 {
	full := b.Full
	for _, bar := range b.Rows {
		full = max(full, bar.total())
	}
	return full
}

func (b Bar) total() (sum float64) {
	for _, value := range b.Values {
		sum += drawnLength(value)
	}
	return sum
}

// drawnLength is the length that a value has in a bar: none if it is negative or not finite.
func drawnLength(value float64) float64 {
	if !isFinite(value) {
		return 0
	}
	return max(value, 0)
}

// isNumeric says whether a column is aligned to the right.
func (t Table) isNumeric(column int) bool {
	for _, row := range t.Rows {
		if row[column].number != "" {
			return true
		}
	}
	return false
}
