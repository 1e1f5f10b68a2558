package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Cell is text or a number. The zero Cell is a missing value: a dash, or in CSV nothing.
type Cell struct {
	shown string
	// number is what CSV gets in place of the text.
	number string
	tone   Tone
	kind   cellKind
	mark   Mark
	anchor string
}

type cellKind string

const (
	badge cellKind = "badge"
	code  cellKind = "code"
)

// A Mark is a footnote to a value. CSV leaves marks out, so a table that needs them there must give them a column.
type Mark struct {
	// Sign is a letter or two after the value, and Meaning appears when that is pointed at.
	Sign, Meaning string
	Tone          Tone
}

// Text is a cell of any text, which may come from a user.
func Text(text string) Cell { return Cell{shown: text} }

// Code is a cell of text in a fixed width, such as an id.
func Code(text string) Cell { return Cell{shown: text, kind: code} }

// Badge is a cell of a word or two on a coloured ground.
func Badge(text string, tone Tone) Cell { return Cell{shown: text, kind: badge, tone: tone} }

// Number is a cell of a number. It is a missing value unless the number is finite.
func Number(value float64, decimals int) Cell {
	if !isFinite(value) {
		return Cell{}
	}
	digits := strconv.FormatFloat(value, 'f', decimals, 64)
	if strings.Trim(digits, "-0.") == "" {
		digits = strings.TrimPrefix(digits, "-")
	}
	return Cell{shown: groupThousands(digits), number: digits}
}

// Percent is a cell of a percentage, where 100 is the whole.
func Percent(percent float64, decimals int) Cell { return Number(percent, decimals).Between("", "%") }

// Seconds is a cell of a duration, which is shown as "2h 05m", and is a number in CSV.
func Seconds(seconds float64) Cell {
	cell := Number(seconds, 3)
	if cell.number == "" {
		return cell
	}
	const minute, hour, day = 60, 3600, 86400
	whole := int64(math.Round(math.Abs(seconds)))
	switch {
	case math.Abs(seconds) < 9.95:
		cell.shown = fmt.Sprintf("%.1fs", math.Abs(seconds))
	case whole < minute:
		cell.shown = fmt.Sprintf("%ds", whole)
	case whole < hour:
		cell.shown = fmt.Sprintf("%dm %02ds", whole/minute, whole%minute)
	case whole < 2*day:
		cell.shown = fmt.Sprintf("%dh %02dm", whole/hour, whole%hour/minute)
	default:
		cell.shown = fmt.Sprintf("%dd %02dh", whole/day, whole%day/hour)
	}
	if strings.HasPrefix(cell.number, "-") {
		cell.shown = "-" + cell.shown
	}
	return cell
}

// Between shows a sign or a unit around a value that is not missing. CSV keeps the bare number.
func (c Cell) Between(prefix, suffix string) Cell {
	if c.shown != "" {
		c.shown = prefix + c.shown + suffix
	}
	return c
}

// Shown replaces the text of a value that is not missing. CSV keeps the bare number.
func (c Cell) Shown(text string) Cell {
	if c.shown != "" {
		c.shown = text
	}
	return c
}

// Marked adds a mark to a value that is not missing.
func (c Cell) Marked(mark Mark) Cell {
	if c.shown != "" {
		c.mark = mark
	}
	return c
}

// Linked makes the cell a link to the section with that anchor.
func (c Cell) Linked(anchor string) Cell {
	c.anchor = anchor
	return c
}

// String is the value as it is shown, for use in a sentence.
func (c Cell) String() string {
	if c.shown == "" {
		return "-"
	}
	return c.shown
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func groupThousands(digits string) string {
	whole, _, _ := strings.Cut(digits, ".")
	for at := len(whole) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}
