package feed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// watchEmptyFolder points a spec at a new folder, and returns what moves in so many of its files.
func watchEmptyFolder(t *testing.T, request *spec) (arrive func(files int)) {
	waiting, _ := filepath.Glob(request.Inputs[0][0] + "/*")
	inbox := t.TempDir()
	request.Inputs, request.Watch = [][]string{{inbox}}, true
	return func(files int) {
		for ; files > 0 && len(waiting) > 0; files, waiting = files-1, waiting[1:] {
			_ = os.Chtimes(waiting[0], time.Time{}, time.Now().Add(-time.Hour)) // so that it need not rest
			if err := os.Rename(waiting[0], filepath.Join(inbox, filepath.Base(waiting[0]))); err != nil {
				t.Error(err)
			}
		}
	}
}

func sorted(values []any) (texts []string) {
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	slices.Sort(texts)
	return texts
}

func TestAStreamDeliversEachRowOnceAcrossStopsAndJobs(t *testing.T) {
	t.Parallel()
	eachSeed(t, 40, func(t *testing.T, random *rand.Rand, request spec, values []any, _ int) {
		t.Parallel()
		request.Weighted, request.Shuffle, request.ShuffleBytes = true, random.IntN(2) == 0, pick(random, 0, 1)
		request.Tail, request.Replicas, request.Ledger = pick(random, core.Keep, core.Pad), 1+random.IntN(2),
			t.TempDir()
		arrive := watchEmptyFolder(t, &request)
		var got []any
		for _, files := range []int{random.IntN(3), 9} {
			job, before := randomJob(t, random), random.IntN(files+1)
			arrive(before)
			ended := make(chan [][][][]any)
			go func() { ended <- iterateTogether(t, job.services, request) }()
			arrive(files - before)
			job.stop()
			each := <-ended
			for _, batches := range each {
				short := slices.ContainsFunc(batches, func(tensors [][]any) bool {
					return len(tensors[0]) != request.BatchSize
				})
				if request.Tail == core.Pad &&
					(short || len(batches) != len(each[0]) || len(batches)%request.Replicas != 0) {
					t.Errorf("one worker has %d batches (short: %v), and another %d", len(batches), short, len(each[0]))
				}
				got = append(got, realValues(batches)...)
			}
		}
		if !slices.Equal(sorted(got), sorted(values)) {
			t.Errorf("got %d rows for %d, or others", len(got), len(values))
		}
	})
}

func TestAStreamsResultsComeOnceWhoeverDies(t *testing.T) {
	t.Parallel()
	eachSeed(t, 40, func(t *testing.T, random *rand.Rand, request spec, _ []any, _ int) {
		t.Parallel()
		want, output := plainLines(t, request), filepath.Join(t.TempDir(), "out")
		request.Ledger = pick(random, "", t.TempDir())
		arrive := watchEmptyFolder(t, &request)
		upTo := func(limit int) func() int { return func() int { return random.IntN(limit) } }
		for _, batches := range []func() int{upTo(5), upTo(9), toTheEnd} {
			arrive(2)
			job := randomJob(t, random)
			job.stop()
			echoTogether(t, job, request, output, results.Resume, batches)
			job.coordinator.Close()
		}
		if got := linesOf(t, output+"/part-*"); !slices.Equal(got, want) || !exists(output, "_SUCCESS") {
			t.Errorf("the parts have %d rows and the input %d, or another order; _SUCCESS: %v",
				len(got), len(want), exists(output, "_SUCCESS"))
		}
	})
}

func TestAnIdleStreamFlushesAndPadsItsWorkers(t *testing.T) {
	t.Parallel()
	request, values := writeRows(t, kinds[1], uncompressed, 3, 4000)
	request.Tail = core.Pad
	arrive, job := watchEmptyFolder(t, &request), startJob(t, 2, defaultSizes)
	workers := []*consumer{
		connect(job.services[0], testKey, wire.Iterate, request),
		connect(job.services[1], testKey, wire.Iterate, request),
	}
	step := func() (rows [2]int) {
		var stepping sync.WaitGroup
		for i, worker := range workers {
			stepping.Go(func() {
				tensors, _, err := worker.next()
				if err != nil || len(tensors[0]) != request.BatchSize {
					t.Errorf("got %v, %v", tensors, err)
				}
				rows[i] = len(realValues([][][]any{tensors}))
			})
		}
		stepping.Wait()
		return rows
	}
	arrive(1)
	if rows := step(); rows[0]+rows[1] != 3 {
		t.Errorf("the first step has %v rows", rows)
	}
	waitUntil(t, "both workers wait for a file", func() bool {
		return job.services[0].Activity().Watching && job.services[1].Activity().Watching
	})
	arrive(1)
	var total [2]int
	for total[0]+total[1] < len(values)-3 {
		rows := step()
		total[0], total[1] = total[0]+rows[0], total[1]+rows[1]
	}
	if min(total[0], total[1]) < 1500 {
		t.Errorf("idle workers shared a file as %v", total)
	}
	workers[0].close()
	if _, err := workers[1].rest(); !strings.Contains(fmt.Sprint(err), "worker:0 left the feed") {
		t.Errorf("got %v", err)
	}
}

func TestAStopEndsAnOrdinaryFeedOnTheSameBatch(t *testing.T) {
	t.Parallel()
	request, _ := writeRows(t, kinds[1], uncompressed, 700, 30)
	request.Epochs = 0
	for _, request.Tail = range []core.Tail{core.Keep, core.Pad, core.Drop} {
		job, counts := startJob(t, 3, defaultSizes), make([]int, 3)
		var workers sync.WaitGroup
		for i, service := range job.services {
			workers.Go(func() {
				rows := connect(service, testKey, wire.Iterate, request)
				defer rows.close()
				for ; ; counts[i]++ {
					if tensors, _, err := rows.next(); err != nil {
						t.Error(err)
						return
					} else if tensors == nil {
						return
					} else if counts[i] == 23 {
						job.stop()
					}
				}
			})
		}
		workers.Wait()
		if slices.Max(counts) < 24 || request.Tail != core.Keep && slices.Min(counts) != slices.Max(counts) {
			t.Errorf("%s: the workers took %v batches", request.Tail, counts)
		}
	}
}

func TestAStreamPassesOverAFileThatHasGone(t *testing.T) {
	t.Parallel()
	request, _ := writeRows(t, kinds[1], uncompressed, 200, 200, 200)
	request.Ledger = t.TempDir()
	first := startJob(t, 1, defaultSizes)
	rows := connect(first.services[0], testKey, wire.Iterate, request)
	_, _, err := rows.next()
	// A new file enters the ledger only once it has rested, so the first batch may come before the second file has.
	// And the next job must not start before this one has left.
	state := first.services[0].stateOf(&request)
	waitUntil(t, "every file has been read", func() bool { return state.measurements().Rows == 600 })
	rows.close()
	awaitIdle(t, first.services[0].feeds)
	if err := errors.Join(err, os.Remove(request.Inputs[0][0]+"/part-01")); err != nil {
		t.Fatal(err)
	}
	job := startJob(t, 1, defaultSizes)
	batches, err := iterate(job.services[0], request)
	if got := len(realValues(batches)); err != nil || got != 400 || len(job.warnings) == 0 ||
		!strings.Contains(<-job.warnings, "part-01: it has been changed or removed") {
		t.Errorf("got %d rows, %v", got, err)
	}
}
