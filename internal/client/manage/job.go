// Package manage finds, follows, describes, stops and kills the jobs that have been submitted.
//
// A running job is asked through its application master, and any other through its history. Its
// cluster has the last word on whether it has ended, and how.
package manage

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// answerTimeout bounds a question that has another source to fall back on.
	answerTimeout  = 10 * time.Second
	cleanupTimeout = 30 * time.Second
)

// A Cluster runs one job's application master.
type Cluster interface {
	standing(ctx context.Context) (standing, error)
	// kill gives the tasks no grace.
	kill(ctx context.Context, reason string) error
}

// A standing is what a cluster knows of a job.
type standing struct {
	running bool
	attempt int
	// result is empty until the job has ended. A presumed one yields to the job's history.
	result   history.Result
	presumed bool
	// diagnostics say why the job waits, or why it ended.
	diagnostics string

	// page leads through YARN's proxy.
	page string

	name, user, queue   string
	submitted, finished time.Time
}

// A Job is one that has been submitted.
type Job struct {
	id string
	// folder holds its staged files, and history its events.
	folder, history string
	store           *storage.Store
	cluster         Cluster
	// manifest and master are nil once the staged files have gone.
	manifest *staging.Manifest
	master   *control.Client
	// place is set if a Finder has found it.
	place place
}

// New returns the job that a cluster has been given.
func New(manifest *staging.Manifest, store *storage.Store, cluster Cluster) (*Job, error) {
	master, err := manifest.NewClient(store, "", 0)
	return &Job{
		id:       manifest.ID,
		folder:   manifest.Folder,
		history:  manifest.History,
		store:    store,
		cluster:  cluster,
		manifest: manifest,
		master:   master,
	}, err
}

// Close leaves the job as it is.
func (j *Job) Close() {
	if j.master != nil {
		j.master.Close()
	}
}

var errNoMaster = errors.New("cannot reach the application master without the job's staging folder")

func call[Request, Response any](
	ctx context.Context, j *Job, endpoint control.Endpoint[Request, Response], request Request,
) (none Response, _ error) {
	if j.master == nil {
		return none, errNoMaster
	}
	return control.Call(ctx, j.master, endpoint, request)
}

// storedEvents takes a missing history for an empty one.
func (j *Job) storedEvents(
	ctx context.Context, read func(context.Context, *storage.Store, string) ([]history.Event, error),
) ([]history.Event, error) {
	events, err := read(ctx, j.store, j.history)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return events, err
}

// accepts says whether a recorded end is the true one. The cluster may have started another attempt
// since, or failed a job whose master could not report its success.
func (s standing) accepts(end *history.Event) bool {
	return end != nil && end.Attempt >= s.attempt && (s.presumed || end.Result.IsFailure() == s.result.IsFailure())
}

// settle returns the end of a job that its cluster is done with, and does what a master that was
// killed has left undone. Recorded is the history's end, if any, and last its latest event.
func (j *Job) settle(
	ctx context.Context, final standing, recorded *history.Event, last history.Position,
) (_ history.Event, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	end := history.Event{Time: final.finished, Kind: history.JobEnded, Result: final.result, Text: final.diagnostics}
	end.Job = j.planned() // the history may not even have the job's start
	if end.Time.IsZero() {
		end.Time = time.Now()
	}
	if final.accepts(recorded) {
		end = *recorded
	} else {
		end.Host = j.masterHost(ctx)
		j.explainMemoryKill(&end)
		explainWrongArchitecture(&end)
		err = history.Conclude(ctx, j.store, j.history, later(last, history.Position{Attempt: final.attempt}), end)
	}
	if j.manifest != nil {
		_ = j.store.RemoveAll(ctx, j.folder) // what is left expires, and the job's result matters more
	}
	return end, err
}

// explainMemoryKill is for a master that YARN has killed for what the tasks in its container did.
func (j *Job) explainMemoryKill(end *history.Event) {
	if j.manifest != nil && j.manifest.Spec.Hosted().InMaster && strings.Contains(end.Text, "memory limit") {
		end.Text, _, _ = strings.Cut(end.Text, "\nDump of the process-tree")
		end.Advice = "The ps tasks share the master's container (treadle.ps.in-am), and YARN kills it as a whole. Raise tony.ps.memory."
	}
}

// explainWrongArchitecture replaces YARN's page of diagnostics for a master that its node could not run.
func explainWrongArchitecture(end *history.Event) {
	if advice := jobspec.AdviseOnArchitecture(end.Text); advice != "" {
		end.Text, end.Advice = "the application master's node cannot execute Treadle's binary", advice
	}
}

// masterHost is empty if no master has started. One that soon died is not in the history.
func (j *Job) masterHost(ctx context.Context) string {
	if j.manifest == nil {
		return ""
	}
	address, _ := j.manifest.PublishedAddress(ctx, j.store) // without one, no task was started
	host, _, _ := net.SplitHostPort(address)
	return host
}

// page is the URL of a running job's, or empty.
func (j *Job) page(ctx context.Context, current standing) string {
	if j.manifest == nil || !j.manifest.Local {
		return current.page
	}
	address, err := j.manifest.PublishedAddress(ctx, j.store)
	if err != nil {
		return ""
	}
	return "http://" + address + j.manifest.Key.PagePath()
}

// boardURL is empty without an address, or once the staged files have gone.
func (j *Job) boardURL(address string) string {
	if j.manifest == nil {
		return ""
	}
	return j.manifest.Key.BoardURL(address)
}

// planned is nil once the staged files have gone.
func (j *Job) planned() *history.Job {
	if j.manifest == nil {
		return nil
	}
	return j.manifest.Describe()
}

func later(a, b history.Position) history.Position {
	if a.Before(b) {
		return b
	}
	return a
}

const quickPoll, slowPoll = 5 * time.Millisecond, time.Second

// A pace spaces polls so that they add a few percent to a wait of any length.
type pace struct{ since time.Time }

func newPace() pace { return pace{time.Now()} }

func (p pace) wait(ctx context.Context) error {
	select {
	case <-time.After(min(quickPoll+time.Since(p.since)/32, slowPoll)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
