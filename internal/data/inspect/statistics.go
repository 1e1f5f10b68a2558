package inspect

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/data/summary"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// Statistics returns what feed.statistics() would, in the order of the files' columns, but with no more than keptTokens
// of each vocabulary. Where a row does not fit the features that the first ones suggested, they are widened, as by
// WriteRows.
func (i Inspector) Statistics(ctx context.Context, maxTokens, keptTokens int) (summary.Answer, error) {
	notices := notice.NewLimiter(i.Warn)
	found, err := i.inferFeatures(ctx, notices)
	if errors.Is(err, infer.ErrNoContent) {
		return summary.Answer{}, nil
	} else if err != nil {
		return summary.Answer{}, err
	}
	reader := i.newReader(found.Features, notices)
	// A row that does not fit must not be skipped as a bad one.
	strict := reader.Config
	strict.MaxBadRows = 0
	answer, err := i.summarize(ctx, strict, notices, maxTokens, keptTokens)
	if !scan.IsDataError(err) {
		return answer, err
	}
	widened, err := widenForAll(ctx, reader, found.Sample)
	if err != nil {
		return summary.Answer{}, err
	}
	return i.summarize(ctx, widened, notices, maxTokens, keptTokens)
}

func (i Inspector) summarize(
	ctx context.Context, config scan.Config, notices *notice.Limiter, maxTokens, keptTokens int,
) (answer summary.Answer, _ error) {
	config.Inferred = true
	settings := summary.Settings{MaxTokens: maxTokens, Threads: runtime.GOMAXPROCS(0)}
	reader, err := summary.NewReader(i.Store, config, notices, settings)
	if err != nil {
		return answer, err
	}
	from, to := io.Pipe()
	var writing errgroup.Group
	writing.Go(func() error { return to.CloseWithError(reader.Summarize(ctx, to)) })
	answer, err = summary.ReadAnswer(from, keptTokens)
	_, _ = from.Close(), writing.Wait() // neither can fail, and the writer's error has come through the pipe

	places := map[string]int{}
	for place, feature := range config.Features {
		places[feature.Name] = place
	}
	slices.SortFunc(answer.Features, func(a, b summary.Statistics) int { return places[a.Name] - places[b.Name] })
	return answer, err
}

// widenForAll returns the reader's config, with features that fit every row.
func widenForAll(ctx context.Context, reader *scan.Reader, inference *infer.Inference) (scan.Config, error) {
	files, err := reader.List(ctx)
	widening := widener{reader: reader, inference: inference, widened: reader.Config}
	for index := 0; err == nil && index < files.Len(); index++ {
		err = widening.widenForFile(ctx, files.At(index))
	}
	return widening.widened, err
}

func (w *widener) widenForFile(ctx context.Context, from unit.Unit) error {
	if w.inference.First.IsTable() {
		return w.widenForTable(ctx, from)
	}
	source, err := w.reader.OpenWhole(ctx, from)
	if err != nil {
		return err
	}
	defer source.Close()
	for {
		next, err := source.Next()
		if next == nil {
			return err
		}
		if err := w.widen(ctx, next); err != nil {
			return err
		}
		next.Recycle()
	}
}
