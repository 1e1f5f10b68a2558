package manage

import (
	"context"
	"errors"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
)

// nextMasterWait is how long a job may have no master, when the cluster cannot be asked whether another will come.
const nextMasterWait = 5 * time.Minute

// standing asks the cluster. A job may outlive its user's ticket, though, and then its master's word has to do.
func (f *follower) standing(ctx context.Context) (standing, error) {
	for silent := newPace(); ; {
		current, err := f.cluster.standing(ctx)
		if !errors.Is(err, kerberos.ErrNoTicket) {
			return current, err
		}
		if f.end != nil {
			return standing{
				result:      f.end.Result,
				attempt:     f.end.Attempt,
				diagnostics: f.end.Text,
				finished:    f.end.Time,
				presumed:    true,
			}, nil
		}
		if heard, _ := f.listen(ctx); heard { // the missing ticket is the error to report
			silent = newPace()
		} else if time.Since(silent.since) > nextMasterWait {
			return current, err
		} else {
			_ = f.replay(ctx) // likewise
		}
		if err := silent.wait(ctx); err != nil {
			return standing{}, err
		}
	}
}
