package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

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
		t.Rows = t.Rows[:t.TerminalRows]
		rest = []string{fmt.Sprintf("... and %d more in the report's files", more)}
	}
	out.block(append(t.lines(), rest...))
}

// A printedColumn is a column's cells as text, with the width that it gets.
type printedColumn struct {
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
	columns, fits := t.layOut(gap)
	if !fits {
		gap = " "
		columns, _ = t.layOut(gap)
	}
	if slices.ContainsFunc(columns, func(s printedColumn) bool { return s.Title != "" }) {
		lines = sideBySide(columns, gap, true, func(s printedColumn) []string { return wrap(s.Title, s.width) })
		lines = append(lines, sideBySide(columns, gap, true, func(s printedColumn) []string {
			return []string{strings.Repeat("-", s.width)}
		})...)
	}
	for row := range t.Rows {
		lines = append(lines, sideBySide(columns, gap, false, func(s printedColumn) []string {
			if uniseg.StringWidth(s.cells[row]) > s.width {
				return wrap(s.cells[row], s.width)
			}
			return s.cells[row : row+1]
		})...)
	}
	return lines
}

// layOut gives each column its width. The columns fit if they take no more than the terminal's width without breaking
// any word.
func (t Table) layOut(gap string) (columns []printedColumn, fits bool) {
	excess := -terminalWidth - len(gap)
	for i, column := range t.Columns {
		if column.PageOnly {
			continue
		}
		s := printedColumn{Column: column, isNumeric: t.isNumeric(i)}
		signWidth := 0
		for _, row := range t.Rows {
			signWidth = max(signWidth, uniseg.StringWidth(row[i].mark.bracketed()))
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
		columns = append(columns, s)
		excess += s.width + len(gap)
	}
	excess = narrow(columns, excess, func(s printedColumn) int { return max(s.wordWidth, narrowestWrap) })
	fits = excess <= 0
	excess = narrow(columns, excess, func(printedColumn) int { return narrowestWrap })
	for i, s := range columns { // what room is left keeps titles on one line
		if more := uniseg.StringWidth(escape.Controls(s.Title)) - s.width; more > 0 && more <= -excess {
			columns[i].width += more
			excess += more
		}
	}
	return columns, fits
}

// narrow takes the excess width from the widest columns that wrap, and returns how much of it is left.
func narrow(columns []printedColumn, excess int, least func(printedColumn) int) int {
	for ; excess > 0; excess-- {
		var loosest *printedColumn
		for i, s := range columns {
			if s.Wraps && s.width > least(s) && (loosest == nil || s.width > loosest.width) {
				loosest = &columns[i]
			}
		}
		if loosest == nil {
			break
		}
		loosest.width--
	}
	return excess
}

func sideBySide(columns []printedColumn, gap string, atBottom bool, linesOf func(printedColumn) []string) []string {
	cells, height := make([][]string, len(columns)), 0
	for i, s := range columns {
		cells[i] = linesOf(s)
		height = max(height, len(cells[i]))
	}
	lines := make([]string, height)
	for i, s := range columns {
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

// bracketed returns the sign in brackets, so that it is not read as a unit.
func (m Mark) bracketed() string {
	if m.Sign == "" {
		return ""
	}
	return "[" + m.Sign + "]"
}
