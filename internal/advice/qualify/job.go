// Package qualify ranks jobs by whether GPUs would pay.
//
// A run on CPUs cannot tell how fast its model would be on GPUs, so no factor is made up. It does tell how much of its
// time no GPU could shorten, which gives a ceiling on the speed-up. With prices, it also tells what speed-up would
// break even. An estimate needs a run of the same job on GPUs, or a speed-up that the user states.
//
// Start at [Measure], which reduces a history to a [Job]. [Rank] then assesses each (estimate.go), with the other runs
// of the same job as evidence (series.go), and [Ranking.Document] and [Ranking.CSV] present the result.
package qualify

import (
	"cmp"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A Job is what the ranking needs of one history. It is small, so that many can be held at once.
type Job struct {
	id, name, user, script, state string
	// command is that of its workers.
	command          string
	submitted, until time.Time
	// exclusion says why its times cannot be judged. It is empty if they can.
	exclusion            string
	hasEnded, wasStopped bool

	// All of these are seconds. The duration starts once the first tasks have containers, and queued is the time
	// before. The work is the part of the duration from the workers' first batch to their end, and inputWait the part
	// of the work that they spent waiting for input. The rest of the duration is start-up and shutdown.
	queued, duration, work, inputWait float64
	// initializing is the part of start-up that the script itself ran.
	initializing float64
	hasFeed      bool
	rows         uint64
	workers      int

	// held is over the duration, and heldAtWork over the work alone.
	held, heldAtWork resourceHours
	gpus             gpuUse
}

// resourceHours are resources times the hours that they were granted for.
type resourceHours struct{ vcores, gigabytes, gpus, workers float64 }

// Measure takes what the ranking needs from a history.
func Measure(s *history.Summary) Job {
	job := Job{
		id:         s.ID,
		name:       s.Name,
		user:       s.User,
		script:     s.Script,
		state:      s.State,
		command:    cmp.Or(s.Settings["tony.worker.command"], s.Settings["tony.containers.command"]),
		submitted:  s.Submitted,
		until:      s.Until,
		hasEnded:   s.End != nil,
		wasStopped: slices.ContainsFunc(s.Messages, func(e history.Event) bool { return e.Kind == history.Stopping }),
		gpus:       measureGPUs(s),
	}
	isWorker := workerTest(s)
	workers := slices.DeleteFunc(slices.Clone(s.Runs), func(run history.Run) bool {
		return !isWorker(run) || run.Started.IsZero()
	})
	job.exclusion = exclusionOf(s, workers)
	job.workers = len(workers)

	launch := slices.IndexFunc(s.Phases, func(p history.Phase) bool { return p.Name == history.Launching })
	if launch < 0 || len(workers) == 0 {
		job.exclusion = cmp.Or(job.exclusion, "Its history does not show when its tasks ran.")
		return job
	}
	whole := span{s.Phases[launch].Start, s.Until}
	job.queued = span{s.Phases[0].Start, whole.start}.seconds()
	job.duration = whole.seconds()
	work := job.measureWork(whole, workers)
	job.held, job.heldAtWork = resourceHoursIn(whole, s, isWorker), resourceHoursIn(work, s, isWorker)
	if job.duration == 0 {
		job.exclusion = cmp.Or(job.exclusion, "Its history does not show when its tasks ran.")
	}
	return job
}

// workerTest returns a test for the tasks that would get GPUs.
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

func exclusionOf(s *history.Summary, workers []history.Run) string {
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

// measureWork finds the period of work, by the mean of the workers. The slowest would give a lower ceiling, but not a
// sure one, since the others may take over its rows.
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
		counted++
		started += span{whole.start, run.Started}.seconds()
		waited += run.Usage.InputWaitSeconds
		j.initializing += run.Usage.FirstBatchSeconds
		j.rows += run.Usage.Rows
	}
	j.initializing /= counted
	work.start = whole.start.Add(time.Duration((started/counted + j.initializing) * float64(time.Second)))
	j.work = work.within(whole).seconds()
	j.inputWait = min(waited/counted, j.work)
	return work.within(whole)
}

func resourceHoursIn(period span, s *history.Summary, isWorker func(history.Run) bool) (held resourceHours) {
	add := func(granted jobspec.Resources, hours float64) {
		held.vcores += hours * float64(granted.VCores)
		held.gigabytes += hours * float64(granted.MemoryMB) / 1024
		held.gpus += hours * float64(granted.GPUs)
	}
	add(s.Master, period.hours())
	for _, run := range s.Runs {
		hours := span{run.Allocated, cmp.Or(run.Ended, s.Until)}.within(period).hours()
		runsInMaster := func(t history.TaskType) bool { return t.Name == run.Task.Type && t.InMaster }
		if !slices.ContainsFunc(s.Types, runsInMaster) {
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

// withWorkScaled is the duration and the resource hours of the job, had its work taken that many times as long.
func (j *Job) withWorkScaled(factor float64) (float64, resourceHours) {
	more := factor - 1
	return j.duration + more*j.work, resourceHours{
		vcores:    j.held.vcores + more*j.heldAtWork.vcores,
		gigabytes: j.held.gigabytes + more*j.heldAtWork.gigabytes,
		gpus:      j.held.gpus + more*j.heldAtWork.gpus,
		workers:   j.held.workers + more*j.heldAtWork.workers,
	}
}

// A span is a period of time. It is empty if its end is not after its start.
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
