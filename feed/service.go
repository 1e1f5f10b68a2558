package feed

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/transform/vocabulary"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/tfplugin"
)

// A Service serves feeds to the processes of its own user.
type Service struct {
	config   Config
	listener *net.UnixListener
	sizes    sizes
	store    *storage.Store
	// ownsStore says that the store is not the host's, so Serve closes it.
	ownsStore bool
	// files serves TensorFlow's file system plugin.
	files        *tfplugin.Server
	vocabularies vocabulary.Store
	cache        lazyCache

	// shared divides rows among the job's tasks. It is nil if there are no such tasks.
	shared shard.Source
	// coordinator is that of the feeds that are not shared with other tasks.
	coordinator *shard.Coordinator
	// Outside a job, a script's ranks all use the coordinator of one of their services.
	hosts      hostLinks
	guests     guests
	iterations openIterations

	// summarizing is a lock, which is held while statistics are computed. It guards cohorts.
	summarizing chan struct{}
	cohorts     *lruMap[cohort]

	feeds *feedTable
	// The feeds that are not shared are numbered apart, since only some tasks may make them.
	localNumbers *numbering

	mu sync.Mutex
	// sharedNumbers has each rank's numbering of the others.
	sharedNumbers map[core.Rank]*numbering
	// firstBatch is when any feed's first batch was ready, and firstWait is how long that took.
	firstBatch time.Time
	firstWait  time.Duration
}

const (
	requestTimeout = 30 * time.Second
	maxKeyBytes    = 256
	maxSpecBytes   = 256 << 20
)

// Listen opens the service's socket. The socket is abstract, because the path of a container's folder is too long
// for a named one.
func Listen(config Config) (*Service, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@treadle-feed-" + rand.Text(), Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot open the feed's socket: %w", err)
	}
	if config.Host == nil {
		config.Host = WarnFunc(warnOnStandardError)
	}
	config.Threads = cmp.Or(config.Threads, max(runtime.GOMAXPROCS(0), 2))
	s := &Service{
		config:        config,
		listener:      listener,
		sizes:         defaultSizes,
		vocabularies:  vocabulary.Store{Folder: config.SpillFolder},
		summarizing:   make(chan struct{}, 1),
		cohorts:       newLRUMap[cohort](keptRecords),
		feeds:         newFeedTable(config.Host.Warn, keptStates, keptRecords),
		sharedNumbers: map[core.Rank]*numbering{},
		localNumbers:  newNumbering(keptRecords),
	}
	notePartCount := s.warnOfMissingParts
	if runner, isRunner := config.Host.(feedhost.Runner); isRunner {
		s.store = runner.Store()
		s.shared = runner.Source()
		notePartCount = runner.NotePartCount
	} else {
		s.store = feedhost.NewEnvironmentStore()
		s.ownsStore = true
	}
	s.files = tfplugin.NewServer(s.store, config.Host.Warn)
	s.coordinator = shard.New(shard.Config{
		Store:       s.store,
		Tasks:       []string{"this task"},
		Job:         cmp.Or(config.Job, rand.Text()),
		Seed:        config.Seed,
		Warn:        config.Host.Warn,
		OnPartCount: notePartCount,
	})
	if config.IsBystander {
		s.coordinator.NoteIteration(false)
	}
	return s, nil
}

// warnOfMissingParts stands in for the master, which in a job reports incomplete results at the end.
func (s *Service) warnOfMissingParts(count partcount.Count) {
	if count.HasNoWriters && count.MissingParts > 0 {
		s.config.Host.Warn(count.String())
	}
}

// Address is where consumers connect.
func (s *Service) Address() string { return s.listener.Addr().String() }

// Drain tells the service that its job is stopping, which ends the feeds that are not shared. The shared ones are
// ended by the master.
func (s *Service) Drain() { s.coordinator.Drain() }

// FinishWrites waits, for a limited time, for the remote files that a script has been writing through TensorFlow.
// A host calls it once the script has exited, and before it ends Serve.
func (s *Service) FinishWrites() { s.files.Finish() }

// Serve serves until ctx ends, and then closes the socket and waits for its connections.
func (s *Service) Serve(ctx context.Context) error {
	if s.ownsStore {
		defer s.store.Close() //nolint:errcheck // its writes have ended
	}
	defer s.coordinator.Close()
	defer s.vocabularies.Close()
	defer s.hosts.close()
	defer s.cache.close()
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = s.listener.Close() })
	for {
		conn, err := s.listener.AcceptUnix()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("the feed's socket failed: %w", err)
		}
		connections.Go(func() { s.serveConnection(ctx, conn) })
	}
}

// serveConnection serves the one request of a connection.
func (s *Service) serveConnection(ctx context.Context, conn *net.UnixConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	frame, err := s.readRequest(conn)
	switch {
	case err != nil:
		sendAnswer(conn, nil, err)
	case frame.Kind == wire.Files:
		sendAnswer(conn, nil, nil)
		s.files.Serve(ctx, conn)
	case frame.Kind == wire.Vocabulary:
		s.serveVocabulary(ctx, conn, frame.Payload)
	case frame.Kind == wire.Tokens:
		s.serveTokens(conn, frame.Payload)
	case frame.Kind == wire.Attach:
		s.guests.serve(conn, frame.Payload)
	case frame.Kind == wire.Coordinate:
		go cancelOnHangUp(conn, cancel)
		response, err := s.serveCoordinate(ctx, frame.Payload)
		sendAnswer(conn, response, err)
	default:
		s.serveFeed(ctx, conn, frame, cancel)
	}
}

// serveFeed serves a request about a Feed. cancel ends the connection.
func (s *Service) serveFeed(ctx context.Context, conn *net.UnixConn, frame wire.Frame, cancel func()) {
	request, err := s.specOf(ctx, frame)
	if err != nil {
		sendAnswer(conn, nil, err)
		return
	}
	if request.RankHost.Address == s.Address() {
		s.guests.expect(request.Rank.Count, request.RankHost.Launcher)
	}
	state := s.feeds.acquire(request.Object)
	defer s.feeds.release(request.Object)
	switch frame.Kind {
	case wire.Iterate:
		s.iterate(ctx, conn, request, state)
	case wire.Count:
		go cancelOnHangUp(conn, cancel)
		rows, err := s.countRows(ctx, request, state)
		sendAnswer(conn, rows, err)
	case wire.Infer:
		go cancelOnHangUp(conn, cancel)
		features, err := s.inferFeatures(ctx, request, state)
		sendAnswer(conn, features, err)
	case wire.Position:
		go cancelOnHangUp(conn, cancel)
		answer, err := s.servePosition(ctx, request, state)
		sendAnswer(conn, answer, err)
	case wire.Peek:
		if request.Loader.hasWorkers() {
			s.serveLoaderLoop(ctx, conn, request, state)
		} else {
			servePeek(conn, request, state)
		}
	case wire.Results:
		s.serveResults(ctx, conn, request, state)
	case wire.Statistics:
		go cancelOnHangUp(conn, cancel)
		sendAnswer(conn, nil, s.summarize(ctx, conn, request, state))
	case wire.Stats:
		sendAnswer(conn, state.lifetimeStatistics(), nil)
	default:
		sendAnswer(conn, nil, fmt.Errorf("request %d is unknown", frame.Kind))
	}
}

func cancelOnHangUp(conn *net.UnixConn, cancel func()) {
	_, _ = conn.Read(make([]byte, 1))
	cancel()
}

// readRequest checks the consumer's user, key and version, and returns the frame that follows its Hello.
func (s *Service) readRequest(conn *net.UnixConn) (none wire.Frame, _ error) {
	if user, err := peerUser(conn); err != nil || user != os.Geteuid() {
		return none, errors.New("the feed service belongs to another user")
	}
	if err := conn.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return none, err
	}
	hello, err := wire.Read(conn, maxKeyBytes)
	if err != nil || hello.Kind != wire.Hello || subtle.ConstantTimeCompare(hello.Payload, []byte(s.config.Key)) != 1 {
		return none, errors.New("the feed service refused this process's key")
	}
	if hello.Number != wire.Version {
		return none, errors.New("the treadle package and the treadle command are of different versions; install one")
	}
	request, err := wire.Read(conn, maxSpecBytes)
	if err != nil {
		return none, err
	}
	return request, conn.SetReadDeadline(time.Time{})
}

func (s *Service) specOf(ctx context.Context, frame wire.Frame) (*spec, error) {
	request, err := parseSpec(frame.Payload, s.config.Threads, s.sizes)
	if err == nil && request.layout == nil && (frame.Kind == wire.Iterate || frame.Kind == wire.Count) {
		return nil, errors.New("a feed needs at least one feature")
	}
	if err == nil && (frame.Kind == wire.Iterate || frame.Kind == wire.Count) {
		err = s.bindTransforms(ctx, request)
	}
	return request, err
}

func peerUser(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(socket uintptr) {
		peer, err = unix.GetsockoptUcred(int(socket), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

// sendAnswer sends End with the answer, or else the failure.
func sendAnswer(conn *net.UnixConn, answer any, failure error) {
	last := wire.Frame{Kind: wire.End}
	if failure == nil {
		last.Payload, failure = json.Marshal(answer)
	}
	if failure != nil {
		last = wire.Frame{Kind: wire.Error, Payload: []byte(failure.Error())}
		if scan.IsDataError(failure) || errors.Is(failure, unit.ErrUnequalInputs) || list.IsRefusal(failure) {
			last.Kind = wire.DataError
		}
	}
	_ = wire.Write(conn, last) // a consumer that has gone needs no answer
}
