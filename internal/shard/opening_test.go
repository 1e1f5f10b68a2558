package shard

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// copyKept copies a folder of kept files, with other text in place of some.
func (f *fixture) copyKept(from string, replacements ...string) (folder string) {
	entries, err := os.ReadDir(from)
	f.check(err)
	folder = f.TempDir()
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(from, entry.Name()))
		f.check(err)
		content = []byte(strings.NewReplacer(replacements...).Replace(string(content)))
		f.check(os.WriteFile(filepath.Join(folder, entry.Name()), content, 0o644))
	}
	return folder
}

func TestALedgerOfVersion1Resumes(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.write("a", 120, time.UnixMilli(1790000000250))
		f.write("b", 300000, time.UnixMilli(1790000001500))
		f.write("c", 64, time.UnixMilli(1790000003000))
		f.feed.Ledger = f.copyKept("ledger/testdata/version-1", "/in/", f.inbox+"/", "hdfs://cluster/out", "")
		f.call(0, f.joining(nil))
		f.expectRest(0, "b#1=4 b#2=5 c#0=8 x#0=9 y#0=10 z#0=11")
	})
}

func TestResultsOfVersion1Resume(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.write("rows.csv", 16503, time.Unix(1790000000, 0))
		folder := f.copyKept("../../python/tests/results-version-1", "/data", f.inbox)
		f.feed.Inputs, f.feed.Reading = [][]string{{f.inbox + "/rows.csv"}}, "c49e2f84f3faeb5f"
		f.feed.Output = results.Output{Path: folder, Format: "csv", Mode: results.Resume}
		f.call(0, f.joining(nil))
		f.expectRest(0, "rows.csv#1=1 rows.csv#3=3")
	})
}

func TestAPositionTakesItsLedgerBack(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Ledger = f.TempDir()
		f.call(0, f.joining(nil))
		f.acquire(0)
		f.consume(0)
		saved := f.call(0, core.Request{Locate: &core.Locate{Rows: 1}}).Position
		f.expectRest(0, "y#0=1 z#0=2")
		f.consume(0)

		f.write("late", 2, time.Now().Add(-time.Hour))
		f.newJob()
		f.call(0, f.joining(nil))
		f.expectRest(0, "late#0=3")
		f.consume(0)

		f.newJob()
		f.call(0, f.joining(saved))
		// The ledger itself has gone back, so a job without the position carries on from there.
		f.newJob()
		f.call(0, f.joining(nil))
		f.expectRest(0, "y#0=1 z#0=2 late#0=3")

		f.newJob()
		f.check(os.RemoveAll(f.feed.Ledger))
		f.expectFailure(0, f.joining(saved), "does not fit the ledger")
	})
}
