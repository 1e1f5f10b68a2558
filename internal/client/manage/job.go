// Package manage finds, follows, describes, stops and kills the jobs that have been submitted. A [Finder] turns an id
// into a [Job], whose methods are the commands: Status, Logs, Stop and Kill, and Follow for `treadle submit`.
//
// There are three sources of news about a job. The master has the latest events, while it can be reached. The history
// has the same events a little later. The cluster has the last word on whether the job has ended, and how. Following a
// job (follower.go) polls the cluster, and reads events from the best source that there is:
//
//	           ┌───────────── the master is lost, and YARN tries again ───────────┐
//	           ▼                                                                  │
//	┌─ waiting ─────────┐    ┌─ running ──────────────────────────────────────────┴──┐    ┌─ ended ────────────────┐
//	│ say why, after    │───►│ long-poll the master ◄──► read the history, once the  │───►│ read the rest; record  │
//	│ 2 seconds         │    │                           master is silent for 10 s   │    │ the end if no master   │
//	└─────────┬─────────┘    └───────────────────────────────────────────────────────┘    │ did; remove the staged │
//	          └───────────────────────── killed, or failed to start ─────────────────────►│ files                  │
//	                                                                                      └────────────────────────┘
package manage

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// answerTimeout bounds a question that has another source to fall back on.
	answerTimeout  = 10 * time.Second
	cleanupTimeout = 30 * time.Second
)

// A Job is a job that has been submitted.
type Job struct {
	id string
	// folder is the job's staging folder, and history is the folder of its history.
	folder, history string
	store           *storage.Store
	cluster         Cluster
	// manifest and master are nil once the staged files have gone.
	manifest *jobmanifest.Manifest
	master   *control.Client
	// location is set if a Finder has found the job.
	location location
}

// New returns the job that has been submitted to a cluster.
func New(manifest *jobmanifest.Manifest, store *storage.Store, cluster Cluster) (*Job, error) {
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

// Close drops the connection to the master. The job itself runs on.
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

// An eventReader reads all of the history in a folder, or only its start and its end.
type eventReader func(ctx context.Context, store *storage.Store, folder string) ([]history.Event, error)

// storedEvents reads the job's history, and takes a missing history for an empty one.
func (j *Job) storedEvents(ctx context.Context, read eventReader) ([]history.Event, error) {
	events, err := read(ctx, j.store, j.history)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return events, err
}

// latestFeeds returns the accounts of a job that has not ended. It asks the master only if that has just answered,
// since a second wait for a silent master would gain nothing.
func (j *Job) latestFeeds(ctx context.Context, hasAnswered bool) []account.Feed {
	if hasAnswered {
		callCtx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		feeds, err := call(callCtx, j, control.Accounts, control.Nothing{})
		if err == nil {
			return feeds
		}
	}
	return j.storedFeeds(ctx)
}

func (j *Job) storedFeeds(ctx context.Context) []account.Feed {
	feeds, _ := eventlog.LoadFeeds(ctx, j.store, j.history) // damaged samples must not hide the job's state
	return feeds
}

// pageURL returns the URL of a running job's page, or "" if there is none.
func (j *Job) pageURL(ctx context.Context, current appStatus) string {
	if j.manifest == nil || !j.manifest.Local {
		return current.page
	}
	address, err := j.manifest.PublishedAddress(ctx, j.store)
	if err != nil {
		return ""
	}
	return "http://" + address + j.manifest.Key.PagePath()
}

// boardURL returns the URL of the job's TensorBoard. It is empty without an address, or once the staged files have
// gone.
func (j *Job) boardURL(address string) string {
	if j.manifest == nil {
		return ""
	}
	return j.manifest.Key.BoardURL(address)
}

// description returns the job as its manifest describes it, or nil once the staged files have gone.
func (j *Job) description() *history.Job {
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
