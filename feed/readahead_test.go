package feed

import (
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/shard/core"
)

func TestReadingAheadChangesNoBatch(t *testing.T) {
	t.Parallel()
	var rowCounts []int
	for part := range 90 {
		rowCounts = append(rowCounts, part*37%200)
	}
	base := writeParts(t, rowCounts...)
	base.Object, base.Seed = "the feed", new(uint64(7))
	for name, change := range map[string]func(*spec){
		"in order":     func(*spec) {},
		"unordered":    func(s *spec) { s.Ordered = false },
		"in lock-step": func(s *spec) { s.Ordered, s.Tail = false, core.Drop },
		"shuffled":     func(s *spec) { s.Shuffle, s.Tail = true, core.Pad },
	} {
		request := base
		change(&request)
		read := func(openFiles int) (ids []int64, meanOpen float64) {
			service := startTunedServices(t, 1, sizes{block: 1 << 12, ring: 1 << 20})[0]
			service.config.OpenFiles = openFiles
			ids = mustIterate(t, service, request)
			done := service.stateOf(&request).measurements()
			return ids, done.PerTurn(done.OpenFiles)
		}
		plain, fewOpen := read(0)
		if ahead, manyOpen := read(40); !slices.Equal(plain, ahead) || manyOpen < min(fewOpen+10, 40) {
			t.Errorf("%s: the same rows is %v, with %.1f files open and then %.1f",
				name, slices.Equal(plain, ahead), fewOpen, manyOpen)
		}
	}
}
