// Package am is the application master: it gets containers, starts a runner in each, and sees the
// job to its end.
//
// Every decision is the state machine's, in internal/job. One goroutine feeds it events from the
// control channel and from a back end, YARN or this machine, and carries out its actions.
package am

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/job/redact"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	finishTimeout = 2 * time.Minute
	// inheritTimeout keeps the page's past from holding up an adoption.
	inheritTimeout = 10 * time.Second
	// With many tasks the heap is mostly their connections, which Go's default would double.
	manyTasks, thriftyGCPercent = 200, 35
)

// A backend provides containers. Its methods do not wait, and its news comes as events.
type backend interface {
	// start makes the master known, and returns once containers can be asked for.
	start(ctx context.Context, server *control.Server) error
	request(job.Request)
	withdraw(job.Withdraw)
	avoid(job.Avoid)
	launch(container string, task jobspec.TaskID, args []string)
	release(container string)
	forget(container string)
	// finish may wait. After it no container runs for long.
	finish(ctx context.Context, finish job.Finish) error
}

type master struct {
	manifest *staging.Manifest
	store    *storage.Store
	logger   *zap.Logger
	attempt  int
	backend  backend
	server   *control.Server
	log      *eventlog.Log
	series   history.Series
	archiver *eventlog.Archiver
	// earlier has the events of the attempts before this one, but for output.
	earlier []history.Event
	// keeper is nil for a job that cannot be adopted.
	keeper   *snapshot.Keeper
	shelf    *snapshot.Shelf
	rollCall rollCall

	// turn is held while the machine's actions lag behind its state.
	turn    sync.Mutex
	machine *job.Machine

	events chan job.Event
	// stopped is closed when events are no longer taken.
	stopped chan struct{}

	startedUp sync.Once
	mailboxes mailboxes
	viewers   viewers
	// board holds TensorBoard's address.
	board atomic.Value
	feeds *feeds
}

// Run is the master of the job that is staged in the working directory. When ctx ends, a local job
// is killed, and a job on YARN is left for YARN to retry or to end.
func Run(ctx context.Context, logger *zap.Logger) error {
	manifest, err := staging.Load(".")
	if err != nil {
		return err
	}
	if err := storage.AdoptCloudSettings(manifest.Spec.Env); err != nil {
		return err
	}
	m := newMaster(manifest, logger)
	defer m.store.Close() //nolint:errcheck // every file has been closed
	if !manifest.Local {
		m.store.AwaitNameNodes()
	}
	ctx, resign := context.WithCancelCause(ctx)
	defer resign(nil)
	if manifest.Local {
		m.backend = newLocalBackend(manifest, m.store, m.post)
	} else if m.backend, m.attempt, err = newYARNBackend(manifest, m.store, m.post, resign); err != nil {
		return err
	}
	return m.run(ctx)
}

func newMaster(manifest *staging.Manifest, logger *zap.Logger) *master {
	m := &master{
		manifest: manifest, store: manifest.OpenStore(), logger: logger, attempt: 1,
		events: make(chan job.Event, 256), stopped: make(chan struct{}),
		rollCall: rollCall{make(chan control.Testimony), make(chan struct{})},
	}
	m.feeds = newFeeds(manifest, m.store, m.warn)
	return m
}

func (m *master) run(ctx context.Context) (err error) {
	manifest := m.manifest
	if manifest.Spec.Size() >= manyTasks {
		debug.SetGCPercent(thriftyGCPercent)
	}
	m.log = eventlog.NewLog(m.attempt)
	if secrets := manifest.Spec.Secrets; len(secrets) > 0 {
		m.log.Hide(redact.Values(secrets...))
	}
	m.archiver = eventlog.NewArchiver(m.log, &m.series, m.store, manifest.History, manifest.Spec.HistoryLogMB<<20)
	if m.attempt > 1 {
		m.inheritHistory(ctx)
	}
	if manifest.IsAdoptable() {
		m.keeper, m.shelf = snapshot.NewKeeper(m.attempt), snapshot.NewShelf(m.store, manifest.Folder, m.attempt)
	}
	m.server, err = control.Listen(ctx, manifest.Key, os.Getenv("NM_HOST"), manifest.Spec.ControlPorts)
	if err != nil {
		return err
	}
	defer m.server.Close()
	m.server.Page = m.newPage()
	m.route()
	m.keepTokens(ctx)
	go func() {
		if err := m.server.Serve(); err != nil {
			m.post(job.Abort{Result: history.Failed, Reason: "the control port failed: " + err.Error()})
		}
	}()
	if err := manifest.PublishAddress(ctx, m.store, m.server.Address()); err != nil {
		return err
	}
	if m.isStopRequested(ctx) {
		m.post(job.Stop{}) // ahead of every grant
	}
	// The back end outlives ctx, to see a killed job to its end.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWorking()
	if err := m.backend.start(working, m.server); err != nil {
		return err
	}
	go manifest.KeepAlive(working, m.store)
	go m.watchForStop(working)
	return m.runJob(ctx)
}

func (m *master) post(event job.Event) {
	select {
	case m.events <- event:
	case <-m.stopped:
	}
}

func (m *master) runJob(ctx context.Context) error {
	m.recordStart()
	archiving, stopArchiving := context.WithCancel(ctx)
	archived := make(chan struct{})
	go func() {
		defer close(archived)
		warned := false
		m.archiver.Run(archiving, func(err error) {
			m.logger.Warn("cannot write history", zap.Error(err))
			if !warned {
				warned = true
				m.warn("the job's history is behind: " + err.Error())
			}
		})
	}()

	finish, finished := m.loop(ctx)
	close(m.stopped)
	stopArchiving()
	<-archived

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err := m.archiver.Flush(ending); err != nil {
		m.logger.Error("cannot write history", zap.Error(err))
	}
	if !finished {
		return fmt.Errorf("the application master has to leave before the job's end: %w", context.Cause(ctx))
	}
	m.viewers.showEnd()
	// Until the cluster has the result it may start another attempt, which needs the staged files.
	if err := m.backend.finish(ending, finish); err != nil {
		return err
	}
	if err := m.store.RemoveAll(ending, m.manifest.Folder); err != nil {
		m.logger.Warn("cannot remove the job's staging folder", zap.Error(err))
	}
	if m.manifest.Local && finish.Result.IsFailure() {
		return errors.New(finish.Reason) // the exit code is all that a local cluster has for a result
	}
	return nil
}

func (m *master) inheritHistory(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, inheritTimeout)
	defer cancel()
	var err error
	m.earlier, err = m.archiver.Inherit(ctx)
	if err != nil {
		m.logger.Warn("cannot read the history of earlier attempts", zap.Error(err))
	}
}

func (m *master) recordStart() {
	started := history.Event{
		Time: time.Now(), Kind: history.JobStarted, Host: m.server.Host, Job: m.manifest.Describe(),
	}
	if accepted, err := strconv.ParseInt(os.Getenv("APP_SUBMIT_TIME_ENV"), 10, 64); err == nil && !m.manifest.Local {
		started.Job.Accepted = time.UnixMilli(accepted)
	}
	m.record(started)
}

func (m *master) warn(message string) {
	m.record(history.Event{Time: time.Now(), Kind: history.Warning, Text: message})
}

func (m *master) record(event history.Event) {
	m.logger.Info(string(event.Kind), zap.Any("event", event))
	if event.Task.Type == jobspec.TensorBoard && event.Kind != history.TaskReady {
		m.board.Store(event.BoardAddress())
	}
	m.log.Append(event)
}
