package qualify

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// A Ranking has every run that was read, the most promising first, and last those that another run stands for.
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
	idleness
}

// Rank takes options that have passed their Check.
func Rank(jobs []Job, options Options) (*Ranking, error) {
	runs, err := newCatalogue(jobs, options)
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
	r.Apps = slices.Concat(r.where(func(a *app) bool {
		return a.StandIn == ""
	}), r.where(func(a *app) bool { return a.StandIn != "" }))

	r.Totals.idleness = gpus.report(options.Prices)
	for _, a := range r.standing() {
		switch v := r.verdictOf(a); {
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

// verdictOf goes by savings where there are prices.
func (r *Ranking) verdictOf(a *app) verdict {
	if r.Options.knowsBoth() {
		return a.BySavings
	}
	return a.BySpeedup
}

func (r *Ranking) compare(a, b *app) int {
	lowest := math.Inf(-1)
	return cmp.Or(
		cmp.Compare(slices.Index(bestFirst, r.verdictOf(a)), slices.Index(bestFirst, r.verdictOf(b))),
		cmp.Compare(b.Savings.or(lowest), a.Savings.or(lowest)),
		cmp.Compare(b.Speedup.or(lowest), a.Speedup.or(lowest)),
		cmp.Compare(b.stake(), a.stake()),
	)
}

// stake is the most that a run could save, in money or else in its workers' time. A ceiling alone
// would put first the jobs of which least is known.
func (a *app) stake() float64 {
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

// standing has one run of each job that could be judged.
func (r *Ranking) standing() []*app {
	return r.where(func(a *app) bool { return a.job.isCandidate() && a.StandIn == "" })
}

// filtered widens the filter until it leaves a job, unless the user has chosen it.
func (r *Ranking) filtered() (filter string, apps []*app) {
	filters := Filters
	if r.Options.Filter != "" {
		filters = []string{strings.ToUpper(r.Options.Filter)}
	}
	for _, filter = range filters {
		apps = r.where(func(a *app) bool {
			return filter == unfiltered || a.StandIn == "" &&
				(filter == bySavings && a.BySavings.isFavourable() ||
					filter == bySpeedups && a.BySpeedup.isFavourable())
		})
		if len(apps) > 0 {
			break
		}
	}
	return filter, apps
}
