package am

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// shortfallTimeout bounds the look at storage. Without an answer from there, the tallies stand.
const shortfallTimeout = 30 * time.Second

// recordEnd settles the job's result by what its results lack, which the state machine cannot see.
func (m *master) recordEnd(end history.Event) job.Finish {
	ctx, cancel := context.WithTimeout(context.Background(), shortfallTimeout)
	defer cancel()
	shortfalls := results.Shortfalls(ctx, m.store, m.feeds.tallies.All())
	end = job.WithShortfalls(end, shortfalls, m.feeds.isDraining)
	m.record(end)
	return job.FinishOf(end)
}
