package container

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/pass"
	"github.com/treadle-ml/treadle/internal/shard/remote"
)

var _ feedhost.PassSharer = (*feedHost)(nil)

// AskBoard serves every task, also one that shares no rows, since all must get the same statistics.
func (h *feedHost) AskBoard(ctx context.Context, request pass.Request) (pass.Response, error) {
	return control.CallInSession(ctx, h.runner.session, remote.PassEndpoint, request)
}
