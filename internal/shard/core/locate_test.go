package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A largeJob reads 100,000 files. It is resumed again and again, on other numbers of members.
type largeJob struct {
	files  *unit.Listing
	demand plan.Demand
	// isUntold says that only the member which saves positions says what it has consumed.
	isUntold bool
}

func eachLargeJob(do func(name string, job largeJob)) {
	for _, kind := range []struct {
		suffix string
		size   int64
	}{{"csv", 4 << 10}, {"csv", 64 << 20}, {"csv.gz", 4 << 10}, {"csv.gz", 4 << 20}} {
		listed, random := &list.Files{}, rand.New(rand.NewPCG(1, 1))
		for i := range 100_000 {
			listed.Add(storage.Info{Path: fmt.Sprintf("/data/part-%05d.%s", i, kind.suffix), Size: random.Int64N(2 * kind.size)})
		}
		listing, isPlain := unit.NewListing(listed), kind.suffix == "csv"
		sample := unit.Sample{RowBytes: 100, IsCompressed: !isPlain, IsSeekable: isPlain, CanGuess: isPlain}
		for _, window := range []int{0, 64 << 20} {
			for _, members := range []string{"lock-step", "independent", "untold"} {
				demand := plan.Demand{IsInStep: members == "lock-step", Epochs: 1, Window: window, Lanes: 1, Sample: sample}
				do(fmt.Sprintf("%d KiB %s, window %d, %s", kind.size>>10, kind.suffix, window, members), largeJob{listing, demand, members == "untold"})
			}
		}
	}
}

// run has the members read about so many splits each, and the start of another. It returns a way to ask for the position.
func (j largeJob) run(members, splits int, from *plan.Position) (locate func() *plan.Position) {
	state, random := New(make([]string, members), 1), rand.New(rand.NewPCG(uint64(members), 1))
	apply := func(member int, request Request) Response {
		response, err := state.Apply(time.Time{}, member, request)
		if !errors.Is(err, ErrNotYet) {
			must(0, err)
		}
		return response
	}
	j.demand.Members = members
	layout := plan.Choose(j.files, j.demand)
	join := Join{Config: Config{Tail: Keep, Epochs: Epochs{End: 1}}, Opening: &Opening{Files: j.files.Digest(), Layout: layout}}
	if j.demand.IsInStep {
		join.Config.Tail = Pad
	}
	if from != nil {
		layout = from.Begun[0].Layout
		planned := func() *plan.Plan { return plan.New(j.files, layout, from.Seed, 0) }
		join.Opening.Resumed = []plan.Remainder{from.Begun[0].DealtFor(j.demand, planned)}
	}
	for member := range members {
		apply(member, Request{Join: &join})
	}
	splits = min(splits, layout.Splits/members/2)
	const readAhead = 3
	told, splitRows := make([]Progress, members), layout.Rows/int64(layout.Splits)
	for number := range splits + readAhead {
		for _, member := range random.Perm(members) {
			own := &told[member]
			own.Ends = nil
			if apply(member, Request{Acquire: &Acquire{Number: number}}).Lease == nil || number > splits {
				continue
			}
			if number < splits {
				own.Taken += splitRows
				own.FirstEnd, own.Ends = number, []int64{own.Taken}
			} else {
				own.Taken += 1 + random.Int64N(splitRows/100+1)
			}
			if own.IsReading = true; member == 0 || !j.isUntold {
				own.Consumed = own.Taken
			}
			apply(member, Request{Progress: *own})
		}
	}
	for step := 0; step < 2 && j.demand.IsInStep; step++ {
		for member, own := range told {
			apply(member, Request{Step: &Step{Mark: Mark{step, int64(step) * own.Taken, own.Taken}, IsFull: true}})
		}
	}
	return func() *plan.Position {
		return apply(0, Request{Locate: &Locate{Steps: 1, Rows: told[0].Taken}}).Position
	}
}

// runAll returns a way to ask for the position in each run of a job. Runs that end before any member has finished a
// split leave the most runs of rows behind.
func (j largeJob) runAll() (locates []func() *plan.Position) {
	locates = append(locates, j.run(64, 5000, nil))
	for _, members := range []int{61, 64, 47, 64, 63, 64} {
		locates = append(locates, j.run(members, 0, locates[len(locates)-1]()))
	}
	return locates
}

func TestAPositionStaysSmall(t *testing.T) {
	eachLargeJob(func(name string, job largeJob) {
		for resumes, locate := range job.runAll() {
			if size := len(must(locate().Encode())); size >= 64<<10 {
				t.Errorf("%s: it has %d bytes after %d resumes", name, size, resumes)
			}
		}
	})
}

func BenchmarkLocate(b *testing.B) {
	eachLargeJob(func(name string, job largeJob) {
		locates := job.runAll()
		for _, resumes := range []int{0, len(locates) - 1} {
			b.Run(fmt.Sprintf("%s, %d resumes", name, resumes), func(b *testing.B) {
				for b.Loop() {
					must(locates[resumes]().Encode())
				}
			})
		}
	})
}
