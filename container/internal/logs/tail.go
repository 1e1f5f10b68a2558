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
	// traceback ends with an exception's line, after which came so many more.
	traceback   []string
	after       int
	inTraceback bool
}

func (t *tail) add(lines string) {
	for line := range strings.SplitSeq(lines, "\n") {
		ignored := len(t.last) > 0 && strings.HasPrefix(t.last[len(t.last)-1], "Exception ignored")
		t.last, t.after = append(t.last[max(0, len(t.last)-max(t.limit, tracebackEnd)):], line), t.after+1
		switch {
		case line == "Traceback (most recent call last):":
			t.inTraceback = !ignored
		case t.inTraceback && line != "" && line[0] != ' ':
			t.traceback, t.after, t.inTraceback = slices.Clone(t.last[max(0, len(t.last)-tracebackEnd):]), 0, false
		}
	}
}

func (t *tail) lines() []string {
	quoted := slices.Clone(t.last[max(0, len(t.last)-t.limit):])
	if t.limit > 0 && t.traceback != nil && t.after >= t.limit {
		quoted = slices.Concat(t.traceback, []string{"…"}, quoted)
	}
	for i, line := range quoted {
		quoted[i] = shorten(visibleText(line), maxQuotedBytes)
	}
	return quoted
}

func shorten(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}
