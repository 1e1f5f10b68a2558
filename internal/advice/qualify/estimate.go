package qualify

import (
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/text/plural"
)

// An app is all that the report says of one run, in the RAPIDS tools' word. Times are in seconds, and costs are those
// of one run.
type app struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Script    string    `json:"script"`
	State     string    `json:"state"`
	Submitted time.Time `json:"submitted,omitzero"`

	BySpeedup recommendation `json:"speedup_based_recommendation"`
	BySavings recommendation `json:"savings_based_recommendation"`
	Finding   string         `json:"finding"`
	Caveats   []string       `json:"caveats"`
	// GPURun is the run that it is compared with, and RankedAs the run of the same job that is ranked in its place.
	GPURun   string `json:"gpu_run,omitempty"`
	RankedAs string `json:"ranked_as,omitempty"`

	Queued    *figure `json:"queue_seconds"`
	Duration  *figure `json:"app_duration_seconds"`
	StartUp   *figure `json:"startup_seconds"`
	InputWait *figure `json:"input_wait_seconds"`

	Ceiling        *figure `json:"speedup_ceiling"`
	SavingsCeiling *figure `json:"savings_ceiling_percent"`
	BreakEven      *figure `json:"break_even_speedup"`
	ModelBreakEven *figure `json:"break_even_model_speedup"`

	GPUDuration   *figure `json:"estimated_gpu_duration_seconds"`
	Speedup       *figure `json:"estimated_gpu_speedup"`
	Cost          *figure `json:"estimated_app_cost"`
	GPUCost       *figure `json:"estimated_gpu_cost"`
	Savings       *figure `json:"estimated_gpu_savings_percent"`
	Frequency     *figure `json:"monthly_frequency"`
	AnnualSavings *figure `json:"annual_cost_savings"`
	idleFigures

	job *Job
}

// assess computes a run's figures and recommendations.
func assess(job *Job, runs runIndex, options Options) *app {
	a := &app{
		ID: job.id, Name: job.name, User: job.user, Script: job.script, State: job.state, Submitted: job.submitted,
		BySpeedup: notApplicable, BySavings: notApplicable, Caveats: []string{},
		idleFigures: job.gpus.report(options.Prices), job: job,
	}
	a.recordTimes()
	a.caveatIf(job.gpus.unknown > 0,
		"Its GPUs' use was not sampled, or not all the time. "+
			"Those hours are unknown, and count as neither idle nor busy.")
	if !job.isCandidate() {
		a.Finding = job.exclusion
		if job.exclusion == "" {
			a.Finding = "It runs on GPUs already."
		}
		return a
	}

	a.recordCeiling()
	if options.hasCPUPrices() {
		a.Cost = measured.of(options.onCPUs(job.held))
	}
	onGPUs, stated := runs.evidence(job)
	if onGPUs != nil {
		a.compareWith(onGPUs, runs.pairs[job.id] != "", options.Prices)
	} else {
		a.project(stated, options)
	}
	a.Frequency = runs.frequency(job)
	if options.Frequency > 0 {
		a.Frequency = assumed.of(options.Frequency)
	}
	if a.Cost != nil && a.GPUCost != nil {
		a.Savings = a.GPUCost.of(100 - 100*a.GPUCost.Value/a.Cost.Value)
		if a.Frequency != nil {
			a.AnnualSavings = assumed.of(12 * a.Frequency.Value * (a.Cost.Value - a.GPUCost.Value))
		}
	}
	if representative := runs.representative(job); representative != job {
		a.RankedAs = representative.id
	}
	a.BySpeedup = recommend(a.Speedup, a.Ceiling, recommendedSpeedup, strongSpeedup)
	a.BySavings = recommend(a.Savings, a.SavingsCeiling, recommendedSavings, options.StrongSavings)
	a.Finding = a.explain(stated)
	return a
}

func (a *app) caveatIf(applies bool, caveat string) {
	if applies {
		a.Caveats = append(a.Caveats, caveat)
	}
}

func (a *app) recordTimes() {
	if a.job.duration == 0 {
		return
	}
	a.Queued, a.Duration = measured.of(a.job.queued), measured.of(a.job.duration)
	if !a.job.hasEnded {
		a.Duration.basis = atLeast
	}
}

func (a *app) recordCeiling() {
	// A script that takes this long to reach its feed is hardly just importing TensorFlow.
	const longInitializing, starvedShare, shortWork = 300, 0.25, 3
	job := a.job
	a.Ceiling = atMost.of(job.duration / (job.duration - job.computing()))
	a.StartUp = atLeast.of(job.duration - job.work)
	if job.hasFeed {
		a.StartUp.basis = measured
		a.InputWait = measured.of(job.inputWait)
	}
	a.caveatIf(!job.hasFeed,
		"It used no Treadle feed, so its input wait and its script's own start-up are not measured. "+
			"They count as computing, which makes the ceiling loose and any stated speed-up generous.")
	a.caveatIf(job.inputWait > starvedShare*job.work && job.work >= shortWork,
		"It waits for input over a quarter of its working time, and would starve a GPU all the more. "+
			"Mend that first: treadle profile says how.")
	a.caveatIf(job.initializing > max(longInitializing, job.work),
		"Most of its time passed before its first batch, and counts as start-up. "+
			"If the script computes there without a feed, the ceiling is too low.")
}

// project estimates the job with GPUs given to the same workers. Only their computing gets shorter, so no speed-up of
// the model can take the job past its ceiling.
func (a *app) project(modelSpeedup float64, options Options) {
	job := a.job
	// withComputing is the job on GPUs, if its computing took that long.
	withComputing := func(seconds float64) (duration, cost float64) {
		factor := 1.0
		if job.work > 0 {
			factor = (job.inputWait + seconds) / job.work
		}
		duration, held := job.withWorkScaled(factor)
		held.gpus = held.workers * options.GPUsPerWorker
		return duration, options.onGPUs(held)
	}
	if modelSpeedup > 0 {
		duration, cost := withComputing(job.computing() / modelSpeedup)
		a.GPUDuration = assumed.of(duration)
		a.Speedup = assumed.of(job.duration / duration)
		a.caveatIf(job.hasFeed,
			"The stated speed-up is applied to all but the feed's wait. "+
				"Stages that the script adds after the feed, such as a map, would not gain it.")
		if options.hasCPUAndGPUPrices() {
			a.GPUCost = assumed.of(cost)
		}
	}
	if !options.hasCPUAndGPUPrices() || a.Cost == nil {
		return
	}
	// The cost is linear in the computing time. affordable is the time at which it equals the cost on CPUs.
	shortest, cheapest := withComputing(0)
	_, costOfOneSecond := withComputing(1)
	a.SavingsCeiling = atMost.of(100 - 100*cheapest/a.Cost.Value)
	if costOfOneSecond <= cheapest {
		return
	}
	affordable := (a.Cost.Value - cheapest) / (costOfOneSecond - cheapest)
	if shortest+affordable > 0 {
		a.BreakEven = assumed.of(job.duration / (shortest + affordable))
	}
	if affordable > 0 {
		a.ModelBreakEven = assumed.of(job.computing() / affordable)
	}
}

// compareWith takes the figures from a real run on GPUs. If that read another number of rows, its work is scaled to
// match.
func (a *app) compareWith(onGPUs *Job, isStatedPair bool, prices Prices) {
	job := a.job
	figureBasis, factor := measured, 1.0
	hasRows := job.rows > 0 && onGPUs.rows > 0
	if hasRows && !job.hasRowsOf(onGPUs) {
		figureBasis, factor = assumed, float64(job.rows)/float64(onGPUs.rows)
	}
	isDoubtful := !hasRows && !isStatedPair && job.command != onGPUs.command
	if isDoubtful {
		figureBasis = assumed
	}
	duration, held := onGPUs.withWorkScaled(factor)
	a.GPURun = onGPUs.id
	a.GPUDuration = figureBasis.of(duration)
	a.Speedup = figureBasis.of(job.duration / duration)
	if prices.hasCPUAndGPUPrices() && a.Cost != nil {
		cost := prices.onGPUs(held)
		a.GPUCost = figureBasis.of(cost)
		a.BreakEven = figureBasis.of((cost / duration) / (a.Cost.Value / job.duration))
	}
	a.caveatIf(factor != 1,
		fmt.Sprintf("It read %s rows and its run on GPUs %s, so that run's working time is scaled to match.",
			count(float64(job.rows)), count(float64(onGPUs.rows))))
	a.caveatIf(!hasRows, "No count of rows shows that its run on GPUs did the same work.")
	a.caveatIf(isDoubtful, "Their commands differ. If they do the same work, say so with --pair.")
	a.caveatIf(job.workers != onGPUs.workers,
		fmt.Sprintf("It had %s and its run on GPUs %d, so the speed-up is that of the whole change.",
			plural.Count(job.workers, "worker"), onGPUs.workers))
	gpus := onGPUs.gpus
	a.caveatIf(gpus.held-gpus.idle-gpus.unknown <= 1e-9*gpus.held, "No sample shows that its run on GPUs used them.")
	a.caveatIf(a.Ceiling != nil && a.Speedup.or(0) > a.Ceiling.Value,
		"Its run on GPUs beat the ceiling, so that run also started sooner or was fed faster.")
}
