// Package remote carries the calls of shared feeds from a runner to the master, over the control channel.
//
//	runner                                      master
//	feed ─► [Splits] ══ /v1/feed/...    ══► [Handle] ─► split.Coordinator
//	feed ─► [Pieces] ══ /v1/backlog/... ══► [Handle] ─► backlog.Dispatcher
//
// splits.go has all that a call of [split.Source] needs to cross the channel: its endpoint, the master's route and
// the runner's stub. pieces.go has the same for [backlog.Source]. A new call is added to one of those two files.
package remote

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A Member is the master's side of one call from a task that shares the job's feeds.
type Member struct {
	Splits split.Source
	Pieces backlog.Source
	// Commit is called when the call has succeeded, before it is answered. It makes sure that the next master can
	// learn of the change, and returns the receipt that goes with the answer.
	Commit func(context.Context, LogEntry) (control.Receipt, error)
}

// A LogEntry describes a call for the replay log. At most one of its fields is set.
type LogEntry struct {
	Split split.LogEntry   `json:"split,omitzero"`
	Piece backlog.LogEntry `json:"piece,omitzero"`
}

// IsEmpty says that the call has left nothing to replay.
func (e LogEntry) IsEmpty() bool { return e.Split.ID == split.ID{} && e.Piece.ID == backlog.ID{} }

// CompactionKey is the key of whichever field is set. See [control.LogEntry].
func (e LogEntry) CompactionKey() string { return e.Split.CompactionKey() + e.Piece.CompactionKey() }

// Handle routes the feeds' calls to one attempt of the master. For each call, find returns the caller as a member,
// or the reason to refuse it.
func Handle(server *control.Server, attempt int, find func(control.Runner) (Member, error)) {
	routes := router{server, attempt, find}
	routeSplits(routes)
	routePieces(routes)
}

type router struct {
	server  *control.Server
	attempt int
	find    func(control.Runner) (Member, error)
}

// Every call of either source takes the ID of an iteration, and one argument.
type request[ID, Argument any] struct {
	ID       ID       `json:"id"`
	Argument Argument `json:"argument"`
}

// An endpoint is the path of one method of a Source.
type endpoint[ID, Argument, Result any] string

// route answers an endpoint with a method. The source that record returns describes the call in the entry.
func route[Source, ID, Argument, Result any](
	r router, record func(Member, *LogEntry) Source, path endpoint[ID, Argument, Result],
	method func(Source, context.Context, ID, Argument) (Result, error),
) {
	handler := func(
		ctx context.Context, caller control.Runner, call request[ID, Argument],
	) (result Result, receipt control.Receipt, err error) {
		member, err := r.find(caller)
		if err != nil {
			return result, receipt, err
		}
		var entry LogEntry
		result, err = method(record(member, &entry), ctx, call.ID, call.Argument)
		if err == nil {
			receipt, err = member.Commit(ctx, entry)
		}
		return result, receipt, err
	}
	control.HandleRunners(r.server, r.attempt, control.RunnerEndpoint[request[ID, Argument], Result](path), handler)
}

// withoutResult adapts a method that returns only an error.
func withoutResult[Source, ID, Argument any](
	method func(Source, context.Context, ID, Argument) error,
) func(Source, context.Context, ID, Argument) (control.Nothing, error) {
	return func(source Source, ctx context.Context, id ID, argument Argument) (control.Nothing, error) {
		return control.Nothing{}, method(source, ctx, id, argument)
	}
}

func (e endpoint[ID, Argument, Result]) call(
	ctx context.Context, session *control.Session, id ID, argument Argument,
) (Result, error) {
	path := control.RunnerEndpoint[request[ID, Argument], Result](e)
	return control.CallInSession(ctx, session, path, request[ID, Argument]{id, argument})
}
