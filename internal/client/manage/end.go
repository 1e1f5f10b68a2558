package manage

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// agreesWith says whether the end in a job's history is the true one. The cluster may have started another attempt
// since, or may have failed a job whose master could not report its success.
func (s appStatus) agreesWith(end *history.Event) bool {
	return end != nil && end.Attempt >= s.attempt && (s.presumed || end.Result.IsFailure() == s.result.IsFailure())
}

// finalize returns the end of a job that its cluster has finished. It also does what a killed master has left undone:
// it records the end, and removes the staged files. Recorded is the end in the history, if there is one, and last is
// the position of the history's latest event.
func (j *Job) finalize(
	ctx context.Context, final appStatus, recorded *history.Event, last history.Position,
) (_ history.Event, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	end := history.Event{Time: final.finished, Kind: history.JobEnded, Result: final.result, Text: final.diagnostics}
	end.Job = j.description() // the history may not even have the job's start
	if end.Time.IsZero() {
		end.Time = time.Now()
	}
	if final.agreesWith(recorded) {
		end = *recorded
	} else {
		end.Host = j.masterHost(ctx)
		if recorded != nil && recorded.Attempt >= final.attempt {
			end.Feeds = recorded.Feeds
		} else {
			end.Feeds = j.storedFeeds(ctx)
		}
		j.explainMemoryKill(&end)
		explainWrongArchitecture(&end)
		err = eventlog.WriteEnd(ctx, j.store, j.history, later(last, history.Position{Attempt: final.attempt}), end)
	}
	if j.manifest != nil {
		_ = j.store.RemoveAll(ctx, j.folder) // what is left expires, and the job's result matters more
	}
	return end, err
}

// explainMemoryKill adds advice if YARN has killed a master for the memory of the tasks in the master's container.
func (j *Job) explainMemoryKill(end *history.Event) {
	if j.manifest != nil && j.manifest.Spec.Hosted().InMaster && strings.Contains(end.Text, "memory limit") {
		end.Text, _, _ = strings.Cut(end.Text, "\nDump of the process-tree")
		end.Advice = "The ps tasks share the master's container (treadle.ps.in-am), " +
			"and YARN kills it as a whole. Raise tony.ps.memory."
	}
}

// explainWrongArchitecture replaces YARN's page of diagnostics for a master that its node could not run.
func explainWrongArchitecture(end *history.Event) {
	if advice := jobspec.AdviseOnArchitecture(end.Text); advice != "" {
		end.Text = "the application master's node cannot execute Treadle's binary"
		end.Advice = advice
	}
}

// masterHost is empty if no master has started. It goes by the published address, because a master that died early
// has written no history.
func (j *Job) masterHost(ctx context.Context) string {
	if j.manifest == nil {
		return ""
	}
	address, _ := j.manifest.PublishedAddress(ctx, j.store) // without one, no task was started
	host, _, _ := net.SplitHostPort(address)
	return host
}
