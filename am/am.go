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
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/job/redact"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	finishTimeout = 2 * time.Minute
	// earlierHistoryTimeout bounds the reading of earlier attempts' history. Only the job's page needs that history,
	// so it must not delay an adoption.
	earlierHistoryTimeout = 10 * time.Second
	// With many tasks the heap is mostly their connections, and Go's default GC target would double it.
	manyTasks, manyTasksGCPercent = 200, 35
)

// A backend provides containers, on YARN or on this machine. Its methods do not wait, except start and finish. It
// reports what happens by posting events.
type backend interface {
	// start registers the master, and returns once containers can be requested.
	start(ctx context.Context, server *control.Server) error
	request(job.Request)
	withdraw(job.Withdraw)
	avoid(job.Avoid)
	launch(container string, task jobspec.TaskID, args []string)
	release(container string)
	forget(container string)
	// finish reports the job's result. After it no container runs for long.
	finish(ctx context.Context, finish job.Finish) error
}

type master struct {
	manifest *jobmanifest.Manifest
	store    *storage.Store
	logger   *zap.Logger
	attempt  int
	backend  backend
	server   *control.Server
	log      *eventlog.Log
	series   history.Series
	archiver *eventlog.Archiver
	// earlierEvents are the events of the attempts before this one, without their output.
	earlierEvents []history.Event
	// snapshotter and snapshots are nil for a job that cannot be adopted.
	snapshotter *snapshot.Snapshotter
	snapshots   *snapshot.Store
	recovery    recoveryWindow

	// machineMu is held from when the state machine gets an event until its actions have been carried out, so that no
	// snapshot is taken in between.
	machineMu sync.Mutex
	machine   *job.Machine

	events chan job.Event
	// stopped is closed when the event loop has ended.
	stopped chan struct{}

	releasePagesOnce sync.Once
	mailboxes        mailboxes
	viewers          viewers
	// boardAddress is TensorBoard's host and port, as a string.
	boardAddress atomic.Value
	feeds        *feeds
	// accounts is the method of feeds, unless a test supplies the accounts.
	accounts func(isFinal bool) []account.Feed
}

// Run is the master of the job that is staged in the working directory. When ctx ends, a local job
// is killed, and a job on YARN is left for YARN to retry or to end.
func Run(ctx context.Context, logger *zap.Logger) error {
	manifest, err := jobmanifest.Load(".")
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
	ctx, endAttempt := context.WithCancelCause(ctx)
	defer endAttempt(nil)
	if manifest.Local {
		m.backend = newLocalBackend(manifest, m.store, m.post)
	} else if m.backend, m.attempt, err = newYARNBackend(manifest, m.store, m.post, endAttempt); err != nil {
		return err
	}
	return m.run(ctx)
}

func newMaster(manifest *jobmanifest.Manifest, logger *zap.Logger) *master {
	m := &master{
		manifest: manifest, store: manifest.OpenStore(), logger: logger, attempt: 1,
		events: make(chan job.Event, 256), stopped: make(chan struct{}),
		recovery: recoveryWindow{make(chan control.ResyncState), make(chan struct{})},
	}
	m.feeds = newFeeds(manifest, m.store, m.warn)
	m.accounts = m.feeds.coordinator.Accounts
	return m
}

func (m *master) run(ctx context.Context) (err error) {
	manifest := m.manifest
	if manifest.Spec.Size() >= manyTasks {
		debug.SetGCPercent(manyTasksGCPercent)
	}
	m.log = eventlog.NewLog(m.attempt)
	if secrets := manifest.Spec.Secrets; len(secrets) > 0 {
		m.log.Hide(redact.Values(secrets...))
	}
	m.archiver = eventlog.NewArchiver(m.log, &m.series, m.store, manifest.History, manifest.Spec.HistoryLogMB<<20)
	if m.attempt > 1 {
		m.loadEarlierHistory(ctx)
	}
	if manifest.IsAdoptable() {
		m.snapshotter = snapshot.NewSnapshotter(m.attempt)
		m.snapshots = snapshot.NewStore(m.store, manifest.Folder, m.attempt)
	}
	m.server, err = control.Listen(ctx, manifest.Key, os.Getenv("NM_HOST"), manifest.Spec.ControlPorts)
	if err != nil {
		return err
	}
	defer m.server.Close()
	m.server.Page = m.newPage()
	m.route()
	m.publishAccounts()
	m.manageTokens(ctx)
	go func() {
		if err := m.server.Serve(); err != nil {
			m.post(job.Abort{Result: history.Failed, Reason: "the control port failed: " + err.Error()})
		}
	}()
	if err := manifest.PublishAddress(ctx, m.store, m.server.Address()); err != nil {
		return err
	}
	if m.isStopRequested(ctx) {
		// This comes before any container is granted.
		m.post(job.Stop{})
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

// post queues an event for the loop. It drops the event if the loop has ended.
func (m *master) post(event job.Event) {
	select {
	case m.events <- event:
	case <-m.stopped:
	}
}

// runJob runs the event loop, and then stores the history, reports the result and removes the staged files.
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
	m.viewers.awaitLastRequest()
	// Until the cluster has the result it may start another attempt, which needs the staged files.
	if err := m.backend.finish(ending, finish); err != nil {
		return err
	}
	if err := m.store.RemoveAll(ending, m.manifest.Folder); err != nil {
		m.logger.Warn("cannot remove the job's staging folder", zap.Error(err))
	}
	if m.manifest.Local && finish.Result.IsFailure() {
		// A local job has no cluster to report to, so the master's exit code is its result.
		return errors.New(finish.Reason)
	}
	return nil
}

func (m *master) loadEarlierHistory(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, earlierHistoryTimeout)
	defer cancel()
	var err error
	m.earlierEvents, err = m.archiver.LoadEarlier(ctx)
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
		m.boardAddress.Store(event.BoardAddress())
	}
	m.log.Append(event)
}
