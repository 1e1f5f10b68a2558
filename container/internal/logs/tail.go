package logs

import (
	"slices"
	"strings"
)

const (
	// maxQuotedBytes keeps a failure's lines within what YARN stores of diagnostics.
	maxQuotedBytes = 2000
	// tracebackEnd is an exception's line, and those of the frame that raised it.
	tracebackEnd = 4
)

// A tail keeps the last lines of stderr, and the end of the last traceback even if more has followed
// it, as TensorFlow's complaints at shutdown do.
type tail struct {
	limit int
	last  []string
	// traceback ends with an exception's line, and after counts the lines that have come since.
	traceback   []string
	after       int
	inTraceback bool
}

func (t *tail) add(lines string) {
	for line := range strings.SplitSeq(lines, "\n") {
		ignored := len(t.last) > 0 && strings.HasPrefix(t.last[len(t.last)-1], "Exception ignored")
		t.last = append(lastLines(t.last, max(t.limit, tracebackEnd)), line)
		t.after++
		switch {
		case line == "Traceback (most recent call last):":
			t.inTraceback = !ignored
		case t.inTraceback && line != "" && line[0] != ' ':
			t.traceback = slices.Clone(lastLines(t.last, tracebackEnd))
			t.after = 0
			t.inTraceback = false
		}
	}
}

func (t *tail) lines() []string {
	quoted := slices.Clone(lastLines(t.last, t.limit))
	if t.limit > 0 && t.traceback != nil && t.after >= t.limit {
		quoted = slices.Concat(t.traceback, []string{"…"}, quoted)
	}
	for i, line := range quoted {
		quoted[i] = Shorten(visibleText(line), maxQuotedBytes)
	}
	return quoted
}

func lastLines(lines []string, n int) []string { return lines[max(0, len(lines)-n):] }

// Shorten cuts text between characters to at most so many bytes, and marks the cut.
func Shorten(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}
