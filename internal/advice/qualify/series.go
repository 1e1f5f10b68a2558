package qualify

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	// defaultName is shared by everybody, so it says nothing of which runs belong together.
	defaultName = "TensorFlowApplication"
	// Padding and bad rows make two runs over the same data differ a little.
	rowTolerance = 0.01
	// A frequency needs this many runs over this long, since an afternoon of experiments is not a schedule.
	minScheduledRuns, minSchedulePeriod = 3, 6 * 24 * time.Hour
	month                               = 30 * 24 * time.Hour
)

// A seriesKey is the same for the runs of one job.
type seriesKey struct{ user, name, script, id string }

func (j *Job) series() seriesKey {
	if j.name == defaultName || j.name == "" {
		return seriesKey{id: j.id}
	}
	return seriesKey{user: j.user, name: j.name, script: j.script}
}

func (j *Job) isCandidate() bool { return j.exclusion == "" && !j.gpus.isGranted }

func (j *Job) hasRowsOf(other *Job) bool {
	return math.Abs(float64(j.rows)-float64(other.rows)) <= rowTolerance*float64(j.rows)
}

// A runIndex is all the runs that were read, with the speed-ups and pairs that the user has stated.
type runIndex struct {
	// The runs are newest first, and so are those of each series.
	runs     []*Job
	byID     map[string]*Job
	bySeries map[seriesKey][]*Job
	speedups map[string]float64
	pairs    map[string]string
}

func newRunIndex(jobs []Job, options Options) (c runIndex, err error) {
	c.byID, c.bySeries = map[string]*Job{}, map[seriesKey][]*Job{}
	for i, job := range jobs {
		if copied := c.byID[job.id]; copied == nil || job.until.After(copied.until) {
			c.byID[job.id] = &jobs[i]
		}
	}
	c.runs = slices.SortedFunc(maps.Values(c.byID), func(a, b *Job) int {
		return cmp.Or(b.submitted.Compare(a.submitted), cmp.Compare(b.id, a.id))
	})
	for _, run := range c.runs {
		c.bySeries[run.series()] = append(c.bySeries[run.series()], run)
	}
	c.speedups, err = options.statedSpeedups()
	if err != nil {
		return c, err
	}
	c.pairs, err = options.statedPairs()
	if err != nil {
		return c, err
	}
	return c, c.checkStatements()
}

// checkStatements refuses a --speedup or --pair that does not fit the runs that were read.
func (c runIndex) checkStatements() error {
	for _, key := range slices.Sorted(maps.Keys(c.speedups)) {
		if key != "" && !slices.ContainsFunc(c.runs, func(run *Job) bool { return run.id == key || run.name == key }) {
			return jobspec.Usagef("--speedup names %q, which is neither the id nor the name of a job that was read",
				key)
		}
	}
	for _, cpu := range slices.Sorted(maps.Keys(c.pairs)) {
		for side, id := range []string{cpu, c.pairs[cpu]} {
			switch run := c.byID[id]; {
			case run == nil:
				return jobspec.Usagef("--pair names %q, which is not among the jobs that were read; "+
					"give its id or its history as a source too", id)
			case run.exclusion != "":
				return jobspec.Usagef("--pair cannot use %q. %s Pair runs that succeeded at the first try",
					id, run.exclusion)
			case side == 0 && run.gpus.isGranted:
				return jobspec.Usagef("--pair takes CPU_ID=GPU_ID, but %q had GPUs", id)
			case side == 1 && !run.gpus.isGranted:
				return jobspec.Usagef("--pair takes CPU_ID=GPU_ID, but %q had no GPUs", id)
			}
		}
	}
	return nil
}

// evidence returns a run on GPUs, or else a stated speed-up, or neither. What the user states of this job comes first,
// then a run that is found, and last the speed-up that is stated for all jobs.
func (c runIndex) evidence(job *Job) (onGPUs *Job, speedup float64) {
	if id, isPaired := c.pairs[job.id]; isPaired {
		return c.byID[id], 0
	}
	if stated := c.speedups[job.id]; stated > 0 {
		return nil, stated
	}
	if stated := c.speedups[job.name]; stated > 0 && job.name != "" {
		return nil, stated
	}
	for _, run := range c.bySeries[job.series()] {
		// Only rows can tell how far a run had got when it was stopped.
		hasRows := run.rows > 0 && job.rows > 0
		if run.exclusion != "" || !run.gpus.isGranted || !hasRows && (run.wasStopped || job.wasStopped) {
			continue
		}
		if job.hasRowsOf(run) {
			return run, 0
		}
		onGPUs = cmp.Or(onGPUs, run)
	}
	if onGPUs != nil {
		return onGPUs, 0
	}
	return nil, c.speedups[""]
}

// representative is the run that is ranked for a series: the latest that the user has named by id, or else the latest.
func (c runIndex) representative(job *Job) (latest *Job) {
	for _, run := range c.bySeries[job.series()] {
		if !run.isCandidate() {
			continue
		}
		if c.pairs[run.id] != "" || c.speedups[run.id] > 0 {
			return run
		}
		latest = cmp.Or(latest, run)
	}
	return latest
}

// frequency is the job's runs in a month. It counts the runs that succeeded on CPUs.
func (c runIndex) frequency(job *Job) *figure {
	var first, last time.Time
	runs := 0
	for _, run := range c.bySeries[job.series()] {
		if run.state == job.state && !run.gpus.isGranted && !run.submitted.IsZero() {
			first = run.submitted
			last = cmp.Or(last, run.submitted)
			runs++
		}
	}
	if runs < minScheduledRuns || last.Sub(first) < minSchedulePeriod {
		return nil
	}
	return measured.of(float64(runs-1) * float64(month) / float64(last.Sub(first)))
}
