package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A master serves one member, and passes on the log entry of each call that has one.
type master struct {
	session *control.Session
	inputs  [][]string
	entries chan LogEntry
}

func startMaster(t *testing.T, caller string) master {
	folder, store, key := t.TempDir(), local.NewStore(), control.NewKey()
	must(0, os.WriteFile(filepath.Join(folder, "rows"), []byte("1\n"), 0o600))
	members, entries := []string{"worker:0"}, make(chan LogEntry, 16)
	coordinator := split.NewCoordinator(members, 1, split.ListFrom(store), nil)
	dispatcher := backlog.NewDispatcher(backlog.Config{Store: store, Members: members, Stop: coordinator.Stop()})
	t.Cleanup(dispatcher.Close)
	commit := func(_ context.Context, entry LogEntry) (control.Receipt, error) {
		if !entry.IsEmpty() {
			entries <- entry
		}
		return control.Receipt{}, nil
	}

	server := must(control.Listen(t.Context(), key, "localhost", jobspec.PortRange{}))
	t.Cleanup(server.Close)
	firstAttempt := func(context.Context, control.ResyncState) (int, error) { return 1, nil }
	control.Handle(server, control.Reregister, firstAttempt)
	Handle(server, 1, func(runner control.Runner) (Member, error) {
		if runner.Task.Type != jobspec.Worker {
			return Member{}, errors.New("not a member")
		}
		return Member{coordinator.Member(0), dispatcher.Member(0), commit}, nil
	})
	go func() { _ = server.Serve() }()

	client := must(control.NewClient(control.ClientConfig{Key: key, Address: server.Address()}))
	t.Cleanup(client.Close)
	session := control.NewSession(client, control.Runner{Task: jobspec.TaskID{Type: caller}})
	return master{session, [][]string{{folder}}, entries}
}

func (m master) checkEntries(t *testing.T, want ...LogEntry) {
	t.Helper()
	var got []LogEntry
	for len(m.entries) > 0 {
		got = append(got, <-m.entries)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestCallsOfSplitsReachTheCoordinatorAndAreLogged(t *testing.T) {
	m, ctx, id := startMaster(t, jobspec.Worker), t.Context(), split.ID{Feed: "train/0"}
	source, config := Splits(ctx, m.session), split.FeedConfig{Inputs: m.inputs, Tail: split.Keep, Epochs: 1}
	if overview := must(source.List(ctx, id, m.inputs)); overview.Files != 1 {
		t.Errorf("got %+v", overview)
	}
	must(source.Join(ctx, id, config))
	if lease := must(source.Acquire(ctx, id, 0)); !strings.HasSuffix(lease.Splits[0].Path, "/rows") {
		t.Errorf("got %+v", lease)
	}
	must(source.Skip(ctx, id, split.Skipped{Rows: 2}))
	must(0, source.Finish(ctx, id, 1))
	must(0, source.Leave(cancelled(t), id, "a cause"))
	m.checkEntries(t,
		LogEntry{Split: split.LogEntry{ID: id, Join: &config}},
		LogEntry{Split: split.LogEntry{ID: id, Acquire: new(0)}},
		LogEntry{Split: split.LogEntry{ID: id, Skip: &split.Skipped{Rows: 2}}},
		LogEntry{Split: split.LogEntry{ID: id, Finish: new(1)}},
		LogEntry{Split: split.LogEntry{ID: id, Leave: new("a cause")}},
	)

	id.Iteration, config.Tail = 1, split.Pad
	must(source.Join(ctx, id, config))
	if grant := must(source.Advance(ctx, id, split.Progress{HasRows: true})); grant.Steps != 1 {
		t.Errorf("got %+v", grant)
	}
}

func TestCallsOfPiecesReachTheDispatcherAndAreLogged(t *testing.T) {
	m, ctx, id := startMaster(t, jobspec.Worker), t.Context(), backlog.ID{Key: "out"}
	source, config := Pieces(ctx, m.session), backlog.FeedConfig{Inputs: m.inputs}
	config.Output.Path, config.Output.Format = t.TempDir(), "csv"
	must(source.Join(ctx, id, config))
	piece := must(source.Take(ctx, id, 0))
	must(source.Skip(ctx, id, backlog.Skipped{Rows: 2}))
	must(0, source.Finish(cancelled(t), id, []int{0}))
	must(source.Await(ctx, id, backlog.Progress{}))
	must(0, source.Leave(cancelled(t), id, backlog.LeaveRequest{}))
	m.checkEntries(t,
		LogEntry{Piece: backlog.LogEntry{ID: id, Take: new(0), Taken: piece}},
		LogEntry{Piece: backlog.LogEntry{ID: id, Skip: &backlog.Skipped{Rows: 2}}},
		LogEntry{Piece: backlog.LogEntry{ID: id, Finish: []int{0}}},
		LogEntry{Piece: backlog.LogEntry{ID: id, Await: &backlog.Grant{Ended: true}}},
		LogEntry{Piece: backlog.LogEntry{ID: id, Leave: &backlog.LeaveRequest{}}},
	)
}

func TestARefusedCallIsNotLogged(t *testing.T) {
	for caller, want := range map[string]string{
		jobspec.ParameterServer: "not a member",
		jobspec.Worker:          "does not know this iteration",
	} {
		m := startMaster(t, caller)
		_, err := Splits(t.Context(), m.session).Acquire(t.Context(), split.ID{Feed: "train/0"}, 0)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", caller, err, want)
		}
		m.checkEntries(t)
	}
}
