package shard

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// save takes a snapshot, and returns a function that carries on from it as a new master does.
func (f *fixture) save() (replace func()) {
	state, listings, err := f.Snapshot()
	f.check(err)
	f.entries = nil
	return func() {
		f.Close()
		f.Coordinator = New(f.config)
		f.check(f.Restore(f.Context(), state, listings, f.entries))
		synctest.Wait()
	}
}

func (f *fixture) addOutput() {
	f.feed.Output = results.Output{Path: filepath.Join(f.TempDir(), "out"), Format: "csv", Mode: results.Refuse}
}

func TestEveryFileIsLeasedOnceThoughMastersAreReplaced(t *testing.T) {
	for kind, configure := range map[string]func(*fixture){
		"a listing":            func(*fixture) {},
		"results":              (*fixture).addOutput,
		"a ledger":             func(f *fixture) { f.feed.Ledger = f.TempDir() },
		"a watch":              func(f *fixture) { f.feed.Watch = true },
		"a watch with results": func(f *fixture) { f.feed.Watch = true; f.addOutput() },
	} {
		t.Run(kind, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				configure(f)
				f.call(0, f.joining(nil))
				f.call(1, f.joining(nil))
				replace, got := f.save(), ""
				for turn, files := 0, []string{}; files != nil; turn++ {
					files = f.acquire(turn % 2)
					replace()
					f.consume(turn % 2)
					replace()
					for _, name := range files {
						got += name[:1]
					}
				}
				if got := string(slices.Compact([]byte(got))); got != "xyz" {
					f.Errorf("the leases have %s", got)
				}
				f.Drain()
				for member := range 2 {
					if verdict := f.call(member, core.Request{Step: &core.Step{}}).Grant.Verdict; verdict != core.Ended {
						f.Errorf("member %d gets %s", member, verdict)
					}
					f.call(member, core.Request{Leave: &core.Leave{HasEnded: true}})
					f.save()()
				}
				if f.feed.Output.Path != "" {
					_, err := os.Stat(filepath.Join(f.feed.Output.Path, "_SUCCESS"))
					if last := f.counts.All(); err != nil || len(last) != 1 || !last[0].IsComplete {
						f.Errorf("the last part counts are %+v: %v", last, err)
					}
				}
			})
		})
	}
}

func TestAMemberThatDiesWithItsMasterRepeatsNothingThatIsStored(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Ledger = f.TempDir()
		f.call(0, f.joining(nil))
		changes := f.DurableChanges()
		f.call(1, f.joining(nil))
		if f.DurableChanges() == changes {
			f.Error("a join is not a durable change")
		}
		f.acquire(1)
		replace := f.save()
		f.consume(1)
		f.entries, f.leases[1] = nil, 0
		replace()
		f.Restart(1)
		f.call(1, f.joining(nil))
		f.expectRest(1, "y#0=1 z#0=2")
	})
}

func TestANewMasterMakesTheWriteThatTheOldOneOwed(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Ledger = f.TempDir()
		f.call(0, f.joining(nil))
		f.acquire(0)
		unwritten := f.copyKept(f.feed.Ledger)
		f.consume(0)
		replace := f.save()
		f.check(errors.Join(os.RemoveAll(f.feed.Ledger), os.Rename(unwritten, f.feed.Ledger)))
		replace()
		f.newJob()
		f.call(0, f.joining(nil))
		f.expectRest(0, "y#0=1 z#0=2")
	})
}

func TestAnOutputThatHasGoneFailsItsMembersAndNotTheMaster(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.addOutput()
		f.call(0, f.joining(nil))
		f.acquire(0)
		replace := f.save()
		f.check(os.RemoveAll(f.feed.Output.Path))
		replace()
		f.expectFailure(0, core.Request{Acquire: &core.Acquire{Number: 1}}, "cannot be carried on")
		f.expectFailure(0, core.Request{Leave: &core.Leave{Retracted: []unit.Piece{{}}}}, "cannot be carried on")
	})
}
