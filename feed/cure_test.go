package feed

import (
	"strings"
	"testing"
)

func TestACureIsOneThatWouldHelp(t *testing.T) {
	job := setup{
		threads:          2,
		cores:            16,
		machineCores:     16,
		inFileOrder:      true,
		coresSetting:     "tony.worker.vcores",
		openFilesSetting: "treadle.feed.open-files",
	}
	but := func(change func(*setup)) setup {
		changed := job
		change(&changed)
		return changed
	}
	shuffled := but(func(s *setup) { s.inFileOrder = false })
	unordered := but(func(s *setup) { s.inFileOrder, s.hasFileForThread = false, true })
	smallFiles := second{wait: 0.8, reading: 1.9, opening: 1.9, files: 1, ahead: 1, room: 1}
	decoding := second{wait: 0.5, decoding: 1.9, files: 1, ahead: 1, room: 1}

	for name, test := range map[string]struct {
		setup  setup
		second second
		cure   Cure
		width  int
		remedy string
	}{
		"small files far away": {job, smallFiles, MoreOpenFiles, 2, "treadle.feed.open-files above the 2"},
		"the same on one thread": {
			but(func(s *setup) { s.threads, s.hasOwnThreads = 1, true }), smallFiles, MoreOpenFiles, 2, "open-files",
		},
		"the same outside a job": {
			but(func(s *setup) { s.openFilesSetting = "" }), smallFiles, InScript, 2, "ordered=False",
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
			but(func(s *setup) {
				s.threads = 8
			}), second{wait: 0.8, decompressing: 1.9, opening: 1.9, files: 1, ahead: 1, room: 1}, MoreOpenFiles, 2,
			"open-files",
		},
		"a gzip file for each thread": {
			unordered, second{wait: 0.8, decompressing: 1.9, files: 2, room: 1}, MoreCores, 2, "tony.worker.vcores",
		},
		"more gzip files than threads": {
			shuffled, second{wait: 0.8, decompressing: 15, files: 16}, Elsewhere, 2, "more workers",
		},
		"decoding": {job, decoding, MoreCores, 2, "tony.worker.vcores"},
		"threads that the script set": {
			but(func(s *setup) { s.hasOwnThreads = true }), decoding, InScript, 2, "threads= (now 2)",
		},
		"threads above the quota": {
			but(func(s *setup) { s.threads, s.cores, s.hasOwnThreads = 8, 2, true }), decoding, MoreCores, 2, "vcores",
		},
		"a machine that is full": {
			but(func(s *setup) { s.cores, s.machineCores = 2, 2 }), decoding, Elsewhere, 2, "all 2 cores",
		},

		"a feed that keeps up": {job, second{wait: 0.05, decoding: 1.9, files: 1}, "", 0, ""},
		"a slower peer":        {job, second{wait: 0.5, peers: 0.5, decoding: 1.9, files: 1}, "", 0, ""},
	} {
		judge := pace{firstWait: 0.1, setup: test.setup}
		if got := judge.verdict(test.second.times(60)); got.Cure != test.cure || got.Width != test.width ||
			!strings.Contains(got.Remedy, test.remedy) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestOnlyALongWaitForTheFirstBatchIsBlamedOnAStage(t *testing.T) {
	for firstWait, want := range map[float64]string{2: "", 20: readingStage} {
		judge := pace{firstWait: firstWait, setup: setup{threads: 2, cores: 2}}
		all := second{wait: 1, reading: 16, files: 16}.times(firstWait).plus(firstWait, activity{elapsed: 1})
		if got := judge.verdict(all); got.Limit != want {
			t.Errorf("after %v s: %+v", firstWait, got)
		}
	}
}
