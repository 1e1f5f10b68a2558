package qualify

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/report"
)

// explain says in a sentence or two why a job that could be judged got its recommendations.
func (a *app) explain(statedSpeedup float64) string {
	switch {
	case a.GPURun != "":
		return fmt.Sprintf("On GPUs, as %s, it is %s as fast%s.", a.GPURun, times(a.Speedup.or(0)), a.describeSavings())
	case statedSpeedup > 0:
		return fmt.Sprintf("If its model is %s× as fast on GPUs, the job is %s as fast%s.",
			exact(statedSpeedup), times(a.Speedup.or(0)), a.describeSavings())
	}
	limit := "Nothing measured limits its speed-up"
	if a.Ceiling != nil {
		limit = fmt.Sprintf("Start-up and input wait limit its speed-up to %s", times(a.Ceiling.Value))
	}
	switch {
	case a.BySavings == notRecommended && a.BreakEven != nil:
		return fmt.Sprintf("%s, and it needs %s to break even. No GPU at this price can pay.",
			limit, times(a.BreakEven.Value))
	case a.BySavings == notRecommended:
		return limit + ". No GPU at this price can pay."
	case a.ModelBreakEven != nil:
		return fmt.Sprintf("%s. GPUs pay if they make its model over %s as fast; a run on GPUs would tell.",
			limit, times(a.ModelBreakEven.Value))
	case a.BySpeedup == notRecommended:
		return limit + ", however fast the GPU."
	}
	return limit + "; a run on GPUs would tell how near it comes."
}

func (a *app) describeSavings() string {
	switch {
	case a.Savings == nil:
		return ""
	case a.Savings.Value < 0:
		return fmt.Sprintf(" and costs %s more", percent(-a.Savings.Value))
	}
	return fmt.Sprintf(" and costs %s less", percent(a.Savings.Value))
}

// missingInputNotes tell the user what to give to fill the report's gaps.
func (r *Ranking) missingInputNotes() (notes []report.Block) {
	var candidates, undecided, unnamed, unscheduled int
	for _, a := range r.rankedRuns() {
		candidates++
		if a.Speedup == nil && r.recommendationOf(a) == insufficientData {
			undecided++
			if a.Name == defaultName {
				unnamed++
			}
		}
		if a.Savings != nil && a.Frequency == nil {
			unscheduled++
		}
	}
	note := func(title, text string) {
		notes = append(notes, report.Note{Tone: report.Caution, Title: title, Text: text})
	}
	if candidates > 0 && !r.Options.hasCPUAndGPUPrices() {
		note("Prices are lacking, so there is no break-even and no savings",
			"None are built in. Give what you pay for an hour of one vcore and of one GPU, "+
				"with --cpu_price and --gpu_price.")
	}
	if undecided > 0 {
		text := "A run on CPUs cannot predict it. Run the job once on GPUs under the same name and script, " +
			"or state how much faster its model is with --speedup NAME=FACTOR."
		if unnamed > 0 {
			text += " Runs with the default name are never matched: set tony.application.name, " +
				"or give --pair CPU_ID=GPU_ID."
		}
		note("The speed-up of "+jobCount(undecided)+" is not known", text)
	}
	if unscheduled > 0 {
		note("Annual savings are lacking for "+jobCount(unscheduled),
			"They need three runs over six days or more, or --monthly_frequency.")
	}
	return notes
}

// assumptions lists what the figures rest on.
func (o Options) assumptions() report.List {
	var prices []string
	for _, each := range []struct {
		value float64
		unit  string
	}{
		{o.VCore, " a vcore-hour"}, {o.Gigabyte, " a GB-hour"}, {o.GPU, " a GPU-hour"},
		{o.CPUDiscount, "% off runs on CPUs"}, {o.GPUDiscount, "% off runs on GPUs"},
		{o.GlobalDiscount, "% off all runs"},
	} {
		if each.value > 0 {
			prices = append(prices, exact(each.value)+each.unit)
		}
	}
	assumptions := report.List{
		"[m] is measured: it comes from the histories, at your prices.",
		"[b] is bounded: the true value is at most (≤) or at least (≥) this.",
		"[a] is assumed: it rests on a stated speed-up, on scaling, or on a set-up or a year that has not been run.",
		"A dash means that the data is lacking, or that there is no such figure.",
		"A duration starts when the tasks have their containers. Time in the queue is neither counted nor paid for.",
		fmt.Sprintf(
			"Without a run on GPUs, a job is taken to keep its containers, with GPUs added: %s for each worker.",
			exact(o.GPUsPerWorker)),
		fmt.Sprintf(
			"Recommended means a speed-up from %v× or savings from %v%%, and Strongly Recommended from %v× or %s%%.",
			recommendedSpeedup, recommendedSavings, strongSpeedup, exact(o.StrongSavings)),
	}
	if prices != nil {
		assumptions = append(assumptions, "Your prices: "+strings.Join(prices, ", ")+".")
	}
	return assumptions
}

func exact(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
