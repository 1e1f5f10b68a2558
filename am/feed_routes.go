package am

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

func (m *master) routeFeeds() {
	routeFeed(m, control.SurveyFeed, split.Source.Survey)
	routeFeed(m, control.JoinFeed, split.Source.Join)
	routeFeed(m, control.ClaimSplit, split.Source.Claim)
	routeFeed(m, control.FinishSplits, withoutResult(split.Source.Finish))
	routeFeed(m, control.AdvanceFeed, split.Source.Advance)
	routeFeed(m, control.SkipRows, split.Source.Skip)
	routeFeed(m, control.LeaveFeed, withoutResult(split.Source.Leave))

	routeBacklog(m, control.JoinBacklog, backlog.Source.Join)
	routeBacklog(m, control.TakePiece, backlog.Source.Take)
	routeBacklog(m, control.AwaitBacklog, backlog.Source.Await)
	routeBacklog(m, control.FinishPieces, withoutResult(backlog.Source.Finish))
	routeBacklog(m, control.SkipPieceRows, backlog.Source.Skip)
	routeBacklog(m, control.LeaveBacklog, withoutResult(backlog.Source.Leave))
}

func withoutResult[Source, ID, Argument any](
	method func(Source, context.Context, ID, Argument) error,
) func(Source, context.Context, ID, Argument) (control.Nothing, error) {
	return func(source Source, ctx context.Context, id ID, argument Argument) (control.Nothing, error) {
		return control.Nothing{}, method(source, ctx, id, argument)
	}
}

func routeFeed[Argument, Result any](
	m *master,
	endpoint control.RunnerEndpoint[control.FeedCall[Argument], Result],
	method func(split.Source, context.Context, split.ID, Argument) (Result, error),
) {
	routeSharers(m,
		endpoint, func(
			ctx context.Context, current *shares, index int, call control.FeedCall[Argument], done *deed,
		) (Result, error) {
			return method(split.Witness(current.splits.Member(index), &done.Split), ctx, call.ID, call.Argument)
		})
}

func routeBacklog[Argument, Result any](
	m *master,
	endpoint control.RunnerEndpoint[control.BacklogCall[Argument], Result],
	method func(backlog.Source, context.Context, backlog.ID, Argument) (Result, error),
) {
	routeSharers(m,
		endpoint, func(
			ctx context.Context, current *shares, index int, call control.BacklogCall[Argument], done *deed,
		) (Result, error) {
			return method(backlog.Witness(current.pieces.Member(index), &done.Piece), ctx, call.ID, call.Argument)
		})
}

func routeSharers[Call, Result any](
	m *master, endpoint control.RunnerEndpoint[Call, Result],
	handler func(context.Context, *shares, int, Call, *deed) (Result, error),
) {
	control.HandleRunners(m.server, m.attempt,
		endpoint, func(
			ctx context.Context, caller control.Runner, call Call,
		) (result Result, receipt control.Receipt, err error) {
			index, shares := m.feeds.sharers[caller.Task]
			if !shares || m.mailboxes.find(caller.Container) == nil {
				return result, receipt, fmt.Errorf("%s has no part in the job's feeds", caller.Task)
			}
			var done deed
			current := m.feeds.current.Load()
			result, err = handler(ctx, current, index, call, &done)
			if err == nil && m.keeper != nil {
				receipt, err = m.secure(ctx, current, done)
			}
			return result, receipt, err
		})
}

// secure makes sure that the next master can learn of what has been done.
func (m *master) secure(ctx context.Context, current *shares, done deed) (control.Receipt, error) {
	stamp := m.keeper.Stamp()
	current.reportLandmarks(m.keeper)
	receipt, err := m.keeper.Await(ctx)
	if err == nil && (done.Split.ID != split.ID{} || done.Piece.ID != backlog.ID{}) {
		receipt.Deed = &control.Deed{Stamp: stamp, Slot: done.Split.Slot() + done.Piece.Slot()}
		receipt.Deed.Content, err = json.Marshal(done)
	}
	return receipt, err
}
