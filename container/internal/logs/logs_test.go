package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOutputIsLoggedWholeAndPassedOnByLines(t *testing.T) {
	logs, box := t.TempDir(), NewOutbox(control.Runner{})
	output := must(StartCapture(box, CaptureConfig{Dir: logs, StderrLines: 2, IsPreprocessing: true}))
	written := "one\r\n10%\r100%\n\n" + strings.Repeat("x", maxLineBytes+1) + "\nno end"
	must(output.Stdout.WriteString(written))
	must(output.Stderr.WriteString("banner\nTraceback\nValueError\n"))
	output.Finish()
	if !slices.Equal(output.stderrTail.lines(), []string{"Traceback", "ValueError"}) {
		t.Errorf("stderr ends with %q", output.stderrTail.lines())
	}
	var lines []string
	for events, _ := box.take(); len(events) > 0; events = events[1:] {
		if events[0].Stream == history.Stdout {
			lines = append(lines, events[0].Text)
		}
	}
	if !slices.Equal(lines, []string{"one", "100%", "", strings.Repeat("x", maxLineBytes), "x", "no end"}) {
		t.Errorf("got %.20q", lines)
	}
	if string(must(os.ReadFile(filepath.Join(logs, "execution.out")))) != written {
		t.Error("the log differs from what was written")
	}
}

func TestALineWithoutAnEndIsShownWhileTheTaskRuns(t *testing.T) {
	box := NewOutbox(control.Runner{})
	output := must(StartCapture(box, CaptureConfig{Dir: t.TempDir()}))
	defer output.Finish()
	must(output.Stdout.WriteString("loading...\xe2\x82"))
	<-box.wake
	if events, _ := box.take(); len(events) != 1 || events[0].Text != "loading..." {
		t.Errorf("got %v", events)
	}
}

func TestAnOutboxThatNobodyEmptiesKeepsTheNewest(t *testing.T) {
	box := NewOutbox(control.Runner{})
	for i := range 40 {
		box.Print(history.Stdout, fmt.Sprint(i, strings.Repeat(" ", 1<<20)))
	}
	events, _ := box.take()
	if !strings.Contains(events[0].Text, "25 lines came too fast") || !strings.HasPrefix(events[1].Text, "25 ") {
		t.Errorf("got %.40q, then %.4q", events[0].Text, events[1].Text)
	}
}

func TestTheTailKeepsTheEndOfATracebackThatNoiseHasFollowed(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File a\n    f()\n  File b\n    g()\n"
	last := tail{limit: 3}
	last.add(traceback + "ValueError: real\nnoise")
	if diff := cmp.Diff([]string{"    g()", "ValueError: real", "noise"}, last.lines()); diff != "" {
		t.Error(diff)
	}
	last.add("Exception ignored in: <function>\n" + traceback + "TypeError: at exit")
	if diff := cmp.Diff([]string{
		"    f()", "  File b", "    g()", "ValueError: real", "…", "  File b", "    g()", "TypeError: at exit",
	}, last.lines()); diff != "" {
		t.Error(diff)
	}
}

func TestSkippingToTheEndKeepsWarnings(t *testing.T) {
	box := NewOutbox(control.Runner{})
	box.Warn("kept")
	for i := range 9 {
		box.Print(history.Stdout, fmt.Sprint(i, strings.Repeat(" ", 50<<10)))
	}
	box.SkipToEnd()
	var texts []string
	for events, _ := box.take(); len(events) > 0; events = events[1:] {
		texts = append(texts, strings.TrimSpace(events[0].Text))
	}
	if diff := cmp.Diff([]string{"(7 lines came too fast to be passed on)", "kept", "7", "8"}, texts); diff != "" {
		t.Error(diff)
	}
}
