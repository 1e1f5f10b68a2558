package profile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/report"
)

func number(value *float64, decimals int) report.Cell {
	if value == nil {
		return report.Cell{}
	}
	return report.Number(*value, decimals)
}

func whole[T int | int64](value T) report.Cell { return report.Number(float64(value), 0) }

func percent(value *float64) report.Cell { return number(value, 0).Between("", "%") }

func memory(megabytes *float64) report.Cell {
	if megabytes == nil {
		return report.Cell{}
	}
	return number(megabytes, 0).Shown(size(*megabytes))
}

func seconds(value *float64) report.Cell {
	if value == nil {
		return report.Cell{}
	}
	return report.Seconds(*value)
}

// worst is the highest of the types' measurements.
func (p *Profile) worst(measurement func(*group) *float64) (highest *float64) {
	for _, g := range p.Types {
		highest = higher(highest, measurement(g))
	}
	return highest
}

func (p *Profile) inputWait() *float64 {
	return p.worst(func(g *group) *float64 { return g.InputWaitPercent })
}

func (p *Profile) memoryUse() *float64 {
	return p.worst(func(g *group) *float64 {
		if g.PeakMemoryMB == nil {
			return nil
		}
		return ratio(100**g.PeakMemoryMB, float64(g.Granted.MemoryMB))
	})
}

func (p *Profile) idleGPUHours() (sum *float64) {
	total := 0.0
	for _, g := range p.Types {
		if g.IdleGPUHours != nil {
			total += *g.IdleGPUHours
			sum = &total
		}
	}
	return sum
}

func (p *Profile) findingTitles() string {
	var titles []string
	for _, each := range p.Findings {
		if title := kindTitles[each.Kind]; !slices.Contains(titles, title) {
			titles = append(titles, title)
		}
	}
	return strings.Join(titles, ", ")
}

func jobsTable(profiles []*Profile) report.Table {
	table := report.Table{Columns: []report.Column{
		{Title: "App ID"}, {Title: "App Name", Wraps: true}, {Title: "State"}, {Title: "App Duration"},
		{Title: "Start-up"},
		{Title: "Input Wait(%)", Help: "Of the type that waited most"},
		{Title: "Peak Memory(%)", Help: "Of the fullest container"},
		{Title: "Idle GPU-hours", PageOnly: true}, {Title: "Findings", Wraps: true},
	}}
	for i, p := range profiles {
		table.Rows = append(table.Rows, []report.Cell{
			report.Code(p.ID).Linked(anchor(i)), report.Text(p.Name), report.Text(p.State), report.Seconds(p.Seconds),
			report.Seconds(p.StartUpSeconds),
			percent(p.inputWait()), percent(p.memoryUse()), number(p.idleGPUHours(), 3), report.Text(p.findingTitles()),
		})
	}
	return table
}

func anchor(job int) string { return "job-" + strconv.Itoa(job) }

func tasksTable(tasks []task) report.Table {
	table := report.Table{Columns: []report.Column{
		{Title: "Task"}, {Title: "Host", Wraps: true}, {Title: "Result", PageOnly: true},
		{Title: "Runs", PageOnly: true}, {Title: "Duration"},
		{Title: "First Batch", Help: "From the start of its command"}, {Title: "Rows"},
		{Title: "Rows/s", Help: "After its first batch"},
		{Title: "Input Wait(%)", Help: "After its first batch"},
		{Title: "Cores", Help: "Busy on average, with the feed"},
		{Title: "Peak Memory", Help: "The task's peak and the runner's"}, {Title: "GPU Use(%)"},
		{Title: "Peak GPU Memory", PageOnly: true}, {Title: "Straggler"},
	}}
	for _, t := range tasks {
		var straggles report.Cell
		if t.IsStraggler {
			straggles = report.Badge("yes", report.Caution)
		}
		table.Rows = append(table.Rows, []report.Cell{
			report.Code(t.Task.String()), report.Text(t.Host), report.Text(string(t.Result)), whole(t.Runs),
			report.Seconds(t.Seconds),
			seconds(t.FirstBatchSeconds), number(t.Rows, 0), number(t.RowsPerSecond, 0), percent(t.InputWaitPercent),
			number(t.Cores, 1),
			memory(t.PeakMemoryMB), percent(t.GPUPercent), memory(t.PeakGPUMemoryMB), straggles,
		})
	}
	return table
}

func (p *Profile) fitTable(evenIfUnchanged bool) report.Table {
	table := report.Table{Columns: []report.Column{
		{Title: "Type"}, {Title: "Size"}, {Title: "Memory"}, {Title: "Vcores"}, {Title: "GPUs"}, {Title: "Per Node"},
		{Title: "In Cluster"}, {Title: "Limited By"},
		{Title: "Stranded Memory", Help: "Left over on full nodes"}, {Title: "Stranded Vcores"},
		{Title: "Stranded GPUs"},
	}}
	for _, f := range p.Fits {
		add := func(when string, as packing) {
			var strandedGPUCount report.Cell
			if as.Size.GPUs > 0 {
				strandedGPUCount = whole(as.Stranded.GPUs)
			}
			table.Rows = append(table.Rows, []report.Cell{
				report.Text(f.Type), report.Text(when), memory(new(float64(as.Size.MemoryMB))), whole(as.Size.VCores),
				whole(as.Size.GPUs),
				whole(as.PerNode), whole(as.InCluster), report.Text(as.Limit),
				memory(new(float64(as.Stranded.MemoryMB))), whole(as.Stranded.VCores), strandedGPUCount,
			})
		}
		add("now", f.Now)
		if evenIfUnchanged || f.Advised != f.Now {
			add("advised", f.Advised)
		}
	}
	return table
}

func (p *Profile) findingsTable() report.Table {
	table := report.Table{Columns: report.Columns("Finding", "Subject", "Measurement", "Advice")}
	for _, each := range p.Findings {
		table.Rows = append(table.Rows, []report.Cell{
			report.Text(string(each.Kind)), report.Text(each.Subject), report.Text(each.Measurement),
			report.Text(each.Advice),
		})
	}
	return table
}

func (p *Profile) settingsTable() report.Table {
	table := report.Table{Columns: report.Columns("Key", "Value", "Was", "Measurement")}
	for _, each := range p.Settings {
		table.Rows = append(table.Rows, []report.Cell{
			report.Text(each.Key), report.Text(each.Value), report.Text(each.Was), report.Text(each.Measurement),
		})
	}
	return table
}

// Tables are the report's CSV files.
func Tables(profiles []*Profile) []report.File {
	ofAll := func(name string, tableOf func(*Profile) report.Table) report.File {
		all := report.Table{Columns: append(report.Columns("App ID"), tableOf(&Profile{}).Columns...)}
		for _, p := range profiles {
			for _, row := range tableOf(p).Rows {
				all.Rows = append(all.Rows, append([]report.Cell{report.Text(p.ID)}, row...))
			}
		}
		return report.File{Name: name, Content: all.CSV()}
	}
	return []report.File{
		{Name: "profiling_summary.csv", Content: jobsTable(profiles).CSV()},
		ofAll("profiling_tasks.csv", func(p *Profile) report.Table { return tasksTable(p.tasks()) }),
		ofAll("profiling_findings.csv", (*Profile).findingsTable),
		ofAll("profiling_settings.csv", (*Profile).settingsTable),
		ofAll("profiling_fit.csv", func(p *Profile) report.Table { return p.fitTable(true) }),
	}
}
