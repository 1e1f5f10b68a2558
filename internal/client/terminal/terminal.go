// Package terminal puts a job's events, and its end, into words for the user. Start reading at [Printer].
package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

// clientMessage is the kind of the client's own messages, which no history has.
const clientMessage history.Kind = "client-message"

// Message returns a message of the client's own as an event, so that it can be printed in order among a job's events.
// It is printed whichever tasks are wanted.
func Message(text string) history.Event { return history.Event{Kind: clientMessage, Text: text} }

// A Printer writes a job's events. It ignores write errors, so that a closed pipe does not end a job. It is safe for
// concurrent use.
type Printer struct {
	stdout, taskStderr, stderr io.Writer
	// wants is nil if every event is wanted.
	wants func(jobspec.TaskID) bool

	mu sync.Mutex
	// summarised says that the summary has been printed, after which nothing more is.
	summarised bool
}

// NewPrinter returns a Printer that sends tasks' standard output to stdout, and all else to stderr.
func NewPrinter(stdout, stderr io.Writer) *Printer {
	return &Printer{stdout: stdout, taskStderr: stderr, stderr: stderr}
}

// NewLogPrinter returns a Printer that sends both of the tasks' streams to stdout, and all else to stderr. Unless wants
// is nil, it prints only the events of the tasks that wants accepts.
func NewLogPrinter(stdout, stderr io.Writer, wants func(jobspec.TaskID) bool) *Printer {
	return &Printer{stdout: stdout, taskStderr: stdout, stderr: stderr, wants: wants}
}

// Printf prints a message of the client's own.
func (p *Printer) Printf(format string, args ...any) {
	p.PrintEvents([]history.Event{Message(strings.TrimSpace(fmt.Sprintf(format, args...)))})
}

// PrintEvents prints events in order, with nothing between them.
func (p *Printer) PrintEvents(events []history.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.summarised {
		return
	}
	// One buffer serves both streams in turn, which keeps their order.
	current, buffer := p.stderr, bufio.NewWriter(p.stderr)
	for _, event := range events {
		if p.wants != nil && event.Kind != clientMessage && !p.wants(event.Task) {
			continue
		}
		stream := p.stderr
		if event.Stream == history.Stdout {
			stream = p.stdout
		} else if event.Kind == history.Output {
			stream = p.taskStderr
		}
		if stream != current {
			_ = buffer.Flush()
			buffer.Reset(stream)
			current = stream
		}
		if event.Kind == history.Output {
			_, _ = fmt.Fprintf(buffer, "[%s] %s\n", event.Task, event.Text)
		} else if message := Describe(event); message != "" {
			_, _ = fmt.Fprintf(buffer, "treadle: %s\n", message)
		}
	}
	_ = buffer.Flush()
}

// PrintSummary prints the last message, which stays last on the screen. Its [FeedNotes] go before it.
func (p *Printer) PrintSummary(summary string, feeds []account.Feed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.summarised = true
	for _, message := range append(FeedNotes(feeds, summary), summary) {
		_, _ = fmt.Fprintf(p.stderr, "treadle: %s\n", message)
	}
}
