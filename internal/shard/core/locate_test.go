package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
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

	layout  plan.Layout
	planned func() *plan.Plan
}

func newLargeJob(suffix string, meanBytes int64) largeJob {
	listed, random := &list.Files{}, rand.New(rand.NewPCG(1, 1))
	for i := range 100_000 {
		listed.Add(storage.Info{Path: fmt.Sprintf("/data/part-%05d.%s", i, suffix), Size: random.Int64N(2 * meanBytes)})
	}
	isPlain := suffix == "csv"
	sample := unit.Sample{RowBytes: 100, IsCompressed: !isPlain, IsSeekable: isPlain, IsSearchable: isPlain}
	return largeJob{files: unit.NewListing(listed), demand: plan.Demand{Epochs: 1, Lanes: 1, Sample: sample}}
}

func eachLargeJob(meanBytes int64, do func(name string, job largeJob)) {
	for _, suffix := range []string{"csv", "csv.gz"} {
		job := newLargeJob(suffix, meanBytes)
		for _, job.demand.Window = range []int{0, 64 << 20} {
			for _, members := range []string{"lock-step", "independent", "untold"} {
				job.demand.IsInStep, job.isUntold = members == "lock-step", members == "untold"
				do(fmt.Sprintf("%d KiB %s, window %d, %s", meanBytes>>10, suffix, job.demand.Window, members), job)
			}
		}
	}
}

// run has the members read about so many splits each, and the start of another. It returns a way to ask for the position.
func (j *largeJob) run(members, splits int, from *plan.Position) (locate func() *plan.Position) {
	state, random := New(make([]string, members), 1), rand.New(rand.NewPCG(uint64(members), 1))
	apply := func(member int, request Request) Response {
		response, err := state.Apply(time.Time{}, member, request)
		if !errors.Is(err, ErrNotYet) {
			must(0, err)
		}
		return response
	}
	j.demand.Members = members
	if from == nil {
		j.layout = plan.Choose(j.files, j.demand)
		j.planned = sync.OnceValue(func() *plan.Plan { return plan.New(j.files, j.layout, 1, 0) })
	}
	layout := j.layout
	join := Join{Config: Config{Tail: Keep, Epochs: Epochs{End: 1}}, Opening: &Opening{Files: j.files.Digest(), Layout: layout}}
	if j.demand.IsInStep {
		join.Config.Tail = Pad
	}
	if from != nil {
		join.Opening.Resumed = []plan.Remainder{from.Begun[0].DealtFor(j.demand, j.planned)}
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
			own.IsReading = true
			if member == 0 || !j.isUntold {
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
	eachLargeJob(256<<10, func(name string, job largeJob) {
		for resumes, locate := range job.runAll() {
			if size := len(must(locate().Encode())); size >= 64<<10 {
				t.Errorf("%s: it has %d bytes after %d resumes", name, size, resumes)
			}
		}
	})
	// Each split that the first member has consumed lies between two that its peer has not.
	job := newLargeJob("csv", 4<<20)
	job.isUntold = true
	if size := len(must(job.run(2, 15_000, nil)().Encode())); size >= 64<<10 {
		t.Errorf("it has %d bytes after many splits", size)
	}
}

func BenchmarkLocate(b *testing.B) {
	measure := func(name string, job largeJob) {
		locates := job.runAll()
		for _, resumes := range []int{0, len(locates) - 1} {
			b.Run(fmt.Sprintf("%s, %d resumes", name, resumes), func(b *testing.B) {
				for b.Loop() {
					must(locates[resumes]().Encode())
				}
			})
		}
	}
	eachLargeJob(4<<10, measure)
	eachLargeJob(16<<20, measure)
}
