package remote

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	listFiles    endpoint[split.ID, [][]string, split.Overview]   = "/v1/feed/list"
	joinFeed     endpoint[split.ID, split.FeedConfig, split.Plan] = "/v1/feed/join"
	acquireLease endpoint[split.ID, int, split.Lease]             = "/v1/feed/acquire"
	finishLeases endpoint[split.ID, int, control.Nothing]         = "/v1/feed/finish"
	advanceFeed  endpoint[split.ID, split.Progress, split.Grant]  = "/v1/feed/advance"
	skipRows     endpoint[split.ID, split.Skipped, int]           = "/v1/feed/skip"
	leaveFeed    endpoint[split.ID, string, control.Nothing]      = "/v1/feed/leave"
)

func routeSplits(r router) {
	record := func(member Member, entry *LogEntry) split.Source {
		return split.Record(member.Splits, &entry.Split)
	}
	route(r, record, listFiles, split.Source.List)
	route(r, record, joinFeed, split.Source.Join)
	route(r, record, acquireLease, split.Source.Acquire)
	route(r, record, finishLeases, withoutResult(split.Source.Finish))
	route(r, record, advanceFeed, split.Source.Advance)
	route(r, record, skipRows, split.Source.Skip)
	route(r, record, leaveFeed, withoutResult(split.Source.Leave))
}

// Splits returns a runner's view of the master's coordinator. Lifetime lasts as long as the feed service. Leave uses
// it in place of its caller's deadline, because a master that has been away must still learn that the task has left.
func Splits(lifetime context.Context, session *control.Session) split.Source {
	return splitStub{lifetime, session}
}

type splitStub struct {
	lifetime context.Context
	session  *control.Session
}

func (s splitStub) List(ctx context.Context, id split.ID, inputs [][]string) (split.Overview, error) {
	return listFiles.call(ctx, s.session, id, inputs)
}

func (s splitStub) Join(ctx context.Context, id split.ID, config split.FeedConfig) (split.Plan, error) {
	return joinFeed.call(ctx, s.session, id, config)
}

func (s splitStub) Acquire(ctx context.Context, id split.ID, n int) (split.Lease, error) {
	return acquireLease.call(ctx, s.session, id, n)
}

func (s splitStub) Finish(ctx context.Context, id split.ID, leases int) error {
	_, err := finishLeases.call(ctx, s.session, id, leases)
	return err
}

func (s splitStub) Advance(ctx context.Context, id split.ID, progress split.Progress) (split.Grant, error) {
	return advanceFeed.call(ctx, s.session, id, progress)
}

func (s splitStub) Skip(ctx context.Context, id split.ID, skipped split.Skipped) (int, error) {
	return skipRows.call(ctx, s.session, id, skipped)
}

func (s splitStub) Leave(_ context.Context, id split.ID, cause string) error {
	_, err := leaveFeed.call(s.lifetime, s.session, id, cause)
	return err
}
