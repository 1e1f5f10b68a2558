// Package feedhost declares what Treadle's own processes can give a feed service beyond the exported feed.Host.
//
// The service looks for these optional interfaces on its host, as net/http's users look for an http.Hijacker.
// They are declared here so that package feed exports no internal type.
package feedhost

import (
	"context"
	"os"

	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/pass"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/backends"
)

// A Runner is a host that serves one task of a job.
type Runner interface {
	// Store returns the store that reads as the job's user. The service does not close it.
	Store() *storage.Store
	// Source returns the way to the master's coordinator, or nil if this task shares no rows.
	Source() shard.Source
	// NotePartCount is told how many parts a folder of results lacks, for the feeds that are not shared. It must
	// not block.
	NotePartCount(count partcount.Count)
}

// A PassSharer is a host whose task shares the reading for statistics with the job's other tasks.
type PassSharer interface {
	// AskBoard is a [pass.Source].
	AskBoard(ctx context.Context, request pass.Request) (pass.Response, error)
}

// An Observer is a host that wants the measurements of each iteration, as `treadle bench` does.
type Observer interface {
	// ObserveIteration is called before an iteration's first batch is delivered. The host may call totals at any
	// later time.
	ObserveIteration(totals func() metrics.Totals, setup metrics.Setup)
}

// NewEnvironmentStore returns the store of a process outside a job. It takes Hadoop's configuration and user from
// the environment when a path first needs them. The caller closes it.
func NewEnvironmentStore() *storage.Store {
	return backends.NewStore(func() (storage.Access, error) {
		hadoop, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
		if err != nil {
			return storage.Access{}, err
		}
		user, err := identity.Resolve(hadoop, os.Getenv)
		return storage.AccessAs(hadoop, user), err
	})
}
