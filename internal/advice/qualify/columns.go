package qualify

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A column is one figure, as the tables, the cards and the CSV file all name it.
type column struct {
	title, help string
	unit        unit
	of          func(*app) *figure
}

// A unit shows a value to people, and gives it to the CSV file with fewer digits lost.
type unit struct {
	show, store func(float64) report.Cell
}

var (
	// The RAPIDS tools' files have milliseconds.
	inTime    = unit{report.Seconds, func(seconds float64) report.Cell { return report.Number(1000*seconds, 0) }}
	inTimes   = unit{times, decimals(2)}
	inPercent = unit{percent, decimals(2)}
	inAmount  = unit{amount, decimals(6)}
	inRuns    = unit{decimals(1), decimals(2)}
)

var (
	duration = column{
		"App Duration", "From when its tasks had containers to its end", inTime,
		func(a *app) *figure { return a.Duration },
	}
	gpuDuration = column{
		"Estimated GPU Duration", "From a run on GPUs, or a stated speed-up", inTime,
		func(a *app) *figure { return a.GPUDuration },
	}
	speedup = column{
		"Estimated GPU Speedup", "Of the whole job", inTimes,
		func(a *app) *figure { return a.Speedup },
	}
	savings = column{
		"Estimated GPU Savings(%)", "Of the cost on CPUs, after discounts", inPercent,
		func(a *app) *figure { return a.Savings },
	}
	cost = column{
		"Estimated App Cost", "Of one run on CPUs", inAmount,
		func(a *app) *figure { return a.Cost },
	}
	gpuCost = column{
		"Estimated GPU Cost", "Of one run on GPUs", inAmount,
		func(a *app) *figure { return a.GPUCost },
	}
	frequency = column{
		"Estimated Job Frequency (monthly)", "Runs in 30 days", inRuns,
		func(a *app) *figure { return a.Frequency },
	}
	annualSavings = column{
		"Annual Cost Savings", "If it goes on at that frequency", inAmount,
		func(a *app) *figure { return a.AnnualSavings },
	}
	queued = column{
		"Queue Time", "Before its duration, and not paid for", inTime,
		func(a *app) *figure { return a.Queued },
	}
	startUp = column{
		"Start-up", "Until the first batch, and after the last worker's end", inTime,
		func(a *app) *figure { return a.StartUp },
	}
	inputWait = column{
		"Input Wait", "The mean of its workers", inTime,
		func(a *app) *figure { return a.InputWait },
	}
	ceiling = column{
		"Speedup Ceiling", "If computing took no time", inTimes,
		func(a *app) *figure { return a.Ceiling },
	}
	breakEven = column{
		"Break-even Speedup", "At which the whole job costs the same on GPUs", inTimes,
		func(a *app) *figure { return a.BreakEven },
	}
	modelBreakEven = column{
		"Break-even Model Speedup", "What its model must gain for that", inTimes,
		func(a *app) *figure { return a.ModelBreakEven },
	}
	savingsCeiling = column{
		"Savings Ceiling(%)", "If computing took no time", inPercent,
		func(a *app) *figure { return a.SavingsCeiling },
	}
	gpuHours = column{
		"GPU Hours", "From grant to end", inAmount,
		func(a *app) *figure { return a.GPUHours },
	}
	idleHours = column{
		"Idle GPU Hours", "With no kernel running", inAmount,
		func(a *app) *figure { return a.IdleHours },
	}
	idleShare = column{
		"Idle GPU(%)", "Of its GPU hours", inPercent,
		func(a *app) *figure { return a.IdlePercent },
	}
	idleBefore = column{
		"Idle Hours Before Start", "Granted, with the command not yet running", inAmount,
		func(a *app) *figure { return a.BeforeStartHours },
	}
	unknownHours = column{
		"Unsampled GPU Hours", "Neither idle nor busy, for all that is known", inAmount,
		func(a *app) *figure { return a.UnknownHours },
	}
	idleCost = column{
		"Idle GPU Cost", "Of the GPUs alone", inAmount,
		func(a *app) *figure { return a.IdleCost },
	}

	estimateColumns = []column{duration, gpuDuration, speedup, savings}
	costColumns     = []column{cost, gpuCost, frequency, annualSavings}
	limitColumns    = []column{startUp, inputWait, ceiling, breakEven, modelBreakEven, savingsCeiling}
	idleColumns     = []column{gpuHours, idleHours, idleShare, idleBefore, unknownHours, idleCost}
	allColumns      = slices.Concat(estimateColumns, costColumns, []column{queued}, limitColumns, idleColumns)
)

// nonEmpty leaves out the columns that would have only dashes.
func nonEmpty(columns []column, apps []*app) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return !slices.ContainsFunc(apps, func(a *app) bool { return c.of(a) != nil })
	})
}

const bySpeedupTitle, bySavingsTitle = "Speedup Based Recommendation", "Savings Based Recommendation"

// CSV returns a row for every run, whatever the filter. The RAPIDS tools' columns come first, and the figures' bases
// last.
func (r *Ranking) CSV() []byte {
	titles, bases := []string{"App ID", "App Name", bySpeedupTitle, bySavingsTitle}, []string{}
	for _, c := range allColumns {
		titles = append(titles, c.title)
		bases = append(bases, c.title+" Basis")
	}
	details := []string{"User", "Script", "State", "Submitted", "GPU Run", "Ranked As", "Finding", "Caveats"}
	table := report.Table{Columns: report.Columns(slices.Concat(titles, details, bases)...)}
	for _, a := range r.Apps {
		values, bases := make([]report.Cell, len(allColumns)), make([]report.Cell, len(allColumns))
		for i, c := range allColumns {
			if f := c.of(a); f != nil {
				values[i], bases[i] = c.unit.store(f.Value), report.Text(f.Basis)
			}
		}
		table.Rows = append(table.Rows, slices.Concat(
			texts(a.ID, a.Name, string(a.BySpeedup), string(a.BySavings)), values,
			texts(a.User, a.Script, a.State, describeTime(a.Submitted, time.RFC3339), a.GPURun, a.RankedAs, a.Finding,
				strings.Join(a.Caveats, " ")), bases))
	}
	return table.CSV()
}

var marks = map[basis]report.Mark{
	measured: {Sign: "m", Meaning: "measured", Tone: report.Good},
	atMost:   {Sign: "b", Meaning: "bounded: at most this", Tone: report.Info},
	atLeast:  {Sign: "b", Meaning: "bounded: at least this", Tone: report.Info},
	assumed:  {Sign: "a", Meaning: "assumed", Tone: report.Caution},
}

func (u unit) cell(f *figure) report.Cell {
	if f == nil {
		return report.Cell{}
	}
	return u.show(f.Value).Between(map[basis]string{atMost: "≤", atLeast: "≥"}[f.basis], "").Marked(marks[f.basis])
}

func (v recommendation) badge() report.Cell {
	tones := map[recommendation]report.Tone{
		stronglyRecommended: report.Good,
		recommended:         report.Info,
		insufficientData:    report.Caution,
		notRecommended:      report.Bad,
	}
	return report.Badge(string(v), cmp.Or(tones[v], report.Muted))
}

func texts(values ...string) (cells []report.Cell) {
	for _, value := range values {
		cells = append(cells, report.Text(value))
	}
	return cells
}

func decimals(n int) func(float64) report.Cell {
	return func(value float64) report.Cell { return report.Number(value, n) }
}

// threeDigits keeps small amounts from showing as nothing, and large ones from looking exact.
func threeDigits(value float64, mostDecimals int) report.Cell {
	if value == 0 {
		return report.Number(0, 0)
	}
	const roundsUp = 0.9995 // 9.996 has the digits of 10
	magnitude := int(math.Floor(math.Log10(math.Abs(value) / roundsUp)))
	return report.Number(value, min(max(2-magnitude, 0), mostDecimals))
}

func amount(value float64) report.Cell  { return threeDigits(value, 5) }
func times(value float64) report.Cell   { return threeDigits(value, 2).Between("", "×") }
func percent(value float64) report.Cell { return threeDigits(value, 1).Between("", "%") }
func count(value float64) report.Cell   { return report.Number(value, 0) }
func jobCount(n int) string             { return plural.Count(n, "job") }

func describeTime(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(layout)
}
