package am

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/treadle-ml/treadle/am/internal/snapshot"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const folders, filesPerFolder, readers = 1000, 1000, 100

// BenchmarkAMillionFiles lists real files, hands out a whole epoch, and stores a snapshot.
func BenchmarkAMillionFiles(b *testing.B) {
	root := b.TempDir()
	for day := range folders {
		folder := filepath.Join(root, fmt.Sprintf("day=%04d", day))
		must(0, os.Mkdir(folder, 0o700))
		name := func(part int) string {
			return filepath.Join(folder, fmt.Sprintf("part-%05d-%032x-c000.csv",
				part, uint64(day+1)*0x9e3779b97f4a7c15))
		}
		// The files of a folder are links to one that takes no room.
		must(0, os.WriteFile(name(0), nil, 0o600))
		must(0, os.Truncate(name(0), int64(1+day%50)<<20))
		for part := 1; part < filesPerFolder; part++ {
			must(0, os.Link(name(0), name(part)))
		}
	}
	inputs, id := [][]string{{root}}, split.ID{Feed: "train/0"}
	leaseAll := func(b *testing.B, current *sharedFeeds) (files int) {
		for member := range readers {
			must(current.splits.Member(member).Join(b.Context(), id,
				split.FeedConfig{Inputs: inputs, Tail: split.Keep, Epochs: 1, Window: 64 << 20}))
		}
		for n := 0; ; n++ {
			lease := must(current.splits.Member(n%readers).Acquire(b.Context(), id, n/readers))
			files += len(lease.Splits)
			if lease.Exhausted {
				return files
			}
		}
	}
	dealShares := func(b *testing.B, current *sharedFeeds) (files int) {
		for member := range readers {
			plan := must(current.splits.Member(member).Join(b.Context(), id,
				split.FeedConfig{Inputs: inputs, Tail: split.Pad, Epochs: 1}))
			must(json.Marshal(plan))
			files += plan.Share.Len()
		}
		return files
	}
	takeAll := func(b *testing.B, current *sharedFeeds) (files int) {
		source, id := current.pieces.Member(0), backlog.ID{Key: "out"}
		must(source.Join(b.Context(), id,
			backlog.FeedConfig{Inputs: inputs, Output: results.Output{Path: b.TempDir(), Format: "csv"}}))
		take := func() *split.Piece { return must(source.Take(b.Context(), id, files)) }
		for piece := take(); piece != nil; piece = take() {
			must(0, source.Finish(b.Context(), id, []int{piece.Number()}))
			files++
		}
		return files
	}
	spec, _, err := jobspec.Build(&jobspec.Flags{
		Executes: "run", Conf: []string{fmt.Sprint("tony.worker.instances=", readers)},
	})
	manifest, store := &jobmanifest.Manifest{Spec: must(spec, err)}, local.NewStore()
	measure := func(name string, handOut func(*testing.B, *sharedFeeds) int) {
		b.Run(name, func(b *testing.B) {
			debug.FreeOSMemory()
			must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
			for b.Loop() {
				shared := newFeeds(manifest, store, func(string) {})
				if files := handOut(b, shared.reset()); files < folders*filesPerFolder {
					b.Fatalf("only %d files are handed out", files)
				}
				must(0, snapshot.NewStore(store, b.TempDir(), 1).Save(b.Context(), must(shared.snapshot())))
				shared.current.Load().pieces.Close()
			}
			b.ReportMetric(peakMiB(os.Getpid()), "peak-MiB")
		})
	}
	measure("keep", leaseAll)
	measure("pad", dealShares)
	measure("results", takeAll)
}
