package feed

import (
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

func TestReadingAheadChangesNoBatch(t *testing.T) {
	var rowCounts []int
	for part := range 90 {
		rowCounts = append(rowCounts, part*37%200)
	}
	base := writeParts(t, rowCounts...)
	base.Object, base.Seed = "the feed", new(uint64(7))
	for name, change := range map[string]func(*spec){
		"in order":     func(*spec) {},
		"unordered":    func(s *spec) { s.Ordered = false },
		"in lock-step": func(s *spec) { s.Ordered, s.Tail = false, split.Drop },
		"shuffled":     func(s *spec) { s.Shuffle, s.ShuffleBytes, s.Tail = true, 1, split.Pad },
	} {
		request := base
		change(&request)
		read := func(openFiles int) (ids []int64, meanOpen float64) {
			service := startTunedServices(t, 1, sizes{block: 1 << 12, ring: 1 << 20})[0]
			service.config.OpenFiles = openFiles
			ids = mustIterate(t, service, request)
			done := service.stateOf(&request).activity()
			return ids, done.PerTurn(done.OpenFiles)
		}
		plain, fewOpen := read(0)
		if ahead, manyOpen := read(40); !slices.Equal(plain, ahead) || manyOpen < fewOpen+10 {
			t.Errorf("%s: the same rows is %v, with %.1f files open and then %.1f",
				name, slices.Equal(plain, ahead), fewOpen, manyOpen)
		}
	}
}

func TestReadingAheadIsBounded(t *testing.T) {
	for name, test := range map[string]struct {
		file split.Split
		plan split.Plan
		want int
	}{
		"small files":            {split.Whole("absent", 10<<10), split.Plan{Due: 100}, maxOpenFiles},
		"large files":            {split.Whole("absent", 1<<30), split.Plan{Due: 100}, split.MaxOpen},
		"files that will grow":   {split.Whole("absent.gz", 200<<10), split.Plan{Due: 100}, split.MaxOpen},
		"files that peers share": {split.Whole("absent", 10<<10), split.Plan{Rationed: true, Due: 20}, 10},
	} {
		test.file.Path = t.TempDir() + "/" + test.file.Path
		from := newReader(storage.New(nil), &spec{Inputs: [][]string{{""}}}, nil)
		from.ahead = planReadAhead(1000, test.plan)
		blocks := openBlocks(t.Context(), from, fromList(split.Slice(slices.Repeat([]split.Split{test.file}, 100))),
			inOrder)
		if err := blocks.openLanes(); err != nil || len(blocks.lanes) != test.want {
			t.Errorf("%s: %d are open (%v), not %d", name, len(blocks.lanes), err, test.want)
		}
		blocks.close()
	}
}
