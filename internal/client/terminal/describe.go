package terminal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// Describe puts an event other than output into words. It returns "" for an event that users are not told about.
func Describe(event history.Event) string {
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
	case history.Notice, history.Restarted, history.Stopping, clientMessage:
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

// AlreadyEnded is the answer to a command that has come after the job's end.
func AlreadyEnded(id string, end history.Event) string {
	text := fmt.Sprintf("%s has already ended: it %s", id, verb(end.Result))
	return strings.Join(append([]string{text}, end.DescribeShortfalls()...), "\n  ")
}

// FeedNotes returns the lines that go before a summary, about where the feeds' bytes came from and about rows that came
// again or never came. It leaves out those that the summary has itself.
func FeedNotes(feeds []account.Feed, summary string) []string {
	lines := append(account.DescribeSources(feeds), account.Describe(feeds)...)
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(summary, line) })
}

// Summary describes a job's end, starting with its first failure. Elapsed is zero if it is not known.
func Summary(id string, end history.Event, elapsed time.Duration) string {
	text := id + " " + verb(end.Result)
	if elapsed > 0 {
		text += " after " + elapsed.Round(100*time.Millisecond).String()
	}
	if end.Result != history.Succeeded && end.Text != "" {
		text += ": " + indent(end.Text)
	}
	for _, line := range end.DescribeMissing() {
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
