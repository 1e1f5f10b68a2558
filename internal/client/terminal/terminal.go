package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// These kinds are the client's own, and are shown whichever tasks are wanted.
const remark, gap history.Kind = "remark", "gap"

// A Terminal puts events into words. Write errors are ignored, so that a closed pipe does not end
// a job. It is safe for concurrent use.
type Terminal struct {
	stdout, taskStderr, stderr io.Writer
	// wants is nil if every event is wanted.
	wants func(jobspec.TaskID) bool

	mu sync.Mutex
	// summarised keeps the summary last.
	summarised bool
}

// NewTerminal sends tasks' standard output to stdout, and all else to stderr.
func NewTerminal(stdout, stderr io.Writer) *Terminal {
	return &Terminal{stdout: stdout, taskStderr: stderr, stderr: stderr}
}

// Sayf shows a message of the client's own.
func (t *Terminal) Sayf(format string, args ...any) {
	t.show([]history.Event{{Kind: remark, Text: strings.TrimSpace(fmt.Sprintf(format, args...))}})
}

func (t *Terminal) show(events []history.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.summarised {
		return
	}
	// One buffer serves both streams in turn, which keeps their order.
	current, buffer := t.stderr, bufio.NewWriter(t.stderr)
	for _, event := range events {
		if t.wants != nil && event.Kind != remark && event.Kind != gap && !t.wants(event.Task) {
			continue
		}
		stream := t.stderr
		if event.Stream == history.Stdout {
			stream = t.stdout
		} else if event.Kind == history.Output {
			stream = t.taskStderr
		}
		if stream != current {
			_ = buffer.Flush()
			buffer.Reset(stream)
			current = stream
		}
		if event.Kind == history.Output {
			_, _ = fmt.Fprintf(buffer, "[%s] %s\n", event.Task, event.Text)
		} else if message := describe(event); message != "" {
			_, _ = fmt.Fprintf(buffer, "treadle: %s\n", message)
		}
	}
	_ = buffer.Flush()
}

func (t *Terminal) summarise(summary string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.summarised = true
	_, _ = fmt.Fprintf(t.stderr, "treadle: %s\n", summary)
}

func describe(event history.Event) string {
	switch event.Kind {
	case history.JobStarted:
		if event.Attempt > 1 {
			return fmt.Sprintf("warning: the application master was lost; attempt %d, on %s, takes over",
				event.Attempt, event.Host)
		}
		return "the application master is running on " + event.Host
	case history.TaskAllocated:
		return fmt.Sprintf("%s got %s on %s (%s)", event.Task, event.Container, event.Host, event.Resources)
	case history.TaskStarted:
		message := fmt.Sprintf("%s started at %s", event.Task, event.Address)
		if event.Restarts > 0 {
			message += fmt.Sprintf(" (restart %d)", event.Restarts)
		}
		return message
	case history.TaskEnded:
		message := fmt.Sprintf("%s %s", event.Task, event.Result)
		if cause, _, _ := strings.Cut(event.Text, "\n"); cause != "" {
			message += ": " + cause
		}
		return message
	case history.Stacks:
		return fmt.Sprintf("the stacks of %s:\n  %s", event.Task, indent(event.Text))
	case history.Warning:
		if event.Task.Type != "" {
			return fmt.Sprintf("warning: %s: %s", event.Task, event.Text)
		}
		return "warning: " + event.Text
	case history.Notice, history.Restarted, history.Stopping, remark, gap:
		return event.Text
	default:
		return ""
	}
}

func indent(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") }

func verb(result history.Result) string {
	if result == history.Killed || result == history.Stopped {
		return "was " + string(result)
	}
	return string(result)
}

// describeEarlierEnd is for a command that has come too late.
func describeEarlierEnd(id string, end history.Event) string {
	text := fmt.Sprintf("%s has already ended: it %s", id, verb(end.Result))
	return strings.Join(append([]string{text}, end.DescribeShortfalls()...), "\n  ")
}

// summary leads with the first failure. Elapsed is zero if it is not known.
func summary(id string, end history.Event, elapsed time.Duration) string {
	text := id + " " + verb(end.Result)
	if elapsed > 0 {
		text += " after " + elapsed.Round(100*time.Millisecond).String()
	}
	if end.Result != history.Succeeded && end.Text != "" {
		text += ": " + indent(end.Text)
	}
	for _, line := range end.DescribeShortfalls() {
		text += "\n  " + line
	}
	if end.Exit != nil && len(end.Exit.Stderr) > 0 {
		text += fmt.Sprintf("\nThe last %s of its stderr:\n  %s",
			plural.Count(len(end.Exit.Stderr), "line"), strings.Join(end.Exit.Stderr, "\n  "))
	}
	if end.Advice != "" {
		text += "\nAdvice: " + indent(end.Advice)
	}
	return text
}
