package sweep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	heartbeatInterval = 200 * time.Millisecond
	storageTimeout    = time.Minute
)

// A master connects the scheduler to YARN and to the probes' calls.
type master struct {
	manifest *jobmanifest.Manifest
	store    *storage.Store
	yarn     *yarn.Master
	launch   yarn.Launch
	launches sync.WaitGroup

	mu        sync.Mutex
	scheduler *scheduler
}

// Run is the master of the probes that are staged in the working directory. The client removes the staged files.
func Run(ctx context.Context) error {
	manifest, err := jobmanifest.Load(".")
	if err != nil {
		return err
	}
	if err := storage.AdoptCloudSettings(manifest.Spec.Env); err != nil {
		return err
	}
	tokens, err := credentials.ReadFile(os.Getenv(credentials.FileVariable))
	if err != nil {
		return err
	}
	// The file has the master's own token and any keytab, and a probe on this node runs the user's Python.
	_ = os.Remove(os.Getenv(credentials.FileVariable))
	m := &master{manifest: manifest, store: manifest.OpenStore()}
	defer m.store.Close() //nolint:errcheck // every file has been closed
	m.yarn, err = yarn.NewMaster(manifest.Hadoop, tokens)
	if err != nil {
		return err
	}
	defer m.yarn.Close()
	server, err := control.Listen(ctx, manifest.Key, os.Getenv("NM_HOST"), manifest.Spec.ControlPorts)
	if err != nil {
		return err
	}
	defer server.Close()
	m.launch = yarn.Launch{
		Args:   []string{jobmanifest.Executable, probe.Command, server.Address()},
		Env:    manifest.Spec.LaunchEnv(manifest.Spec.Types[0].Image),
		Stdout: "stdout", Stderr: "stderr", Credentials: tokens.ForWorkers(),
	}
	// After an error here YARN tries another node.
	if err := m.prepare(ctx, server); err != nil {
		return fmt.Errorf("the application master on %s cannot use the staging folder: %w", server.Host, err)
	}
	if _, err := m.yarn.Register(ctx, server.Host, server.Port, ""); err != nil {
		return err
	}
	if err := m.probeAll(ctx); err != nil {
		return err
	}
	saving, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	result := Result{Host: server.Host, CountsCores: m.yarn.CountsCores(), Outcomes: m.scheduler.outcomes()}
	if err := save(saving, m.store, manifest, resultFile, result); err != nil {
		return err
	}
	return m.yarn.Finish(ctx, yarn.FinalSucceeded, "")
}

func (m *master) prepare(ctx context.Context, server *control.Server) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	config, err := load[Config](ctx, m.store, m.manifest, configFile)
	if err != nil {
		return err
	}
	m.launch.Files, err = localize.ForYARN(ctx, m.store, m.manifest.FilesFor(m.manifest.Spec.Types[0].Name))
	if err != nil {
		return err
	}
	m.scheduler = newScheduler(config, time.Now())
	route(m, server, probe.Register, (*scheduler).register)
	route(m, server, probe.Sync, (*scheduler).sync)
	route(m, server, Progress, func(s *scheduler, _ control.Nothing, _ time.Time) (int, error) {
		return s.count(waitingForPeers, finished), nil
	})
	go server.Serve() //nolint:errcheck // the probes then say that they cannot reach it
	return m.manifest.PublishAddress(ctx, m.store, server.Address())
}

// route answers an endpoint's calls with a method of the scheduler.
func route[Request, Response any](
	m *master, server *control.Server, endpoint control.Endpoint[Request, Response],
	answer func(*scheduler, Request, time.Time) (Response, error),
) {
	control.Handle(server, endpoint, func(_ context.Context, request Request) (response Response, err error) {
		m.withScheduler(func(s *scheduler) { response, err = answer(s, request, time.Now()) })
		return response, err
	})
}

func (m *master) withScheduler(decision func(*scheduler)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	decision(m.scheduler)
}

func (m *master) probeAll(ctx context.Context) error {
	defer m.launches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		var asks []yarn.Ask
		var releases []yarn.ContainerID
		var done bool
		m.withScheduler(func(s *scheduler) {
			s.tick(time.Now())
			asks, releases = s.asks, s.releases
			s.asks, s.releases = nil, nil
			done = s.count(finished) == len(s.probes)
		})
		if done {
			return nil // YARN ends what is left
		}
		if err := m.heartbeat(ctx, asks, releases); err != nil {
			return err
		}
		select {
		case <-time.After(heartbeatInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// heartbeat sends the asks of each label and size in a call of their own, since the ResourceManager refuses a whole
// call if it refuses one of its asks.
func (m *master) heartbeat(ctx context.Context, asks []yarn.Ask, releases []yarn.ContainerID) error {
	type kind struct {
		label string
		size  yarn.Resources
	}
	var cancelled []yarn.Ask
	alike := map[kind][]yarn.Ask{}
	for _, ask := range asks {
		if key := (kind{ask.Label, ask.Resources}); ask.Cancel {
			cancelled = append(cancelled, ask)
		} else {
			alike[key] = append(alike[key], ask)
		}
	}
	for _, group := range alike {
		err := m.allocate(ctx, group, nil)
		if ctx.Err() != nil || errors.Is(err, yarn.ErrAttemptOver) || errors.Is(err, yarn.ErrUnreachable) {
			return err
		}
		for _, ask := range group {
			if err != nil {
				m.withScheduler(func(s *scheduler) { s.refused(ask.ID, err.Error()) })
			}
		}
	}
	return m.allocate(ctx, cancelled, releases)
}

func (m *master) allocate(ctx context.Context, asks []yarn.Ask, releases []yarn.ContainerID) error {
	response, err := m.yarn.Allocate(ctx, asks, releases)
	m.withScheduler(func(s *scheduler) {
		for _, container := range response.Granted {
			if s.granted(container, time.Now()) {
				m.launches.Go(func() { m.start(ctx, container) })
			}
		}
		for _, completed := range response.Completed {
			s.ended(completed.ID, Died, completed.ExitStatus, completed.Diagnostics)
		}
	})
	return err
}

func (m *master) start(ctx context.Context, container yarn.Container) {
	if err := m.yarn.StartContainer(ctx, container, m.launch); err != nil {
		m.withScheduler(func(s *scheduler) { s.ended(container.ID, NotStarted, 0, err.Error()) })
	}
}
