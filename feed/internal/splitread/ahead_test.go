package splitread

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestMoreFilesAreOpenedOnlyWhileStorageKeepsTheStreamWaiting(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		path string
		// Each file takes so long in storage and otherwise before its first block, and in storage after it.
		reading, working, later time.Duration
		isAwaited               bool
		want                    int
	}{
		"a slow mount":          {path: "/mnt/a", reading: 5 * ms, isAwaited: true, want: 64},
		"a bucket":              {path: "s3://b/a", reading: 30 * ms, isAwaited: true, want: 64},
		"HDFS":                  {path: "hdfs:///a", reading: 5 * ms, isAwaited: true, want: 16},
		"the page cache":        {path: "/a", reading: ms / 10, isAwaited: true, want: 2},
		"a slow script":         {path: "s3://b/a", reading: 30 * ms, want: 2},
		"work and not storage":  {path: "/a", reading: 2 * ms, working: 10 * ms, isAwaited: true, want: 2},
		"large files, far away": {path: "hdfs:///a", reading: 5 * ms, later: 500 * ms, isAwaited: true, want: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var counters metrics.Counters
			own := pacer{width: usualOpenFiles, before: counters.Totals(0)}
			for range 200 {
				began := time.Now()
				time.Sleep(test.reading)
				counters.Reading.AddSince(began)
				time.Sleep(test.working)
				counters.AddOpening(began)
				opened := time.Now()
				time.Sleep(test.later)
				counters.Reading.AddSince(opened)
				counters.AddScanning(began)
				if test.isAwaited {
					own.waited += time.Since(began)
				}
				own.noteEnd(test.path, &counters)
			}
			if own.width != test.want {
				t.Errorf("%s: %d files are open", name, own.width)
			}
		})
	}
}

func TestManyThreadsOpenAsManySlowFilesAsFew(t *testing.T) {
	for _, threads := range []int{2, 64} {
		reader := scan.NewReader(local.NewStore(), scan.Config{Inputs: [][]string{{"/mnt"}}, Threads: threads}, notice.Silent(), nil)
		stream, next := &Stream{reader: reader, pacer: pacer{width: 16}}, &unit.Unit{Path: "/mnt/a.csv.gz", Size: 1 << 20}
		for stream.mayOpenMore() {
			stream.last = &segment{unit: next}
			stream.open, stream.footprint = append(stream.open, stream.last), stream.footprint+stream.footprintOf(next)
		}
		if len(stream.open) != 16 {
			t.Errorf("%d threads open %d files", threads, len(stream.open))
		}
	}
}
