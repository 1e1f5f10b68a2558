package interleave

import (
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestReadingAheadIsBounded(t *testing.T) {
	for name, test := range map[string]struct {
		file split.Split
		plan split.Plan
		want int
	}{
		"small files":          {split.Whole("absent", 10<<10), split.Plan{ExpectedSplits: 100}, MaxOpenFiles},
		"large files":          {split.Whole("absent", 1<<30), split.Plan{ExpectedSplits: 100}, split.MaxOpen},
		"files that will grow": {split.Whole("absent.gz", 200<<10), split.Plan{ExpectedSplits: 100}, split.MaxOpen},
		"files that peers share": {
			split.Whole("absent", 10<<10), split.Plan{LimitsPrefetch: true, ExpectedSplits: 20}, 10,
		},
	} {
		test.file.Path = t.TempDir() + "/" + test.file.Path
		reader := scan.NewReader(local.NewStore(), scan.Config{Inputs: [][]string{{""}}}, nil, nil)
		splits := FromList(split.Slice(slices.Repeat([]split.Split{test.file}, 100)))
		blocks := Open(t.Context(), reader, splits, InOrder(), Options{ReadAhead: PlanReadAhead(1000, test.plan)})
		if err := blocks.openSplits(); err != nil || len(blocks.open) != test.want {
			t.Errorf("%s: %d are open (%v), not %d", name, len(blocks.open), err, test.want)
		}
		blocks.Close()
	}
}
