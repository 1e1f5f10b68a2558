package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

const (
	// lateRankTimeout is how long a service outlasts its script for a rank that has not called yet.
	lateRankTimeout = time.Minute
	rankInterval    = 20 * time.Millisecond
)

// A rankHost is the service whose coordinator the ranks of a script use outside a job. There each rank has a service of
// its own, and the ranks agree on one of them.
type rankHost struct {
	Address string `json:"address"`
	Key     string `json:"key"`
	// Launcher is the process that has started the ranks.
	Launcher int `json:"launcher"`
}

// asRank makes a task's source that of one of its ranks.
func asRank(source shard.Source, rank core.Rank) shard.Source {
	return func(ctx context.Context, request core.Request) (core.Response, error) {
		request.Rank = rank
		return source(ctx, request)
	}
}

// hostLinks has a connection to each host that a service has used, which keeps that host running. Its zero value is
// empty, and it is safe for concurrent use.
type hostLinks struct {
	mu    sync.Mutex
	links map[string]*net.UnixConn
}

// source returns the way to a host's coordinator.
func (h *hostLinks) source(host rankHost) shard.Source {
	return func(ctx context.Context, request core.Request) (response core.Response, _ error) {
		if err := h.attach(ctx, host, request.Rank); err != nil {
			return response, err
		}
		conn, answer, err := callHost(ctx, host, wire.Coordinate, request)
		if err != nil {
			return response, err
		}
		defer conn.Close() //nolint:errcheck // nothing is left to send
		err = json.Unmarshal(answer, &response)
		return response, err
	}
}

func (h *hostLinks) attach(ctx context.Context, host rankHost, rank core.Rank) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.links[host.Address] != nil {
		return nil
	}
	conn, _, err := callHost(ctx, host, wire.Attach, rank)
	if err != nil {
		return err
	}
	if h.links == nil {
		h.links = map[string]*net.UnixConn{}
	}
	h.links[host.Address] = conn
	return nil
}

func (h *hostLinks) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.links {
		_ = conn.Close() // nothing is left to send
	}
}

// callHost sends a request to another service, and returns its answer. Without an error, the connection stays open.
func callHost(ctx context.Context, host rankHost, kind wire.Kind, request any) (*net.UnixConn, []byte, error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return nil, nil, err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: host.Address, Net: "unix"})
	if err != nil {
		return nil, nil, hostIsGone(err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reply, err := exchange(conn, host.Key, wire.Frame{Kind: kind, Payload: payload})
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case err != nil:
		err = hostIsGone(err)
	case reply.Kind != wire.End:
		err = errors.New(string(reply.Payload))
	default:
		return conn, reply.Payload, nil
	}
	_ = conn.Close() // the call has failed already
	return nil, nil, err
}

func exchange(conn *net.UnixConn, key string, request wire.Frame) (reply wire.Frame, _ error) {
	if user, err := peerUser(conn); err != nil || user != os.Geteuid() {
		return reply, errors.New("it belongs to another user")
	}
	hello := wire.Frame{Kind: wire.Hello, Number: wire.Version, Payload: []byte(key)}
	if err := errors.Join(wire.Write(conn, hello), wire.Write(conn, request)); err != nil {
		return reply, err
	}
	return wire.ReadReply(conn)
}

func hostIsGone(cause error) error {
	return fmt.Errorf("the feed service that shares rows among the ranks has gone, so another rank has ended first; "+
		"look for its error, or end the script with torch.distributed.barrier(): %w", cause)
}

// serveCoordinate answers one request of another rank's service.
func (s *Service) serveCoordinate(ctx context.Context, payload []byte) (core.Response, error) {
	var request core.Request
	if err := json.Unmarshal(payload, &request); err != nil {
		return core.Response{}, err
	}
	return s.coordinator.Task(0)(ctx, request)
}

// guests are the other ranks that use a service's coordinator. Its zero value has none, and it is safe for concurrent
// use.
type guests struct {
	mu sync.Mutex
	// attached counts the open connections, and seen has every rank that has had one.
	attached int
	seen     map[core.Rank]bool
	// expected and launcher are set once the service's own script has said that it is the host.
	expected, launcher int
}

func (g *guests) expect(ranks, launcher int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expected, g.launcher = ranks-1, launcher
}

// serve counts a rank as attached until it hangs up.
func (g *guests) serve(conn *net.UnixConn, payload []byte) {
	var rank core.Rank
	if err := json.Unmarshal(payload, &rank); err != nil {
		sendAnswer(conn, nil, err)
		return
	}
	g.mu.Lock()
	if g.seen == nil {
		g.seen = map[core.Rank]bool{}
	}
	g.seen[rank] = true
	g.attached++
	g.mu.Unlock()
	sendAnswer(conn, nil, nil)
	cancelOnHangUp(conn, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.attached--
	})
}

func (g *guests) areGone(waited time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	mayCome := len(g.seen) < g.expected && waited < lateRankTimeout && unix.Kill(g.launcher, 0) == nil
	return g.attached == 0 && !mayCome
}

// AwaitRanks returns once no other rank needs the service's coordinator, or ctx ends. A host outside a job calls it
// when its script has exited, and before it ends Serve.
func (s *Service) AwaitRanks(ctx context.Context) {
	for began := time.Now(); !s.guests.areGone(time.Since(began)) && ctx.Err() == nil; {
		time.Sleep(rankInterval)
	}
}
