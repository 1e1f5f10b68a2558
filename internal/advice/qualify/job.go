// Package qualify ranks jobs by whether GPUs would pay.
//
// A run on CPUs cannot tell how fast its model would be on GPUs, so no factor is made up. It does
// tell how much of its time no GPU could shorten, which is a ceiling, and with prices what speed-up
// would break even. An estimate needs a run of the same job on GPUs, or the user's word.
package qualify

import (
	"cmp"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A Job is the little that is kept of one history.
type Job struct {
	id, name, user, script, state string
	// command is that of its workers.
	command          string
	submitted, until time.Time
	// flaw says why its times cannot be judged, if they cannot.
	flaw                 string
	hasEnded, wasStopped bool

	// The duration starts once the first tasks have containers, and queued is the time before. It has
	// the work, from the workers' first batch to their end, of which they spent inputWait waiting.
	// The rest is start-up and shutdown. All are seconds.
	queued, duration, work, inputWait float64
	// initializing is the part of start-up that the script itself ran.
	initializing float64
	hasFeed      bool
	rows         uint64
	workers      int

	// held is over the duration, and heldAtWork over the work alone.
	held, heldAtWork holding
	gpus             gpuUse
}

// A holding is resources times the hours that they were granted for.
type holding struct{ vcores, gigabytes, gpus, workers float64 }

// Measure takes what the ranking needs from a history.
func Measure(s *history.Summary) Job {
	job := Job{
		id: s.ID, name: s.Name, user: s.User, script: s.Script, state: s.State, submitted: s.Submitted, until: s.Until,
		wasStopped: slices.ContainsFunc(s.Messages, func(e history.Event) bool { return e.Kind == history.Stopping }),
		command:    cmp.Or(s.Settings["tony.worker.command"], s.Settings["tony.containers.command"]),
		hasEnded:   s.End != nil, gpus: measureGPUs(s),
	}
	isWorker := workerTest(s)
	workers := slices.DeleteFunc(slices.Clone(s.Runs), func(run history.Run) bool {
		return !isWorker(run) || run.Started.IsZero()
	})
	job.flaw, job.workers = flawOf(s, workers), len(workers)

	launch := slices.IndexFunc(s.Phases, func(p history.Phase) bool { return p.Name == history.Launching })
	if launch < 0 || len(workers) == 0 {
		job.flaw = cmp.Or(job.flaw, "Its history does not show when its tasks ran.")
		return job
	}
	whole := span{s.Phases[launch].Start, s.Until}
	job.queued, job.duration = span{s.Phases[0].Start, whole.start}.seconds(), whole.seconds()
	work := job.measureWork(whole, workers)
	job.held, job.heldAtWork = holdingIn(whole, s, isWorker), holdingIn(work, s, isWorker)
	if job.duration == 0 {
		job.flaw = cmp.Or(job.flaw, "Its history does not show when its tasks ran.")
	}
	return job
}

// workerTest tells the tasks that would get GPUs.
func workerTest(s *history.Summary) func(history.Run) bool {
	has := func(taskType string) bool {
		return slices.ContainsFunc(s.Runs, func(run history.Run) bool { return run.Task.Type == taskType })
	}
	hasWorkers, chiefCoordinates := has(jobspec.Worker), has(jobspec.ParameterServer)
	return func(run history.Run) bool {
		if hasWorkers {
			return run.Task.Type == jobspec.Worker || run.Task.Type == jobspec.Chief && !chiefCoordinates
		}
		return s.IsTracked(run.Task.Type) && run.Task.Type != jobspec.Evaluator
	}
}

func flawOf(s *history.Summary, workers []history.Run) string {
	switch {
	case s.State == history.Running:
		return "It is still running."
	case s.State == history.Unfinished:
		return "Its history has no end."
	case s.State == string(history.Killed):
		return "It was killed."
	case s.State == string(history.Stopped):
		return "It was stopped before its results were complete."
	case s.State != string(history.Succeeded):
		return "It failed."
	case slices.ContainsFunc(s.Runs, func(run history.Run) bool {
		return s.IsTracked(run.Task.Type) && (run.Restarts > 0 || run.Result == history.Failed)
	}), slices.ContainsFunc(workers, func(run history.Run) bool { return run.Restarts > 0 }):
		return "Tasks failed or were started again, so its time includes lost work."
	case slices.ContainsFunc(workers, func(run history.Run) bool { return run.Usage.Watches }):
		return "It watched a folder, so the files' arrival set its pace."
	}
	return ""
}

// measureWork goes by the mean worker. The slowest would give a lower ceiling, but not a sure one,
// since the others may take over its rows.
func (j *Job) measureWork(whole span, workers []history.Run) span {
	j.hasFeed = slices.ContainsFunc(workers, func(run history.Run) bool { return run.Usage.FirstBatchSeconds > 0 })
	var counted, started, waited float64
	work := span{end: whole.start}
	for _, run := range workers {
		if end := cmp.Or(run.Ended, whole.end); end.After(work.end) {
			work.end = end
		}
		if j.hasFeed && run.Usage.FirstBatchSeconds == 0 {
			continue
		}
		counted, started, waited = counted+1, started+span{whole.start, run.Started}.seconds(),
			waited+run.Usage.InputWaitSeconds
		j.initializing, j.rows = j.initializing+run.Usage.FirstBatchSeconds, j.rows+run.Usage.Rows
	}
	j.initializing /= counted
	work.start = whole.start.Add(time.Duration((started/counted + j.initializing) * float64(time.Second)))
	j.work = work.within(whole).seconds()
	j.inputWait = min(waited/counted, j.work)
	return work.within(whole)
}

func holdingIn(period span, s *history.Summary, isWorker func(history.Run) bool) (held holding) {
	add := func(granted jobspec.Resources, hours float64) {
		held.vcores += hours * float64(granted.VCores)
		held.gigabytes += hours * float64(granted.MemoryMB) / 1024
		held.gpus += hours * float64(granted.GPUs)
	}
	add(s.Master, period.hours())
	for _, run := range s.Runs {
		hours := span{run.Allocated, cmp.Or(run.Ended, s.Until)}.within(period).hours()
		if !slices.ContainsFunc(s.Types, func(t history.TaskType) bool {
			return t.Name == run.Task.Type && t.InMaster
		}) {
			add(run.Resources, hours)
		}
		if isWorker(run) {
			held.workers += hours
		}
	}
	return held
}

// computing is the only time that a GPU can shorten.
func (j *Job) computing() float64 { return j.work - j.inputWait }

// stretched is the duration and the holding of the job, had its work taken that many times as long.
func (j *Job) stretched(factor float64) (float64, holding) {
	more := factor - 1
	return j.duration + more*j.work, holding{
		j.held.vcores + more*j.heldAtWork.vcores, j.held.gigabytes + more*j.heldAtWork.gigabytes,
		j.held.gpus + more*j.heldAtWork.gpus, j.held.workers + more*j.heldAtWork.workers,
	}
}

// A span whose end is not after its start is empty.
type span struct{ start, end time.Time }

func (s span) seconds() float64 { return max(s.end.Sub(s.start).Seconds(), 0) }
func (s span) hours() float64   { return s.seconds() / 3600 }

func (s span) within(outer span) span {
	if s.start.Before(outer.start) {
		s.start = outer.start
	}
	if s.end.After(outer.end) {
		s.end = outer.end
	}
	return s
}
