package am

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/pass"
	"github.com/treadle-ml/treadle/internal/shard/remote"
	"github.com/treadle-ml/treadle/internal/storage"
)

// routePasses lets the tasks share the reading for statistics. The next master needs nothing of it but the answers,
// which are in the staging folder.
func (m *master) routePasses() {
	board := pass.NewBoard(m.store, storage.Join(m.manifest.Folder, "statistics"))
	control.HandleRunners(m.server, m.attempt, remote.PassEndpoint,
		func(ctx context.Context, _ control.Runner, request pass.Request) (pass.Response, control.Receipt, error) {
			response, err := board.Answer(ctx, request)
			return response, control.Receipt{}, err
		})
}
