package history

import (
	"cmp"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A Phase is a period in the life of the whole job. Each begins where the one before ends.
type Phase struct {
	Name  string    `json:"name"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// The phases, in order. Those before Working are the job's start-up.
const (
	// Staging is the client's upload. A local job's is part of Queueing.
	Staging = "staging"
	// Queueing lasts until the application master runs.
	Queueing = "queueing"
	// Allocating lasts until the first tasks to start all have containers, and Launching until they start.
	Allocating = "allocating"
	Launching  = "launching"
	// Initializing lasts until those tasks have their first batch. A job without a feed has no such phase.
	Initializing = "initializing"
	Working      = "working"
	// Finishing follows the last tracked task's end.
	Finishing = "finishing"
)

// phases returns the job's phases, up to the one that it had reached.
func (s *Summary) phases() []Phase {
	var master, allocated, started, worked time.Time
	if len(s.Masters) > 0 {
		master = s.Masters[0].Started
	}
	for _, run := range s.Runs {
		if !run.Started.IsZero() && (started.IsZero() || run.Started.Before(started)) {
			started = run.Started
		}
	}
	for _, run := range s.Runs {
		if !run.Allocated.After(started) {
			allocated = latest(allocated, run.Allocated)
		}
		if s.IsTracked(run.Task.Type) && s.End != nil {
			worked = latest(worked, run.Ended)
		}
	}

	phases, from := []Phase{}, s.Submitted
	for _, next := range []struct {
		name       string
		end        time.Time
		isOptional bool
	}{
		{Staging, s.Accepted, true},
		{Queueing, master, false},
		{Allocating, allocated, false},
		{Launching, started, false},
		{Initializing, s.firstBatchTime(started), true},
		{Working, worked, false},
		{Finishing, time.Time{}, false},
	} {
		if from.IsZero() || next.end.IsZero() && next.isOptional {
			from = latest(from, next.end)
			continue
		}
		// The client, the ResourceManager and the master each have a clock of their own.
		end := latest(from, s.Until)
		if !next.end.IsZero() && next.end.Before(end) {
			end = latest(from, next.end)
		}
		phases = append(phases, Phase{next.name, from, end})
		from = end
		if next.end.IsZero() {
			break
		}
	}
	return phases
}

// firstBatchTime finds the task type that was the first to take a batch, and returns when all its tasks had one.
// Other types do not count: a chief that validates may read only at the end, and a later stage starts amid the job's
// work.
func (s *Summary) firstBatchTime(started time.Time) time.Time {
	var leader string
	var earliest time.Time
	slowest := map[string]time.Time{}
	for _, run := range s.Runs {
		kind := run.Task.Type
		if !s.IsTracked(kind) || kind == jobspec.Evaluator || run.Allocated.After(started) || run.Restarts > 0 ||
			run.Usage.FirstBatchSeconds == 0 {
			continue
		}
		batch := after(run.Started, run.Usage.FirstBatchSeconds)
		slowest[kind] = latest(slowest[kind], batch)
		if !batch.After(cmp.Or(earliest, batch)) {
			leader, earliest = kind, batch
		}
	}
	return slowest[leader]
}
