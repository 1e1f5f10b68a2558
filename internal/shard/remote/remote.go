// Package remote carries the requests of shared feeds from a runner to the master's coordinator, over the control
// channel.
package remote

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// Endpoint takes every request.
const Endpoint control.RunnerEndpoint[core.Request, core.Response] = "/v1/feed"

// Source returns a runner's way to the coordinator. Lifetime lasts as long as the feed service. A request to leave uses
// it in place of its caller's deadline, because a master that has been away must still learn that the task has left.
func Source(lifetime context.Context, session *control.Session) shard.Source {
	return func(ctx context.Context, request core.Request) (core.Response, error) {
		if request.Leave != nil {
			ctx = lifetime
		}
		return control.CallInSession(ctx, session, Endpoint, request)
	}
}
