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

// recordEnd records the job's end, after adding any incomplete results. Finding those takes storage, which the state
// machine cannot read.
func (m *master) recordEnd(end history.Event) job.Finish {
	ctx, cancel := context.WithTimeout(context.Background(), shortfallTimeout)
	defer cancel()
	shortfalls := results.Shortfalls(ctx, m.store, m.feeds.partCounts.All())
	end = job.WithShortfalls(end, shortfalls, m.feeds.isDraining)
	m.record(end)
	return job.FinishOf(end)
}
