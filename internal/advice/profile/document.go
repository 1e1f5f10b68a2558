package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// Tasks and jobs beyond these numbers are only in the report's files.
	maxTasksShown, maxJobsPrinted = 20, 10
	maxJobsUnfolded               = 3
)

// Document is the report for people. Each job's section ends with its advised settings. Hardware may be nil.
func Document(profiles []*Profile, hardware *Hardware) report.Document {
	document := report.Document{Title: "Profile", Subtitle: hardware.describe()}
	if len(profiles) > 1 {
		overview := report.Section{
			Title: plural.Count(len(profiles), "job"), Blocks: []report.Block{jobsTable(profiles)},
		}
		if len(profiles) > maxJobsPrinted {
			overview.Add(report.Paragraph(
				"Each job's details and settings are in the report's page, and in profiling_summary.log."))
		}
		document.Sections = append(document.Sections, overview)
	}
	for i, p := range profiles {
		section := p.section()
		section.Anchor = anchor(i)
		section.Folded = len(profiles) > maxJobsUnfolded
		section.PageOnly = len(profiles) > maxJobsPrinted
		document.Sections = append(document.Sections, section)
	}
	return document
}

// Log is the document as text, with every job's details.
func Log(document report.Document) []byte {
	document.Sections = slices.Clone(document.Sections)
	for i := range document.Sections {
		document.Sections[i].PageOnly = false
	}
	return []byte(document.Text())
}

func (h *Hardware) describe() string {
	if h == nil {
		return "The nodes are not known, so tasks are not fitted to them. --worker_info describes them."
	}
	var pools []string
	for _, nodes := range h.Pools {
		text := fmt.Sprintf("%s of %s", plural.Count(nodes.Count, "node"), nodes.Size)
		if detail := strings.TrimSpace(nodes.GPU + " " + nodes.Label); detail != "" {
			text += " (" + detail + ")"
		}
		pools = append(pools, text)
	}
	return strings.TrimSpace(fmt.Sprintf("Fitted to %s: %s. %s", h.Source, strings.Join(pools, "; "), h.Caveat))
}

func (p *Profile) section() report.Section {
	about := slices.DeleteFunc([]string{p.Name, p.User, p.State}, func(s string) bool { return s == "" })
	section := report.Section{Title: p.ID, Subtitle: strings.Join(about, " · ")}
	section.Badge = report.Badge("nothing found", report.Good)
	if len(p.Findings) > 0 {
		section.Badge = report.Badge(plural.Count(len(p.Findings), "finding"), report.Caution)
	}
	section.Add(p.figures())
	under := func(heading string, count int, blocks ...report.Block) {
		if count > 0 {
			section.Add(report.Heading(heading))
			section.Add(blocks...)
		}
	}
	memoryBars, tasks := p.memoryBars(), p.tasks()
	under("Where the time went", len(p.Phases), p.timeBars())
	under("Peak memory against the container", len(memoryBars.Rows), memoryBars)
	under("Tasks", len(tasks), shownTasks(tasks)...)
	under("Tasks on nodes", len(p.Fits), p.fitTable(false))
	under("Findings", len(p.Findings), p.notes()...)
	under("Limits of this profile", len(p.Caveats), report.List(p.Caveats))
	under("Settings to paste at the end of the submit command", len(p.Settings), confLines(p.Settings))
	if len(p.Settings) == 0 {
		section.Add(report.Paragraph("No change of settings is advised."))
	}
	return section
}

func (p *Profile) figures() report.Figures {
	figures := report.Figures{
		{Label: "Duration", Value: report.Seconds(p.Seconds)},
		{
			Label:  "Start-up",
			Value:  report.Seconds(p.StartUpSeconds),
			Detail: percent(ratio(100*p.StartUpSeconds, p.Seconds)).Between("", " of the job").String(),
		},
		{Label: "Input wait", Value: percent(p.inputWait()), Detail: "after the first batch"},
		{Label: "Peak memory", Value: percent(p.memoryUse()), Detail: "of the fullest container"},
	}
	if slices.ContainsFunc(p.Types, func(g *group) bool { return g.Granted.GPUs > 0 || g.IdleGPUHours != nil }) {
		idle := report.Figure{Label: "Idle GPU-hours", Detail: "while tasks ran"}
		if hours := p.idleGPUHours(); hours != nil {
			idle.Value = report.Number(*hours, 4).Shown(amount(*hours))
		}
		figures = append(figures, idle)
	}
	if read := p.Sources; read.Total() > 0 {
		figures = append(figures, report.Figure{
			Label: "Local share", Value: percent(new(100 * read.LocalShare())), Detail: read.String(),
		})
	}
	for i := range figures {
		if figures[i].Value == (report.Cell{}) {
			figures[i].Detail = "not measured"
		}
	}
	return figures
}

// timeBars has a bar for each phase. The working phase is split by the input wait of the task type that waited most.
func (p *Profile) timeBars() report.Bars {
	bars := report.Bars{Full: p.Seconds}
	add := func(label string, seconds float64, tone report.Tone) {
		text := fmt.Sprintf("%s, %s", duration(seconds), percent(ratio(100*seconds, p.Seconds)))
		bars.Rows = append(bars.Rows, report.Bar{Label: label, Values: []float64{seconds}, Text: text, Tone: tone})
	}
	for _, each := range p.Phases {
		switch wait := p.inputWait(); {
		case each.Name != history.Working:
			add(each.Name, each.Seconds, report.Muted)
		case wait == nil:
			add(each.Name, each.Seconds, report.Good)
		default:
			add(each.Name, each.Seconds*(1-*wait/100), report.Good)
			add("waiting for input", each.Seconds**wait/100, report.Caution)
		}
	}
	return bars
}

func (p *Profile) memoryBars() report.Bars {
	bars := report.Bars{
		Series: []report.Series{{Name: "peak", Tone: report.Info}, {Name: "never used", Tone: report.Muted}},
	}
	for _, g := range p.Types {
		if g.PeakMemoryMB != nil {
			peak, limit := *g.PeakMemoryMB, float64(g.Granted.MemoryMB)
			text := fmt.Sprintf("%s of %s", size(peak), size(limit))
			if g.Asked.MemoryMB != g.Granted.MemoryMB {
				text += fmt.Sprintf(", rounded up from %s", size(float64(g.Asked.MemoryMB)))
			}
			bars.Rows = append(bars.Rows, report.Bar{
				Label:  fmt.Sprintf("%d × %s", g.Instances, g.Name),
				Values: []float64{peak, max(limit-peak, 0)},
				Text:   text,
			})
		}
	}
	return bars
}

// shownTasks shows a limited number of tasks. If there are more, the stragglers come first.
func shownTasks(tasks []task) []report.Block {
	if len(tasks) <= maxTasksShown {
		return []report.Block{tasksTable(tasks)}
	}
	others := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return t.IsStraggler })
	stragglers := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return !t.IsStraggler })
	shown := append(stragglers, others...)[:maxTasksShown]
	return []report.Block{
		tasksTable(shown), report.Paragraph(fmt.Sprintf("profiling_tasks.csv has all %d tasks.", len(tasks))),
	}
}

func (p *Profile) notes() (notes []report.Block) {
	for _, each := range p.Findings {
		tone := report.Caution
		if each.Kind == tooLittleMemory || each.Kind == noRoom {
			tone = report.Bad
		}
		notes = append(notes, report.Note{
			Tone: tone, Title: kindTitles[each.Kind] + ": " + each.Measurement + ".", Text: each.Advice,
		})
	}
	return notes
}
