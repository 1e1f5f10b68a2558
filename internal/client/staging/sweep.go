package staging

import (
	"context"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

// maintainCaches saves metadata and removes what has expired. Either may fail without harm to this job.
func (p *Plan) maintainCaches(ctx context.Context, listing *filecache.Listing) {
	usedUserCache := p.saveMetadata(ctx)
	retention := p.manifest.Spec.CacheRetention
	if retention <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, filecache.SweepTimeout)
	defer cancel()
	// Jobs of any staging folder may be using the user's cache. Only their markers show that, so a marker gets time
	// to be rewritten.
	userRetention := max(retention, filecache.MinIdleTime)
	if p.cache == p.userCache {
		retention = userRetention
	}
	filecache.Sweeper{Store: p.store, Cache: listing, Retention: retention, Jobs: p.jobs, StateOf: p.stateOf}.Sweep(ctx)
	if usedUserCache && p.cache != p.userCache {
		if listing, err := filecache.List(ctx, p.store, p.userCache, ""); err == nil {
			filecache.Sweeper{Store: p.store, Cache: listing, Retention: userRetention}.Sweep(ctx)
		}
	}
}

// stateOf asks YARN about another job. A local submission asks no cluster.
func (p *Plan) stateOf(ctx context.Context, job jobmanifest.Outline) filecache.JobState {
	if p.manifest.Local {
		return filecache.MayRun
	}
	return filecache.AskYARN(ctx, job, p.manifest.User)
}
