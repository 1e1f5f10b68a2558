package shard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

// A fixture is a job of the members a and b, over a folder with the files x, y and z. It runs on synctest's clock.
type fixture struct {
	*testing.T
	*Coordinator
	inbox  string
	feed   core.Config
	counts partcount.Tracker
	jobs   int
	// leases counts those of each member, which have one row each. entries is the members' log.
	leases  [2]int
	entries []TaskEntry
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, inbox: t.TempDir()}
		f.feed = core.Config{Inputs: [][]string{{f.inbox}}, Tail: core.Keep, Epochs: core.Epochs{End: 1}}
		for _, name := range []string{"x", "y", "z"} {
			f.write(name, 2, time.Now().Add(-time.Hour))
		}
		f.newJob()
		defer func() { f.Close() }()
		test(f)
	})
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(name string, size int, modified time.Time) {
	path := filepath.Join(f.inbox, name)
	f.check(errors.Join(os.WriteFile(path, make([]byte, size), 0o644), os.Chtimes(path, time.Time{}, modified)))
}

func (f *fixture) newJob() {
	if f.Coordinator != nil {
		f.Close()
	}
	f.jobs++
	f.leases, f.entries = [2]int{}, nil
	f.Coordinator = New(Config{
		Store: local.NewStore(), Tasks: []string{"a", "b"}, Job: fmt.Sprint("job ", f.jobs), Warn: func(string) {},
		OnPartCount: func(count partcount.Count) { f.counts.Add(count) },
	})
}

func (f *fixture) try(member int, request core.Request) (core.Response, error) {
	request.Feed, request.Session = "feed", "session"
	response, err := f.Task(member)(f.Context(), request)
	if entry := core.EntryOf(request, response); entry != nil && err == nil {
		f.entries = append(f.entries, TaskEntry{member, *entry})
	}
	synctest.Wait()
	return response, err
}

func (f *fixture) call(member int, request core.Request) core.Response {
	f.Helper()
	response, err := f.try(member, request)
	f.check(err)
	return response
}

func (f *fixture) expectFailure(member int, request core.Request, want string) {
	f.Helper()
	if _, err := f.try(member, request); !strings.Contains(fmt.Sprint(err), want) {
		f.Fatalf("got %v, want %s", err, want)
	}
}

func (f *fixture) joining(from *plan.Position) core.Request {
	join := core.Join{Config: f.feed, Position: from, Demand: plan.Demand{Epochs: 1, Lanes: 1}}
	if from != nil {
		join.Config.Epochs.Resumed = "a digest"
	}
	return core.Request{Join: &join}
}

// acquire returns the files of a member's next lease, with the numbers of any pieces.
func (f *fixture) acquire(member int) (files []string) {
	f.Helper()
	lease := f.call(member, core.Request{Acquire: &core.Acquire{Number: f.leases[member]}}).Lease
	if lease == nil {
		return nil
	}
	f.leases[member]++
	files = []string{}
	for _, lane := range lease.Split.Lanes {
		for _, each := range lane {
			name := filepath.Base(each.Path)
			if each.Piece != nil {
				name = fmt.Sprintf("%s#%d=%d", name, each.Piece.Index, each.Piece.Number())
			}
			files = append(files, name)
		}
	}
	return files
}

// consume reports that a member is done with all its leases.
func (f *fixture) consume(member int) {
	f.Helper()
	rows := int64(f.leases[member])
	progress := core.Progress{Taken: rows, Consumed: rows, IsReading: true}
	for end := range rows {
		progress.Ends = append(progress.Ends, end+1)
	}
	f.call(member, core.Request{Progress: progress})
}

func (f *fixture) expectRest(member int, want string) {
	f.Helper()
	var got []string
	for files := f.acquire(member); files != nil; files = f.acquire(member) {
		got = append(got, files...)
	}
	if strings.Join(got, " ") != want {
		f.Fatalf("got %v, want %s", got, want)
	}
}

func TestAFailedListingIsTriedAgainAndAGoodOneStands(t *testing.T) {
	withFixture(t, func(f *fixture) {
		list := core.Request{List: &core.List{Inputs: f.feed.Inputs}}
		f.check(os.Rename(f.inbox, f.inbox+"-away"))
		f.expectFailure(0, list, "cannot find")
		f.check(os.Rename(f.inbox+"-away", f.inbox))
		f.call(0, list)
		f.write("late", 2, time.Now())
		if files := f.call(1, list).Overview.Files; files != 3 {
			f.Errorf("there are %d files", files)
		}
	})
}

func TestOldListingsAreForgottenUnlessTheyAreRead(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.call(0, f.joining(nil))
		for origin := range 3 * maxListings {
			f.call(1, core.Request{List: &core.List{Origin: 1 + origin, Inputs: f.feed.Inputs}})
		}
		if len(f.listings) != maxListings+1 || f.listings[0].origin != 0 {
			f.Errorf("there are %d listings, or the one in use is gone", len(f.listings))
		}
	})
}

func TestOnlyAFewAbandonedWatchesAreKept(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.feed.Watch = true
		f.call(0, f.joining(nil))
		const watches = 30
		for i := range watches {
			for _, request := range []core.Request{f.joining(nil), {Leave: &core.Leave{}}} {
				request.Feed = fmt.Sprint(i)
				_, err := f.Task(1)(f.Context(), request)
				f.check(err)
			}
		}
		f.expectRest(0, "x#0=0 y#0=1 z#0=2")
		if len(f.supplies) > watches/3 {
			f.Errorf("%d are kept", len(f.supplies))
		}
	})
}

func TestAPositionIsRefusedIfAFileHasChanged(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.call(0, f.joining(nil))
		saved := f.call(0, core.Request{Locate: &core.Locate{}}).Position
		f.newJob()
		f.write("y", 3, time.Now())
		f.expectFailure(0, f.joining(saved), "/y has changed its size or time")
	})
}
