package feed

import (
	"context"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// eachChunk reads all of a feed's files, even if it is shared with other tasks, for as long as visit wants more.
func eachChunk(
	ctx context.Context, reader *scan.Reader, lanes int, visit func(splitread.Chunk) (wantsMore bool, _ error),
) error {
	files, err := reader.List(ctx)
	if err != nil {
		return err
	}
	const filesPerLane = 16
	given := 0
	chunks := splitread.Open(ctx, reader, func(context.Context, int) (*splitread.Lease, error) {
		count := min(lanes*filesPerLane, files.Len()-given)
		if count == 0 {
			return nil, nil
		}
		next := &splitread.Lease{Split: plan.Split{Lanes: make([][]unit.Unit, min(lanes, count))}}
		for i := range count {
			next.Split.Lanes[i%lanes] = append(next.Split.Lanes[i%lanes], files.At(given+i))
		}
		given += count
		return next, nil
	}, 0)
	defer chunks.Close()
	for wantsMore := true; wantsMore && err == nil; {
		var next splitread.Chunk
		next, err = chunks.Next()
		if next.Lease == nil {
			break
		}
		wantsMore, err = visit(next)
	}
	return err
}

func (s *Service) countRows(ctx context.Context, request *spec, state *feedState) (rows int, _ error) {
	config := request.scanConfig()
	config.OnlyCounts = true
	reader := scan.NewReader(s.store, config, state.notices, nil)
	budget := reader.NewLocalBudget()
	err := eachChunk(ctx, reader, min(request.Threads, plan.FewLanes), func(next splitread.Chunk) (bool, error) {
		rows += len(next.Rows)
		scan.Release(next.Rows)
		return true, budget(ctx, next.Bad)
	})
	return rows + int(reader.CountedRows.Load()), err
}

// inferFeatures waits for the first files of a watch. It returns no features if the job stops before they come.
func (s *Service) inferFeatures(ctx context.Context, request *spec, state *feedState) ([]batch.Feature, error) {
	reader := scan.NewReader(s.store, request.scanConfig(), state.notices, nil)
	isRaw := request.Format == scan.RawTFRecord && len(request.Joined) == 0
	list := infer.AllFiles(s.store)
	if request.Watch {
		state.watching.Add(1)
		files, err := s.coordinator.FirstFiles(ctx, request.Inputs[0], reader.Inputs[0].Table.Judge)
		state.watching.Add(-1)
		if len(files) == 0 && (err != nil || !isRaw) {
			return nil, err
		}
		list = func(context.Context, *scan.Input) (unit.Sequence, error) { return unit.Slice(files), nil }
	}
	if isRaw {
		return infer.RawFeatures(ctx, reader, list)
	}
	found, err := infer.Features(ctx, reader, list)
	return found.Features, err
}
