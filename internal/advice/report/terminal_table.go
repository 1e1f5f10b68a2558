package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

const (
	// narrowestWrap keeps a wrapped column readable, even if its table is then too wide.
	narrowestWrap = 14
	// Words up to this long are broken only as a last resort.
	longestWord = 32
)

func (t Table) print(out *terminal) {
	var rest []string
	if more := len(t.Rows) - t.TerminalRows; more > 0 && t.TerminalRows > 0 {
		t.Rows, rest = t.Rows[:t.TerminalRows], []string{fmt.Sprintf("... and %d more in the report's files", more)}
	}
	out.block(append(t.lines(), rest...))
}

// A strip is a column as it is printed.
type strip struct {
	Column
	cells            []string
	width, wordWidth int
	isNumeric        bool
}

func (t Table) lines() (lines []string) {
	if len(t.Rows) == 0 {
		return nil
	}
	gap := gutter
	strips, fits := t.strips(gap)
	if !fits {
		gap = " "
		strips, _ = t.strips(gap)
	}
	if slices.ContainsFunc(strips, func(s strip) bool { return s.Title != "" }) {
		lines = sideBySide(strips, gap, true, func(s strip) []string { return wrap(s.Title, s.width) })
		lines = append(lines, sideBySide(strips, gap, true, func(s strip) []string {
			return []string{strings.Repeat("-", s.width)}
		})...)
	}
	for row := range t.Rows {
		lines = append(lines, sideBySide(strips, gap, false, func(s strip) []string {
			if columnsOf(s.cells[row]) > s.width {
				return wrap(s.cells[row], s.width)
			}
			return s.cells[row : row+1]
		})...)
	}
	return lines
}

// strips fit if they take no more than the terminal's width with their words whole.
func (t Table) strips(gap string) (strips []strip, fits bool) {
	excess := -terminalWidth - len(gap)
	for i, column := range t.Columns {
		if column.PageOnly {
			continue
		}
		s, signWidth := strip{Column: column, isNumeric: t.isNumeric(i)}, 0
		for _, row := range t.Rows {
			signWidth = max(signWidth, columnsOf(row[i].mark.bracketed()))
		}
		for _, row := range t.Rows {
			text := row[i].String()
			if sign := row[i].mark.bracketed(); sign != "" || s.isNumeric && signWidth > 0 {
				text += pad(sign, signWidth, false)
			}
			s.cells = append(s.cells, escape.Controls(text))
			s.wordWidth = min(max(s.wordWidth, widest(strings.Fields(text))), longestWord)
		}
		s.width = max(widest(s.cells), widest(strings.Fields(escape.Controls(column.Title))))
		strips, excess = append(strips, s), excess+s.width+len(gap)
	}
	excess = narrow(strips, excess, func(s strip) int { return max(s.wordWidth, narrowestWrap) })
	fits = excess <= 0
	excess = narrow(strips, excess, func(strip) int { return narrowestWrap })
	for i, s := range strips { // what room is left keeps titles on one line
		if more := columnsOf(escape.Controls(s.Title)) - s.width; more > 0 && more <= -excess {
			strips[i].width, excess = s.width+more, excess+more
		}
	}
	return strips, fits
}

// narrow takes the excess from the widest columns that wrap, and returns what it could not.
func narrow(strips []strip, excess int, least func(strip) int) int {
	for ; excess > 0; excess-- {
		var loosest *strip
		for i, s := range strips {
			if s.Wraps && s.width > least(s) && (loosest == nil || s.width > loosest.width) {
				loosest = &strips[i]
			}
		}
		if loosest == nil {
			break
		}
		loosest.width--
	}
	return excess
}

func sideBySide(strips []strip, gap string, atBottom bool, linesOf func(strip) []string) []string {
	cells, height := make([][]string, len(strips)), 0
	for i, s := range strips {
		cells[i] = linesOf(s)
		height = max(height, len(cells[i]))
	}
	lines := make([]string, height)
	for i, s := range strips {
		blanks := make([]string, height-len(cells[i]))
		cell := slices.Concat(cells[i], blanks)
		if atBottom {
			cell = slices.Concat(blanks, cells[i])
		}
		for row, text := range cell {
			lines[row] += pad(text, s.width, s.isNumeric) + gap
		}
	}
	return lines
}

// bracketed keeps a sign from being read as a unit.
func (m Mark) bracketed() string {
	if m.Sign == "" {
		return ""
	}
	return "[" + m.Sign + "]"
}
