package am

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/am/internal/snapshot"
	"github.com/treadle-ml/treadle/internal/data/unit"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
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
	// handOut leases a whole epoch to the readers in turn, who finish each lease as they ask for the next.
	handOut := func(b *testing.B, coordinator *shard.Coordinator, config core.Config) (files int) {
		config.Inputs, config.Epochs = [][]string{{root}}, core.Epochs{End: 1}
		demand := plan.Demand{
			IsInStep: config.Tail != core.Keep, Epochs: 1, Window: config.Window, Lanes: 1,
			Sample: unit.Sample{RowBytes: 100, IsCompressed: true},
		}
		for member := range readers {
			join := core.Join{Config: config, Demand: demand}
			must(coordinator.Task(member)(b.Context(), core.Request{Feed: "train", Join: &join}))
		}
		for number, hasLeases := 0, true; hasLeases; number++ {
			hasLeases = false
			for member := range readers {
				request := core.Request{Feed: "train", Acquire: &core.Acquire{Number: number}}
				if rows := int64(number); number > 0 {
					request.Progress = core.Progress{
						FirstEnd: number - 1, Ends: []int64{rows}, Taken: rows, Consumed: rows, Forgotten: rows,
						IsReading: true,
					}
				}
				if lease := must(coordinator.Task(member)(b.Context(), request)).Lease; lease != nil {
					files += len(slices.Concat(lease.Split.Lanes...))
					hasLeases = true
				}
			}
		}
		return files
	}
	spec, _, err := jobspec.Build(&jobspec.Flags{
		Executes: "run", Conf: []string{fmt.Sprint("tony.worker.instances=", readers)},
	})
	manifest, store := &jobmanifest.Manifest{Spec: must(spec, err)}, local.NewStore()
	measure := func(name string, config core.Config) {
		b.Run(name, func(b *testing.B) {
			debug.FreeOSMemory()
			must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
			for b.Loop() {
				shared := newFeeds(manifest, store, func(string) {})
				if config.Output.Format != "" {
					config.Output.Path = b.TempDir()
				}
				if files := handOut(b, shared.coordinator, config); files < folders*filesPerFolder {
					b.Fatalf("only %d files are handed out", files)
				}
				must(0, snapshot.NewStore(store, b.TempDir(), 1).Save(b.Context(), must(shared.snapshot())))
				shared.coordinator.Close()
			}
			b.ReportMetric(peakMiB(os.Getpid()), "peak-MiB")
		})
	}
	measure("keep", core.Config{Tail: core.Keep, Window: 64 << 20})
	measure("pad", core.Config{Tail: core.Pad})
	measure("results", core.Config{Tail: core.Keep, Output: results.Output{Format: "csv"}})
}
