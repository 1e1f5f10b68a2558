package logs

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func serveLog(t *testing.T, key control.Key, attempt int) (*control.Server, *eventlog.Log) {
	server, log := must(control.Listen(t.Context(), key, "localhost", jobspec.PortRange{})), eventlog.NewLog(attempt)
	control.Handle(server, control.Reregister, func(context.Context, control.ResyncState) (int, error) {
		return attempt, nil
	})
	control.HandleRunners(server, attempt, control.Print,
		func(_ context.Context, _ control.Runner, lines control.Lines) (history.Position, control.Receipt, error) {
			if lines.Attempt == attempt {
				log.Append(lines.Events...)
			}
			return log.End(), control.Receipt{}, nil
		})
	go func() { _ = server.Serve() }()
	t.Cleanup(server.Close)
	return server, log
}

func TestTheNextMasterGetsTheLinesThatAreNotInTheHistory(t *testing.T) {
	key, runner := control.NewKey(), control.Runner{Task: jobspec.TaskID{Type: jobspec.Worker}}
	first, firstLog := serveLog(t, key, 1)
	next, nextLog := serveLog(t, key, 2)
	client := must(control.NewClient(control.ClientConfig{
		Key: key, Address: first.Address(), RetryTimeout: time.Minute, Locate: func(context.Context) (string, error) {
			return next.Address(), nil
		},
	}))
	defer client.Close()
	box := NewOutbox(runner)
	go func() { _ = box.Send(t.Context(), control.NewSession(client, runner), true) }()
	say := func(lines string) {
		box.Print(history.Stdout, lines)
		<-box.Flush()
	}
	say("stored")
	box.NoteArchived(firstLog.End())
	say("seen\nseen")
	first.Close()
	say("unseen")

	var duplicates history.Deduplicator
	read := func(log *eventlog.Log, withDuplicates bool) (texts []string) {
		for _, event := range must(log.After(t.Context(), history.Position{}, 1<<20)) {
			if withDuplicates || !duplicates.IsDuplicate(&event) {
				texts = append(texts, event.Text)
			}
		}
		return texts
	}
	if got := read(nextLog, true); !slices.Equal(got, []string{"seen", "seen", "unseen"}) {
		t.Errorf("the next master has %q", got)
	}
	if got := append(read(firstLog, false), read(nextLog, false)...); !slices.Equal(got,
		[]string{"stored", "seen", "seen", "unseen"}) {
		t.Errorf("a follower of both sees %q", got)
	}
}
