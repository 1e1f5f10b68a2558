// Package feed turns CSV and TFRecord files into batches in shared memory.
//
//	splits ─► read ─► frame ─► shuffle ─► batch ─► decode ─► ring slot ─► consumer
//	          a goroutine      one goroutine each  on every   lent in order
//	          for each split                       thread
//
// Records are framed before they are decoded. So batches have exact sizes and a fixed order, one
// compressed file still decodes on every core, and shuffling moves references and not rows.
//
// The consumer is the treadle Python package, which reaches a [Service] over a Unix socket.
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
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Config is what a service needs from the process that hosts it.
type Config struct {
	// Key is what a consumer must present.
	Key   string
	Store *storage.Store
	// Peers shares rows with other tasks. If it is nil, every feed gets all of them.
	Peers split.Source
	// Desk does the same for feeds that have results, a ledger or folders to watch.
	Desk backlog.Source
	// IsBystander says that other tasks read the training rows, so that after a stop this one's first
	// feed is its last evaluation.
	IsBystander bool
	// Job lets a retry know the results that it wrote before. If it is empty, there are no retries.
	Job string
	// Seed and Threads are for feeds that set none.
	Seed    uint64
	Threads int
	// OpenFiles is how many files a feed reads ahead in, if that is more than it would anyway.
	OpenFiles int
	// In a job, these are the keys that give this task more cores, and that set OpenFiles.
	CoresSetting, OpenFilesSetting string
	// Warn tells the user something.
	Warn func(message string)
	// Tally, if it is set, hears what the results of the feeds that are not shared lack.
	Tally func(results.Tally)
	// Files, if it is set, takes over the connections of TensorFlow's file system plugin once they
	// have presented the key. It returns when ctx ends.
	Files func(ctx context.Context, conn *net.UnixConn)
}

// Service serves feeds to the processes of its own user.
type Service struct {
	config   Config
	listener *net.UnixListener
	sizes    sizes
	// solo serves the feeds that are not shared, as the only member of own.
	own  *split.Coordinator
	solo split.Source
	desk *backlog.Desk

	mu sync.Mutex
	// feeds has an entry for each of the consumers' Feed objects, and namesakes counts them by name.
	feeds     map[string]*feedState
	namesakes map[string]int
	// unshared counts the feeds that are not shared apart, since only some tasks may make them.
	unshared map[string]int
	rounds   map[roundCounter]int
	// firstWait led up to firstBatch.
	firstBatch time.Time
	firstWait  time.Duration
}

const (
	requestTimeout = 30 * time.Second
	maxKeyBytes    = 256
	maxSpecBytes   = 256 << 20
)

// Listen opens the service's socket. It is abstract, because a container's folder has too long a
// path for a named one.
func Listen(config Config) (*Service, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@treadle-feed-" + rand.Text(), Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot open the feed's socket: %w", err)
	}
	own := split.NewCoordinator([]string{"this task"}, config.Seed, split.ListFrom(config.Store), config.Warn)
	if config.IsBystander {
		own.Stop().Begin("", false)
	}
	desk := backlog.NewDesk(backlog.Config{
		Store: config.Store, Members: []string{"this task"}, Job: cmp.Or(config.Job, rand.Text()), Seed: config.Seed,
		Stop: own.Stop(),
		Warn: config.Warn, Tally: config.Tally,
	})
	return &Service{
		config: config, listener: listener, sizes: defaultSizes, own: own, solo: own.Member(0), desk: desk,
		feeds: map[string]*feedState{}, namesakes: map[string]int{}, unshared: map[string]int{},
		rounds: map[roundCounter]int{},
	}, nil
}

// Address is where consumers connect.
func (s *Service) Address() string { return s.listener.Addr().String() }

// Drain tells the service that its job is stopping. Its peers are told by their coordinator.
func (s *Service) Drain() { s.own.Drain() }

// Serve serves until ctx ends, and then closes the socket and waits for its connections.
func (s *Service) Serve(ctx context.Context) error {
	defer s.desk.Close()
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

func (s *Service) serveConnection(ctx context.Context, conn *net.UnixConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	frame, err := s.readRequest(conn)
	if err == nil && frame.Kind == wire.Files && s.config.Files != nil {
		sendLastFrame(conn, nil, nil)
		s.config.Files(ctx, conn)
		return
	}
	var request *spec
	if err == nil {
		request, err = s.specOf(frame)
	}
	if err != nil {
		sendLastFrame(conn, nil, err)
		return
	}
	state := s.stateOf(request)
	switch frame.Kind {
	case wire.Iterate:
		s.iterate(ctx, conn, request, state)
	case wire.Count:
		go cancelOnHangUp(conn, cancel)
		rows, err := newReader(s.config.Store, request, state.notices).count(ctx)
		sendLastFrame(conn, rows, err)
	case wire.Infer:
		go cancelOnHangUp(conn, cancel)
		features, err := s.infer(ctx, request, state)
		sendLastFrame(conn, features, err)
	case wire.Results:
		s.serveResults(ctx, conn, request, state)
	case wire.Stats:
		sendLastFrame(conn, state.statistics(), nil)
	default:
		sendLastFrame(conn, nil, fmt.Errorf("request %d is unknown", frame.Kind))
	}
}

func cancelOnHangUp(conn *net.UnixConn, cancel func()) {
	_, _ = conn.Read(make([]byte, 1))
	cancel()
}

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

func (s *Service) specOf(frame wire.Frame) (*spec, error) {
	request, err := parseSpec(frame.Payload, s.config.Threads, s.sizes)
	if err == nil && request.layout == nil && (frame.Kind == wire.Iterate || frame.Kind == wire.Count) {
		return nil, errors.New("a feed needs at least one feature")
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

// sendLastFrame sends a request's last frame.
func sendLastFrame(conn *net.UnixConn, answer any, failure error) {
	last := wire.Frame{Kind: wire.End}
	if failure == nil {
		last.Payload, failure = json.Marshal(answer)
	}
	if failure != nil {
		last = wire.Frame{Kind: wire.Error, Payload: []byte(failure.Error())}
		if _, isData := errors.AsType[*DataError](failure); isData || errors.Is(failure, split.ErrUnequalParts) {
			last.Kind = wire.DataError
		}
	}
	_ = wire.Write(conn, last) // a consumer that has gone needs no answer
}
