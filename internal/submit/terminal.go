package submit

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
)

// A terminal puts events into words. Write errors are ignored, so that a closed pipe does not end
// a job. It is safe for concurrent use.
type terminal struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	started        time.Time
}

func (t *terminal) sayf(format string, args ...any) {
	t.show([]history.Event{{Kind: history.Notice, Text: strings.TrimSpace(fmt.Sprintf(format, args...))}})
}

func (t *terminal) show(events []history.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// One buffer serves both streams in turn, which keeps their order.
	current, buffer := t.stderr, bufio.NewWriter(t.stderr)
	for _, event := range events {
		stream := t.stderr
		if event.Stream == history.Stdout {
			stream = t.stdout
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

func describe(event history.Event) string {
	switch event.Kind {
	case history.JobStarted:
		if event.Attempt > 1 {
			return fmt.Sprintf("warning: the application master was lost; attempt %d, on %s, starts all tasks again", event.Attempt, event.Host)
		}
		return "the application master is running on " + event.Host
	case history.TaskAllocated:
		return fmt.Sprintf("%s got %s on %s (%s)", event.Task, event.Container, event.Host, event.Resources)
	case history.TaskStarted:
		return fmt.Sprintf("%s started at %s", event.Task, event.Address)
	case history.TaskEnded:
		message := fmt.Sprintf("%s %s", event.Task, event.Result)
		if cause, _, _ := strings.Cut(event.Text, "\n"); cause != "" {
			message += ": " + cause
		}
		return message
	case history.Warning:
		if event.Task.Type != "" {
			return fmt.Sprintf("warning: %s: %s", event.Task, event.Text)
		}
		return "warning: " + event.Text
	case history.Notice:
		return event.Text
	default:
		return ""
	}
}

func (t *terminal) submitted(manifest *staging.Manifest) {
	var tasks []string
	for _, taskType := range manifest.Spec.Types {
		tasks = append(tasks, fmt.Sprintf("%d × %s", taskType.Instances, taskType.Name))
	}
	t.sayf("submitted %s as %s: %s", manifest.ID, manifest.User.Name, strings.Join(tasks, ", "))
}

func (t *terminal) summarise(manifest *staging.Manifest, end history.Event) {
	t.sayf("history is in %s", manifest.History)
	verb := string(end.Result)
	if end.Result == history.Killed {
		verb = "was killed"
	}
	summary := fmt.Sprintf("%s %s after %s", manifest.ID, verb, time.Since(t.started).Round(100*time.Millisecond))
	if end.Result != history.Succeeded && end.Text != "" {
		summary += ": " + strings.ReplaceAll(strings.TrimSpace(end.Text), "\n", "\n  ")
	}
	if end.Exit != nil && len(end.Exit.Stderr) > 0 {
		summary += fmt.Sprintf("\nThe last %s of its stderr:\n  %s", jobspec.Count(len(end.Exit.Stderr), "line"), strings.Join(end.Exit.Stderr, "\n  "))
	}
	t.sayf("%s", summary)
}
