package qualify

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// The page's tables have every row, but it draws only so many bars and cards.
const maxBars, maxCards = 25, 200

// A layout turns a ranking into sections.
type layout struct {
	*Ranking
	// anchors has the link target of each run that has a card.
	anchors map[*app]string
}

// Document is the report for people. Any more sections go before the runs' cards.
func (r *Ranking) Document(more ...report.Section) report.Document {
	l := layout{r, map[*app]string{}}
	carded := r.Apps[:min(len(r.Apps), maxCards)]
	for i, a := range carded {
		l.anchors[a] = "run-" + strconv.Itoa(i+1)
	}
	sections := append([]report.Section{
		l.overview(), l.ranking(), l.limits(), l.times(), l.idleGPUs(), l.excludedRuns(), l.caveats(),
	}, more...)
	legend := report.Section{Title: "How to read this", Blocks: []report.Block{r.Options.assumptions()}}
	sections = append(sections, legend)
	sections = slices.DeleteFunc(sections, func(s report.Section) bool { return len(s.Blocks) == 0 })
	for _, a := range carded {
		sections = append(sections, l.card(a))
	}
	return report.Document{
		Title:    "Would GPUs pay?",
		Subtitle: l.scope() + ". Figures are measured [m], bounded [b] or assumed [a].",
		Sections: sections,
	}
}

func (l layout) scope() string {
	var days []string
	for _, a := range l.where(func(a *app) bool { return !a.Submitted.IsZero() }) {
		days = append(days, describeTime(a.Submitted, time.DateOnly))
	}
	scope := plural.Count(len(l.Apps), "run")
	if days == nil {
		return scope
	}
	return scope + ", submitted " + strings.Join(slices.Compact([]string{slices.Min(days), slices.Max(days)}), " to ")
}

func (l layout) overview() report.Section {
	t := l.Totals
	by := "by speed-up"
	if l.Options.hasCPUAndGPUPrices() {
		by = "by savings"
	}
	figures := report.Figures{
		{
			Label:  "Recommended",
			Value:  count(float64(t.Recommended)),
			Detail: "of " + jobCount(len(l.rankedRuns())) + " on CPUs, " + by,
		},
		{Label: "Worth a trial", Value: count(float64(t.Undecided)), Detail: "not ruled out by their ceiling"},
		{Label: "Not recommended", Value: count(float64(t.RuledOut)), Detail: "by their ceiling or their estimate"},
	}
	if t.AnnualSavings != nil {
		figures = append(figures, report.Figure{
			Label:  "Annual savings",
			Value:  inAmount.cell(t.AnnualSavings),
			Detail: "of recommended jobs with a frequency",
		})
	}
	if t.IdleHours != nil {
		detail := fmt.Sprintf("of %s held", amount(t.GPUHours.Value))
		if t.UnknownHours.Value > 0 {
			detail += fmt.Sprintf("; %s not sampled", amount(t.UnknownHours.Value))
		}
		figures = append(figures, report.Figure{
			Label: "Idle GPU-hours", Value: inAmount.cell(t.IdleHours), Detail: detail,
		})
	}
	if t.IdleCost != nil {
		figures = append(figures, report.Figure{
			Label: "Cost of idle GPUs", Value: inAmount.cell(t.IdleCost), Detail: "over all runs",
		})
	}
	return report.Section{Blocks: append([]report.Block{figures}, l.missingInputNotes()...)}
}

// table has the runs' ids and names, what describe says of each under those headings, and the figures.
func (l layout) table(
	apps []*app, figures []column, describe func(*app) []report.Cell, headings ...string,
) report.Table {
	table := report.Table{
		Columns: []report.Column{{Title: "App ID"}, {Title: "App Name", Wraps: true}}, TerminalRows: l.Options.Limit,
	}
	for _, heading := range headings {
		table.Columns = append(table.Columns, report.Column{Title: heading, Wraps: true})
	}
	for _, c := range figures {
		table.Columns = append(table.Columns, report.Column{Title: c.title, Help: c.help})
	}
	for _, a := range apps {
		row := []report.Cell{report.Code(a.ID).Linked(l.anchors[a]), report.Text(a.Name)}
		if describe != nil {
			row = append(row, describe(a)...)
		}
		for _, c := range figures {
			row = append(row, c.unit.cell(c.of(a)))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func (l layout) ranking() report.Section {
	filter, apps := l.filtered()
	section := report.Section{Title: "Ranking", Subtitle: "All runs"}
	if filter != unfiltered {
		section.Subtitle = fmt.Sprintf("Jobs that are recommended for their %s; --filter_apps ALL shows every run",
			strings.ToLower(filter))
	}
	why := "No job is known to save money on GPUs"
	if !l.Options.hasCPUAndGPUPrices() {
		why = "Savings need prices"
	}
	switch {
	case len(apps) == 0 && filter == bySpeedups:
		section.Add(
			report.Paragraph("No job is known to gain enough speed on GPUs, so the filter SPEEDUPS leaves none."))
	case len(apps) == 0:
		section.Add(report.Paragraph(why + ", so the filter SAVINGS leaves no job."))
	case filter != bySavings && l.Options.Filter == "":
		section.Add(report.Paragraph(why + ", so the default filter SAVINGS would leave no job, and " + filter +
			" is used instead."))
	}
	recommendations := func(a *app) []report.Cell { return []report.Cell{a.BySpeedup.badge(), a.BySavings.badge()} }
	section.Add(l.table(apps, estimateColumns, recommendations, bySpeedupTitle, bySavingsTitle))
	return section
}

func (l layout) limits() report.Section {
	apps := l.rankedRuns()
	if len(apps) == 0 {
		return report.Section{}
	}
	section := report.Section{
		Title:    "Ceiling and break-even",
		Subtitle: "One run of each job on CPUs. GPUs cannot pay where the ceiling is below the break-even.",
	}
	table := l.table(apps, nonEmpty(limitColumns, apps), nil)
	table.Columns = append(table.Columns, report.Column{Title: "Verdict", PageOnly: true})
	for i, a := range apps {
		table.Rows[i] = append(table.Rows[i], l.recommendationOf(a).badge())
	}
	section.Add(table)
	return section
}

func (l layout) times() report.Section {
	apps := l.rankedRuns()
	if len(apps) == 0 {
		return report.Section{}
	}
	bars := report.Bars{Series: []report.Series{
		{Name: "Start-up and shutdown", Tone: report.Muted}, {Name: "Input wait", Tone: report.Caution},
		{Name: "Computing", Tone: report.Info}, {Name: "Not told apart: no Treadle feed"},
	}}
	for _, a := range apps[:min(len(apps), maxBars)] {
		job, label := a.job, a.Name
		shares := []float64{
			(job.duration - job.work) / job.duration, job.inputWait / job.duration, job.computing() / job.duration, 0,
		}
		if !job.hasFeed {
			shares[2], shares[3] = 0, shares[2]
		}
		if job.series().id != "" {
			label = a.ID
		}
		bars.Rows = append(bars.Rows,
			report.Bar{Label: label, Values: shares, Text: report.Seconds(job.duration).String()})
	}
	return report.Section{
		Title:    "Where the time goes",
		Subtitle: "A GPU shortens only the computing",
		PageOnly: true,
		Blocks:   []report.Block{bars},
	}
}

func (l layout) idleGPUs() report.Section {
	apps := l.where(func(a *app) bool { return a.job.gpus.isGranted })
	if len(apps) == 0 {
		return report.Section{}
	}
	slices.SortStableFunc(apps, func(a, b *app) int { return cmp.Compare(b.job.gpus.idle, a.job.gpus.idle) })
	return report.Section{
		Title:    "Idle GPUs",
		Subtitle: "Every run that was granted GPUs, however it ended",
		Blocks:   []report.Block{l.table(apps, nonEmpty(idleColumns, apps), nil)},
	}
}

func (l layout) excludedRuns() report.Section {
	apps := l.where(func(a *app) bool { return a.job.exclusion != "" })
	if len(apps) == 0 {
		return report.Section{}
	}
	why := func(a *app) []report.Cell { return texts(a.Finding) }
	return report.Section{
		Title: "Runs that cannot be judged", Blocks: []report.Block{l.table(apps, nil, why, "Reason")},
	}
}

// caveats lists each caveat once, with the first of the runs that it is about.
func (l layout) caveats() report.Section {
	var order []string
	about := map[string][]*app{}
	for _, a := range l.where(func(a *app) bool { return a.RankedAs == "" }) {
		for _, caveat := range a.Caveats {
			about[caveat] = append(about[caveat], a)
			if len(about[caveat]) == 1 {
				order = append(order, caveat)
			}
		}
	}
	if order == nil {
		return report.Section{}
	}
	table := report.Table{
		Columns: []report.Column{{Title: "Runs"}, {Title: "Caveat", Wraps: true}}, TerminalRows: l.Options.Limit,
	}
	for _, caveat := range order {
		first := about[caveat][0]
		runs := report.Code(first.ID).Linked(l.anchors[first])
		if others := len(about[caveat]) - 1; others > 0 {
			runs = runs.Between("", fmt.Sprintf(" and %d more", others))
		}
		table.Rows = append(table.Rows, []report.Cell{runs, report.Text(caveat)})
	}
	return report.Section{Title: "Caveats", Blocks: []report.Block{table}}
}

func (l layout) card(a *app) report.Section {
	card := report.Section{
		Title:    cmp.Or(a.Name, a.ID),
		Subtitle: a.ID,
		Badge:    l.recommendationOf(a).badge(),
		Anchor:   l.anchors[a],
		PageOnly: true,
		Folded:   true,
	}
	var figures report.Figures
	for _, c := range nonEmpty(allColumns, []*app{a}) {
		figures = append(figures, report.Figure{Label: c.title, Value: c.unit.cell(c.of(a)), Detail: c.help})
	}
	card.Add(report.Paragraph(a.Finding), figures)
	for _, caveat := range a.Caveats {
		card.Add(report.Note{Tone: report.Caution, Text: caveat})
	}
	if a.RankedAs != "" {
		card.Add(report.Note{Text: "The ranking has this job's run " + a.RankedAs + " in its place."})
	}
	return card
}
