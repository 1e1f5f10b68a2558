package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const usesNoRetry = "this uses up no retry"

// A halt is the stopping of all tasks, for a restart or for the job's end. Its failure field holds the job's result,
// which may also be a success. A snapshot keeps its exported fields.
type halt struct {
	failure
	Began time.Time
	// Provisional says that the failure is a task's exit, which may prove to be a symptom of a peer's loss.
	Provisional bool
	// Final says that no restart will follow.
	Final     bool
	explained bool
}

func (m *Machine) haltFor(f failure) {
	m.halt = &halt{failure: f, Began: m.now, Provisional: f.Exit != nil, Final: m.spec.Retries == 0}
	m.changed = true
}

// abort ends the job even if it has retries left. If a failure is already ending the job, that stays the result.
func (m *Machine) abort(result history.Result, format string, args ...any) {
	if m.halt == nil || !m.halt.Final && m.retries < m.spec.Retries {
		m.haltFor(failure{Event: history.Event{Result: result, Text: fmt.Sprintf(format, args...)}})
	}
	m.halt.Final = true
	m.changed = true
}

// advanceHalt stops the tasks. Once they have stopped, it restarts the gang or finishes the job.
func (m *Machine) advanceHalt() {
	// Sidecars and idle containers are kept while a restart is possible.
	mustStop := func(t *task) bool { return t.isRunning() && (m.halt.Final || !t.isSidecar()) }
	m.each(mustStop, func(t *task) { m.stop(t, nil) })
	if m.halt.Final {
		m.each(func(t *task) bool { return t.phase != running && t.phase != ended }, func(t *task) {
			if t.container != "" && t.result == "" {
				m.recordEnd(t, history.Event{Result: history.Stopped, Text: "it had not started"})
			}
			m.endTask(t)
		})
	}
	switch interrupted := m.halt.Loss.isInterruption(); {
	case m.any(mustStop):
	case m.halt.Final:
		m.finish()
	case interrupted && m.interruptions < m.spec.MaxInterruptions:
		m.interruptions++
		m.restartGang(usesNoRetry)
	case !interrupted && m.retries < m.spec.Retries:
		m.retries++
		m.restartGang(fmt.Sprintf("retry %d of %d", m.retries, m.spec.Retries))
	default:
		m.halt.Final = true
		m.changed = true
	}
}

// restartGang starts the current stage again, but not the tracked tasks of earlier stages, which have done their
// work. Budget tells the user what the restart has used up.
func (m *Machine) restartGang(budget string) {
	f := m.halt.failure
	cause, _, _ := strings.Cut(f.Text, "\n")
	m.record(history.Restarted, history.Event{
		Text: fmt.Sprintf("starting all tasks again (%s), because %s", budget, cause), Exit: f.Exit, Blames: f.Task,
	})
	m.halt = nil
	m.firstTolerated = nil
	m.stalled = false
	m.explainedChief = false
	m.gangRestarts++
	m.emit(ResetFeeds{})
	m.noteRestart(f)
	m.countNodeFailure(f)
	m.each(func(t *task) bool { return t.phase != laterStage && t.phase != running }, func(t *task) {
		if t.phase == ended && (t.isSidecar() || t.kind.Stage < m.stage && t.kind.Role == jobspec.Tracked) {
			m.removeMember(t)
			return
		}
		m.prepareRestart(t)
		if m.spec.IsChief(t.id) {
			m.chiefSucceeded = time.Time{}
		}
	})
	m.beginAssembly()
}

func (m *Machine) finish() {
	m.finished = true
	end := m.halt.Event
	end.Advice = m.adviseAtEnd(end)
	m.record(history.JobEnded, end)
	m.emit(FinishOf(end))
}

// FinishOf returns what the cluster is told of a job's end.
func FinishOf(end history.Event) Finish {
	lines := append([]string{end.Text}, end.DescribeMissing()...)
	if end.Exit != nil {
		lines = append(lines, end.Exit.Stderr...)
	}
	return Finish{end.Result, strings.TrimSpace(strings.Join(append(lines, end.Advice), "\n"))}
}

// WithShortfalls adds to a job's end what its results lack. Such a job has not succeeded, though all
// its tasks may have: it has failed, unless it was asked to stop.
func WithShortfalls(end history.Event, shortfalls []partcount.Shortfall, wasAskedToStop bool) history.Event {
	end.Shortfalls = shortfalls
	if len(shortfalls) == 0 || end.Result != history.Succeeded {
		return end
	}
	end.Result = history.Failed
	end.Text = "its results are incomplete"
	if wasAskedToStop {
		end.Result = history.Stopped
	}
	if missing := partcount.MissingParts(shortfalls); missing > 0 {
		end.Text += ", with " + plural.Count(missing, "part") + " missing"
	}
	return end
}

// WithAccounts adds to a job's end the final accounts of its feeds. A job has not succeeded if a failure has kept rows
// from every worker, unless it was asked to stop. It comes after [WithShortfalls], whose reason takes precedence.
func WithAccounts(end history.Event, feeds []account.Feed, wasAskedToStop bool) history.Event {
	end.Feeds = feeds
	// When a task fails the job, the others are stopped, which their feeds cannot tell from failing.
	if end.Result == history.Failed && len(end.Shortfalls) == 0 {
		end.Feeds = account.Blame(feeds, "the job failed")
	} else if end.Result == history.Killed {
		end.Feeds = account.Blame(feeds, "the job was killed")
	}
	losses := account.DescribeLosses(feeds)
	if len(losses) > 0 && end.Result == history.Succeeded && !wasAskedToStop {
		end.Result = history.Failed
		end.Text = strings.Join(losses, "\n")
	}
	return end
}
