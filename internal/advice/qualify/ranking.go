package qualify

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// A Ranking has every run that was read, the most promising first. Runs for which another run of the same job is ranked
// come last.
type Ranking struct {
	Options Options `json:"options"`
	Totals  totals  `json:"totals"`
	Apps    []*app  `json:"apps"`
}

// totals count a job that has run many times once, but its GPUs' hours for every run.
type totals struct {
	Recommended   int     `json:"recommended"`
	Undecided     int     `json:"undecided"`
	RuledOut      int     `json:"not_recommended"`
	AnnualSavings *figure `json:"annual_cost_savings"`
	idleFigures
}

// Rank assesses and sorts the jobs. The options must have passed their Check.
func Rank(jobs []Job, options Options) (*Ranking, error) {
	runs, err := newRunIndex(jobs, options)
	if err != nil {
		return nil, err
	}
	r := &Ranking{Options: options}
	var gpus gpuUse
	for _, job := range runs.runs {
		r.Apps = append(r.Apps, assess(job, runs, options))
		gpus.add(job.gpus)
	}
	slices.SortStableFunc(r.Apps, r.compare)
	ranked := r.where(func(a *app) bool { return a.RankedAs == "" })
	r.Apps = slices.Concat(ranked, r.where(func(a *app) bool { return a.RankedAs != "" }))

	r.Totals.idleFigures = gpus.report(options.Prices)
	for _, a := range r.rankedRuns() {
		switch v := r.recommendationOf(a); {
		case v.isFavourable():
			r.Totals.Recommended++
			if a.AnnualSavings != nil {
				r.Totals.AnnualSavings = assumed.of(r.Totals.AnnualSavings.or(0) + a.AnnualSavings.Value)
			}
		case v == insufficientData:
			r.Totals.Undecided++
		default:
			r.Totals.RuledOut++
		}
	}
	return r, nil
}

// recommendationOf goes by savings if there are prices, and otherwise by speed-up.
func (r *Ranking) recommendationOf(a *app) recommendation {
	if r.Options.hasCPUAndGPUPrices() {
		return a.BySavings
	}
	return a.BySpeedup
}

func (r *Ranking) compare(a, b *app) int {
	lowest := math.Inf(-1)
	return cmp.Or(
		cmp.Compare(slices.Index(bestFirst, r.recommendationOf(a)), slices.Index(bestFirst, r.recommendationOf(b))),
		cmp.Compare(b.Savings.or(lowest), a.Savings.or(lowest)),
		cmp.Compare(b.Speedup.or(lowest), a.Speedup.or(lowest)),
		cmp.Compare(b.potentialSavings(), a.potentialSavings()),
	)
}

// potentialSavings is the most that a run could save, in money or else in its workers' time. Sorting by the ceiling
// alone would put first the jobs of which least is known.
func (a *app) potentialSavings() float64 {
	switch {
	case !a.job.isCandidate():
		return 0
	case a.SavingsCeiling != nil:
		return a.SavingsCeiling.Value / 100 * a.Cost.Value
	}
	return a.job.computing() * float64(a.job.workers)
}

func (r *Ranking) where(keep func(*app) bool) []*app {
	return slices.DeleteFunc(slices.Clone(r.Apps), func(a *app) bool { return !keep(a) })
}

// rankedRuns has one run of each job that could be judged.
func (r *Ranking) rankedRuns() []*app {
	return r.where(func(a *app) bool { return a.job.isCandidate() && a.RankedAs == "" })
}

// filtered widens the filter until it leaves a job, unless the user has chosen it.
func (r *Ranking) filtered() (filter string, apps []*app) {
	filters := Filters
	if r.Options.Filter != "" {
		filters = []string{strings.ToUpper(r.Options.Filter)}
	}
	for _, filter = range filters {
		apps = r.where(func(a *app) bool {
			return filter == unfiltered || a.RankedAs == "" &&
				(filter == bySavings && a.BySavings.isFavourable() ||
					filter == bySpeedups && a.BySpeedup.isFavourable())
		})
		if len(apps) > 0 {
			break
		}
	}
	return filter, apps
}
