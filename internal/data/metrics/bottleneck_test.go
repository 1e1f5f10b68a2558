package metrics

import (
	"strings"
	"testing"
)

func TestARecommendationIsOneThatWouldHelp(t *testing.T) {
	job := Setup{
		Threads:          2,
		Cores:            16,
		MachineCores:     16,
		InFileOrder:      true,
		CoresSetting:     "tony.worker.vcores",
		OpenFilesSetting: "treadle.feed.open-files",
	}
	but := func(change func(*Setup)) Setup {
		changed := job
		change(&changed)
		return changed
	}
	shuffled := but(func(s *Setup) { s.InFileOrder = false })
	unordered := but(func(s *Setup) { s.InFileOrder, s.HasFilePerThread = false, true })
	smallFiles := second{wait: 0.8, reading: 1.9, opening: 1.9, files: 1, ahead: 1, room: 1}
	decoding := second{wait: 0.5, decoding: 1.9, files: 1, ahead: 1, room: 1}

	for name, test := range map[string]struct {
		setup  Setup
		second second
		kind   RecommendationKind
		width  int
		text   string
	}{
		"small files far away": {job, smallFiles, MoreOpenFiles, 2, "treadle.feed.open-files above the 2"},
		"the same on one thread": {
			but(func(s *Setup) { s.Threads, s.HasOwnThreads = 1, true }), smallFiles, MoreOpenFiles, 2, "open-files",
		},
		"the same outside a job": {
			but(func(s *Setup) { s.OpenFilesSetting = "" }), smallFiles, InScript, 2, "ordered=False",
		},
		"as many as the feed can prefetch": {
			but(func(s *Setup) { s.OpenFilesSetting = "" }),
			second{wait: 0.8, reading: 1.9, opening: 1.9, files: 1, ahead: 1}, Elsewhere, 2, "larger files",
		},
		"no room for more": {
			shuffled, second{wait: 0.8, reading: 60, opening: 60, files: 16, ahead: 48}, Elsewhere, 2, "larger files",
		},
		"a large file for each thread": {
			unordered, second{wait: 0.8, reading: 2, files: 2, room: 1}, MoreCores, 2, "more files at once",
		},
		"large files far away": {
			job, second{wait: 0.8, reading: 1, opening: 0.05, files: 1, ahead: 1, room: 1}, InScript, 2,
			"ordered=False",
		},
		"one gzip file": {
			job, second{wait: 0.8, decompressing: 1, files: 1}, Elsewhere, 2, "more files",
		},
		"small gzip files, and idle cores": {
			but(func(s *Setup) { s.Threads = 8 }),
			second{wait: 0.8, decompressing: 1.9, opening: 1.9, files: 1, ahead: 1, room: 1},
			MoreOpenFiles, 2, "open-files",
		},
		"a gzip file for each thread": {
			unordered, second{wait: 0.8, decompressing: 1.9, files: 2, room: 1}, MoreCores, 2, "tony.worker.vcores",
		},
		"more gzip files than threads": {
			shuffled, second{wait: 0.8, decompressing: 15, files: 16}, Elsewhere, 2, "more workers",
		},
		"decoding": {job, decoding, MoreCores, 2, "tony.worker.vcores"},
		"threads that the script set": {
			but(func(s *Setup) { s.HasOwnThreads = true }), decoding, InScript, 2, "threads= (now 2)",
		},
		"threads above the quota": {
			but(func(s *Setup) { s.Threads, s.Cores, s.HasOwnThreads = 8, 2, true }), decoding, MoreCores, 2, "vcores",
		},
		"a machine that is full": {
			but(func(s *Setup) { s.Cores, s.MachineCores = 2, 2 }), decoding, Elsewhere, 2, "all 2 cores",
		},

		"a feed that keeps up": {job, second{wait: 0.05, decoding: 1.9, files: 1}, "", 0, ""},
		"a slower peer":        {job, second{wait: 0.5, peers: 0.5, decoding: 1.9, files: 1}, "", 0, ""},
	} {
		detector := StallDetector{firstWait: 0.1, setup: test.setup}
		if got := detector.Bottleneck(test.second.times(60)); got.Kind != test.kind || got.Width != test.width ||
			!strings.Contains(got.Recommendation, test.text) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestOnlyALongWaitForTheFirstBatchIsBlamedOnAStage(t *testing.T) {
	for firstWait, want := range map[float64]string{2: "", 20: ReadingStage} {
		detector := StallDetector{firstWait: firstWait, setup: Setup{Threads: 2, Cores: 2}}
		all := second{wait: 1, reading: 16, files: 16}.times(firstWait).plus(firstWait, Totals{Elapsed: 1})
		if got := detector.Bottleneck(all); got.Stage != want {
			t.Errorf("after %v s: %+v", firstWait, got)
		}
	}
}
