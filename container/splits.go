package container

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// masterSource gets splits from the application master.
type masterSource struct {
	session *control.Session
	// run lasts as long as the feed's service. It takes the place of the caller's deadline for
	// what a master that has been away must still learn: finished pieces, and leaving.
	run context.Context
}

func callFeed[Argument, Result any](
	ctx context.Context, source masterSource, endpoint control.RunnerEndpoint[control.FeedCall[Argument], Result],
	id split.ID, argument Argument,
) (Result, error) {
	return control.Ask(ctx, source.session, endpoint, control.FeedCall[Argument]{ID: id, Argument: argument})
}

func (s masterSource) Survey(ctx context.Context, id split.ID, inputs [][]string) (split.Survey, error) {
	return callFeed(ctx, s, control.SurveyFeed, id, inputs)
}

func (s masterSource) Join(ctx context.Context, id split.ID, terms split.Terms) (split.Plan, error) {
	return callFeed(ctx, s, control.JoinFeed, id, terms)
}

func (s masterSource) Claim(ctx context.Context, id split.ID, n int) (split.Claim, error) {
	return callFeed(ctx, s, control.ClaimSplit, id, n)
}

func (s masterSource) Finish(ctx context.Context, id split.ID, claims int) error {
	_, err := callFeed(ctx, s, control.FinishSplits, id, claims)
	return err
}

func (s masterSource) Advance(ctx context.Context, id split.ID, progress split.Progress) (split.Grant, error) {
	return callFeed(ctx, s, control.AdvanceFeed, id, progress)
}

func (s masterSource) Skip(ctx context.Context, id split.ID, skipped split.Skipped) (int, error) {
	return callFeed(ctx, s, control.SkipRows, id, skipped)
}

func (s masterSource) Leave(_ context.Context, id split.ID, cause string) error {
	_, err := callFeed(s.run, s, control.LeaveFeed, id, cause)
	return err
}

// masterDesk gets pieces from the application master.
type masterDesk masterSource

func callDesk[Argument, Result any](
	ctx context.Context, desk masterDesk, endpoint control.RunnerEndpoint[control.BacklogCall[Argument], Result],
	id backlog.ID, argument Argument,
) (Result, error) {
	return control.Ask(ctx, desk.session, endpoint, control.BacklogCall[Argument]{ID: id, Argument: argument})
}

func (d masterDesk) Join(ctx context.Context, id backlog.ID, terms backlog.Terms) (backlog.Seat, error) {
	return callDesk(ctx, d, control.JoinBacklog, id, terms)
}

func (d masterDesk) Take(ctx context.Context, id backlog.ID, n int) (*split.Piece, error) {
	return callDesk(ctx, d, control.TakePiece, id, n)
}

func (d masterDesk) Await(ctx context.Context, id backlog.ID, progress backlog.Progress) (backlog.Verdict, error) {
	return callDesk(ctx, d, control.AwaitBacklog, id, progress)
}

func (d masterDesk) Finish(_ context.Context, id backlog.ID, numbers []int) error {
	_, err := callDesk(d.run, d, control.FinishPieces, id, numbers)
	return err
}

func (d masterDesk) Skip(ctx context.Context, id backlog.ID, skipped backlog.Skipped) (int, error) {
	return callDesk(ctx, d, control.SkipPieceRows, id, skipped)
}

func (d masterDesk) Leave(_ context.Context, id backlog.ID, farewell backlog.Farewell) error {
	_, err := callDesk(d.run, d, control.LeaveBacklog, id, farewell)
	return err
}
