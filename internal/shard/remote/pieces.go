package remote

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	joinBacklog   endpoint[backlog.ID, backlog.FeedConfig, backlog.Membership] = "/v1/backlog/join"
	takePiece     endpoint[backlog.ID, int, *split.Piece]                      = "/v1/backlog/take"
	awaitBacklog  endpoint[backlog.ID, backlog.Progress, backlog.Grant]        = "/v1/backlog/await"
	finishPieces  endpoint[backlog.ID, []int, control.Nothing]                 = "/v1/backlog/finish"
	skipPieceRows endpoint[backlog.ID, backlog.Skipped, int]                   = "/v1/backlog/skip"
	leaveBacklog  endpoint[backlog.ID, backlog.LeaveRequest, control.Nothing]  = "/v1/backlog/leave"
)

func routePieces(r router) {
	record := func(member Member, entry *LogEntry) backlog.Source {
		return backlog.Record(member.Pieces, &entry.Piece)
	}
	route(r, record, joinBacklog, backlog.Source.Join)
	route(r, record, takePiece, backlog.Source.Take)
	route(r, record, awaitBacklog, backlog.Source.Await)
	route(r, record, finishPieces, withoutResult(backlog.Source.Finish))
	route(r, record, skipPieceRows, backlog.Source.Skip)
	route(r, record, leaveBacklog, withoutResult(backlog.Source.Leave))
}

// Pieces returns a runner's view of the master's dispatcher. Lifetime lasts as long as the feed service. Finish and
// Leave use it in place of their caller's deadline, because a master that has been away must still learn of them.
func Pieces(lifetime context.Context, session *control.Session) backlog.Source {
	return pieceStub{lifetime, session}
}

type pieceStub struct {
	lifetime context.Context
	session  *control.Session
}

func (s pieceStub) Join(ctx context.Context, id backlog.ID, config backlog.FeedConfig) (backlog.Membership, error) {
	return joinBacklog.call(ctx, s.session, id, config)
}

func (s pieceStub) Take(ctx context.Context, id backlog.ID, n int) (*split.Piece, error) {
	return takePiece.call(ctx, s.session, id, n)
}

func (s pieceStub) Await(
	ctx context.Context, id backlog.ID, progress backlog.Progress,
) (backlog.Grant, error) {
	return awaitBacklog.call(ctx, s.session, id, progress)
}

func (s pieceStub) Finish(_ context.Context, id backlog.ID, numbers []int) error {
	_, err := finishPieces.call(s.lifetime, s.session, id, numbers)
	return err
}

func (s pieceStub) Skip(ctx context.Context, id backlog.ID, skipped backlog.Skipped) (int, error) {
	return skipPieceRows.call(ctx, s.session, id, skipped)
}

func (s pieceStub) Leave(_ context.Context, id backlog.ID, leave backlog.LeaveRequest) error {
	_, err := leaveBacklog.call(s.lifetime, s.session, id, leave)
	return err
}
