package feed

import (
	"context"

	"github.com/treadle-ml/treadle/feed/internal/interleave"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// countRows frames every file, even if the feed is shared with other tasks.
func (s *Service) countRows(ctx context.Context, request *spec, state *feedState) (rows int, _ error) {
	reader := scan.NewReader(s.store, request.scanConfig(), state.notices, nil)
	files, err := reader.List(ctx)
	if err != nil {
		return 0, err
	}
	options := interleave.Options{Budget: reader.NewLocalBudget()}
	blocks := interleave.Open(ctx, reader, interleave.FromList(files), interleave.Among(request.Threads), options)
	defer blocks.Close()
	for {
		next, err := blocks.Next()
		if next == nil {
			return rows, err
		}
		rows += len(next.Spans)
		next.Recycle()
	}
}

// inferFeatures waits for the first files of a watch. It returns no features if the job stops before they come.
func (s *Service) inferFeatures(ctx context.Context, request *spec, state *feedState) ([]batch.Feature, error) {
	reader := scan.NewReader(s.store, request.scanConfig(), state.notices, nil)
	isRaw := request.Format == scan.RawTFRecord && len(request.Joined) == 0
	list := infer.AllFiles(s.store)
	if request.Watch {
		state.watching.Add(1)
		files, err := backlog.FirstFiles(ctx, s.store, request.Inputs[0], s.coordinator.Stop())
		state.watching.Add(-1)
		if len(files) == 0 && (err != nil || !isRaw) {
			return nil, err
		}
		list = func(context.Context, *scan.Input) (split.Sequence, error) { return split.Slice(files), nil }
	}
	if isRaw {
		return infer.RawFeatures(ctx, reader, list)
	}
	found, err := infer.Features(ctx, reader, list)
	return found.Features, err
}
