package am

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// shortfallTimeout bounds the search for _SUCCESS files. If storage does not answer, the part counts decide.
const shortfallTimeout = 30 * time.Second

// recordEnd records the job's end, after adding any incomplete results and the feeds' accounts. The state machine
// knows neither, since it reads no storage and keeps no feeds.
func (m *master) recordEnd(end history.Event) job.Finish {
	ctx, cancel := context.WithTimeout(context.Background(), shortfallTimeout)
	defer cancel()
	shortfalls := results.Shortfalls(ctx, m.store, m.feeds.partCounts.All())
	end = job.WithShortfalls(end, shortfalls, m.feeds.isDraining)
	end = job.WithAccounts(end, m.accounts(true), m.feeds.isDraining)
	if len(end.Feeds) == 0 {
		end.Feeds = m.series.Feeds() // this attempt may have ended before it could restore the feeds
	}
	m.record(end)
	return job.FinishOf(end)
}
