package manage

import (
	"context"
	"errors"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
)

// nextMasterWait is how long a job may have no master, when the cluster cannot be asked whether another will come.
const nextMasterWait = 5 * time.Minute

// appStatus asks the cluster. A job may outlive its user's Kerberos ticket, though, and then the cluster cannot be
// asked. In that case it follows the master and the history until one of them has the job's end.
func (f *follower) appStatus(ctx context.Context) (appStatus, error) {
	for silent := newPoller(); ; {
		current, err := f.cluster.appStatus(ctx)
		if !errors.Is(err, kerberos.ErrNoTicket) {
			return current, err
		}
		if f.end != nil {
			return appStatus{
				result:      f.end.Result,
				attempt:     f.end.Attempt,
				diagnostics: f.end.Text,
				finished:    f.end.Time,
				presumed:    true,
			}, nil
		}
		// Other errors are ignored, because the missing ticket is the one to report.
		answered, _ := f.followMaster(ctx)
		switch {
		case answered:
			silent = newPoller()
		case time.Since(silent.since) > nextMasterWait:
			return current, err
		default:
			_ = f.showStored(ctx)
		}
		if err := silent.wait(ctx); err != nil {
			return appStatus{}, err
		}
	}
}
